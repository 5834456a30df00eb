// Runs `copilot-proxy lsp`, which does all the work.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { homedir } from "node:os";
import {
  type LogOutputChannel,
  type Position,
  type SecretStorage,
  type TextDocument,
  window,
  workspace,
} from "vscode";
import {
  CloseAction,
  ErrorAction,
  LanguageClient,
  type Middleware,
  type Range,
} from "vscode-languageclient/node";
import type { Offer } from "./offer";
import { readKey, readSettings, SECTION, type Settings } from "./settings";
import { CONNECTING, type Status } from "./status";

// Not those of output panels, old revisions, commit messages or chat boxes.
const SCHEMES = ["file", "untitled", "vscode-remote", "vscode-vfs", "vscode-notebook-cell"];

interface InlineEdit {
  text: string;
  range: Range;
  textDocument: { uri: string };
  command: { arguments: [id: string] };
}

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
    private readonly onSuggesting: (ghostTexts: Promise<readonly unknown[]>) => void,
  ) {}

  /** Runs one of the language server's commands. */
  async run(name: string, ...values: unknown[]) {
    const params = { command: `${SECTION}.${name}`, arguments: values };
    await this.live?.sendRequest("workspace/executeCommand", params);
  }

  async focus() {
    const document = window.activeTextEditor?.document;
    const params = document ? { textDocument: { uri: document.uri.toString() } } : {};
    await this.live?.sendNotification("textDocument/didFocus", params);
  }

  async findNextEdit(document: TextDocument, cursor: Position): Promise<Offer | undefined> {
    const client = this.live;
    if (!client) return;
    const { edits } = await client.sendRequest<{ edits: InlineEdit[] }>(
      "textDocument/copilotInlineEdit",
      {
        textDocument: client.code2ProtocolConverter.asVersionedTextDocumentIdentifier(document),
        position: client.code2ProtocolConverter.asPosition(cursor),
      },
    );
    return edits.map(({ text, range, textDocument, command }) => ({
      id: command.arguments[0],
      uri: client.protocol2CodeConverter.asUri(textDocument.uri),
      range: client.protocol2CodeConverter.asRange(range),
      text,
    }))[0];
  }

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

  private get live() {
    return this.running?.isRunning() ? this.running : undefined;
  }

  private inTurn(change: () => Promise<void>) {
    this.lastChange = this.lastChange.then(change).catch((error) => this.log.error(error));
    return this.lastChange;
  }

  private async start() {
    const settings = readSettings();
    if (settings.paused) {
      return this.show({ state: "paused", label: "paused", message: "Paused. Nothing is sent." });
    }
    this.show(CONNECTING);
    let server: ChildProcess;
    try {
      server = await launch(settings, await readKey(this.secrets));
    } catch (error) {
      this.log.error(String(error));
      const advice = "Set copilotProxy.command to the path of copilot-proxy.";
      return this.show(cannotRun(`"${settings.command}" could not be started. ${advice}`));
    }
    const client = createClient(server, settings, this.log, {
      provideInlineCompletionItems: (document, position, context, token, next) => {
        const answer = Promise.resolve(next(document, position, context, token));
        const items = answer.then((found) => (Array.isArray(found) ? found : (found?.items ?? [])));
        this.onSuggesting(items.catch(() => []));
        return answer;
      },
    });
    client.onNotification("copilotProxy/status", this.show);
    this.running = client;
    const ended = lastWords(server).then((words) => {
      const message = `The language server has ended. ${words}`;
      if (this.running === client) this.show(cannotRun(message));
    });
    await Promise.race([client.start(), ended]);
    await this.focus();
  }
}

function cannotRun(message: string): Status {
  return { state: "failed", label: "cannot run", message, fix: "settings" };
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

function createClient(
  server: ChildProcess,
  settings: Settings,
  log: LogOutputChannel,
  middleware: Middleware,
) {
  return new QuietClient("copilotProxyClient", "Copilot Proxy", async () => server, {
    documentSelector: SCHEMES.map((scheme) => ({ scheme })),
    initializationOptions: {
      hasStatusBar: true,
      drawsNextEdits: true,
      isTrusted: workspace.isTrusted,
      disabledLanguages: settings.disabledLanguages,
    },
    initializationFailedHandler: () => false,
    errorHandler: {
      error: () => ({ action: ErrorAction.Continue, handled: true }),
      closed: () => ({ action: CloseAction.DoNotRestart, handled: true }),
    },
    middleware,
    outputChannel: log,
  });
}
