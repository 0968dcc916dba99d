// Draws waiting fixes as comment threads, the one stable API that puts several lines between an editor's own.
// Nothing here moves the focus unless the user asked.

import * as vscode from "vscode";
import { type Card, cardsOf, removedLines } from "./cards";
import { sameUri } from "./documents";
import type { Fixes, Shown } from "./fixes";
import { Indicator } from "./status";

/** After a keystroke, the line that was typed in stays in sight for this long. */
const TYPING_MS = 3000;
/** About how many lines of the editor a card covers, with its own line. */
const CARD_LINES = 13;
/** VS Code keeps this many lines in sight above one that is revealed at the top. */
const LINES_ABOVE = 5;

interface Drawn {
  shown: Shown;
  card: Card;
  thread: vscode.CommentThread;
}

export class Previews implements vscode.Disposable {
  private drawn = new Map<string, Drawn>();
  private typedAt = 0;
  private readonly comments = vscode.comments.createCommentController("testmend", "testmend");
  private readonly indicator = new Indicator("pending", "testmend.revealFix", "$(check) Fix ready");
  private readonly removed = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("diffEditor.removedLineBackground"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.modifiedForeground"),
  });
  private readonly listeners: vscode.Disposable[];

  constructor(private readonly fixes: Fixes) {
    this.listeners = [
      fixes.onChange(() => this.draw()),
      vscode.window.onDidChangeVisibleTextEditors(() => this.draw()),
      vscode.workspace.onDidChangeTextDocument(({ document }) => {
        this.typedAt = document === vscode.window.activeTextEditor?.document ? Date.now() : this.typedAt;
      }),
    ];
  }

  /** The fix of a clicked card; else the one nearest to the cursor; else the first. */
  chosen(clicked?: unknown): Shown | undefined {
    const editor = vscode.window.activeTextEditor;
    const verified = [...this.drawn.values()].filter(({ shown }) => shown.fix);
    const distance = ({ card }: Drawn) => Math.abs(card.line - (editor?.selection.active.line ?? 0));
    const here = verified.filter(({ card }) => sameUri(editor?.document.uri, card.uri));
    const found =
      verified.find(({ thread }) => thread === clicked) ?? here.sort((a, b) => distance(a) - distance(b))[0];
    return found?.shown ?? this.fixes.verified()[0];
  }

  /** The fix `step` places from this one, going round. */
  beside(shown: Shown | undefined, step: 1 | -1): Shown | undefined {
    const all = this.fixes.verified();
    return all.at((all.findIndex(({ key }) => key === shown?.key) + step) % all.length);
  }

  /** Whether a file that is in sight has a card of this run. */
  isInSight(run: string): boolean {
    return [...this.drawn.values()].some(({ shown, card }) => shown.run === run && editorOf(card));
  }

  async reveal(shown: Shown | undefined): Promise<void> {
    const drawn = [...this.drawn.values()].filter((each) => each.shown.key === shown?.key);
    for (const { thread } of drawn) {
      thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    }
    if (drawn[0]) {
      const { card } = drawn[0];
      const options = { selection: new vscode.Range(card.line, 0, card.line, 0), preview: false };
      const uri = vscode.Uri.parse(card.uri);
      const editor = await vscode.window.showTextDocument(uri, { ...options, viewColumn: editorOf(card)?.viewColumn });
      editor.revealRange(options.selection, vscode.TextEditorRevealType.AtTop);
    }
  }

  dispose(): void {
    vscode.Disposable.from(this.comments, this.indicator, this.removed, ...this.listeners).dispose();
  }

  private draw(): void {
    const [all, ready, before] = [this.fixes.all(), this.fixes.verified().length, this.drawn];
    const cards = all.flatMap((shown) => cardsOf(shown).map((card) => ({ shown, card })));
    this.drawn = new Map(
      cards.map(({ shown, card }) => [card.key, this.drawCard(shown, card, before.get(card.key), ready > 1)]),
    );
    [...before].filter(([key]) => !this.drawn.has(key)).forEach(([, { thread }]) => thread.dispose());

    const known = new Set([...before.values()].map(({ shown }) => shown.key));
    const arrived = cards.find(({ shown, card }) => !known.has(shown.key) && editorOf(card));
    // Those that come back after an undo would take the user from the fix that they are looking at.
    if (arrived && !cards.some(({ shown }) => known.has(shown.key) && shown.run === arrived.shown.run)) {
      this.scrollTo(arrived.card);
    }
    const files = all.flatMap((shown) => shown.files);
    for (const editor of vscode.window.visibleTextEditors) {
      const edits = files.filter(({ uri }) => sameUri(editor.document.uri, uri)).flatMap((file) => file.edits);
      const spans = edits.map(removedLines).filter(([first, after]) => first < after);
      const ranges = spans.map(([first, after]) => new vscode.Range(first, 0, after - 1, 0));
      editor.setDecorations(this.removed, ranges);
    }
    this.indicator.item.text = `$(check) ${ready > 1 ? `${ready} fixes` : "Fix"} ready`;
    this.indicator.set(ready > 0);
  }

  /** Scrolls no further than it must, and not away from a line that the user is typing in. */
  private scrollTo(card: Card): void {
    const editor = editorOf(card);
    const [first, last] = [editor?.visibleRanges[0]?.start.line, editor?.visibleRanges.at(-1)?.end.line];
    if (!editor || first === undefined || last === undefined) {
      return;
    }
    const room = Math.max(last - first - CARD_LINES, 0);
    const top = card.line < first ? Math.max(card.line - 3, 0) : Math.max(card.line - room, first);
    const cursor = editor.selection.active.line;
    const isTyping = editor === vscode.window.activeTextEditor && Date.now() - this.typedAt < TYPING_MS;
    if (top !== first && (!isTyping || (top <= cursor && cursor <= top + room))) {
      // The margin above a later line would be measured from below the card, and so hide its buttons.
      const line = Math.min(top + LINES_ABOVE, card.line);
      editor.revealRange(new vscode.Range(line, 0, line, 0), vscode.TextEditorRevealType.AtTop);
    }
  }

  /** This runs at every keystroke in a file of the fix, and a thread that is set anew flickers. */
  private drawCard(shown: Shown, card: Card, old: Drawn | undefined, isOneOfMany: boolean): Drawn {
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
    // The buttons are shown by these words.
    const { fix } = shown;
    const words = fix
      ? [fix.isAccepted ? "accepted" : "offered", isOneOfMany && "several", fix.hasOther && "other"]
      : [];
    const context = words.filter(Boolean).join(" ");
    if (thread.contextValue !== context) {
      thread.contextValue = context;
    }
    return { shown, card, thread };
  }
}

function editorOf({ uri }: Card): vscode.TextEditor | undefined {
  return vscode.window.visibleTextEditors.find(({ document }) => sameUri(document.uri, uri));
}
