// The fixes that wait, and the patches that are still being checked, as the server last told of them.

import * as vscode from "vscode";
import type { Argument, Checking, Preview, PreviewFile, PreviewFix, TestPlace } from "./generated";

export interface Shown {
  key: string;
  run: string;
  files: PreviewFile[];
  test: TestPlace | null;
  /** Absent while the patch is still being checked. */
  fix?: PreviewFix;
}

/** What names one fix in a command. With none, the server picks the latest or says why it cannot. */
export function argumentFor(shown: Shown | undefined): Argument {
  return { run: shown?.run, fixes: shown?.fix && [shown.fix.number] };
}

export class Fixes implements vscode.Disposable {
  private readonly previews = new Map<string, Preview>();
  private readonly checks = new Map<string, Checking>();
  private readonly tests = new Map<string, TestPlace>();
  private readonly changed = new vscode.EventEmitter<void>();
  readonly onChange = this.changed.event;

  setPreview(preview: Preview): void {
    this.previews.set(preview.run, preview);
    if (preview.fixes.length === 0) {
      this.previews.delete(preview.run);
    }
    this.changed.fire();
  }

  setChecking(patch: Checking): void {
    this.checks.set(patch.run, patch);
    if (patch.files.length === 0) {
      this.checks.delete(patch.run);
    }
    this.changed.fire();
  }

  /** Where a run under way shows a patch whose own file is out of sight. */
  setTest(run: string, test: TestPlace | undefined): void {
    if (test) {
      this.tests.set(run, test);
    } else {
      this.tests.delete(run);
    }
  }

  clear(): void {
    [this.previews, this.checks, this.tests].forEach((known) => known.clear());
    this.changed.fire();
  }

  verified(): Shown[] {
    return [...this.previews.values()].flatMap(({ run, fixes }) =>
      fixes.map((fix) => ({ key: `${run}.${fix.number}`, run, files: fix.files, test: fix.test, fix })),
    );
  }

  all(): Shown[] {
    const checks = [...this.checks.values()].map(({ run, files }) => {
      return { key: run, run, files, test: this.tests.get(run) ?? null };
    });
    return [...this.verified(), ...checks];
  }

  dispose(): void {
    this.changed.dispose();
  }
}
