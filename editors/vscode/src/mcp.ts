// Offers `testmend mcp` to the editor's own agent: one server for each open folder, with the user's settings.

import * as vscode from "vscode";
import { storedKeys } from "./models";
import { findProgram, userSettings } from "./server";

interface Definition {
  cwd?: vscode.Uri;
  env: Record<string, string>;
}

/** It came with VS Code 1.101, and some forks lack it. */
interface McpApi {
  McpStdioServerDefinition?: new (label: string, command: string, args: string[], env: object) => Definition;
  lm?: { registerMcpServerDefinitionProvider?(id: string, provider: object): vscode.Disposable };
}

/** A model of the editor can be reached only through the language server. */
function settingsAsVariables(): Record<string, string> {
  const settings = Object.entries(userSettings()).filter(
    ([key, value]) => value !== null && !(key === "model" && typeof value === "string" && value.startsWith("editor/")),
  );
  const text = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));
  return Object.fromEntries(settings.map(([key, value]) => [`TESTMEND_${key.toUpperCase()}`, text(value)]));
}

export function offerMcpServer(context: vscode.ExtensionContext, log: vscode.LogOutputChannel): vscode.Disposable {
  const { McpStdioServerDefinition, lm } = vscode as McpApi;
  if (!McpStdioServerDefinition || !lm?.registerMcpServerDefinitionProvider) {
    return vscode.Disposable.from();
  }
  const changed = new vscode.EventEmitter<void>();
  const provider = {
    onDidChangeMcpServerDefinitions: changed.event,
    async provideMcpServerDefinitions(): Promise<Definition[]> {
      // The start of the language server tells the user if the program is missing.
      const program = await findProgram(context).catch(() => undefined);
      const folders = vscode.workspace.workspaceFolders?.filter(({ uri }) => uri.scheme === "file") ?? [];
      if (!program) {
        return [];
      }
      return folders.map(({ name, uri }) => {
        const label = folders.length > 1 ? `testmend (${name})` : "testmend";
        log.info(`Offered the MCP server for ${uri.fsPath}.`);
        return Object.assign(new McpStdioServerDefinition(label, program, ["mcp"], {}), { cwd: uri });
      });
    },
    // The editor stores a definition, so keys are added only when the server starts.
    async resolveMcpServerDefinition(definition: Definition): Promise<Definition> {
      return Object.assign(definition, { env: { ...settingsAsVariables(), ...(await storedKeys(context.secrets)) } });
    },
  };
  return vscode.Disposable.from(
    changed,
    lm.registerMcpServerDefinitionProvider("testmend", provider),
    vscode.workspace.onDidChangeWorkspaceFolders(() => changed.fire()),
    vscode.workspace.onDidChangeConfiguration(
      (change) => change.affectsConfiguration("testmend.server") && changed.fire(),
    ),
  );
}
