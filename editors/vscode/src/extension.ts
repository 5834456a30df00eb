import { commands, type ExtensionContext, window, workspace } from "vscode";
import { Client } from "./client";
import {
  indexFolder,
  openSettings,
  SNOOZE_MINUTES,
  setKey,
  showMenu,
  toggleLanguage,
  togglePause,
} from "./commands";
import { NextEdit } from "./nextEdit";
import { SECTION } from "./settings";
import { StatusBar } from "./status";

let client: Client;

export function activate({ secrets, subscriptions }: ExtensionContext) {
  const bar = new StatusBar();
  client = new Client(
    secrets,
    (status) => {
      bar.show(status);
      if (status.state === "paused") nextEdit.withdraw();
    },
    (ghostTexts) => nextEdit.giveWayTo(ghostTexts),
  );
  const nextEdit: NextEdit = new NextEdit(client);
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
    afterDismissal: () => nextEdit.askSoon(),
  };
  subscriptions.push(
    bar,
    client.log,
    nextEdit,
    ...Object.entries(actions).map(([name, action]) =>
      commands.registerCommand(`${SECTION}.${name}`, action),
    ),
    window.onDidChangeActiveTextEditor(() => client.focus()),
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
