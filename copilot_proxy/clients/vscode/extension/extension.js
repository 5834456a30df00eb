// Built from editors/vscode. Licences: LICENSES.txt
"use strict";
var __defProp = Object.defineProperty;
var __getOwnPropDesc = Object.getOwnPropertyDescriptor;
var __getOwnPropNames = Object.getOwnPropertyNames;
var __hasOwnProp = Object.prototype.hasOwnProperty;
var __export = (target, all) => {
  for (var name in all)
    __defProp(target, name, { get: all[name], enumerable: true });
};
var __copyProps = (to, from, except, desc) => {
  if (from && typeof from === "object" || typeof from === "function") {
    for (let key of __getOwnPropNames(from))
      if (!__hasOwnProp.call(to, key) && key !== except)
        __defProp(to, key, { get: () => from[key], enumerable: !(desc = __getOwnPropDesc(from, key)) || desc.enumerable });
  }
  return to;
};
var __toCommonJS = (mod) => __copyProps(__defProp({}, "__esModule", { value: true }), mod);

// src/extension.ts
var extension_exports = {};
__export(extension_exports, {
  activate: () => activate,
  deactivate: () => deactivate
});
module.exports = __toCommonJS(extension_exports);
var import_vscode7 = require("vscode");

// src/client.ts
var import_node_child_process = require("node:child_process");
var import_node_events = require("node:events");
var import_node_os = require("node:os");
var import_vscode3 = require("vscode");
var import_node = require("./languageclient.js");

// src/settings.ts
var import_vscode = require("vscode");
var SECTION = "copilotProxy";
function readSettings() {
  const section = import_vscode.workspace.getConfiguration(SECTION);
  return {
    url: section.get("url", "").trim(),
    command: section.get("command", "").trim(),
    paused: section.get("paused", false),
    disabledLanguages: section.get("disabledLanguages", [])
  };
}
async function writeSetting(name, value) {
  await import_vscode.workspace.getConfiguration(SECTION).update(name, value, import_vscode.ConfigurationTarget.Global);
}
var keyName = () => `key for ${readSettings().url}`;
async function readKey(secrets) {
  return await secrets.get(keyName());
}
async function writeKey(secrets, key) {
  await (key ? secrets.store(keyName(), key) : secrets.delete(keyName()));
}

// src/status.ts
var import_vscode2 = require("vscode");
var CONNECTING = { state: "loading", label: "loading", message: "Connecting." };
var FIXES = {
  start: { label: "Start or reconnect", command: "copilotProxy.restart" },
  key: { label: "Set the API key", command: "copilotProxy.setKey" },
  settings: { label: "Open the settings", command: "copilotProxy.settings" }
};
var ICONS = {
  loading: "loading~spin",
  ready: "sparkle",
  slow: "loading~spin",
  paused: "debug-pause",
  off: "circle-slash",
  failed: "warning"
};
var StatusBar = class {
  status = CONNECTING;
  item = import_vscode2.window.createStatusBarItem("status", import_vscode2.StatusBarAlignment.Right);
  constructor() {
    this.item.name = "Copilot Proxy";
    this.item.command = "copilotProxy.menu";
    this.item.show();
  }
  show(status) {
    this.status = status;
    const fix = status.fix ? FIXES[status.fix] : void 0;
    this.item.text = `$(${ICONS[status.state]}) Proxy: ${status.label}`;
    this.item.tooltip = fix ? `${status.message}
Click, then: ${fix.label}.` : status.message;
    this.item.backgroundColor = status.state === "failed" ? new import_vscode2.ThemeColor("statusBarItem.warningBackground") : void 0;
  }
  dispose() {
    this.item.dispose();
  }
};

