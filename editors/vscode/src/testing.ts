// Lists the tests of open files in the Testing view, and runs them through the server.

import * as vscode from "vscode";
import { openDocument } from "./documents";
import type { Argument, Status } from "./generated";
import * as protocol from "./protocol";
import type { Server } from "./server";
import { revealed } from "./text";

const REFRESH_DELAY_MS = 400;

/** The target behind an entry of the Testing view's menus, whichever extension lists the test. */
export function targetOf(clicked: vscode.TestItem | { test?: vscode.TestItem }): Argument | undefined {
  const item = "id" in clicked ? clicked : clicked.test;
  // Inherited tests share their line, so one of our own list goes by its id.
  const test = item?.parent?.id === item?.uri?.toString() && item?.id.includes("::") ? item.id : undefined;
  return item && { uri: item.uri?.toString(), line: item.range?.start.line, test };
}

export class TestList implements vscode.Disposable {
  private readonly controller = vscode.tests.createTestController("testmend", "testmend");
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private readonly failed = new WeakSet<vscode.TestItem>();
  private readonly running = new WeakSet<vscode.TestItem>();
  private readonly listeners = [
    vscode.languages.onDidChangeDiagnostics(({ uris }) => {
      const listed = uris.filter((uri) => this.controller.items.get(uri.toString()));
      listed.flatMap((uri) => openDocument(uri.toString()) ?? []).forEach((document) => this.refreshSoon(document));
    }),
    vscode.workspace.onDidOpenTextDocument((document) => this.refreshSoon(document)),
    vscode.workspace.onDidChangeTextDocument(({ document }) => this.refreshSoon(document)),
    vscode.workspace.onDidCloseTextDocument(({ uri }) => this.controller.items.delete(uri.toString())),
  ];

  constructor(
    private readonly server: Server,
    private readonly onStatus: vscode.Event<Status>,
  ) {
    this.controller.createRunProfile("Run", vscode.TestRunProfileKind.Run, (request, token) =>
      this.run(request, token),
    );
  }

  refreshAll(): void {
    vscode.workspace.textDocuments.forEach((document) => this.refreshSoon(document));
  }

  dispose(): void {
    this.timers.forEach(clearTimeout);
    vscode.Disposable.from(this.controller, ...this.listeners).dispose();
  }

  private refreshSoon(document: vscode.TextDocument): void {
    if (document.uri.scheme === "file") {
      const id = document.uri.toString();
      clearTimeout(this.timers.get(id));
      this.timers.set(
        id,
        setTimeout(() => void this.refresh(document), REFRESH_DELAY_MS),
      );
    }
  }

  private async refresh(document: vscode.TextDocument): Promise<void> {
    const { uri } = document;
    const client = await this.server.client;
    if (!client?.isRunning()) {
      return;
    }
    const wanted = vscode.workspace.getConfiguration("testmend").get("view.listTests");
    const tests = wanted ? await client.sendRequest(protocol.tests, { uri: uri.toString() }).catch(() => []) : [];
    if (tests.length === 0 || document.isClosed) {
      this.controller.items.delete(uri.toString());
      return;
    }
    const file =
      this.controller.items.get(uri.toString()) ??
      this.controller.createTestItem(uri.toString(), vscode.workspace.asRelativePath(uri), uri);
    // A name that is defined twice is one test.
    const items = [...new Map(tests.map((test) => [test.id, test])).values()].map(({ id, name, range, status }) => {
      const item = file.children.get(id) ?? this.controller.createTestItem(id, name, uri);
      item.range = client.protocol2CodeConverter.asRange(range);
      if (status !== "unknown" && (status === "failed") !== this.failed.has(item) && !this.running.has(item)) {
        this.showOutsideResult(item, status === "failed");
      }
      return item;
    });
    file.children.replace(items);
    this.controller.items.add(file);
  }

  /** A fix, its undoing or a terminal gives a result outside the Testing view, which would go on showing the old one. */
  private showOutsideResult(test: vscode.TestItem, hasFailed: boolean): void {
    const quiet = new vscode.TestRunRequest([test], undefined, undefined, false, true);
    const run = this.controller.createTestRun(quiet, undefined, false);
    if (!hasFailed) {
      this.failed.delete(test);
      run.passed(test);
    } else {
      // The diagnostic has the message, and one here would open a second view of it.
      this.failed.add(test);
      run.failed(test, []);
    }
    run.end();
  }

  private async run(request: vscode.TestRunRequest, token: vscode.CancellationToken): Promise<void> {
    const run = this.controller.createTestRun(request);
    for (const item of request.include ?? [...this.controller.items].map(([, file]) => file)) {
      if (token.isCancellationRequested || request.exclude?.includes(item)) {
        continue;
      }
      const tests = item.parent ? [item] : [...item.children].map(([, test]) => test);
      tests.forEach((test) => run.started(test));
      tests.forEach((test) => this.failed.delete(test));
      tests.forEach((test) => this.running.add(test));
      const end = await this.runToEnd(targetOf(item), token);
      tests.filter((test) => report(run, test, end)).forEach((test) => this.failed.add(test));
      tests.forEach((test) => this.running.delete(test));
      run.appendOutput(`${item.label}: ${revealed(end?.message ?? "not run").replaceAll("\n", "\r\n")}\r\n`);
    }
    run.end();
  }

  private async runToEnd(target: Argument | undefined, token: vscode.CancellationToken) {
    const listeners: vscode.Disposable[] = [];
    const end = await new Promise<Status | undefined>((resolve) => {
      // The end of a run can overtake the answer that names it.
      const started = this.server.execute("testmend.run", target);
      void started.then((run) => run ?? resolve(undefined));
      listeners.push(
        this.onStatus(async (status) => status.ending !== null && status.run === (await started) && resolve(status)),
        this.server.onStop(() => resolve(undefined)),
        token.onCancellationRequested(async () => this.server.execute("testmend.cancel", { run: await started })),
      );
    });
    vscode.Disposable.from(...listeners).dispose();
    return end;
  }
}

/** Returns whether the test failed. */
function report(run: vscode.TestRun, test: vscode.TestItem, end: Status | undefined): boolean {
  const cases = end?.results.filter(({ id, line }) => id === test.id || line === test.range?.start.line) ?? [];
  const failures = cases.filter(({ status }) => status === "failed");
  if (failures.length > 0) {
    const location = test.uri && test.range && new vscode.Location(test.uri, test.range.start);
    const messages = failures.map(({ message }) => Object.assign(new vscode.TestMessage(message), { location }));
    run.failed(test, messages);
  } else if (cases.some(({ status }) => status === "passed")) {
    run.passed(test);
  } else if (cases.length === 0 && (end?.ending === "error" || end?.ending === "failed")) {
    run.errored(test, new vscode.TestMessage(end.message));
  } else {
    run.skipped(test);
  }
  return failures.length > 0;
}
