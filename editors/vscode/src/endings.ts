// Tells the user why a run found no fix: one sentence, and a button for each next step.

import * as vscode from "vscode";
import type { NextStep, Status } from "./generated";
import { shortened, withoutLinks } from "./text";

/** What the buttons do. Each goes on from the run that has ended. */
export interface Remedies {
  chooseModel(run: string): unknown;
  giveHint(run: string): unknown;
  execute(command: string, argument: { run?: string; allow?: string[] }): unknown;
}

function button(next: NextStep, run: string, remedies: Remedies): [string, () => unknown] {
  switch (next.step) {
    case "choose_model":
    case "check_model":
      return ["Choose Model", () => remedies.chooseModel(run)];
    case "hint":
      return ["Give a Hint", () => remedies.giveHint(run)];
    case "update_test":
      return ["Update Test", () => remedies.execute("testmend.updateTest", { run })];
    case "fix_all":
      return ["Fix All", () => remedies.execute("testmend.fix", {})];
    case "allow":
      return ["Allow", () => remedies.execute("testmend.retry", { run, allow: [next.rule] })];
    case "raise":
      return [
        "Raise Limit",
        () => vscode.commands.executeCommand("workbench.action.openSettings", `testmend.${next.setting}`),
      ];
  }
}

export async function tellEnding({ run, command, ending, reason }: Status, remedies: Remedies): Promise<void> {
  if (!reason) {
    return;
  }
  const buttons = new Map(reason.next.map((next) => button(next, run, remedies)));
  if (command === "run" || command === "verify") {
    buttons.set("Show Log", () => vscode.commands.executeCommand("testmend.showLog"));
  } else if (ending !== "already_passing") {
    buttons.set("Details", () => remedies.execute("testmend.showRun", { run }));
  }
  const { showErrorMessage, showWarningMessage, showInformationMessage } = vscode.window;
  const show = { error: showErrorMessage, already_passing: showInformationMessage }[ending ?? ""] ?? showWarningMessage;
  // An error's own remedy comes last in its sentence.
  const text = withoutLinks(ending === "error" ? reason.text : shortened(reason.text, 200));
  await buttons.get((await show(text, ...buttons.keys())) ?? "")?.();
}
