// Finds and starts the server, passes the user's settings on, and says what to do when it is missing or dies.

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { isAbsolute } from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import * as lsp from "vscode-languageclient/node";
import type { Argument } from "./generated";
import { storedKeys } from "./models";
import { findInstalled } from "./program";
import * as protocol from "./protocol";
import { showReport } from "./report";
import type { Saving } from "./saving";
import { lines, messageOf, withoutLinks } from "./text";

const CLIENT_KEYS = ["server", "view", "trace"];
const INSTALL = "Install it as docs/install.md in testmend's repository says, or set testmend.server.path.";

/** What the user set for themselves. A repository's settings are left out, whatever key they name. */
export function userSettings(): Record<string, unknown> {
  const section = vscode.workspace.getConfiguration().inspect<object>("testmend")?.globalValue ?? {};
  return Object.fromEntries(Object.entries(section).filter(([key]) => !CLIENT_KEYS.includes(key)));
}

export async function findProgram(context: vscode.ExtensionContext): Promise<string> {
  const setting = vscode.workspace.getConfiguration("testmend").get<string>("server.path", "").trim();
  const chosen = setting.replace(/^~(?=[/\\])/, homedir());
  if (chosen && !isAbsolute(chosen)) {
    throw new Error(`testmend.server.path must be an absolute path, not ${chosen}.`);
  }
  if (/\.(cmd|bat|ps1)$/i.test(chosen)) {
    throw new Error("testmend.server.path must name testmend.exe, not a script. Leave it empty to have npm's found.");
  }
  const open = vscode.workspace.workspaceFolders?.map(({ uri }) => uri.fsPath) ?? [];
  const program = chosen || findInstalled(context.extensionPath, open);
  if (!program) {
    throw new Error(`The testmend server was not found on PATH, nor where pipx, uv, cargo or npm put it. ${INSTALL}`);
  }
  try {
    await promisify(execFile)(program, ["--version"], { cwd: homedir(), timeout: 60_000 });
  } catch (error) {
    const missing = (error as NodeJS.ErrnoException).code === "ENOENT";
    const problem = missing ? `was not found at ${program}` : `at ${program} does not run: ${messageOf(error)}`;
    throw new Error(`The testmend server ${problem}. ${INSTALL}`);
  }
  return program;
}

const extensions: lsp.StaticFeature = {
  fillClientCapabilities(capabilities) {
    capabilities.experimental = protocol.capabilities;
  },
  initialize() {},
  getState: () => ({ kind: "static" }),
  clear() {},
};

