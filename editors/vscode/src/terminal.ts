// Passes what commands print in a terminal to the server, which marks the tests that failed. Nothing is run.

import * as vscode from "vscode";
import * as protocol from "./protocol";
import type { Server } from "./server";

/** A runner that watches never ends, so its output is also passed on when it pauses. */
const PAUSE_MS = 700;
/** Runners list their failures last. */
const MOST_CHARACTERS = 500_000;

export function readTerminals(server: Server): vscode.Disposable {
  return vscode.window.onDidStartTerminalShellExecution(async ({ execution, shellIntegration }) => {
    if (!vscode.workspace.getConfiguration("testmend").get("view.readTerminal")) {
      return;
    }
    const folder = (execution.cwd ?? shellIntegration.cwd)?.toString();
    let held = "";
    let pause: NodeJS.Timeout | undefined;
    const pass = async (length: number) => {
      const output = held.slice(0, length);
      held = held.slice(length);
      const client = await server.client;
      if (output.trim() && client?.isRunning()) {
        await client.sendNotification(protocol.observed, { folder, output });
      }
    };
    for await (const text of execution.read()) {
      held += text;
      held = held.length > 2 * MOST_CHARACTERS ? held.slice(-MOST_CHARACTERS) : held;
      clearTimeout(pause);
      pause = setTimeout(() => void pass(held.lastIndexOf("\n") + 1), PAUSE_MS);
    }
    clearTimeout(pause);
    await pass(held.length);
  });
}