// src/client.ts
var SCHEMES = ["file", "untitled", "vscode-remote", "vscode-vfs", "vscode-notebook-cell"];
var QuietClient = class extends import_node.LanguageClient {
  error(message, data) {
    super.error(message, data, false);
  }
};
var Client = class {
  constructor(secrets, show, onSuggesting) {
    this.secrets = secrets;
    this.show = show;
    this.onSuggesting = onSuggesting;
  }
  secrets;
  show;
  onSuggesting;
  log = import_vscode3.window.createOutputChannel("Copilot Proxy", { log: true });
  running;
  lastChange = Promise.resolve();
  /** Runs one of the language server's commands. */
  async run(name, ...values) {
    const params = { command: `${SECTION}.${name}`, arguments: values };
    await this.live?.sendRequest("workspace/executeCommand", params);
  }
  async focus() {
    const document = import_vscode3.window.activeTextEditor?.document;
    const params = document ? { textDocument: { uri: document.uri.toString() } } : {};
    await this.live?.sendNotification("textDocument/didFocus", params);
  }
  async findNextEdit(document, cursor) {
    const client2 = this.live;
    if (!client2) return;
    const { edits } = await client2.sendRequest(
      "textDocument/copilotInlineEdit",
      {
        textDocument: client2.code2ProtocolConverter.asVersionedTextDocumentIdentifier(document),
        position: client2.code2ProtocolConverter.asPosition(cursor)
      }
    );
    return edits.map(({ text, range, textDocument, command }) => ({
      id: command.arguments[0],
      uri: client2.protocol2CodeConverter.asUri(textDocument.uri),
      range: client2.protocol2CodeConverter.asRange(range),
      text
    }))[0];
  }
  restart() {
    this.stop();
    return this.inTurn(() => this.start());
  }
  stop() {
    return this.inTurn(async () => {
      const client2 = this.running;
      this.running = void 0;
      if (client2?.isRunning()) await client2.dispose();
    });
  }
  get live() {
    return this.running?.isRunning() ? this.running : void 0;
  }
  inTurn(change) {
    this.lastChange = this.lastChange.then(change).catch((error) => this.log.error(error));
    return this.lastChange;
  }
  async start() {
    const settings = readSettings();
    if (settings.paused) {
      return this.show({ state: "paused", label: "paused", message: "Paused. Nothing is sent." });
    }
    this.show(CONNECTING);
    let server;
    try {
      server = await launch(settings, await readKey(this.secrets));
    } catch (error) {
      this.log.error(String(error));
      const advice = "Set copilotProxy.command to the path of copilot-proxy.";
      return this.show(cannotRun(`"${settings.command}" could not be started. ${advice}`));
    }
    const client2 = createClient(server, settings, this.log, {
      provideInlineCompletionItems: (document, position, context, token, next) => {
        const answer = Promise.resolve(next(document, position, context, token));
        const items = answer.then((found) => Array.isArray(found) ? found : found?.items ?? []);
        this.onSuggesting(items.catch(() => []));
        return answer;
      }
    });
    client2.onNotification("copilotProxy/status", this.show);
    this.running = client2;
    const ended = lastWords(server).then((words) => {
      const message = `The language server has ended. ${words}`;
      if (this.running === client2) this.show(cannotRun(message));
    });
    await Promise.race([client2.start(), ended]);
    await this.focus();
  }
};
function cannotRun(message) {
  return { state: "failed", label: "cannot run", message, fix: "settings" };
}
async function launch({ command, url }, key) {
  const server = (0, import_node_child_process.spawn)(command, url ? ["lsp", "--url", url] : ["lsp"], {
    cwd: (0, import_node_os.homedir)(),
    // never the open folder, whose files could then stand in for a program
    env: key ? { ...process.env, COPILOT_PROXY_API_KEY: key } : process.env,
    windowsHide: true
  });
  await (0, import_node_events.once)(server, "spawn");
  return server;
}
async function lastWords(server) {
  let words = "";
  server.stderr?.on("data", (data) => {
    words = String(data).trim().split("\n").at(-1) || words;
  });
  await (0, import_node_events.once)(server, "close");
  return words;
}
function createClient(server, settings, log, middleware) {
  return new QuietClient("copilotProxyClient", "Copilot Proxy", async () => server, {
    documentSelector: SCHEMES.map((scheme) => ({ scheme })),
    initializationOptions: {
      hasStatusBar: true,
      drawsNextEdits: true,
      isTrusted: import_vscode3.workspace.isTrusted,
      disabledLanguages: settings.disabledLanguages
    },
    initializationFailedHandler: () => false,
    errorHandler: {
      error: () => ({ action: import_node.ErrorAction.Continue, handled: true }),
      closed: () => ({ action: import_node.CloseAction.DoNotRestart, handled: true })
    },
    middleware,
    outputChannel: log
  });
}

