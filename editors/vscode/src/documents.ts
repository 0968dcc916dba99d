// Open documents, and read-only documents of our own.

import * as vscode from "vscode";

export function sameUri(uri: vscode.Uri | undefined, other: string): boolean {
  return uri?.toString() === vscode.Uri.parse(other).toString();
}

export function openDocument(uri: string): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find((document) => sameUri(document.uri, uri));
}

export function shortName(uri: string): string {
  return vscode.workspace.asRelativePath(vscode.Uri.parse(uri));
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
