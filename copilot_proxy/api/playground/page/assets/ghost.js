// Ghost text: a suggestion drawn at the cursor, which is no part of the document until accepted.

import { element } from "./dom.js";
import * as cm from "./vendor/codemirror.js";

const { Decoration, EditorView, StateEffect, StateField, WidgetType } = cm;
const NEXT_WORD = /^\s*(?:[\p{L}\p{M}\p{N}_]+|\S|$)/u;
const replaceGhost = StateEffect.define();

class GhostText extends WidgetType {
  constructor(text) {
    super();
    this.text = text;
  }

  eq(other) {
    return other.text === this.text;
  }

  get lineBreaks() {
    return this.text.split("\n").length - 1;
  }

  toDOM() {
    return element("span", { className: "ghost", ariaHidden: "true" }, this.text);
  }
}

/** The suggestion's text. Typing that agrees with it uses it up; any other edit or move ends it. */
export const ghost = StateField.define({
  create: () => "",
  update(text, transaction) {
    const replacement = transaction.effects.find((effect) => effect.is(replaceGhost));
    if (replacement) return replacement.value;
    const { startState, newSelection, newDoc, docChanged } = transaction;
    if (!text || (!docChanged && newSelection.eq(startState.selection))) return text;
    const [from, to] = [startState.selection.main.head, newSelection.main.head];
    if (to <= from || !newSelection.main.empty) return "";
    const typed = text.slice(0, to - from);
    return newDoc.eq(startState.doc.replace(from, from, startState.toText(typed)))
      ? text.slice(typed.length)
      : "";
  },
  provide: (field) =>
    EditorView.decorations.compute([field, "selection"], (state) => {
      if (!state.field(field)) return Decoration.none;
      const widget = new GhostText(state.field(field));
      const cursor = state.selection.main.head;
      return Decoration.set(Decoration.widget({ widget, side: 1 }).range(cursor));
    }),
});

export function showGhost(view, text) {
  if (text !== view.state.field(ghost)) view.dispatch({ effects: replaceGhost.of(text) });
}

export const acceptGhost = (view) => insert(view, view.state.field(ghost));
export const acceptWord = (view) => insert(view, view.state.field(ghost).match(NEXT_WORD)[0]);

function insert(view, text) {
  if (!text) return false;
  const how = { userEvent: "input.complete", scrollIntoView: true };
  view.dispatch(view.state.replaceSelection(text), how);
  return true;
}
