// Asks for a suggestion at the cursor. There is one request at a time: the newest.

import { complete } from "./api.js";
import { chosenConfidence } from "./confidence.js";
import { byId, setText } from "./dom.js";
import { ghost, hideGhost, showGhost } from "./ghost.js";
import { EditorView } from "./vendor/codemirror.js";

const SLOW_MS = 2000;
const NOTHING_TO_ADD = "The model has nothing to add here.";
const NOTHING_SURE = "Nothing sure enough to show. Suggest asks anyway.";

export class Suggester {
  #request = null;
  #askAgain;
  #slowTimer;
  #retryTimer;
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

  /** Returns true if it was answered. By hand, it is all shown, however unsure the model is. */
  async ask(view, file, isByHand = false) {
    this.cancel();
    this.#askAgain = () => this.ask(view, file, isByHand);
    const { empty, head } = view.state.selection.main;
    if (!empty || this.#status.asksForKey) return;
    const body = {
      prompt: view.state.sliceDoc(0, head),
      suffix: view.state.sliceDoc(head),
      extra: { language: file.languageId, context: file.path ? [`Path: ${file.path}`] : [] },
      min_confidence: isByHand ? 0 : chosenConfidence(),
      replace: true,
    };
    const { signal } = (this.#request = new AbortController());
    byId("editor-card").dataset.waiting = "true";
    this.#slowTimer = setTimeout(() => setText("activity", "Waiting for the model…"), SLOW_MS);
    try {
      const answer = await stream(view, body, signal);
      const text = view.state.field(ghost)?.text;
      this.#end(text ? "" : body.min_confidence === 0 ? NOTHING_TO_ADD : NOTHING_SURE);
      if (text) view.dispatch({ effects: EditorView.announce.of(`Suggestion: ${text}`) });
      this.#retryEvery(null);
      this.#status.succeeded();
      this.#onAnswer(answer);
      return true;
    } catch (error) {
      if (signal.aborted) return;
      hideGhost(view);
      this.#end("");
      this.#retryEvery(error.retrySeconds);
      this.#status.failed(error);
    }
  }

  /** Until an answer comes, as a move of the cursor or a selection may spoil any one attempt. */
  #retryEvery(seconds) {
    clearInterval(this.#retryTimer);
    if (!seconds) return;
    this.#retryTimer = setInterval(() => this.#request || this.#askAgain(), seconds * 1000);
  }

  #end(outcome) {
    this.#request = null;
    clearTimeout(this.#slowTimer);
    byId("editor-card").dataset.waiting = "false";
    setText("activity", outcome);
  }
}

/** Shows the suggestion as it grows, and returns its trace with the browser's own timings. */
async function stream(view, body, signal) {
  const startedAt = performance.now();
  const restOfLine = [...body.suffix.split("\n", 1)[0]];
  const repeatsShown = (text) => view.state.field(ghost)?.text.startsWith(text);
  let firstText = null;
  const { id, text, numReplaced, trace } = await complete(body, signal, (part) => {
    signal.throwIfAborted();
    firstText ??= performance.now() - startedAt;
    // Only the end tells what is replaced, and accepting before that would double it.
    const mayReplace = restOfLine.some(
      (character) => character.trim() && part.text.includes(character),
    );
    // The last suggestion's rest stays while the new one repeats it, or it would blink.
    if (!mayReplace && !repeatsShown(part.text)) showGhost(view, part);
  });
  signal.throwIfAborted();
  // The server may now end the same suggestion sooner. Editors keep showing all of it.
  const isCutShort = repeatsShown(text) && view.state.field(ghost).text !== text;
  if (!(trace?.typed_through && isCutShort)) {
    showGhost(view, { id, text, replaced: restOfLine.slice(0, numReplaced).join("") });
  }
  return { ...trace, firstText, total: performance.now() - startedAt };
}
