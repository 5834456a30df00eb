// The code editor: its files, its keys, and when it asks for a suggestion.

import { byId, element, setText } from "./dom.js";
import { FILE_NAMES, fileNamed, loadState, OWN_NAME, pristine, saveState } from "./files.js";
import { acceptGhost, acceptWord, ghost, hideGhost } from "./ghost.js";
import { recall, remember } from "./memory.js";
import { NextEdits } from "./next-edit.js";
import { hideOffer, isAtOffer, offer } from "./offer.js";
import { tripleQuotes } from "./quotes.js";
import { taken } from "./taken.js";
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
  #nextEdits;
  #suggester;
  #onEdit;
  #commands = [
    { button: "accept", key: "Tab", run: () => this.#accept() },
    { button: "accept-word", key: "Ctrl-ArrowRight", run: acceptWord },
    { key: "Meta-ArrowRight", run: acceptWord },
    { button: "dismiss", key: "Escape", run: () => this.#dismiss() },
    { button: "suggest", key: "Ctrl-Enter", run: () => this.suggest({ isByHand: true }) },
    { button: "undo", run: cm.undo }, // a phone has no key for it
    { button: "reset", run: () => this.#reset() },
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
    const nextEdits = this.#nextEdits;
    nextEdits.cancel();
    hideOffer(this.#view);
    this.#suggester.ask(this.#view, this.#file, isByHand).then((isAnswered) => {
      if (isAnswered) nextEdits.askSoon();
    });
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
    this.#nextEdits?.cancel();
    this.#nextEdits = new NextEdits(this.#view, file);
    remember("file", name);
    byId("own-file").hidden = name !== OWN_NAME;
    const extensions = [
      cm.keymap.of(this.#commands),
      ghost,
      offer,
      taken,
      file.language,
      cm.indentUnit.of(file.indent),
      EditorView.updateListener.of((update) => this.#react(update)),
      BASICS,
    ];
    this.#view.setState(loadState(file, extensions));
    this.#view.dispatch({ scrollIntoView: true });
  }

  /** As an edit, so that it can be undone. */
  #reset() {
    const { doc, anchor } = pristine(this.#file);
    this.#view.dispatch({
      changes: { from: 0, to: this.#view.state.doc.length, insert: doc },
      selection: { anchor },
      annotations: cm.isolateHistory.of("full"),
      scrollIntoView: true,
    });
  }

  #accept() {
    return acceptGhost(this.#view) || this.#nextEdits.jumpOrApply();
  }

  #dismiss() {
    this.#suggester.cancel();
    // With nothing to dismiss, CodeMirror takes the key, and lets the next Tab leave the editor.
    if (!this.#view.state.field(ghost)) return this.#nextEdits.refuse();
    hideGhost(this.#view);
    this.#nextEdits.askSoon();
    return true;
  }

  #react({ state, startState, docChanged, transactions }) {
    showButtons(state);
    if (!docChanged && state.selection.eq(startState.selection)) return;
    saveState(this.#file, state);
    for (const transaction of transactions) {
      this.#onEdit(transaction);
      this.#nextEdits.noteEdit(transaction);
    }
    const isTyped = docChanged && !transactions.some((each) => each.isUserEvent("input.offer"));
    if (isTyped) return this.suggest();
    this.#suggester.cancel();
    // Ghost text after an applied offer would take the Tab that is meant for the next one.
    if (docChanged) this.#nextEdits.askSoon();
    else this.#nextEdits.cancel();
  }
}

function showButtons(state) {
  const [hasGhost, hasOffer] = [state.field(ghost), state.field(offer)];
  byId("accept").disabled = byId("dismiss").disabled = !(hasGhost || hasOffer);
  byId("accept-word").disabled = !hasGhost;
  byId("undo").disabled = !cm.undoDepth(state);
  setText("accept-label", !hasOffer ? "Accept" : isAtOffer(state) ? "Apply" : "Jump");
}
