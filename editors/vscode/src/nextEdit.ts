// When the next edit is asked for, and what Tab and Escape do to it.
import {
  commands,
  Disposable,
  Selection,
  type TextDocumentChangeEvent,
  type TextEditor,
  TextEditorRevealType,
  window,
  workspace,
} from "vscode";
import type { Client } from "./client";
import { isAt, isIn, type Offer, OfferView } from "./offer";

const PAUSE_MS = 300;

export class NextEdit {
  private readonly view = new OfferView();
  private readonly listeners = Disposable.from(
    workspace.onDidChangeTextDocument((change) => this.changed(change)),
    window.onDidChangeTextEditorSelection(({ textEditor }) => this.moved(textEditor)),
    window.onDidChangeActiveTextEditor(() => this.isJumping || this.withdraw()),
  );
  private offer?: Offer;
  private cursorLine = 0; // where the offer was last drawn from
  private timer?: NodeJS.Timeout;
  private turn = 0; // an answer from an earlier turn is stale
  private isDue = false; // the last change was one that a next edit may follow
  private isJumping = false;

  constructor(private readonly client: Client) {}

  /** Ghost text comes first: no edit is asked for while one is on its way, or on the screen. */
  async giveWayTo(ghostTexts: Promise<readonly unknown[]>) {
    this.withdraw();
    const turn = this.turn;
    if (!(await ghostTexts).length && turn === this.turn) this.askSoon();
  }

  askSoon() {
    this.withdraw();
    if (this.isDue) this.timer = setTimeout(() => this.ask(), PAUSE_MS);
  }

  async jumpOrApply() {
    const [editor, offer] = [window.activeTextEditor, this.offer];
    // The key can overtake the news that the offer has gone.
    if (!editor || !offer) return commands.executeCommand("tab");
    if (!isAt(editor, offer)) return this.jump(editor, offer);
    this.withdraw();
    if (await editor.edit((edit) => edit.replace(offer.range, offer.text))) {
      const { document } = editor;
      const end = document.positionAt(document.offsetAt(offer.range.start) + offer.text.length);
      editor.selection = new Selection(end, end);
      this.isDue = true;
      this.askSoon();
      await this.client.run("acceptedEdit", offer.id);
    }
  }

  async refuse() {
    const offer = this.offer;
    this.withdraw();
    if (offer) await this.client.run("refusedEdit", offer.id);
  }

  withdraw() {
    clearTimeout(this.timer);
    this.turn++;
    if (!this.offer) return;
    this.offer = undefined;
    this.view.hide();
    commands.executeCommand("setContext", "copilotProxy.hasNextEdit", false);
  }

  dispose() {
    this.withdraw();
    this.listeners.dispose();
    this.view.dispose();
  }

  private changed({ document, contentChanges }: TextDocumentChangeEvent) {
    if (!contentChanges.length) return;
    if (document === window.activeTextEditor?.document) {
      // After Enter or an indent, the next Tab is likely meant to indent too.
      this.isDue = !contentChanges.every(({ text }) => /^\s+$/.test(text));
      this.askSoon();
    } else if (document.uri.toString() === this.offer?.uri.toString()) {
      this.withdraw();
    }
  }

  /** An offer does not follow the cursor to another line, where Tab has its usual meaning. */
  private moved(editor: TextEditor) {
    if (!this.offer || this.isJumping || editor !== window.activeTextEditor) return;
    const isNear = isAt(editor, this.offer) || editor.selection.active.line === this.cursorLine;
    if (isNear && editor.selection.isEmpty) this.show(editor, this.offer);
    else this.withdraw();
  }

  private async ask() {
    const [editor, turn] = [window.activeTextEditor, this.turn];
    if (!editor?.selection.isEmpty || editor.selections.length > 1) return;
    const { line } = editor.selection.active;
    const offer = await this.client.findNextEdit(editor.document, editor.selection.active);
    if (!offer || turn !== this.turn || line !== editor.selection.active.line) return;
    this.show(editor, offer);
    commands.executeCommand("setContext", "copilotProxy.hasNextEdit", true);
  }

  private show(editor: TextEditor, offer: Offer) {
    this.offer = offer;
    this.cursorLine = editor.selection.active.line;
    this.view.show(editor, offer);
  }

  private async jump(from: TextEditor, offer: Offer) {
    this.isJumping = true;
    try {
      this.view.hide();
      const editor = isIn(from, offer)
        ? from
        : await window.showTextDocument(offer.uri, { preview: false });
      editor.selection = new Selection(offer.range.start, offer.range.start);
      editor.revealRange(offer.range, TextEditorRevealType.InCenterIfOutsideViewport);
      if (this.offer === offer) this.show(editor, offer);
    } finally {
      this.isJumping = false;
    }
  }
}
