// Asks for the edit that follows from the user's last ones. Tab jumps to it, and then applies it.

import { Failure, findNextEdit, report } from "./api.js";
import { ghost } from "./ghost.js";
import { hideOffer, isAtOffer, offer, showOffer } from "./offer.js";
import { isolateHistory } from "./vendor/codemirror.js";

const PAUSE_MS = 300;
const [MAX_SNAPSHOTS, MAX_REFUSALS] = [12, 1024];

/** One file's edits since it was opened. */
export class NextEdits {
  #view;
  #file;
  #snapshots = []; // the text before each burst of typing, with the id of an offer that was one
  #refused = [];
  #burstLine = null;
  #isIndenting = false;
  #timer;
  #request;

  constructor(view, file) {
    this.#view = view;
    this.#file = file;
  }

  noteEdit(transaction) {
    if (!transaction.docChanged) return;
    this.cancel();
    const { startState, state, changes } = transaction;
    const last = this.#snapshots.at(-1);
    let [line, inserted] = [null, ""];
    changes.iterChanges((from, _to, _newFrom, _newTo, text) => {
      line ??= startState.doc.lineAt(from).number;
      inserted += text;
    });
    const offerId = transaction.isUserEvent("input.offer") && startState.field(offer).id;
    // After Enter or an indent, the next Tab is likely meant to indent too.
    this.#isIndenting = !offerId && /^\s+$/.test(inserted);
    if (last?.doc.eq(state.doc)) {
      this.#snapshots.pop();
      this.#burstLine = null;
      if (!last.offerId) return;
      this.#refused.push(last.offerId);
      return report("keep", last.offerId, 0);
    }
    if (inserted.length === state.doc.length) {
      // Pasting over everything, or a reset, is like opening another file.
      [this.#snapshots, this.#burstLine] = [[], null];
      return;
    }
    if (offerId || line !== this.#burstLine) {
      this.#snapshots = [...this.#snapshots, { doc: startState.doc, offerId }].slice(-MAX_SNAPSHOTS);
    }
    this.#burstLine = offerId ? null : state.doc.lineAt(state.selection.main.head).number;
  }

  /** Asks after a pause, unless ghost text shows by then. */
  askSoon() {
    this.cancel();
    if (this.#snapshots.length && !this.#isIndenting) {
      this.#timer = setTimeout(() => this.#ask(), PAUSE_MS);
    }
  }

  cancel() {
    clearTimeout(this.#timer);
    this.#request?.abort();
  }

  jumpOrApply() {
    const { state } = this.#view;
    if (!state.field(offer)) return false;
    const { id, from, to, insert } = state.field(offer);
    if (isAtOffer(state)) {
      this.#view.dispatch({
        changes: { from, to, insert },
        selection: { anchor: from + insert.length },
        annotations: isolateHistory.of("full"),
        userEvent: "input.offer",
      });
      report("select", id);
    } else {
      this.#view.dispatch({ selection: { anchor: from }, scrollIntoView: true });
    }
    return true;
  }

  refuse() {
    const shown = this.#view.state.field(offer);
    if (shown) this.#refused.push(shown.id);
    this.cancel();
    hideOffer(this.#view);
    return Boolean(shown);
  }

  async #ask() {
    const { doc, selection } = this.#view.state;
    if (this.#view.state.field(ghost) || !selection.main.empty) return;
    const path = this.#file.path || "untitled";
    const body = {
      path,
      text: doc.toString(),
      line: doc.lineAt(selection.main.head).number - 1,
      language: this.#file.languageId,
      history: this.#snapshots.map((snapshot) => ({ path, text: snapshot.doc.toString() })),
      refused: this.#refused.slice(-MAX_REFUSALS),
    };
    const { signal } = (this.#request = new AbortController());
    try {
      const { edit } = await findNextEdit(body, signal);
      if (!edit || signal.aborted) return;
      showOffer(this.#view, edit);
      report("view", edit.id);
    } catch (error) {
      // The request for ghost text meets a failure too, and tells of it.
      if (!(error instanceof Failure)) throw error;
    }
  }
}
