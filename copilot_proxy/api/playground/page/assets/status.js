// The server's state: the pill in the header, the notice below it and the request for a key.

import { describeServer, Failure } from "./api.js";
import { offerConfidence } from "./confidence.js";
import { byId, count, setText } from "./dom.js";
import { remember } from "./memory.js";

const POLL_MS = 5000;
const RETRY_MS = 1500;
const LOCKED_POLL_MS = 15_000; // each refusal is a line in the server's log
const STATES = {
  ready: { label: "Ready" },
  busy: { label: "Busy", title: "The server is busy.", advice: "This page will ask again." },
  failed: { label: "Error", title: "The request failed." },
  down: {
    label: "Offline",
    title: "The server cannot be reached.",
    advice: "Your text is kept, and this page reconnects by itself.",
    retries: true,
  },
  unavailable: { label: "Not ready", title: "The model is not ready.", retries: true },
  "needs-key": {
    label: "Needs a key",
    title: "This server needs a key.",
    advice: "The page keeps it until you close this tab.",
    asksForKey: true,
  },
  "wrong-key": {
    label: "Needs a key",
    title: "That key was not accepted.",
    advice: "Check it, or ask whoever runs this server for a new one.",
    asksForKey: true,
  },
};

export class Status {
  #state = null;
  #isConnected = false;
  #timer;
  #onConnect;

  /** `onConnect` runs whenever the server can be used after a time when it could not. */
  constructor(onConnect) {
    this.#onConnect = onConnect;
    byId("key-form").addEventListener("submit", (event) => {
      event.preventDefault();
      remember("key", byId("key").value.trim());
      byId("key").value = "";
      this.#check();
    });
    document.addEventListener("visibilitychange", () => this.#checkIn(0));
    this.#check();
  }

  get asksForKey() {
    return Boolean(STATES[this.#state]?.asksForKey);
  }

  succeeded() {
    this.#show("ready");
  }

  failed(error) {
    if (!(error instanceof Failure)) throw error;
    this.#show(error.state, error.message);
    if (STATES[error.state].retries || this.asksForKey) {
      this.#isConnected = false;
      this.#checkIn(this.asksForKey ? LOCKED_POLL_MS : RETRY_MS);
    }
  }

  async #check() {
    try {
      const server = await describeServer();
      setText("model", server.model);
      setText("engine", server.engine || "unnamed");
      setText("context", `${count(server.context)} tokens`);
      byId("server").hidden = false;
      offerConfidence(server.min_confidence);
      this.#checkIn(POLL_MS);
    } catch (error) {
      this.#isConnected = false;
      this.#checkIn(POLL_MS);
      return this.failed(error);
    }
    // While connected, what a completion reported stands until another succeeds.
    if (this.#isConnected) return;
    this.#isConnected = true;
    this.succeeded();
    this.#onConnect();
  }

  #checkIn(ms) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => document.hidden || this.#check(), ms);
  }

  #show(state, message = "") {
    const { label, title = "", advice = "", asksForKey = false } = STATES[state];
    const isNew = state !== this.#state;
    this.#state = byId("status").dataset.state = byId("notice").dataset.state = state;
    byId("notice").hidden = !title;
    byId("key-form").hidden = !asksForKey;
    setText("status", label);
    setText("notice-title", title);
    setText("notice-text", `${message} ${advice}`.trim());
    // Taken from a typist, the focus would send their code into the field.
    if (asksForKey && isNew && document.activeElement === document.body) byId("key").focus();
  }
}
