// The code editor: its files, its keys, and when it asks for a suggestion.

import { byId, element, setText } from "./dom.js";
import { FILE_NAMES, fileNamed, loadState, OWN_NAME, pristine, saveState } from "./files.js";
import { acceptGhost, acceptWord, ghost, hideGhost } from "./ghost.js";
import { recall, remember } from "./memory.js";
import { tripleQuotes } from "./quotes.js";
import * as cm from "./vendor/codemirror.js";

const { EditorView, tags } = cm;
const BASICS = [
  cm.lineNumbers(),
  cm.highlightActiveLineGutter(),
  cm.highlightSpecialChars(),
  cm.history(),
  cm.drawSelection(),
  cm.indentOnInput(),
  cm.bracketMatching(),
  tripleQuotes,
  cm.closeBrackets(),
  cm.keymap.of([...cm.closeBracketsKeymap, ...cm.defaultKeymap, ...cm.historyKeymap]),
  cm.keymap.of([cm.indentWithTab]),
  cm.syntaxHighlighting(
    cm.tagHighlighter([
      { tag: tags.keyword, class: "keyword" },
      { tag: tags.string, class: "string" },
      { tag: tags.comment, class: "comment" },
      { tag: [tags.literal, tags.atom], class: "literal" },
      { tag: [tags.typeName, tags.className], class: "type" },
      { tag: [tags.variableName, tags.propertyName].map(tags.function), class: "function" },
      { tag: tags.function(tags.definition(tags.variableName)), class: "function" },
    ]),
  ),
  EditorView.lineWrapping,
  EditorView.scrollMargins.of(() => ({ bottom: 72 })), // room for a suggestion of several lines
  EditorView.cspNonce.of(document.querySelector("script[nonce]").nonce),
  EditorView.contentAttributes.of({
    "aria-label": "Code",
    "aria-describedby": "editor-help",
    tabindex: "0",
  }),
];

export class Editor {
  #view = new EditorView({ parent: byId("editor"), extensions: BASICS });
  #file;
  #suggester;
  #onEdit;
  #commands = [
    { button: "accept", key: "Tab", run: acceptGhost },
    { button: "accept-word", key: "Ctrl-ArrowRight", run: acceptWord },
    { key: "Meta-ArrowRight", run: acceptWord },
    { button: "dismiss", key: "Escape", run: () => this.#dismiss() },
    { button: "suggest", key: "Ctrl-Enter", run: () => this.suggest({ isByHand: true }) },
    { button: "reset", run: () => this.#resetOrUndo() },
  ];

  constructor(suggester, onEdit) {
    this.#suggester = suggester;
    this.#onEdit = onEdit;
    for (const { button, run } of this.#commands) {
      byId(button)?.addEventListener("click", () => {
        run(this.#view);
        this.focus();
      });
    }
    byId("path").value = recall("path") ?? "";
    byId("path").addEventListener("change", () => {
      remember("path", byId("path").value.trim());
      this.#open(OWN_NAME);
      this.suggest();
    });
    this.#open(recall("file") ?? FILE_NAMES[0]);
    byId("files").append(...FILE_NAMES.map((name) => this.#tab(name)));
  }

  focus() {
    this.#view.focus();
  }

  suggest({ isByHand = false } = {}) {
    this.#suggester.ask(this.#view, this.#file, isByHand);
    return true;
  }

  /** Without what is shown, which would outlast a shorter answer. */
  suggestAnew() {
    hideGhost(this.#view);
    this.suggest();
  }

  #tab(name) {
    const checked = name === this.#file.name;
    const input = element("input", { type: "radio", name: "file", checked });
    input.addEventListener("change", () => {
      this.#open(name);
      this.suggest();
    });
    // Arrow keys click too, and those must stay among the tabs.
    const onclick = (event) => event.detail && this.focus();
    return element("label", { onclick }, input, name);
  }

  #open(name) {
    const file = (this.#file = fileNamed(name));
    remember("file", name);
    byId("own-file").hidden = name !== OWN_NAME;
    const extensions = [
      cm.keymap.of(this.#commands),
      ghost,
      file.language,
      cm.indentUnit.of(file.indent),
      EditorView.updateListener.of((update) => this.#react(update)),
      BASICS,
    ];
    this.#view.setState(loadState(file, extensions));
    this.#view.dispatch({ scrollIntoView: true });
  }

  /** As an edit, so that it can be undone. A phone has no key for that, so the button does it. */
  #resetOrUndo() {
    if (this.#isReset) return cm.undo(this.#view);
    const { doc, anchor } = pristine(this.#file);
    this.#view.dispatch({
      changes: { from: 0, to: this.#view.state.doc.length, insert: doc },
      selection: { anchor },
      annotations: cm.isolateHistory.of("full"),
      scrollIntoView: true,
    });
  }

  get #isReset() {
    const { state } = this.#view;
    return cm.undoDepth(state) > 0 && state.doc.eq(state.toText(pristine(this.#file).doc));
  }

  #dismiss() {
    const hadGhost = Boolean(this.#view.state.field(ghost));
    this.#suggester.cancel();
    hideGhost(this.#view);
    // With nothing to dismiss, CodeMirror takes the key, and lets the next Tab leave the editor.
    return hadGhost;
  }

  #react({ state, startState, docChanged, transactions }) {
    for (const id of ["accept", "accept-word", "dismiss"]) byId(id).disabled = !state.field(ghost);
    setText("reset", this.#isReset ? "Undo" : "Reset");
    if (!docChanged && state.selection.eq(startState.selection)) return;
    saveState(this.#file, state);
    transactions.forEach(this.#onEdit);
    if (docChanged) this.suggest();
    else this.#suggester.cancel();
  }
}
