// Permission questions. A notification alters its text and can be hidden, so each also waits in the status bar.

import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import type { Scratch } from "./documents";
import type { Kind, Permission as Question } from "./generated";
import type { Answer } from "./protocol";
import { Indicator } from "./status";
import { lines, revealed } from "./text";

const ASKS: Record<Kind, string> = {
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
  return subject.length <= 200 && /^[!-~]+( [!-~]+)*$/.test(subject) && !/[[\]]/.test(subject);
}

export class Permissions implements vscode.Disposable {
  private readonly waiting = new Map<Question, (answer: Answer | null) => void>();
  /** A link in a notification names its question by one of these, which no text from a model can guess. */
  private readonly ids = new Map<string, Question>();
  private readonly indicator = new Indicator("asking", "testmend.reviewPermission", "$(shield) Permission needed");

  constructor(private readonly scratch: Scratch) {
    this.indicator.item.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
  }

  ask(question: Question): Promise<Answer | null> {
    const answered = new Promise<Answer | null>((resolve) => this.waiting.set(question, resolve));
    this.indicator.set(true);
    void this.notify(question, answered);
    return answered;
  }

  /** Follows a link in a notification. */
  async follow(id: string, choice: "Deny" | "Allow once" | "Review…"): Promise<void> {
    const question = this.ids.get(id);
    if (question && choice === "Review…") {
      await this.review(question);
    } else if (question && choice !== "Review…") {
      this.settle(question, choice);
    }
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
      await vscode.window.showTextDocument(this.scratch.set("/Permission request", question.run, randomUUID(), detail));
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

  /** Only a notification of progress can be withdrawn, so the question is one, with links for buttons. */
  private async notify(question: Question, answered: Promise<unknown>): Promise<void> {
    const [id, fits] = [randomUUID(), fitsToast(question.subject)];
    const link = (choice: string) =>
      `[${choice}](command:testmend.answerPermission?${encodeURIComponent(JSON.stringify([id, choice]))})`;
    const links = (fits ? ["Deny", "Allow once", "Review…"] : ["Deny", "Review…"]).map(link).join(" · ");
    const title = `testmend asks to ${ASKS[question.kind]}${fits ? `: ${question.subject} —` : "."} ${links}`;
    this.ids.set(id, question);
    // Without a button of its own, a notification shows only its first line. Cancel denies.
    const options = { location: vscode.ProgressLocation.Notification, title, cancellable: true };
    await vscode.window.withProgress(options, (_, token) => {
      token.onCancellationRequested(() => this.settle(question, "Deny"));
      return answered;
    });
    this.ids.delete(id);
  }

  private settle(question: Question, answer: Answer | null): void {
    this.waiting.get(question)?.(answer);
    this.waiting.delete(question);
    this.indicator.set(this.waiting.size > 0);
  }
}
