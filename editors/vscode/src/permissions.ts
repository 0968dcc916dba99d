// Permission questions. A toast hides by itself and alters its text, so each also waits in the status bar.

import * as vscode from "vscode";
import type { Scratch } from "./documents";
import type { Answer, Question } from "./protocol";
import { Indicator } from "./status";
import { lines, revealed } from "./text";

const ASKS: Record<Question["kind"], string> = {
  bash: "run a command",
  external_directory: "use a path outside the project",
  edit_tests: "change a test file",
  secrets: "read a secret file",
  writable: "let the tests write outside the project",
  network: "let the search's trial edits open connections",
  unconfined: "let the search's trial edits run with the rights of your tests",
};

/** The first button is the default one. */
const ANSWERS: Answer[] = ["Deny", "Allow once", "Always allow"];

/** A toast joins lines and spaces, cuts long text and renders links. */
function fitsToast(subject: string): boolean {
  return subject.length <= 200 && /^[!-~]+( [!-~]+)*$/.test(subject) && !subject.includes("](");
}

export class Permissions implements vscode.Disposable {
  private readonly waiting = new Map<Question, (answer: Answer | null) => void>();
  private readonly toasts = new Set<Question>();
  private readonly indicator = new Indicator("asking", "testmend.reviewPermission", "$(shield) Permission needed");

  constructor(private readonly scratch: Scratch) {
    this.indicator.item.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
  }

  ask(question: Question): Promise<Answer | null> {
    return new Promise((resolve) => {
      this.waiting.set(question, resolve);
      this.indicator.set(true);
      void this.toast(question);
    });
  }

  /** Shows the whole request, because the user asked for it. Closing it leaves the question waiting. */
  async review(question = [...this.waiting.keys()].at(0)): Promise<void> {
    if (!question || !this.waiting.has(question)) {
      return;
    }
    const title = `testmend asks to ${ASKS[question.kind]}`;
    const detail = revealed(`${question.subject}\n\nAlways allow stores: ${question.rules.join(", ")}`);
    let answer: Answer | undefined;
    if (detail.length <= 1000 && lines(detail).length <= 15) {
      answer = await vscode.window.showWarningMessage(title, { modal: true, detail }, ...ANSWERS);
    } else {
      await vscode.window.showTextDocument(this.scratch.add("/Permission request", detail, question.run));
      answer = await vscode.window.showWarningMessage(`${title}: see “Permission request”.`, ...ANSWERS);
    }
    if (answer) {
      this.settle(question, answer);
    }
  }

  /** Voids the questions of one run, or all. */
  drop(run?: string): void {
    for (const question of this.waiting.keys()) {
      if (run === undefined || question.run === run) {
        this.settle(question, null);
      }
    }
  }

  dispose(): void {
    this.indicator.dispose();
  }

  private async toast(question: Question): Promise<void> {
    const title = `testmend asks to ${ASKS[question.kind]}`;
    this.toasts.add(question);
    const chosen = fitsToast(question.subject)
      ? await vscode.window.showWarningMessage(`${title}: ${question.subject}`, "Deny", "Allow once", "Review…")
      : await vscode.window.showWarningMessage(`${title}.`, "Deny", "Review…");
    this.toasts.delete(question);
    if (chosen === "Review…") {
      await this.review(question);
    } else {
      this.settle(question, chosen ?? null);
    }
  }

  private settle(question: Question, answer: Answer | null): void {
    this.waiting.get(question)?.(answer);
    this.waiting.delete(question);
    this.indicator.set(this.waiting.size > 0);
    // An extension cannot withdraw one toast, and this one would go on asking.
    if (this.toasts.delete(question) && this.waiting.size === 0) {
      void vscode.commands.executeCommand("notifications.hideToasts");
    }
  }
}
