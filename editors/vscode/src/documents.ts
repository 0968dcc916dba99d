// Open documents, read-only documents of our own, and the edit that applies a fix.

import * as vscode from "vscode";
import { type ApplyWorkspaceEditResult, TextDocumentEdit, type WorkspaceEdit } from "vscode-languageclient/node";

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
  edit: WorkspaceEdit,
  apply: () => Promise<ApplyWorkspaceEditResult>,
): Promise<ApplyWorkspaceEditResult> {
  const uris = (edit.documentChanges ?? []).filter((change) => TextDocumentEdit.is(change));
  const clean = uris.map((change) => change.textDocument.uri).filter((uri) => !openDocument(uri)?.isDirty);
  const result = await apply();
  if (result.applied) {
    // Saving can wait for a formatter or a dialog, and the server need not.
    void Promise.all(clean.map(async (uri) => openDocument(uri)?.save()));
  }
  return result;
}

/** Holds the texts that the diff editor and a long permission request show. */
export class Scratch implements vscode.TextDocumentContentProvider {
  static readonly scheme = "testmend";
  private readonly texts = new Map<string, string>();
  private count = 0;

  /** `path` gives the document its name and its language. */
  add(path: string, text: string, run: string): vscode.Uri {
    const uri = vscode.Uri.from({ scheme: Scratch.scheme, path, query: run, fragment: String(++this.count) });
    this.texts.set(uri.fragment, text);
    return uri;
  }

  provideTextDocumentContent(uri: vscode.Uri): string {
    return this.texts.get(uri.fragment) ?? "";
  }
}
