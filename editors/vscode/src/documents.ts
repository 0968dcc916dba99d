// Open documents, read-only documents of our own, and the edit that applies a fix.

import * as vscode from "vscode";
import {
  type ApplyWorkspaceEditParams,
  type ApplyWorkspaceEditResult,
  TextDocumentEdit,
} from "vscode-languageclient/node";
import { UNDO_LABEL } from "./generated";
import { withoutLinks } from "./text";

export function sameUri(uri: vscode.Uri | undefined, other: string): boolean {
  return uri?.toString() === vscode.Uri.parse(other).toString();
}

export function openDocument(uri: string): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find((document) => sameUri(document.uri, uri));
}

export function shortName(uri: string): string {
  return vscode.workspace.asRelativePath(vscode.Uri.parse(uri));
}

/** Applies the edit, then saves the files that had no unsaved changes, so that tests run from disk see the fix. */
export async function applyAndSave(
  { edit, label }: ApplyWorkspaceEditParams,
  apply: () => Promise<ApplyWorkspaceEditResult>,
): Promise<ApplyWorkspaceEditResult> {
  const changes = (edit.documentChanges ?? []).filter((change) => TextDocumentEdit.is(change));
  const uris = changes.map((change) => change.textDocument.uri);
  const clean = uris.filter((uri) => !openDocument(uri)?.isDirty);
  const result = await apply();
  if (result.applied) {
    // Saving can wait for a formatter or a dialog, and the server need not.
    void save(clean).then(() => offerToSave(uris, label === UNDO_LABEL ? "The fix is undone" : "The fix is applied"));
  }
  return result;
}

function save(uris: string[]): Promise<unknown> {
  return Promise.all(uris.map(async (uri) => openDocument(uri)?.save()));
}

async function offerToSave(uris: string[], done: string): Promise<void> {
  const unsaved = uris.filter((uri) => openDocument(uri)?.isDirty);
  const names = withoutLinks(unsaved.map(shortName).join(", "));
  const message = `${done}, but ${names} ${unsaved.length > 1 ? "are" : "is"} not saved yet.`;
  if (unsaved.length > 0 && (await vscode.window.showInformationMessage(message, "Save"))) {
    await save(unsaved);
  }
}

/** Holds the texts that the diff editor and a long permission request show. */
export class Scratch implements vscode.TextDocumentContentProvider {
  static readonly scheme = "testmend";
  private readonly texts = new Map<string, string>();
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;

  /** `path` gives the document its name and its language. The same `owner` and `part` are the same document. */
  set(path: string, owner: string, part: string, text: string): vscode.Uri {
    const uri = vscode.Uri.from({ scheme: Scratch.scheme, path, query: owner, fragment: part });
    this.texts.set(uri.toString(), text);
    this.changed.fire(uri);
    return uri;
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    return this.texts.get(uri.toString()) ?? "";
  }
}
