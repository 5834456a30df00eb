import { commands, type SecretStorage, window } from "vscode";
import { readSettings, SECTION, writeKey, writeSetting } from "./settings";
import { FIXES, type Status } from "./status";

export function togglePause() {
  return writeSetting("paused", !readSettings().paused);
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
  const { paused, disabledLanguages } = readSettings();
  const language = window.activeTextEditor?.document.languageId;
  const turn = language && disabledLanguages.includes(language) ? "Turn on" : "Turn off";
  const choices = new Set<{ label: string; command: string }>([
    ...(status.fix ? [FIXES[status.fix]] : []),
    { label: paused ? "Resume" : "Pause", command: "copilotProxy.togglePause" },
    ...(language
      ? [{ label: `${turn} for ${language}`, command: "copilotProxy.toggleLanguage" }]
      : []),
    ...Object.values(FIXES),
    { label: "Show the log", command: "copilotProxy.log" },
  ]);
  const choice = await window.showQuickPick([...choices], { title: status.message });
  // Or the status bar would keep the focus, and the next space would open this again.
  await commands.executeCommand("workbench.action.focusActiveEditorGroup");
  if (choice) await commands.executeCommand(choice.command);
}
