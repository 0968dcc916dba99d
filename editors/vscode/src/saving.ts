// Saves what a fix has changed, so that tests run from disk see it, and says so where that is left to the user.

import * as vscode from "vscode";
import {
  type ApplyWorkspaceEditParams,
  type ApplyWorkspaceEditResult,
  TextDocumentEdit,
} from "vscode-languageclient/node";
import { openDocument, shortName } from "./documents";
import { UNDO_LABEL } from "./generated";
import { Indicator } from "./status";
import { statusText } from "./text";

export class Saving implements vscode.Disposable {
  private unsaved: string[] = [];
  private isUndo = false;
  private readonly indicator = new Indicator("unsaved", "testmend.saveFix", "");
  private readonly listeners = [
    vscode.workspace.onDidSaveTextDocument(() => this.show()),
    vscode.workspace.onDidCloseTextDocument(() => this.show()),
    vscode.workspace.onDidChangeTextDocument(() => this.unsaved.length > 0 && this.show()),
  ];

  constructor() {
    this.indicator.item.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
    this.indicator.item.tooltip = "It had changes of your own, so it was left unsaved. Click to save it.";
  }

  /** Applies the edit, then saves the files that had no unsaved changes. */
  async around(
    { edit, label }: ApplyWorkspaceEditParams,
    apply: () => Promise<ApplyWorkspaceEditResult>,
  ): Promise<ApplyWorkspaceEditResult> {
    const changes = (edit.documentChanges ?? []).filter((change) => TextDocumentEdit.is(change));
    const uris = changes.map((change) => change.textDocument.uri);
    const clean = uris.filter((uri) => !openDocument(uri)?.isDirty);
    const result = await apply();
    if (result.applied) {
      // Saving can wait for a formatter or a dialog, and the server need not.
      void save(clean).then(() => {
        [this.unsaved, this.isUndo] = [[...new Set([...this.unsaved, ...uris])], label === UNDO_LABEL];
        this.show();
      });
    }
    return result;
  }

  saveTheRest(): Promise<unknown> {
    return save(this.unsaved);
  }

  dispose(): void {
    vscode.Disposable.from(this.indicator, ...this.listeners).dispose();
  }

  private show(): void {
    this.unsaved = this.unsaved.filter((uri) => openDocument(uri)?.isDirty);
    const names = statusText(this.unsaved.map(shortName).join(", "));
    this.indicator.item.text = `$(save) ${this.isUndo ? "Undo" : "Fix"} not saved: ${names}`;
    this.indicator.set(this.unsaved.length > 0);
  }
}

function save(uris: string[]): Promise<unknown> {
  return Promise.all(uris.map(async (uri) => openDocument(uri)?.save()));
}