export class Server {
  private readonly started = new vscode.EventEmitter<lsp.LanguageClient>();
  private readonly stopped = new vscode.EventEmitter<void>();
  /** Fires before the first message, so that listeners can add their handlers. */
  readonly onClient = this.started.event;
  /** Runs and questions end with the server. The next one tells of the fixes that still wait. */
  readonly onStop = this.stopped.event;
  /** Settles when the latest start has worked or failed. */
  client: Promise<lsp.LanguageClient | undefined> = Promise.resolve(undefined);

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
    private readonly saving: Saving,
  ) {}

  restart(): Promise<unknown> {
    this.client = this.stop().then(() => this.start());
    return this.client;
  }

  async stop(): Promise<void> {
    const client = await this.client;
    await client?.dispose().catch((error: unknown) => this.log.warn(messageOf(error)));
    this.stopped.fire();
  }

  async settingsChanged(change: vscode.ConfigurationChangeEvent): Promise<void> {
    if (change.affectsConfiguration("testmend.server")) {
      await this.restart();
    } else if (change.affectsConfiguration("testmend")) {
      await this.sendSettings();
    }
  }

  async sendSettings(): Promise<void> {
    const client = await this.client;
    if (client?.isRunning()) {
      const settings = { testmend: userSettings() };
      await client.sendNotification(lsp.DidChangeConfigurationNotification.type, { settings });
    }
  }

  /** Sends a request for the user. A server that is down gets another start, and a failure is shown. */
  async ask<T>(send: (client: lsp.LanguageClient) => Promise<T>): Promise<T | undefined> {
    if (!(await this.client)?.isRunning()) {
      await this.restart();
    }
    const client = await this.client;
    try {
      return client && (await send(client));
    } catch (error) {
      void this.tell(vscode.window.showWarningMessage, messageOf(error));
      return undefined;
    }
  }

  async execute(command: string, argument: Argument = {}): Promise<string | undefined> {
    const params = { command, arguments: [argument] };
    const result = await this.ask((client) => client.sendRequest<{ run?: string }>("workspace/executeCommand", params));
    return result?.run;
  }

  private async start(): Promise<lsp.LanguageClient | undefined> {
    try {
      const command = await findProgram(this.context);
      const env = { ...process.env, ...(await storedKeys(this.context.secrets)) };
      const executable = { command, args: ["lsp"], options: { env, cwd: homedir() } };
      const client = new lsp.LanguageClient("testmend", "testmend", executable, this.options());
      client.registerFeature(extensions);
      client.onNotification(protocol.trace, ({ text }) => lines(text).forEach((line) => this.log.info(line)));
      client.onNotification(lsp.ShowMessageNotification.type, ({ type, message }) => {
        const { showErrorMessage, showWarningMessage, showInformationMessage } = vscode.window;
        void this.tell([showErrorMessage, showWarningMessage][type - 1] ?? showInformationMessage, message);
      });
      this.started.fire(client);
      await client.start();
      return client;
    } catch (error) {
      void this.tell(vscode.window.showErrorMessage, messageOf(error), {
        "Open settings": () => vscode.commands.executeCommand("workbench.action.openSettings", "testmend.server.path"),
        Retry: () => this.restart(),
      });
      return undefined;
    }
  }

  private options(): lsp.LanguageClientOptions {
    return {
      // A test may read any file, and `test_command` serves any language.
      documentSelector: [{ scheme: "file" }],
      outputChannel: this.log,
      revealOutputChannelOn: lsp.RevealOutputChannelOn.Never,
      initializationOptions: userSettings,
      errorHandler: {
        error: () => ({ action: lsp.ErrorAction.Continue, handled: true }),
        closed: () => {
          this.stopped.fire();
          void this.tell(vscode.window.showErrorMessage, "The testmend server stopped.", {
            Restart: () => this.restart(),
          });
          return { action: lsp.CloseAction.DoNotRestart, handled: true };
        },
      },
      middleware: {
        executeCommand: (command, [argument]) => this.execute(command, argument as Argument | undefined),
        handleWorkDoneProgress(token, params, next) {
          // The status bar shows each turn of a run already.
          if (String(token).endsWith("/apply")) {
            next(token, params);
          }
        },
        window: {
          async showDocument(params, token, next) {
            if (!params.external) {
              const result = await next(params, token);
              return result instanceof lsp.ResponseError ? { success: false } : result;
            }
            await showReport(vscode.Uri.parse(params.uri));
            return { success: true };
          },
        },
        workspace: {
          configuration: ({ items }) => items.map(({ section }) => (section === "testmend" ? userSettings() : null)),
          handleApplyEdit: (params, next) =>
            this.saving.around(params, async () => {
              const result = await next(params, new vscode.CancellationTokenSource().token);
              return result instanceof lsp.ResponseError ? { applied: false } : result;
            }),
        },
      },
    };
  }

  private async tell(
    show: (message: string, ...buttons: string[]) => Thenable<string | undefined>,
    message: string,
    remedies: Record<string, () => unknown> = {},
  ): Promise<void> {
    this.log.info(message);
    const buttons: typeof remedies = { ...remedies, "Show Log": () => this.log.show(true) };
    const chosen = await show(withoutLinks(message), ...Object.keys(buttons));
    await buttons[chosen ?? ""]?.();
  }
}
