// A fix in the diff editor. The view follows the fix as the user types, and closes when the fix is no longer shown.

import * as vscode from "vscode";
import { Scratch, shortName } from "./documents";
import { argumentFor, type Fixes, type Shown } from "./fixes";
import * as protocol from "./protocol";
import type { Server } from "./server";

export class Diffs implements vscode.Disposable {
  /** The title of each view, by the key of its fix. */
  private readonly open = new Map<string, string>();
  private readonly listener: vscode.Disposable;

  constructor(
    private readonly fixes: Fixes,
    private readonly server: Server,
    private readonly scratch: Scratch,
  ) {
    this.listener = fixes.onChange(() => this.follow());
  }

  /** The fix that the user is looking at in a diff editor. */
  active(): Shown | undefined {
    const tab = vscode.window.tabGroups.activeTabGroup.activeTab;
    return this.fixes.verified().find(({ key }) => tab && this.isViewOf(key, tab));
  }

  async show(shown: Shown): Promise<void> {
    const sides = await this.load(shown);
    const [only] = sides;
    if (only && sides.length === 1) {
      const title = `Fix: ${shortName(only[0].toString())}`;
      this.open.set(shown.key, title);
      await vscode.commands.executeCommand("vscode.diff", only[1], only[2], title);
    } else if (only) {
      const title = `Fix ${shown.key}: ${shown.fix?.name ?? ""}`;
      this.open.set(shown.key, title);
      await vscode.commands.executeCommand("vscode.changes", title, sides);
    }
  }

  dispose(): void {
    this.listener.dispose();
  }

  /** A tab with several files has no input that an extension may see, so it is known by its title. */
  private isViewOf(key: string, { input, label }: vscode.Tab): boolean {
    const title = this.open.get(key);
    return input instanceof vscode.TabInputTextDiff
      ? input.modified.scheme === Scratch.scheme && input.modified.query === key
      : title !== undefined && label.startsWith(title);
  }

  private async load(shown: Shown): Promise<[vscode.Uri, vscode.Uri, vscode.Uri][]> {
    const client = await this.server.client;
    const diff = await client?.sendRequest(protocol.diff, argumentFor(shown)).catch(() => undefined);
    return (diff?.files ?? []).map(({ uri, before, after }) => {
      const file = vscode.Uri.parse(uri);
      const side = (name: string, text: string | null) => this.scratch.set(file.path, shown.key, name, text ?? "");
      return [file, side("now", before), side("fixed", after)];
    });
  }

  private follow(): void {
    for (const key of this.open.keys()) {
      const shown = this.fixes.verified().find((each) => each.key === key);
      const tabs = vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs).filter((tab) => this.isViewOf(key, tab));
      if (shown && tabs.length > 0) {
        void this.load(shown);
      } else if (!shown) {
        void vscode.window.tabGroups.close(tabs, true);
        this.open.delete(key);
      }
    }
  }
}
