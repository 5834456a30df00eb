import { commands, type ExtensionContext, window, workspace } from "vscode";
import { Client } from "./client";
import { openSettings, setKey, showMenu, toggleLanguage, togglePause } from "./commands";
import { SECTION } from "./settings";
import { StatusBar } from "./status";

let client: Client;

export function activate({ secrets, subscriptions }: ExtensionContext) {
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
    log: () => client.log.show(),
  };
  subscriptions.push(
    bar,
    client.log,
    ...Object.entries(actions).map(([name, action]) =>
      commands.registerCommand(`${SECTION}.${name}`, action),
    ),
    window.onDidChangeActiveTextEditor(() => bar.show()),
    // The language server reads its settings once, and starts in a second.
    workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration(SECTION) && restart(),
    ),
    workspace.onDidGrantWorkspaceTrust(restart),
    secrets.onDidChange(restart),
  );
  restart();
}

export function deactivate() {
  return client.stop();
}
