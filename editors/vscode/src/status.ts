import { StatusBarAlignment, ThemeColor, window } from "vscode";

export interface Status {
  readonly state: keyof typeof ICONS;
  readonly label: string;
  readonly message: string;
  readonly fix?: keyof typeof FIXES | null;
}

export const CONNECTING: Status = { state: "loading", label: "loading", message: "Connecting." };

export const FIXES = {
  start: { label: "Start or reconnect", command: "copilotProxy.restart" },
  key: { label: "Set the API key", command: "copilotProxy.setKey" },
  settings: { label: "Open the settings", command: "copilotProxy.settings" },
} as const;

const ICONS = {
  loading: "loading~spin",
  ready: "sparkle",
  slow: "loading~spin",
  paused: "debug-pause",
  off: "circle-slash",
  failed: "warning",
};

export class StatusBar {
  status = CONNECTING;
  private readonly item = window.createStatusBarItem("status", StatusBarAlignment.Right);

  constructor() {
    this.item.name = "Copilot Proxy";
    this.item.command = "copilotProxy.menu";
    this.item.show();
  }

  show(status: Status) {
    this.status = status;
    const fix = status.fix ? FIXES[status.fix] : undefined;
    this.item.text = `$(${ICONS[status.state]}) Proxy: ${status.label}`;
    this.item.tooltip = fix ? `${status.message}\nClick, then: ${fix.label}.` : status.message;
    this.item.backgroundColor =
      status.state === "failed" ? new ThemeColor("statusBarItem.warningBackground") : undefined;
  }

  dispose() {
    this.item.dispose();
  }
}
