// Draws pending fixes as comment threads, the one stable API that puts several lines between an editor's own.
// Nothing here moves the focus unless the user asked.

import * as vscode from "vscode";
import { type Card, cardsOf, isVerified, type Place, removedLines } from "./cards";
import { Scratch, sameUri, shortName } from "./documents";
import type { Checking, Diff, Fix, Status } from "./protocol";
import { Indicator } from "./status";

interface Drawn {
  card: Card;
  thread: vscode.CommentThread;
}

interface Pending {
  fix: Fix | Checking;
  drawn: Map<string, Drawn>;
}

export class Previews implements vscode.Disposable {
  private readonly pending = new Map<string, Pending>();
  private readonly tests = new Map<string, Place>();
  private readonly comments = vscode.comments.createCommentController("testmend", "testmend");
  private readonly indicator = new Indicator("pending", "testmend.revealFix", "$(check) Fix ready");
  private readonly removed = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("diffEditor.removedLineBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.modifiedForeground"),
  });
  private readonly listeners = [
    vscode.window.onDidChangeVisibleTextEditors(() => this.draw()),
    vscode.workspace.onDidChangeTextDocument((event) => this.followTests(event)),
  ];

  constructor(private readonly scratch: Scratch) {}

  /** Remembers where the run's test is. A run of many tests is shown where the user started it. */
  track({ run, uri, line, command }: Status): void {
    const editor = vscode.window.activeTextEditor;
    if (command === "run") {
      return;
    } else if (uri !== null && line !== null) {
      this.tests.set(run, { uri, line });
    } else if (editor && !this.tests.has(run)) {
      this.tests.set(run, { uri: editor.document.uri.toString(), line: editor.selection.active.line });
    }
  }

  update(fix: Fix | Checking): void {
    if (fix.files.length === 0) {
      this.remove(fix.run);
    } else {
      this.pending.set(fix.run, { fix, drawn: this.pending.get(fix.run)?.drawn ?? new Map<string, Drawn>() });
    }
    this.draw();
  }

  clear(): void {
    [...this.pending.keys()].forEach((run) => this.remove(run));
    this.tests.clear();
    this.draw();
  }

  /** The run of a clicked card or of the open diff; else the one nearest to the cursor; else the latest. */
  runOf(clicked?: unknown): string | undefined {
    const editor = vscode.window.activeTextEditor;
    let nearest = this.verified().at(-1)?.[0];
    let least = Infinity;
    for (const [run, { drawn }] of this.verified()) {
      for (const { card, thread } of drawn.values()) {
        if (thread === clicked) {
          return run;
        }
        const distance = Math.abs(card.line - (editor?.selection.active.line ?? 0));
        if (sameUri(editor?.document.uri, card.uri) && distance <= least) {
          [nearest, least] = [run, distance];
        }
      }
    }
    return editor?.document.uri.scheme === Scratch.scheme ? editor.document.uri.query : nearest;
  }

  /** Whether the active editor holds a part of the fix, so that Undo there will revert it. */
  isActive(run: string | undefined): boolean {
    const files = this.pending.get(run ?? "")?.fix.files ?? [];
    return files.some(({ uri }) => sameUri(vscode.window.activeTextEditor?.document.uri, uri));
  }

  async reveal(run: string | undefined): Promise<void> {
    const drawn = [...(this.pending.get(run ?? "")?.drawn.values() ?? [])];
    for (const { thread } of drawn) {
      thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    }
    if (drawn[0]) {
      const { uri, line } = drawn[0].card;
      const viewColumn = vscode.window.visibleTextEditors.find(({ document }) =>
        sameUri(document.uri, uri),
      )?.viewColumn;
      const selection = new vscode.Range(line, 0, line, 0);
      await vscode.window.showTextDocument(vscode.Uri.parse(uri), { selection, viewColumn, preview: false });
    }
  }

  async showDiff({ run, files }: Diff): Promise<void> {
    const sides = files.map(({ uri, before, after }) => {
      const file = vscode.Uri.parse(uri);
      return [file, this.scratch.add(file.path, before ?? "", run), this.scratch.add(file.path, after ?? "", run)];
    });
    if (files[0] && sides[0] && files.length === 1) {
      await vscode.commands.executeCommand("vscode.diff", ...sides[0].slice(1), `Fix: ${shortName(files[0].uri)}`);
    } else {
      await vscode.commands.executeCommand("vscode.changes", "Fix", sides);
    }
  }

  dispose(): void {
    vscode.Disposable.from(this.comments, this.indicator, this.removed, ...this.listeners).dispose();
  }

  private verified(): [string, Pending][] {
    return [...this.pending].filter(([, { fix }]) => isVerified(fix));
  }

  /** The test's place is kept: an undo can bring back a fix that typing has hidden. */
  private remove(run: string): void {
    this.pending.get(run)?.drawn.forEach(({ thread }) => thread.dispose());
    this.pending.delete(run);
    const diffs = vscode.window.tabGroups.all
      .flatMap((group) => group.tabs)
      .filter(({ input }) => input instanceof vscode.TabInputTextDiff && input.modified.query === run);
    void vscode.window.tabGroups.close(diffs, true);
  }

  /** The server moves the edits as the user types, but says nothing more of the test once the run has ended. */
  private followTests({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    for (const test of this.tests.values()) {
      for (const { range, text } of sameUri(document.uri, test.uri) ? contentChanges : []) {
        if (range.end.isBeforeOrEqual(new vscode.Position(test.line, 0))) {
          test.line += text.split("\n").length - 1 - (range.end.line - range.start.line);
        }
      }
    }
  }

  private draw(): void {
    for (const [run, { fix, drawn }] of this.pending) {
      const cards = cardsOf(fix, this.tests.get(run));
      for (const [key, { thread }] of drawn) {
        if (!cards.some((card) => card.key === key)) {
          thread.dispose();
          drawn.delete(key);
        }
      }
      cards.forEach((card) => drawn.set(card.key, this.drawCard(card, drawn.get(card.key))));
      // The buttons are shown by this.
      const kind = isVerified(fix) ? "verified" : "checking";
      for (const { thread } of [...drawn.values()].filter(({ thread }) => thread.contextValue !== kind)) {
        thread.contextValue = kind;
      }
    }
    const files = [...this.pending.values()].flatMap(({ fix }) => fix.files);
    for (const editor of vscode.window.visibleTextEditors) {
      const edits = files.filter(({ uri }) => sameUri(editor.document.uri, uri)).flatMap((file) => file.edits);
      const spans = edits.map(removedLines).filter(([first, after]) => first < after);
      const ranges = spans.map(([first, after]) => new vscode.Range(first, 0, after - 1, 0));
      editor.setDecorations(this.removed, ranges);
    }
    const ready = this.verified().length;
    this.indicator.item.text = `$(check) ${ready > 1 ? `${ready} fixes` : "Fix"} ready`;
    this.indicator.set(ready > 0);
  }

  /** This runs at every keystroke in a file of the fix, and a thread that is set anew flickers. */
  private drawCard(card: Card, old: Drawn | undefined): Drawn {
    const range = new vscode.Range(card.line, 0, card.line, 0);
    const thread = old?.thread ?? this.comments.createCommentThread(vscode.Uri.parse(card.uri), range, []);
    if (!old) {
      thread.canReply = false;
      thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    }
    thread.label = card.label;
    if (old?.card.line !== card.line) {
      thread.range = range;
    }
    if (old?.card.markdown !== card.markdown) {
      const body = new vscode.MarkdownString(card.markdown);
      thread.comments = [{ body, mode: vscode.CommentMode.Preview, author: { name: "testmend" } }];
    }
    return { card, thread };
  }
}
