// The server's extensions to LSP, as docs/lsp.md describes them. Their strings come from models and tests.

import { NotificationType, type Range, RequestType, type TextEdit } from "vscode-languageclient/node";

export interface FixFile {
  uri: string;
  version: number | null;
  kind: "change" | "create" | "delete";
  edits: TextEdit[];
}

/** A patch whose proof is still running. */
export interface Checking {
  run: string;
  files: FixFile[];
}

export interface Fix extends Checking {
  summary: string;
  proof: string;
  warnings: string[];
}

export interface TestResult {
  id: string;
  uri: string;
  line: number | null;
  status: "passed" | "failed" | "skipped";
  message: string;
}

export interface Status {
  run: string;
  command: "fix" | "run" | "updateTest";
  title: string;
  uri: string | null;
  line: number | null;
  message: string;
  ending: string | null;
  results: TestResult[];
}

export interface Question {
  run: string;
  kind: "bash" | "external_directory" | "edit_tests" | "secrets" | "writable" | "network" | "unconfined";
  subject: string;
  rules: string[];
}

export type Answer = "Deny" | "Allow once" | "Always allow";

export interface Test {
  id: string;
  name: string;
  range: Range;
  status: "passed" | "failed" | "unknown";
}

export interface Diff {
  run: string;
  files: { uri: string; before: string | null; after: string | null }[];
}

/** The argument of the server's commands. */
export interface Argument {
  uri?: string;
  test?: string;
  line?: number;
  hint?: string;
  run?: string;
}

export const capabilities = {
  testmendPreview: true,
  testmendChecking: true,
  testmendStatus: true,
  testmendPermission: true,
};

export const preview = new NotificationType<Fix>("testmend/preview");
export const checking = new NotificationType<Checking>("testmend/checking");
export const status = new NotificationType<Status>("testmend/status");
export const trace = new NotificationType<{ text: string }>("testmend/trace");
export const permission = new RequestType<Question, Answer | null, void>("testmend/permission");
export const tests = new RequestType<{ uri: string }, Test[], void>("testmend/tests");
export const diff = new RequestType<{ run?: string }, Diff, void>("testmend/diff");