// src/commands.ts
var import_vscode4 = require("vscode");
var SNOOZE_MINUTES = 15;
function togglePause(status, client2) {
  const { paused } = readSettings();
  if (status.state === "paused" && !paused) return client2.run("pause", 0);
  return writeSetting("paused", !paused);
}
function indexFolder(client2) {
  const uri = import_vscode4.window.activeTextEditor?.document.uri;
  const folder = (uri && import_vscode4.workspace.getWorkspaceFolder(uri)) ?? import_vscode4.workspace.workspaceFolders?.[0];
  return client2.run("index", folder?.uri.toString() ?? "");
}
async function toggleLanguage() {
  const language = import_vscode4.window.activeTextEditor?.document.languageId;
  if (!language) return;
  const disabled = new Set(readSettings().disabledLanguages);
  if (!disabled.delete(language)) disabled.add(language);
  await writeSetting("disabledLanguages", [...disabled]);
}
async function setKey(secrets) {
  const key = await import_vscode4.window.showInputBox({
    title: `API key for ${readSettings().url || "the server on this machine"}`,
    prompt: "`copilot-proxy keys add NAME` makes one. Leave this empty to forget the key.",
    password: true,
    ignoreFocusOut: true
  });
  if (key !== void 0) await writeKey(secrets, key.trim());
}
function openSettings() {
  return import_vscode4.commands.executeCommand("workbench.action.openSettings", SECTION);
}
async function showMenu(status) {
  const { disabledLanguages } = readSettings();
  const paused = status.state === "paused";
  const language = import_vscode4.window.activeTextEditor?.document.languageId;
  const turn = language && disabledLanguages.includes(language) ? "Turn on" : "Turn off";
  const choices = /* @__PURE__ */ new Set([
    ...status.fix ? [FIXES[status.fix]] : [],
    { label: paused ? "Resume" : "Pause", command: "copilotProxy.togglePause" },
    ...paused ? [] : [{ label: `Pause for ${SNOOZE_MINUTES} minutes`, command: "copilotProxy.snooze" }],
    ...language ? [{ label: `${turn} for ${language}`, command: "copilotProxy.toggleLanguage" }] : [],
    ...paused ? [] : [{ label: "Index this folder", command: "copilotProxy.indexFolder" }],
    ...Object.values(FIXES),
    { label: "Show the log", command: "copilotProxy.log" }
  ]);
  const choice = await import_vscode4.window.showQuickPick([...choices], { title: status.message });
  await import_vscode4.commands.executeCommand("workbench.action.focusActiveEditorGroup");
  if (choice) await import_vscode4.commands.executeCommand(choice.command);
}

// src/nextEdit.ts
var import_vscode6 = require("vscode");

// src/offer.ts
var import_vscode5 = require("vscode");
var isIn = (editor, { uri }) => editor.document.uri.toString() === uri.toString();
var isAt = (editor, offer) => isIn(editor, offer) && editor.selection.active.line === offer.range.start.line;
var OfferView = class {
  change = import_vscode5.window.createTextEditorDecorationType({
    backgroundColor: new import_vscode5.ThemeColor("diffEditor.removedTextBackground"),
    textDecoration: "line-through",
    overviewRulerColor: new import_vscode5.ThemeColor("editorOverviewRuler.modifiedForeground"),
    after: {
      color: new import_vscode5.ThemeColor("editor.foreground"),
      backgroundColor: new import_vscode5.ThemeColor("diffEditor.insertedTextBackground")
    }
  });
  hint = import_vscode5.window.createTextEditorDecorationType({
    after: { color: new import_vscode5.ThemeColor("editorCodeLens.foreground"), margin: "0 0 0 3ch" }
  });
  /** The change stands in its place, and the hint at the cursor, which is always on screen. */
  show(editor, offer) {
    const label = (range, contentText) => [
      { range, renderOptions: { after: { contentText } } }
    ];
    const change = label(offer.range, onOneLine(offer.text));
    editor.setDecorations(this.change, isIn(editor, offer) ? change : []);
    const line = editor.document.lineAt(editor.selection.active).range;
    editor.setDecorations(this.hint, label(line.with(line.end), hintAt(editor, offer)));
  }
  hide() {
    for (const editor of import_vscode5.window.visibleTextEditors) {
      editor.setDecorations(this.change, []);
      editor.setDecorations(this.hint, []);
    }
  }
  dispose() {
    this.change.dispose();
    this.hint.dispose();
  }
};
function hintAt(editor, offer) {
  if (isAt(editor, offer)) return "Tab applies, Esc dismisses";
  const line = offer.range.start.line + 1;
  const place = isIn(editor, offer) ? "line " : `${import_vscode5.workspace.asRelativePath(offer.uri)}:`;
  return `Tab jumps to the next edit, at ${place}${line}`;
}
function onOneLine(text) {
  return text.replace(/\r?\n/g, "\u21B5").replaceAll("	", "    ").replaceAll(" ", "\xA0");
}

