// Draws a next edit with decorations, since VS Code's own view of one is a proposed API.
import { type Range, type TextEditor, ThemeColor, type Uri, window, workspace } from "vscode";

export interface Offer {
  readonly id: string;
  readonly uri: Uri;
  readonly range: Range;
  readonly text: string;
}

export const isIn = (editor: TextEditor, { uri }: Offer) =>
  editor.document.uri.toString() === uri.toString();

export const isAt = (editor: TextEditor, offer: Offer) =>
  isIn(editor, offer) && editor.selection.active.line === offer.range.start.line;

export class OfferView {
  private readonly change = window.createTextEditorDecorationType({
    backgroundColor: new ThemeColor("diffEditor.removedTextBackground"),
    textDecoration: "line-through",
    overviewRulerColor: new ThemeColor("editorOverviewRuler.modifiedForeground"),
    after: {
      color: new ThemeColor("editor.foreground"),
      backgroundColor: new ThemeColor("diffEditor.insertedTextBackground"),
    },
  });
  private readonly hint = window.createTextEditorDecorationType({
    after: { color: new ThemeColor("editorCodeLens.foreground"), margin: "0 0 0 3ch" },
  });

  /** The change stands in its place, and the hint at the cursor, which is always on screen. */
  show(editor: TextEditor, offer: Offer) {
    const label = (range: Range, contentText: string) => [
      { range, renderOptions: { after: { contentText } } },
    ];
    const change = label(offer.range, onOneLine(offer.text));
    editor.setDecorations(this.change, isIn(editor, offer) ? change : []);
    const line = editor.document.lineAt(editor.selection.active).range;
    editor.setDecorations(this.hint, label(line.with(line.end), hintAt(editor, offer)));
  }

  hide() {
    for (const editor of window.visibleTextEditors) {
      editor.setDecorations(this.change, []);
      editor.setDecorations(this.hint, []);
    }
  }

  dispose() {
    this.change.dispose();
    this.hint.dispose();
  }
}

function hintAt(editor: TextEditor, offer: Offer) {
  if (isAt(editor, offer)) return "Tab applies, Esc dismisses";
  const line = offer.range.start.line + 1;
  const place = isIn(editor, offer) ? "line " : `${workspace.asRelativePath(offer.uri)}:`;
  return `Tab jumps to the next edit, at ${place}${line}`;
}

/** A decoration has one line, and collapses ordinary spaces. */
function onOneLine(text: string) {
  return text.replace(/\r?\n/g, "↵").replaceAll("\t", "    ").replaceAll(" ", "\u00a0");
}
