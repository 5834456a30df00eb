// The code editor: its files, its keys, and when it asks for a suggestion.

import { byId, element } from "./dom.js";
import { acceptGhost, acceptWord, ghost, showGhost } from "./ghost.js";
import { recall, remember } from "./memory.js";
import { SAMPLES } from "./samples.js";
import * as cm from "./vendor/codemirror.js";

const { EditorState, EditorView, tags } = cm;
const BASICS = [
  cm.lineNumbers(),
  cm.highlightActiveLineGutter(),
  cm.highlightSpecialChars(),
  cm.history(),
  cm.drawSelection(),
  cm.indentOnInput(),
  cm.bracketMatching(),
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
  #commands = [
    { button: "accept", key: "Tab", run: acceptGhost },
    { button: "accept-word", key: "Ctrl-ArrowRight", run: acceptWord },
    { key: "Meta-ArrowRight", run: acceptWord },
    { button: "dismiss", key: "Escape", run: () => this.#dismiss() },
    { button: "suggest", key: "Ctrl-Enter", run: () => this.suggest({ isByHand: true }) },
  ];

  constructor(suggester) {
    this.#suggester = suggester;
    for (const { button, run } of this.#commands) {
      byId(button)?.addEventListener("click", () => {
        run(this.#view);
        this.focus();
      });
    }
    byId("reset").addEventListener("click", () => this.#reset());
    this.#open(SAMPLES.find(({ name }) => name === recall("file")) ?? SAMPLES[0]);
    byId("files").append(...SAMPLES.map((file) => this.#tab(file)));
  }

  focus() {
    this.#view.focus();
  }

  suggest({ isByHand = false } = {}) {
    this.#suggester.ask(this.#view, this.#file, isByHand);
    return true;
  }

  #tab(file) {
    const input = element("input", { type: "radio", name: "file", checked: file === this.#file });
    input.addEventListener("change", () => {
      this.#open(file);
      this.suggest();
    });
    // Arrow keys click too, and those must stay among the tabs.
    const onclick = (event) => event.detail && this.focus();
    return element("label", { onclick }, input, file.name);
  }

  #open(file) {
    this.#file = file;
    remember("file", file.name);
    const { doc, anchor } = recall(file.name) ?? pristine(file);
    const extensions = [
      cm.keymap.of(this.#commands),
      ghost,
      file.language,
      cm.indentUnit.of(file.indent),
      EditorView.updateListener.of((update) => this.#react(update)),
      BASICS,
    ];
    this.#view.setState(EditorState.create({ doc, selection: { anchor }, extensions }));
    this.#view.dispatch({ scrollIntoView: true });
  }

  /** As an edit, so that it can be undone. */
  #reset() {
    const { doc, anchor } = pristine(this.#file);
    const changes = { from: 0, to: this.#view.state.doc.length, insert: doc };
    this.#view.dispatch({ changes, selection: { anchor }, scrollIntoView: true });
    this.focus();
  }

  #dismiss() {
    const hadGhost = Boolean(this.#view.state.field(ghost));
    this.#suggester.cancel();
    showGhost(this.#view, "");
    // With nothing to dismiss, CodeMirror takes the key, and lets the next Tab leave the editor.
    return hadGhost;
  }

  #react({ state, startState, docChanged }) {
    for (const id of ["accept", "accept-word", "dismiss"]) byId(id).disabled = !state.field(ghost);
    if (!docChanged && state.selection.eq(startState.selection)) return;
    remember(this.#file.name, { doc: state.doc.toString(), anchor: state.selection.main.head });
    if (docChanged) this.suggest();
    else this.#suggester.cancel();
  }
}

function pristine({ text }) {
  return { doc: text.replace("▮", ""), anchor: text.indexOf("▮") };
}
