// A run's page in a tab of the editor. A browser could not reach the file when VS Code itself is remote.

import * as vscode from "vscode";

let panel: vscode.WebviewPanel | undefined;

export async function showReport(file: vscode.Uri): Promise<void> {
  const html = new TextDecoder().decode(await vscode.workspace.fs.readFile(file));
  const options = { enableScripts: false, enableFindWidget: true, localResourceRoots: [] };
  panel?.dispose();
  panel = vscode.window.createWebviewPanel("testmend.report", "testmend: report", vscode.ViewColumn.Active, options);
  panel.webview.html = html;
}
