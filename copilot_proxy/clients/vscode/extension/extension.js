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
var import_vscode5 = require("vscode");

// src/client.ts
var import_node_child_process = require("node:child_process");
var import_node_events = require("node:events");
var import_node_os = require("node:os");
var import_vscode2 = require("vscode");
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

// src/client.ts
var SCHEMES = ["file", "untitled", "vscode-remote", "vscode-vfs", "vscode-notebook-cell"];
var QuietClient = class extends import_node.LanguageClient {
  error(message, data) {
    super.error(message, data, false);
  }
};
var Client = class {
  constructor(secrets, show) {
    this.secrets = secrets;
    this.show = show;
  }
  secrets;
  show;
  log = import_vscode2.window.createOutputChannel("Copilot Proxy", { log: true });
  running;
  lastChange = Promise.resolve();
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
  inTurn(change) {
    this.lastChange = this.lastChange.then(change).catch((error) => this.log.error(error));
    return this.lastChange;
  }
  async start() {
    const settings = readSettings();
    if (settings.paused) {
      return this.show({ state: "paused", message: "Paused. Nothing is sent." });
    }
    this.show({ state: "loading", message: "Connecting." });
    let server;
    try {
      server = await launch(settings, await readKey(this.secrets));
    } catch (error) {
      const advice = "Set copilotProxy.command to the path of copilot-proxy.";
      return this.show({ state: "failed", message: `${error}. ${advice}`, fix: "settings" });
    }
    const client2 = createClient(server, settings, this.log);
    client2.onNotification("copilotProxy/status", this.show);
    this.running = client2;
    const ended = lastWords(server).then((words) => {
      const message = `The language server has ended. ${words}`;
      if (this.running === client2) this.show({ state: "failed", message, fix: "settings" });
    });
    await Promise.race([client2.start(), ended]);
  }
};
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
function createClient(server, settings, log) {
  return new QuietClient("copilotProxyClient", "Copilot Proxy", async () => server, {
    documentSelector: SCHEMES.map((scheme) => ({ scheme })),
    initializationOptions: {
      hasStatusBar: true,
      isTrusted: import_vscode2.workspace.isTrusted,
      disabledLanguages: settings.disabledLanguages
    },
    initializationFailedHandler: () => false,
    errorHandler: {
      error: () => ({ action: import_node.ErrorAction.Continue, handled: true }),
      closed: () => ({ action: import_node.CloseAction.DoNotRestart, handled: true })
    },
    outputChannel: log
  });
}

// src/commands.ts
var import_vscode4 = require("vscode");

// src/status.ts
var import_vscode3 = require("vscode");
var FIXES = {
  start: { cause: "no server", label: "Start or reconnect", command: "copilotProxy.restart" },
  key: { cause: "key needed", label: "Set the API key", command: "copilotProxy.setKey" },
  settings: { cause: "cannot run", label: "Open the settings", command: "copilotProxy.settings" }
};
var ICONS = {
  loading: "loading~spin",
  ready: "sparkle",
  paused: "debug-pause",
  failed: "warning"
};
var StatusBar = class {
  status = { state: "loading", message: "Connecting." };
  item = import_vscode3.window.createStatusBarItem("status", import_vscode3.StatusBarAlignment.Right);
  constructor() {
    this.item.name = "Copilot Proxy";
    this.item.command = "copilotProxy.menu";
    this.item.show();
  }
  show(status = this.status) {
    this.status = status;
    const language = import_vscode3.window.activeTextEditor?.document.languageId ?? "";
    const isOff = status.state === "ready" && readSettings().disabledLanguages.includes(language);
    const fix = status.fix ? FIXES[status.fix] : void 0;
    const label = isOff ? `off for ${language}` : fix?.cause ?? status.state;
    this.item.text = `$(${ICONS[isOff ? "paused" : status.state]}) Proxy: ${label}`;
    this.item.tooltip = fix ? `${status.message}
Click, then: ${fix.label}.` : status.message;
    this.item.backgroundColor = status.state === "failed" ? new import_vscode3.ThemeColor("statusBarItem.warningBackground") : void 0;
  }
  dispose() {
    this.item.dispose();
  }
};

// src/commands.ts
function togglePause() {
  return writeSetting("paused", !readSettings().paused);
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
  const { paused, disabledLanguages } = readSettings();
  const language = import_vscode4.window.activeTextEditor?.document.languageId;
  const turn = language && disabledLanguages.includes(language) ? "Turn on" : "Turn off";
  const choices = /* @__PURE__ */ new Set([
    ...status.fix ? [FIXES[status.fix]] : [],
    { label: paused ? "Resume" : "Pause", command: "copilotProxy.togglePause" },
    ...language ? [{ label: `${turn} for ${language}`, command: "copilotProxy.toggleLanguage" }] : [],
    ...Object.values(FIXES),
    { label: "Show the log", command: "copilotProxy.log" }
  ]);
  const choice = await import_vscode4.window.showQuickPick([...choices], { title: status.message });
  await import_vscode4.commands.executeCommand("workbench.action.focusActiveEditorGroup");
  if (choice) await import_vscode4.commands.executeCommand(choice.command);
}

// src/extension.ts
var client;
function activate({ secrets, subscriptions }) {
  const bar = new StatusBar();
  client = new Client(secrets, (status) => bar.show(status));
  const restart = () => client.restart();
  const actions = {
    menu: () => showMenu(bar.status),
    togglePause,
    toggleLanguage,
    setKey: () => setKey(secrets),
    restart,
    settings: openSettings,
    log: () => client.log.show()
  };
  subscriptions.push(
    bar,
    client.log,
    ...Object.entries(actions).map(
      ([name, action]) => import_vscode5.commands.registerCommand(`${SECTION}.${name}`, action)
    ),
    import_vscode5.window.onDidChangeActiveTextEditor(() => bar.show()),
    // The language server reads its settings once, and starts in a second.
    import_vscode5.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration(SECTION) && restart()
    ),
    import_vscode5.workspace.onDidGrantWorkspaceTrust(restart),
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
