// Turns a pending fix into the cards that stand between the lines: where each goes, and its Markdown.

import { readFileSync } from "node:fs";
import * as vscode from "vscode";
import type { TextEdit } from "vscode-languageclient/node";
import { openDocument, sameUri, shortName } from "./documents";
import type { Shown } from "./fixes";
import type { PreviewFile, TestPlace } from "./generated";
import { fenced, lines, literal } from "./text";

/** It stands below its line. */
export interface Card extends TestPlace {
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

function title({ fix }: Shown): string {
  if (!fix) {
    return "Still checking";
  } else if (fix.isAccepted) {
    return "Accepted; verifying it for the project as it is now…";
  }
  return fix.total > 1 ? `Verified fix ${fix.number} of ${fix.total}` : "Verified fix";
}

/** `elsewhere` are the files of the fix that this card does not show. */
function verdict({ fix }: Shown, elsewhere: PreviewFile[]): string[] {
  const names = elsewhere.map(({ uri }) => shortName(uri)).join(", ");
  const spans = names ? [`This fix also changes ${literal(names)}.`] : [];
  if (!fix) {
    return [...spans, "Not verified until the whole suite has run."];
  }
  return [
    ...(fix.cause.trim() ? [`**${literal(fix.cause)}**`] : []),
    ...spans,
    `✓ ${literal(`${fix.name}: ${fix.proof}`)}`,
    ...fix.warnings.map((warning) => `⚠ **Warning:** ${literal(warning)}`),
  ];
}

function inPlace(shown: Shown, file: PreviewFile): Card[] {
  const old = linesNow(file.uri);
  const others = shown.files.filter((other) => other !== file);
  return file.edits.map((edit, index) => ({
    key: `${shown.key} ${file.uri} ${index}`,
    uri: file.uri,
    line: Math.max(removedLines(edit)[1] - 1, 0),
    label: file.edits.length > 1 ? `${title(shown)}, part ${index + 1} of ${file.edits.length}` : title(shown),
    markdown: [hunk(edit, old), ...(index === 0 ? verdict(shown, others) : [])].join("\n\n"),
  }));
}

function quoted(file: PreviewFile): string[] {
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
export function cardsOf(shown: Shown): Card[] {
  const { files, test } = shown;
  const changed = files.filter((file) => file.kind === "change");
  const cards = changed.flatMap((file) => inPlace(shown, file));
  const editors = vscode.window.visibleTextEditors;
  const inSight = changed.filter(
    ({ uri }) => uri === test?.uri || editors.some((editor) => sameUri(editor.document.uri, uri)),
  );
  const unseen = files.filter((file) => !inSight.includes(file));
  if (test && unseen.length > 0) {
    const markdown = [...unseen.flatMap(quoted), ...verdict(shown, inSight)].join("\n\n");
    cards.push({ ...test, key: `${shown.key} test`, label: title(shown), markdown });
  }
  return cards;
}
