import { commands, type SecretStorage, window, workspace } from "vscode";
import type { Client } from "./client";
import { readSettings, SECTION, writeKey, writeSetting } from "./settings";
import { FIXES, type Status } from "./status";

export const SNOOZE_MINUTES = 15;

/** A pause with an end is the language server's. One without is a setting, for every window. */
export function togglePause(status: Status, client: Client) {
  const { paused } = readSettings();
  if (status.state === "paused" && !paused) return client.run("pause", 0);
  return writeSetting("paused", !paused);
}

export function indexFolder(client: Client) {
  const uri = window.activeTextEditor?.document.uri;
  const folder = (uri && workspace.getWorkspaceFolder(uri)) ?? workspace.workspaceFolders?.[0];
  return client.run("index", folder?.uri.toString() ?? "");
}

export async function toggleLanguage() {
  const language = window.activeTextEditor?.document.languageId;
  if (!language) return;
  const disabled = new Set(readSettings().disabledLanguages);
  if (!disabled.delete(language)) disabled.add(language);
  await writeSetting("disabledLanguages", [...disabled]);
}

export async function setKey(secrets: SecretStorage) {
  const key = await window.showInputBox({
    title: `API key for ${readSettings().url || "the server on this machine"}`,
    prompt: "`copilot-proxy keys add NAME` makes one. Leave this empty to forget the key.",
    password: true,
    ignoreFocusOut: true,
  });
  if (key !== undefined) await writeKey(secrets, key.trim());
}

export function openSettings() {
  return commands.executeCommand("workbench.action.openSettings", SECTION);
}

export async function showMenu(status: Status) {
  const { disabledLanguages } = readSettings();
  const paused = status.state === "paused";
  const language = window.activeTextEditor?.document.languageId;
  const turn = language && disabledLanguages.includes(language) ? "Turn on" : "Turn off";
  const choices = new Set<{ label: string; command: string }>([
    ...(status.fix ? [FIXES[status.fix]] : []),
    { label: paused ? "Resume" : "Pause", command: "copilotProxy.togglePause" },
    ...(paused
      ? []
      : [{ label: `Pause for ${SNOOZE_MINUTES} minutes`, command: "copilotProxy.snooze" }]),
    ...(language
      ? [{ label: `${turn} for ${language}`, command: "copilotProxy.toggleLanguage" }]
      : []),
    ...(paused ? [] : [{ label: "Index this folder", command: "copilotProxy.indexFolder" }]),
    ...Object.values(FIXES),
    { label: "Show the log", command: "copilotProxy.log" },
  ]);
  const choice = await window.showQuickPick([...choices], { title: status.message });
  // Or the status bar would keep the focus, and the next space would open this again.
  await commands.executeCommand("workbench.action.focusActiveEditorGroup");
  if (choice) await commands.executeCommand(choice.command);
}
