// Turns a pending fix into the cards that stand between the lines: where each goes, and its Markdown.

import { readFileSync } from "node:fs";
import * as vscode from "vscode";
import type { TextEdit } from "vscode-languageclient/node";
import { openDocument, sameUri, shortName } from "./documents";
import type { Checking, Fix, FixFile } from "./protocol";
import { fenced, lines, literal } from "./text";

export interface Place {
  uri: string;
  /** A card stands below this line. */
  line: number;
}

export interface Card extends Place {
  key: string;
  label: string;
  markdown: string;
}

/** The lines that a whole-line edit removes: from the first up to, but not including, the second. */
export function removedLines({ range }: TextEdit): [number, number] {
  return [range.start.line, range.end.line + (range.end.character > 0 ? 1 : 0)];
}

function linesNow(uri: string): string[] {
  try {
    return lines(openDocument(uri)?.getText() ?? readFileSync(vscode.Uri.parse(uri).fsPath, "utf8"));
  } catch {
    return [];
  }
}

function hunk(edit: TextEdit, old: string[]): string {
  const removed = old.slice(...removedLines(edit)).map((line) => `- ${line}`);
  return fenced([...removed, ...lines(edit.newText).map((line) => `+ ${line}`)].join("\n"), "diff");
}

export function isVerified(fix: Fix | Checking): fix is Fix {
  return "proof" in fix;
}

function title(fix: Fix | Checking): string {
  return isVerified(fix) ? "Verified fix" : "Still checking";
}

function verdict(fix: Fix | Checking): string[] {
  if (!isVerified(fix)) {
    return ["Not verified until the whole suite has run."];
  }
  return [
    ...(fix.summary.trim() ? [`**${literal(fix.summary)}**`] : []),
    `✓ ${literal(fix.proof)}`,
    ...fix.warnings.map((warning) => `⚠ **Warning:** ${literal(warning)}`),
  ];
}

function inPlace(fix: Fix | Checking, file: FixFile): Card[] {
  const old = linesNow(file.uri);
  return file.edits.map((edit, index) => ({
    key: `${file.uri}#${index}`,
    uri: file.uri,
    line: Math.max(removedLines(edit)[1] - 1, 0),
    label: file.edits.length > 1 ? `${title(fix)}, part ${index + 1} of ${file.edits.length}` : title(fix),
    markdown: [hunk(edit, old), ...(index === 0 ? verdict(fix) : [])].join("\n\n"),
  }));
}

function quoted(file: FixFile): string[] {
  const name = literal(shortName(file.uri));
  if (file.kind === "delete") {
    return [`${name} (deleted)`];
  }
  const old = linesNow(file.uri);
  return file.edits.flatMap((edit) => [
    file.kind === "create" ? `${name} (new)` : `${name}:${edit.range.start.line + 1}`,
    hunk(edit, old),
  ]);
}

/** A card at each hunk, and one at the test for the files that are out of sight. */
export function cardsOf(fix: Fix | Checking, test: Place | undefined): Card[] {
  const changed = fix.files.filter((file) => file.kind === "change");
  const cards = changed.flatMap((file) => inPlace(fix, file));
  const editors = vscode.window.visibleTextEditors;
  const inSight = changed.filter(
    ({ uri }) => uri === test?.uri || editors.some((editor) => sameUri(editor.document.uri, uri)),
  );
  const unseen = fix.files.filter((file) => !inSight.includes(file));
  if (test && unseen.length > 0) {
    const markdown = [...unseen.flatMap(quoted), ...verdict(fix)].join("\n\n");
    cards.push({ ...test, key: "test", label: title(fix), markdown });
  }
  return cards;
}
