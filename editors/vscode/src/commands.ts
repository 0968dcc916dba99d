// What each command of the extension does. All decisions stay in the server.

import * as vscode from "vscode";
import type { Diffs } from "./diffs";
import { sameUri } from "./documents";
import type { Remedies } from "./endings";
import { argumentFor, type Fixes } from "./fixes";
import type { Argument, ChooseModel } from "./generated";
import { chooseModel, forgetKeys } from "./models";
import type { Permissions } from "./permissions";
import type { Previews } from "./preview";
import * as protocol from "./protocol";
import type { Saving } from "./saving";
import type { Server } from "./server";
import type { StatusBar } from "./status";
import { targetOf } from "./testing";
import { withoutLinks } from "./text";

interface Parts {
  secrets: vscode.SecretStorage;
  log: vscode.LogOutputChannel;
  server: Server;
  fixes: Fixes;
  previews: Previews;
  diffs: Diffs;
  permissions: Permissions;
  statusBar: StatusBar;
  saving: Saving;
}

function askHint(prompt: string): Thenable<string | undefined> {
  return vscode.window.showInputBox({ title: "testmend: hint", prompt, ignoreFocusOut: true });
}

export function defineCommands({
  secrets,
  log,
  server,
  fixes,
  previews,
  diffs,
  permissions,
  statusBar,
  saving,
}: Parts) {
  const chosen = (card?: unknown) => (card ? undefined : diffs.active()) ?? previews.chosen(card);
  const readsHints = async () => (await server.ask((client) => client.sendRequest(protocol.model, {})))?.readsHints;

  async function atCursor(command: string, hint?: string): Promise<unknown> {
    const editor = vscode.window.activeTextEditor;
    if (editor?.document.uri.scheme !== "file") {
      return vscode.window.showWarningMessage("Put the cursor in a test first.");
    }
    return server.execute(command, { uri: editor.document.uri.toString(), line: editor.selection.active.line, hint });
  }

  /** Returns whether the user has chosen one, which the server then knows. */
  async function pickModel(): Promise<boolean> {
    const offers = await server.ask((client) => client.sendRequest(protocol.offers, {}));
    const choice = await chooseModel(secrets, offers ?? []);
    await (choice?.hasNewKey ? server.restart() : server.sendSettings());
    return choice !== undefined;
  }

  /** Answers a run that waits for a model. One that cannot go on with the choice is started again. */
  async function offerModels({ run, why, offers }: ChooseModel): Promise<string | null> {
    const question = `${withoutLinks(why)} Go on with a language model?`;
    const isWanted =
      (await vscode.window.showInformationMessage(question, "Choose Model", "Not Now")) === "Choose Model";
    const choice = isWanted ? await chooseModel(secrets, offers) : undefined;
    if (choice && (choice.hasNewKey || !statusBar.isRunning(run))) {
      const isKnown = choice.hasNewKey ? server.restart() : server.sendSettings();
      void isKnown.then(() => server.execute("testmend.retry", { run }));
      return null;
    }
    return choice?.model ?? null;
  }

  async function retry(argument: Argument, prompt: string): Promise<unknown> {
    const hint = (await readsHints()) ? await askHint(prompt) : "";
    return hint === undefined || server.execute("testmend.retry", { ...argument, hint });
  }

  const remedies: Remedies = {
    chooseModel: async (run) => (await pickModel()) && server.execute("testmend.retry", { run }),
    giveHint: (run) => retry({ run }, "What should the model know?"),
    execute: (command, argument) => server.execute(command, argument),
  };

  const commands = {
    fixAtCursor: () => atCursor("testmend.fix"),
    runAtCursor: () => atCursor("testmend.run"),
    updateAtCursor: () => atCursor("testmend.updateTest"),
    fixAll: () => server.execute("testmend.fix"),
    verifyChanges: () => server.execute("testmend.verify"),
    async fixWithHint() {
      const message = "The built-in search cannot read a hint; a language model can.";
      if (!(await readsHints())) {
        const isWanted = await vscode.window.showInformationMessage(message, "Choose Model");
        if (!isWanted || !(await pickModel()) || !(await readsHints())) {
          return undefined;
        }
      }
      const hint = await askHint("What should the model know?");
      return hint === undefined || atCursor("testmend.fix", hint);
    },
    async fixTestItem(...clicked: Parameters<typeof targetOf>[0][]) {
      for (const target of clicked.flatMap((item) => targetOf(item) ?? [])) {
        await server.execute("testmend.fix", target);
      }
    },
    async acceptFix(card: unknown) {
      const shown = chosen(card);
      // Undo works in a file of the fix, and a click on the card took the focus from the text.
      if (!shown?.files.some(({ uri }) => sameUri(vscode.window.activeTextEditor?.document.uri, uri))) {
        await previews.reveal(shown);
      }
      await vscode.commands.executeCommand("workbench.action.focusActiveEditorGroup");
      await server.execute("testmend.apply", argumentFor(shown));
    },
    async acceptAll() {
      const offered = fixes.verified().filter(({ fix }) => !fix?.isAccepted);
      for (const run of new Set(offered.map((shown) => shown.run))) {
        const numbers = offered.flatMap((shown) => (shown.run === run && shown.fix ? [shown.fix.number] : []));
        await server.execute("testmend.apply", { run, fixes: numbers });
      }
    },
    tryAnother: (card: unknown) =>
      retry(argumentFor(chosen(card)), "What should be different? You can leave this empty."),
    otherFix: (card: unknown) => server.execute("testmend.switch", argumentFor(chosen(card))),
    discardFix: (card: unknown) => server.execute("testmend.discard", argumentFor(chosen(card))),
    saveFix: () => saving.saveTheRest(),
    undoFix: () => server.execute("testmend.undo"),
    async showDiff(card: unknown) {
      const shown = chosen(card);
      return shown && diffs.show(shown);
    },
    revealFix: () => previews.reveal(chosen()),
    nextFix: (card: unknown) => previews.reveal(previews.beside(chosen(card), 1)),
    previousFix: (card: unknown) => previews.reveal(previews.beside(chosen(card), -1)),
    cancelRun: () => server.execute("testmend.cancel", { run: statusBar.shown()?.run }),
    reviewPermission: () => permissions.review(),
    answerPermission: (...link: Parameters<Permissions["follow"]>) => permissions.follow(...link),
    showReport: () => server.execute("testmend.showRun"),
    showLog: () => log.show(true),
    chooseModel: pickModel,
    forgetKeys: () => forgetKeys(secrets).then(() => server.restart()),
    restart: () => server.restart(),
  };
  return { commands, remedies, offerModels };
}
