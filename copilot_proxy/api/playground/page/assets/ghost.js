// Ghost text: a suggestion drawn at the cursor, which is no part of the document until accepted.

import { element } from "./dom.js";
import * as cm from "./vendor/codemirror.js";

const { Annotation, Decoration, EditorView, StateEffect, StateField, WidgetType } = cm;
// Three quotes are one word: a part of them would open or close another string.
const NEXT_WORD = /^\s*(?:[\p{L}\p{M}\p{N}_]+|(["'`])\1*|\S|$)/u;
const replaceGhost = StateEffect.define();

/** On a transaction that accepts: the completion's id, its text and place, and how much is new. */
export const accepted = Annotation.define();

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

/** The suggestion, or null. Typing that agrees uses it up; any other edit or move ends it. */
export const ghost = StateField.define({
  create: () => null,
  update(shown, transaction) {
    const replacement = transaction.effects.find((effect) => effect.is(replaceGhost));
    if (replacement) return replacement.value;
    const { startState, newSelection, newDoc, docChanged } = transaction;
    if (!shown || (!docChanged && newSelection.eq(startState.selection))) return shown;
    const [from, to] = [startState.selection.main.head, newSelection.main.head];
    if (to <= from || to - from >= shown.text.length || !newSelection.main.empty) return null;
    const typed = shown.text.slice(0, to - from);
    const passed = numPassed(shown, typed);
    if (!newDoc.eq(startState.doc.replace(from, from + passed, startState.toText(typed)))) {
      return null;
    }
    return {
      id: shown.id,
      text: shown.text.slice(typed.length),
      numReplaced: shown.numReplaced - passed,
      repeats: shown.repeats.slice(passed).map((offset) => offset - typed.length),
    };
  },
  provide: (field) =>
    EditorView.decorations.compute([field, "selection"], (state) =>
      state.field(field) ? draw(state.field(field), state.selection.main.head) : Decoration.none,
    ),
});

/** `replaced` is the text after the cursor that the suggestion stands for. */
export function showGhost(view, { id, text, replaced = "" }) {
  if (!text) return hideGhost(view);
  const repeats = findRepeats(text, replaced);
  view.dispatch({ effects: replaceGhost.of({ id, text, numReplaced: replaced.length, repeats }) });
}

export function hideGhost(view) {
  if (view.state.field(ghost)) view.dispatch({ effects: replaceGhost.of(null) });
}

export const acceptGhost = (view) => accept(view, (text) => text);
export const acceptWord = (view) => accept(view, (text) => text.match(NEXT_WORD)[0]);

function accept(view, choosePart) {
  const shown = view.state.field(ghost);
  if (!shown) return false;
  const [insert, from] = [choosePart(shown.text), view.state.selection.main.head];
  const passed = numPassed(shown, insert);
  const numAdded = [...insert].length - passed;
  view.dispatch({
    changes: { from, to: from + passed, insert },
    selection: { anchor: from + insert.length },
    annotations: accepted.of({ id: shown.id, from, text: insert, numAdded }),
    userEvent: "input.complete",
    scrollIntoView: true,
  });
  return true;
}

/** How much of the replaced text a beginning of the suggestion passes over. */
function numPassed({ text, numReplaced, repeats }, beginning) {
  if (beginning === text) return numReplaced;
  return repeats.filter((offset) => offset < beginning.length).length;
}

/** Where the text has each of the replaced characters, outside brackets of its own. */
function findRepeats(text, replaced) {
  const repeats = [];
  for (let offset = 0, depth = 0; offset < text.length; offset++) {
    if (!depth && text[offset] === replaced[repeats.length]) repeats.push(offset);
    else if ("([{".includes(text[offset])) depth++;
    else if (")]}".includes(text[offset]) && depth) depth--;
  }
  return repeats;
}

/** What the suggestion repeats stays in place, and what it would drop is struck out. */
function draw({ text, numReplaced, repeats }, cursor) {
  const pieces = [-1, ...repeats].map((offset, index) => text.slice(offset + 1, repeats[index]));
  const marks = pieces.flatMap((piece, index) =>
    piece ? Decoration.widget({ widget: new GhostText(piece), side: 1 }).range(cursor + index) : [],
  );
  const [from, to] = [cursor + repeats.length, cursor + numReplaced];
  if (from < to) marks.push(Decoration.mark({ class: "dropped" }).range(from, to));
  return Decoration.set(marks, true);
}
