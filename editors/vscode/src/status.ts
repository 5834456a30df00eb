import { StatusBarAlignment, ThemeColor, window } from "vscode";
import { readSettings } from "./settings";

export interface Status {
  readonly state: "loading" | "ready" | "paused" | "failed";
  readonly message: string;
  readonly fix?: keyof typeof FIXES | null;
}

export const FIXES = {
  start: { cause: "no server", label: "Start or reconnect", command: "copilotProxy.restart" },
  key: { cause: "key needed", label: "Set the API key", command: "copilotProxy.setKey" },
  settings: { cause: "cannot run", label: "Open the settings", command: "copilotProxy.settings" },
} as const;

const ICONS = {
  loading: "loading~spin",
  ready: "sparkle",
  paused: "debug-pause",
  failed: "warning",
};

export class StatusBar {
  status: Status = { state: "loading", message: "Connecting." };
  private readonly item = window.createStatusBarItem("status", StatusBarAlignment.Right);

  constructor() {
    this.item.name = "Copilot Proxy";
    this.item.command = "copilotProxy.menu";
    this.item.show();
  }

  show(status: Status = this.status) {
    this.status = status;
    const language = window.activeTextEditor?.document.languageId ?? "";
    const isOff = status.state === "ready" && readSettings().disabledLanguages.includes(language);
    const fix = status.fix ? FIXES[status.fix] : undefined;
    const label = isOff ? `off for ${language}` : (fix?.cause ?? status.state);
    this.item.text = `$(${ICONS[isOff ? "paused" : status.state]}) Proxy: ${label}`;
    this.item.tooltip = fix ? `${status.message}\nClick, then: ${fix.label}.` : status.message;
    this.item.backgroundColor =
      status.state === "failed" ? new ThemeColor("statusBarItem.warningBackground") : undefined;
  }

  dispose() {
    this.item.dispose();
  }
}
