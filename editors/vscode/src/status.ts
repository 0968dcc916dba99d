// Each turn of the runs under way in the status bar, with Cancel beside it.

import * as vscode from "vscode";
import type { Status } from "./generated";
import { statusText } from "./text";

const LINGER_MS = 8000;

/** An item that is seen only while its context key is set, which also enables its commands. */
export class Indicator implements vscode.Disposable {
  readonly item: vscode.StatusBarItem;

  constructor(
    private readonly key: "running" | "pending" | "asking" | "unsaved",
    command: string,
    text: string,
  ) {
    this.item = vscode.window.createStatusBarItem(key, vscode.StatusBarAlignment.Left, -2);
    Object.assign(this.item, { name: `testmend: ${key}`, command, text });
  }

  set(on: boolean): void {
    void vscode.commands.executeCommand("setContext", `testmend.${this.key}`, on);
    this.item[on ? "show" : "hide"]();
  }

  dispose(): void {
    this.item.dispose();
  }
}

export class StatusBar implements vscode.Disposable {
  private readonly running = new Map<string, Status>();
  private readonly turn = vscode.window.createStatusBarItem("turn", vscode.StatusBarAlignment.Left, -1);
  private readonly cancel = new Indicator("running", "testmend.cancelRun", "$(debug-stop) Cancel");
  private fade: NodeJS.Timeout | undefined;

  constructor() {
    this.turn.name = "testmend: turn";
    this.turn.command = "testmend.showLog";
  }

  update(status: Status): void {
    if (status.ending === null) {
      this.running.set(status.run, status);
    } else {
      this.running.delete(status.run);
    }
    clearTimeout(this.fade);
    const shown = this.shown() ?? status;
    const others = this.running.size > 1 ? ` (+${this.running.size - 1} more)` : "";
    const icon = shown.ending === null ? "loading~spin" : "beaker";
    this.turn.text = `$(${icon}) ${statusText(shown.reason?.text ?? (shown.message || shown.title))}${others}`;
    this.turn.tooltip = `${shown.title}\n${shown.message}`;
    this.turn.show();
    this.cancel.item.tooltip = `Cancel: ${shown.title}`;
    this.cancel.set(this.running.size > 0);
    if (this.running.size === 0) {
      this.fade = setTimeout(() => this.turn.hide(), LINGER_MS);
    }
  }

  /** The latest run that is under way. */
  shown(): Status | undefined {
    return [...this.running.values()].at(-1);
  }

  isRunning(run: string): boolean {
    return this.running.has(run);
  }

  clear(): void {
    this.running.clear();
    this.turn.hide();
    this.cancel.set(false);
  }

  dispose(): void {
    clearTimeout(this.fade);
    this.turn.dispose();
    this.cancel.dispose();
  }
}
