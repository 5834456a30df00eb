// Asks for a suggestion at the cursor. There is one request at a time: the newest.

import { complete } from "./api.js";
import { byId, setText } from "./dom.js";
import { ghost, showGhost } from "./ghost.js";
import { EditorView } from "./vendor/codemirror.js";

const SLOW_MS = 2000;
const NOTHING_TO_ADD = "The model has nothing to add here.";
const NOTHING_SURE = "Nothing sure enough to show. Suggest asks anyway.";

export class Suggester {
  #request = null;
  #timer;
  #status;
  #onAnswer;

  constructor(status, onAnswer) {
    this.#status = status;
    this.#onAnswer = onAnswer;
  }

  /** Closing the connection is what tells the server to stop. */
  cancel() {
    this.#request?.abort();
    this.#end("");
  }

  /** Whoever asks by hand gets the whole suggestion, however unsure the model is. */
  async ask(view, file, isByHand = false) {
    this.cancel();
    const { empty, head } = view.state.selection.main;
    if (!empty || this.#status.asksForKey) return;
    const body = {
      prompt: view.state.sliceDoc(0, head),
      suffix: view.state.sliceDoc(head),
      extra: { language: file.languageId, context: [`Path: ${file.name}`] },
      min_confidence: isByHand ? 0 : null,
    };
    const { signal } = (this.#request = new AbortController());
    byId("editor-card").dataset.waiting = "true";
    this.#timer = setTimeout(() => setText("activity", "Waiting for the model…"), SLOW_MS);

    const startedAt = performance.now();
    let [text, firstText] = ["", null];
    try {
      const trace = await complete(body, signal, (part) => {
        if (signal.aborted) return;
        firstText ??= performance.now() - startedAt;
        text += part;
        // The last suggestion's rest stays while the new one repeats it, or it would blink.
        if (!view.state.field(ghost).startsWith(text)) showGhost(view, text);
      });
      if (signal.aborted) return;
      const total = performance.now() - startedAt;
      // The server may now end the same suggestion sooner. Editors keep showing all of it.
      const shown = view.state.field(ghost);
      if (trace.typed_through && shown.startsWith(text)) text = shown;
      showGhost(view, text);
      this.#end(text ? "" : isByHand ? NOTHING_TO_ADD : NOTHING_SURE);
      if (text) view.dispatch({ effects: EditorView.announce.of(`Suggestion: ${text}`) });
      this.#status.succeeded();
      this.#onAnswer({ ...trace, firstText, total });
    } catch (error) {
      if (signal.aborted) return;
      showGhost(view, "");
      this.#end("");
      this.#status.failed(error);
      if (error.retrySeconds) {
        this.#timer = setTimeout(() => this.ask(view, file, isByHand), error.retrySeconds * 1000);
      }
    }
  }

  #end(outcome) {
    this.#request = null;
    clearTimeout(this.#timer);
    byId("editor-card").dataset.waiting = "false";
    setText("activity", outcome);
  }
}
