// Calls to the server. Every URL is relative, so the page works behind a path prefix.

import { recall } from "./memory.js";

const EDITOR_ID = `playground-${Math.random().toString(36).slice(2)}`;
const TIMEOUT_MS = 10_000;

/** `state` is one of the states in status.js. */
export class Failure extends Error {
  constructor(state, message = "", retrySeconds = null) {
    super(message);
    Object.assign(this, { state, retrySeconds });
  }
}

export async function get(path) {
  const response = await call(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  return response.json().catch(throwDown);
}

/** Without a key that the page's own address may hold, which is kept off the screen. */
export const serverUrl = () => new URL(".", location).href.replace(/\/(key\/[^/]+\/)?$/, "");

export const describeServer = () => get("playground/server");

/** Calls `onGrowth` with the suggestion's id and its text so far. */
export async function complete(body, signal, onGrowth) {
  const response = await post("playground/completions", { ...body, stream: true }, signal);
  const answer = { id: null, text: "", numReplaced: 0, trace: null };
  let isFinished = false;
  for await (const event of events(response)) {
    if (event.error) throw new Failure("failed", event.error.message);
    const [choice] = event.choices;
    answer.id ??= event.id;
    answer.numReplaced ||= choice?.replace_length ?? 0;
    answer.trace ??= event.trace; // the server sends none to an anonymous caller
    isFinished ||= Boolean(choice?.finish_reason);
    if (choice?.text) onGrowth({ id: answer.id, text: (answer.text += choice.text) });
  }
  return isFinished ? answer : throwDown();
}

export async function findNextEdit(body, signal) {
  const response = await post("v1/next-edit", body, signal);
  return response.json().catch(throwDown);
}

let lastReport = Promise.resolve();

/** One at a time, as a later one may correct an earlier. A failure is not worth a notice. */
export function report(type, id, characters) {
  const event = { type, completion_id: id, characters };
  const send = () => post("v1/events", event, AbortSignal.timeout(TIMEOUT_MS));
  lastReport = lastReport.then(send).catch(() => {});
}

function post(path, body, signal) {
  const headers = {
    "Content-Type": "application/json",
    "X-Editor-Id": EDITOR_ID,
    "X-Reported-Events": "select",
  };
  return call(path, { method: "POST", body: JSON.stringify(body), headers, signal });
}

async function call(path, { headers = {}, ...options }) {
  if (recall("key")) headers.Authorization = `Bearer ${recall("key")}`;
  const response = await fetch(path, { headers, cache: "no-store", ...options }).catch(throwDown);
  if (response.ok) return response;

  const { status } = response;
  const message = (await response.json().catch(() => null))?.error?.message;
  const retrySeconds = Number(response.headers.get("Retry-After")) || 1;
  if (status === 401) throw new Failure(recall("key") ? "wrong-key" : "needs-key");
  if (message && status === 503) {
    if (options.method !== "POST") throw new Failure("unavailable", message);
    // A full queue and a lost engine share this status. Only the second fails the health check.
    await describeServer();
  }
  const isBusy = status === 429 || (message && status === 503);
  if (isBusy) throw new Failure("busy", message, retrySeconds);
  if (message) throw new Failure("failed", message);
  // An error that is not in our shape comes from a proxy in between.
  throw new Failure(status < 502 ? "failed" : "down", `A proxy answered with status ${status}.`);
}

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(throwDown);
    if (done) return;
    const frames = (unfinished + value).split("\n\n");
    unfinished = frames.pop();
    for (const frame of frames) {
      if (frame !== "data: [DONE]") yield JSON.parse(frame.slice("data: ".length));
    }
  }
}

function throwDown() {
  throw new Failure("down");
}