// src/nextEdit.ts
var PAUSE_MS = 300;
var NextEdit = class {
  constructor(client2) {
    this.client = client2;
  }
  client;
  view = new OfferView();
  listeners = import_vscode6.Disposable.from(
    import_vscode6.workspace.onDidChangeTextDocument((change) => this.changed(change)),
    import_vscode6.window.onDidChangeTextEditorSelection(({ textEditor }) => this.moved(textEditor)),
    import_vscode6.window.onDidChangeActiveTextEditor(() => this.isJumping || this.withdraw())
  );
  offer;
  cursorLine = 0;
  // where the offer was last drawn from
  timer;
  turn = 0;
  // an answer from an earlier turn is stale
  isDue = false;
  // the last change was one that a next edit may follow
  isJumping = false;
  /** Ghost text comes first: no edit is asked for while one is on its way, or on the screen. */
  async giveWayTo(ghostTexts) {
    this.withdraw();
    const turn = this.turn;
    if (!(await ghostTexts).length && turn === this.turn) this.askSoon();
  }
  askSoon() {
    this.withdraw();
    if (this.isDue) this.timer = setTimeout(() => this.ask(), PAUSE_MS);
  }
  async jumpOrApply() {
    const [editor, offer] = [import_vscode6.window.activeTextEditor, this.offer];
    if (!editor || !offer) return import_vscode6.commands.executeCommand("tab");
    if (!isAt(editor, offer)) return this.jump(editor, offer);
    this.withdraw();
    if (await editor.edit((edit) => edit.replace(offer.range, offer.text))) {
      const { document } = editor;
      const end = document.positionAt(document.offsetAt(offer.range.start) + offer.text.length);
      editor.selection = new import_vscode6.Selection(end, end);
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
    this.offer = void 0;
    this.view.hide();
    import_vscode6.commands.executeCommand("setContext", "copilotProxy.hasNextEdit", false);
  }
  dispose() {
    this.withdraw();
    this.listeners.dispose();
    this.view.dispose();
  }
  changed({ document, contentChanges }) {
    if (!contentChanges.length) return;
    if (document === import_vscode6.window.activeTextEditor?.document) {
      this.isDue = !contentChanges.every(({ text }) => /^\s+$/.test(text));
      this.askSoon();
    } else if (document.uri.toString() === this.offer?.uri.toString()) {
      this.withdraw();
    }
  }
  /** An offer does not follow the cursor to another line, where Tab has its usual meaning. */
  moved(editor) {
    if (!this.offer || this.isJumping || editor !== import_vscode6.window.activeTextEditor) return;
    const isNear = isAt(editor, this.offer) || editor.selection.active.line === this.cursorLine;
    if (isNear && editor.selection.isEmpty) this.show(editor, this.offer);
    else this.withdraw();
  }
  async ask() {
    const [editor, turn] = [import_vscode6.window.activeTextEditor, this.turn];
    if (!editor?.selection.isEmpty || editor.selections.length > 1) return;
    const { line } = editor.selection.active;
    const offer = await this.client.findNextEdit(editor.document, editor.selection.active);
    if (!offer || turn !== this.turn || line !== editor.selection.active.line) return;
    this.show(editor, offer);
    import_vscode6.commands.executeCommand("setContext", "copilotProxy.hasNextEdit", true);
  }
  show(editor, offer) {
    this.offer = offer;
    this.cursorLine = editor.selection.active.line;
    this.view.show(editor, offer);
  }
  async jump(from, offer) {
    this.isJumping = true;
    try {
      this.view.hide();
      const editor = isIn(from, offer) ? from : await import_vscode6.window.showTextDocument(offer.uri, { preview: false });
      editor.selection = new import_vscode6.Selection(offer.range.start, offer.range.start);
      editor.revealRange(offer.range, import_vscode6.TextEditorRevealType.InCenterIfOutsideViewport);
      if (this.offer === offer) this.show(editor, offer);
    } finally {
      this.isJumping = false;
    }
  }
};

// src/extension.ts
var client;
function activate({ secrets, subscriptions }) {
  const bar = new StatusBar();
  client = new Client(
    secrets,
    (status) => {
      bar.show(status);
      if (status.state === "paused") nextEdit.withdraw();
    },
    (ghostTexts) => nextEdit.giveWayTo(ghostTexts)
  );
  const nextEdit = new NextEdit(client);
  const restart = () => client.restart();
  const actions = {
    menu: () => showMenu(bar.status),
    togglePause: () => togglePause(bar.status, client),
    snooze: () => client.run("pause", SNOOZE_MINUTES),
    indexFolder: () => indexFolder(client),
    toggleLanguage,
    setKey: () => setKey(secrets),
    restart,
    settings: openSettings,
    log: () => client.log.show(),
    takeNextEdit: () => nextEdit.jumpOrApply(),
    dismissNextEdit: () => nextEdit.refuse(),
    // Our keybindings run these after VS Code's own commands, of which no stable API tells.
    afterPart: () => client.run("acceptedPart"),
    afterDismissal: () => nextEdit.askSoon()
  };
  subscriptions.push(
    bar,
    client.log,
    nextEdit,
    ...Object.entries(actions).map(
      ([name, action]) => import_vscode7.commands.registerCommand(`${SECTION}.${name}`, action)
    ),
    import_vscode7.window.onDidChangeActiveTextEditor(() => client.focus()),
    // The language server reads its settings once, and starts in a second.
    import_vscode7.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration(SECTION) && restart()
    ),
    import_vscode7.workspace.onDidGrantWorkspaceTrust(restart),
    secrets.onDidChange(restart)
  );
  restart();
}
function deactivate() {
  return client.stop();
}
// Annotate the CommonJS export names for ESM import in node:
0 && (module.exports = {
  activate,
  deactivate
});
