// Joins the server to the parts of the user interface.

import * as vscode from "vscode";
import { defineCommands } from "./commands";
import { Diffs } from "./diffs";
import { Scratch } from "./documents";
import { tellEnding } from "./endings";
import { Fixes } from "./fixes";
import type { Status } from "./generated";
import { LanguageModels } from "./languageModels";
import { offerMcpServer } from "./mcp";
import { Permissions } from "./permissions";
import { Previews } from "./preview";
import * as protocol from "./protocol";
import { Saving } from "./saving";
import { Server } from "./server";
import { StatusBar } from "./status";
import { readTerminals } from "./terminal";
import { TestList } from "./testing";

let running: Server | undefined;

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("testmend", { log: true });
  const saving = new Saving();
  const server = (running = new Server(context, log, saving));
  const statuses = new vscode.EventEmitter<Status>();
  const scratch = new Scratch();
  const statusBar = new StatusBar();
  const fixes = new Fixes();
  const previews = new Previews(fixes);
  const diffs = new Diffs(fixes, server, scratch);
  const permissions = new Permissions(scratch);
  const languageModels = new LanguageModels();
  /** Runs whose ending the user has already read, in the offer of a model. */
  const told = new Set<string>();
  const testList = new TestList(server, statuses.event);
  const parts = { secrets: context.secrets, log, server, fixes, previews, diffs, permissions, statusBar, saving };
  const { commands, remedies, offerModels } = defineCommands(parts);

  function follow(status: Status): void {
    const { run, uri, line, ending } = status;
    statusBar.update(status);
    fixes.setTest(run, ending === null && uri !== null && line !== null ? { uri, line } : undefined);
    statuses.fire(status);
    if (ending !== null) {
      permissions.drop(run);
      if (!told.delete(run)) {
        void tellEnding(status, remedies);
      }
      void tellOfHiddenFixes(run);
    }
  }

  async function tellOfHiddenFixes(run: string): Promise<void> {
    const ready = fixes.verified().filter((shown) => shown.run === run);
    const message = ready.length > 1 ? `${ready.length} fixes are ready.` : "A fix is ready.";
    if (
      ready.length > 0 &&
      !previews.isInSight(run) &&
      (await vscode.window.showInformationMessage(message, "Review"))
    ) {
      await previews.reveal(ready[0]);
    }
  }

  server.onClient((client) => {
    client.onNotification(protocol.preview, (preview) => fixes.setPreview(preview));
    client.onNotification(protocol.checking, (patch) => fixes.setChecking(patch));
    client.onRequest(protocol.permission, (question) => permissions.ask(question));
    client.onRequest(protocol.chooseModel, async (question) => {
      told.add(question.run);
      const model = await offerModels(question);
      if (model && model !== "builtin") {
        told.delete(question.run);
      }
      return model;
    });
    languageModels.serve(client);
    client.onNotification(protocol.status, follow);
    testList.refreshAll();
  });
  server.onStop(() => {
    statusBar.clear();
    fixes.clear();
    permissions.drop();
    languageModels.cancelAll();
  });

  context.subscriptions.push(
    log,
    saving,
    statusBar,
    fixes,
    previews,
    diffs,
    permissions,
    testList,
    readTerminals(server),
    offerMcpServer(context, log),
    vscode.workspace.registerTextDocumentContentProvider(Scratch.scheme, scratch),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      await server.settingsChanged(change);
      if (change.affectsConfiguration("testmend.view")) {
        testList.refreshAll();
      }
    }),
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`testmend.${name}`, run)),
  );
  await server.restart();
}

export function deactivate(): Promise<void> | undefined {
  return running?.stop();
}
