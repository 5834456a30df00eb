// A next edit as it is drawn: what would go is struck out, and what would come stands beside it.

import { element } from "./dom.js";
import * as cm from "./vendor/codemirror.js";

const { Decoration, EditorView, StateEffect, StateField, WidgetType } = cm;
const TOKEN = /[\p{L}\p{M}\p{N}_]+|[ \t]+|./gsu;
const replaceOffer = StateEffect.define();

class Label extends WidgetType {
  constructor(className, text) {
    super();
    Object.assign(this, { className, text });
  }

  eq(other) {
    return other.text === this.text;
  }

  toDOM() {
    return element("span", { className: this.className, ariaHidden: "true" }, this.text);
  }
}

const lineOf = (state, position = state.selection.main.head) => state.doc.lineAt(position);

export const isAtOffer = (state) =>
  lineOf(state).number === lineOf(state, state.field(offer).from).number;

/** The offer, or null. It ends with an edit, a selection, or a move to any line but its own. */
export const offer = StateField.define({
  create: () => null,
  update(shown, { effects, docChanged, startState, newSelection }) {
    const replacement = effects.find((effect) => effect.is(replaceOffer));
    if (replacement) return replacement.value;
    if (!shown || docChanged || !newSelection.main.empty) return null;
    const { number } = lineOf(startState, newSelection.main.head);
    const lines = [lineOf(startState), lineOf(startState, shown.from)];
    return lines.some((line) => line.number === number) ? shown : null;
  },
  provide: (field) =>
    EditorView.decorations.compute([field, "selection"], (state) =>
      state.field(field) ? draw(state) : Decoration.none,
    ),
});

/** Shows the server's edit of whole lines, narrowed to the tokens that differ. */
export function showOffer(view, { id, line, old, new: next }) {
  const [before, after] = [old.match(TOKEN) ?? [], next.match(TOKEN) ?? []];
  const agreeAt = (index) => before.length && before.at(index) === after.at(index);
  let from = view.state.doc.line(line + 1).from;
  for (; agreeAt(0); after.shift()) from += before.shift().length;
  for (; agreeAt(-1); after.pop()) before.pop();
  const shown = { id, from, to: from + before.join("").length, insert: after.join("") };
  const words = `Next edit, line ${line + 1}: ${next || "delete it"}`;
  view.dispatch({ effects: [replaceOffer.of(shown), EditorView.announce.of(words)] });
}

export function hideOffer(view) {
  if (view.state.field(offer)) view.dispatch({ effects: replaceOffer.of(null) });
}

function draw(state) {
  const { from, to, insert } = state.field(offer);
  const label = (className, text, side) =>
    Decoration.widget({ widget: new Label(className, text), side });
  const hint = isAtOffer(state) ? "Tab applies" : `Tab jumps to line ${lineOf(state, from).number}`;
  const marks = [label("hint", hint, 2).range(lineOf(state).to)];
  if (from < to) marks.push(Decoration.mark({ class: "removed" }).range(from, to));
  if (insert) marks.push(label("added", insert, 1).range(to));
  return Decoration.set(marks, true);
}
