// Joins the server to the parts of the user interface, and defines the commands. All decisions stay in the server.

import * as vscode from "vscode";
import { Scratch } from "./documents";
import { chooseModel, forgetKeys } from "./models";
import { Permissions } from "./permissions";
import { Previews } from "./preview";
import * as protocol from "./protocol";
import { Server } from "./server";
import { StatusBar } from "./status";
import { targetOf, TestList } from "./testing";

let running: Server | undefined;

function askHint(prompt: string): Thenable<string | undefined> {
  return vscode.window.showInputBox({ title: "testmend: hint", prompt, ignoreFocusOut: true });
}

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const log = vscode.window.createOutputChannel("testmend", { log: true });
  const server = (running = new Server(context, log));
  const statuses = new vscode.EventEmitter<protocol.Status>();
  const scratch = new Scratch();
  const statusBar = new StatusBar();
  const previews = new Previews(scratch);
  const permissions = new Permissions(scratch);
  const testList = new TestList(server, statuses.event);

  server.onClient((client) => {
    client.onNotification(protocol.preview, (fix) => previews.update(fix));
    client.onNotification(protocol.checking, (patch) => previews.update(patch));
    client.onRequest(protocol.permission, (question) => permissions.ask(question));
    client.onNotification(protocol.status, (status) => {
      statusBar.update(status);
      previews.track(status);
      statuses.fire(status);
      if (status.ending !== null) {
        permissions.drop(status.run);
      }
    });
    testList.refreshAll();
  });
  server.onStop(() => {
    statusBar.clear();
    previews.clear();
    permissions.drop();
  });

  async function atCursor(command: string, hint?: string): Promise<unknown> {
    const editor = vscode.window.activeTextEditor;
    if (editor?.document.uri.scheme !== "file") {
      return vscode.window.showWarningMessage("Put the cursor in a test first.");
    }
    return server.execute(command, { uri: editor.document.uri.toString(), line: editor.selection.active.line, hint });
  }

  const commands = {
    fixAtCursor: () => atCursor("testmend.fix"),
    runAtCursor: () => atCursor("testmend.run"),
    updateAtCursor: () => atCursor("testmend.updateTest"),
    fixAll: () => server.execute("testmend.fix"),
    async fixWithHint() {
      const hint = await askHint("What should the model know?");
      return hint === undefined || atCursor("testmend.fix", hint || undefined);
    },
    async fixTestItem(...clicked: Parameters<typeof targetOf>[0][]) {
      for (const target of clicked.flatMap((item) => targetOf(item) ?? [])) {
        await server.execute("testmend.fix", target);
      }
    },
    async acceptFix(card: unknown) {
      const run = previews.runOf(card);
      if (!previews.isActive(run)) {
        await previews.reveal(run);
      }
      // A click on the card took the focus from the text, where Undo works.
      await vscode.commands.executeCommand("workbench.action.focusActiveEditorGroup");
      await server.execute("testmend.apply", { run });
    },
    async tryAnother(card: unknown) {
      const run = previews.runOf(card);
      const hint = await askHint("What should be different? You can leave this empty.");
      return hint === undefined || server.execute("testmend.retry", { run, hint: hint || undefined });
    },
    discardFix: (card: unknown) => server.execute("testmend.discard", { run: previews.runOf(card) }),
    async showDiff(card: unknown) {
      const diff = await server.ask((client) => client.sendRequest(protocol.diff, { run: previews.runOf(card) }));
      return diff && previews.showDiff(diff);
    },
    revealFix: () => previews.reveal(previews.runOf()),
    cancelRun: () => server.execute("testmend.cancel", { run: statusBar.shown()?.run }),
    reviewPermission: () => permissions.review(),
    showReport: () => server.execute("testmend.showRun"),
    showLog: () => log.show(true),
    chooseModel: async () => (await chooseModel(context.secrets)) && server.restart(),
    forgetKeys: () => forgetKeys(context.secrets).then(() => server.restart()),
    restart: () => server.restart(),
  };

  context.subscriptions.push(
    log,
    statusBar,
    previews,
    permissions,
    testList,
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
