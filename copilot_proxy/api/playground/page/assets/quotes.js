// Typing in a triple-quoted string. CodeMirror leaps over all three closing quotes at the first
// one typed, and then takes the other two for a new string.

import { EditorView, syntaxTree } from "./vendor/codemirror.js";

export const tripleQuotes = EditorView.inputHandler.of((view, from, to, text) => {
  const string = from === to && !view.composing && stringAround(view.state, from);
  if (!string) return false;
  const { quote, body } = string;
  const behind = body.match(`${quote}{0,2}$`)[0];
  const ahead = view.state.sliceDoc(from, from + 3 - behind.length);
  const isAtCloser = behind + ahead === quote.repeat(3);
  let changes;
  if (text === quote) changes = { from, to: isAtCloser ? from + 1 : from, insert: text };
  // The quotes that were stepped over were a part of the text after all, so the closer is mended.
  else if (isAtCloser && behind) changes = { from, insert: text + behind };
  else return false;
  const selection = { anchor: from + text.length };
  view.dispatch({ changes, selection, userEvent: "input.type", scrollIntoView: true });
  return true;
});

/** Its quote, and its text up to the cursor. */
function stringAround(state, cursor) {
  // One that is not closed may end at the cursor.
  const nodes = [0, -1].map((side) => syntaxTree(state).resolveInner(cursor, side));
  const node = nodes.find(({ name }) => name.endsWith("String"));
  const match = node && /^\w*(["'])\1\1(.*)/s.exec(state.sliceDoc(node.from, cursor));
  if (!match || match[2].endsWith(match[1].repeat(3))) return null;
  return { quote: match[1], body: match[2] };
}
