// Runs `copilot-proxy lsp`, which does all the work.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import { type LogOutputChannel, type SecretStorage, window, workspace } from "vscode";
import { CloseAction, ErrorAction, LanguageClient } from "vscode-languageclient/node";
import { readKey, readSettings, type Settings } from "./settings";
import type { Status } from "./status";

// Not those of output panels, old revisions, commit messages or chat boxes.
const SCHEMES = ["file", "untitled", "vscode-remote", "vscode-vfs", "vscode-notebook-cell"];

/** The library would repeat in pop-ups what the status bar says. */
class QuietClient extends LanguageClient {
  override error(message: string, data?: unknown) {
    super.error(message, data, false);
  }
}

export class Client {
  readonly log = window.createOutputChannel("Copilot Proxy", { log: true });
  private running?: LanguageClient;
  private lastChange = Promise.resolve();

  constructor(
    private readonly secrets: SecretStorage,
    private readonly show: (status: Status) => void,
  ) {}

  restart() {
    this.stop();
    return this.inTurn(() => this.start());
  }

  stop() {
    return this.inTurn(async () => {
      const client = this.running;
      this.running = undefined;
      if (client?.isRunning()) await client.dispose();
    });
  }

  private inTurn(change: () => Promise<void>) {
    this.lastChange = this.lastChange.then(change).catch((error) => this.log.error(error));
    return this.lastChange;
  }

  private async start() {
    const settings = readSettings();
    if (settings.paused) {
      return this.show({ state: "paused", message: "Paused. Nothing is sent." });
    }
    this.show({ state: "loading", message: "Connecting." });
    let server: ChildProcess;
    try {
      server = await launch(settings, await readKey(this.secrets));
    } catch (error) {
      const advice = "Set copilotProxy.command to the path of copilot-proxy.";
      return this.show({ state: "failed", message: `${error}. ${advice}`, fix: "settings" });
    }
    const client = createClient(server, settings, this.log);
    client.onNotification("copilotProxy/status", this.show);
    this.running = client;
    const ended = lastWords(server).then((words) => {
      const message = `The language server has ended. ${words}`;
      if (this.running === client) this.show({ state: "failed", message, fix: "settings" });
    });
    await Promise.race([client.start(), ended]);
  }
}

async function launch({ command, url }: Settings, key: string | undefined) {
  const server = spawn(command, url ? ["lsp", "--url", url] : ["lsp"], {
    cwd: homedir(), // never the open folder, whose files could then stand in for a program
    env: key ? { ...process.env, COPILOT_PROXY_API_KEY: key } : process.env,
    windowsHide: true,
  });
  await once(server, "spawn");
  return server;
}

async function lastWords(server: ChildProcess) {
  let words = "";
  server.stderr?.on("data", (data) => {
    words = String(data).trim().split("\n").at(-1) || words;
  });
  await once(server, "close");
  return words;
}

function createClient(server: ChildProcess, settings: Settings, log: LogOutputChannel) {
  return new QuietClient("copilotProxyClient", "Copilot Proxy", async () => server, {
    documentSelector: SCHEMES.map((scheme) => ({ scheme })),
    initializationOptions: {
      hasStatusBar: true,
      isTrusted: workspace.isTrusted,
      disabledLanguages: settings.disabledLanguages,
    },
    initializationFailedHandler: () => false,
    errorHandler: {
      error: () => ({ action: ErrorAction.Continue, handled: true }),
      closed: () => ({ action: CloseAction.DoNotRestart, handled: true }),
    },
    outputChannel: log,
  });
}
