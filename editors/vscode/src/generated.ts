// Made from the server's source by `UPDATE_DOCS=1 cargo test clients`. Do not edit it.

import type { LSPObject, Range, TextEdit } from "vscode-languageclient/node";

export interface Preview {
  run: string;
  summary: string;
  proof: string;
  warnings: string[];
  tests: string[];
  files: PreviewFile[];
  fixes: PreviewFix[];
}

export interface PreviewFile {
  uri: string;
  version: number | null;
  kind: ChangeKind;
  edits: TextEdit[];
}

export type ChangeKind = "change" | "create" | "delete";

export interface PreviewFix {
  number: number;
  total: number;
  name: string;
  cause: string;
  proof: string;
  warnings: string[];
  files: PreviewFile[];
  test: TestPlace | null;
  hasOther: boolean;
  isAccepted: boolean;
}

export interface TestPlace {
  uri: string;
  line: number;
}

export interface Checking {
  run: string;
  files: PreviewFile[];
}

export interface Status {
  run: string;
  command: Purpose;
  title: string;
  uri: string | null;
  test: string | null;
  line: number | null;
  turn: number;
  message: string;
  ending: string | null;
  results: TestResult[];
  reason: Reason | null;
}

export type Purpose = "fix" | "run" | "updateTest" | "verify";

export interface TestResult {
  id: string;
  uri: string;
  line: number | null;
  status: Standing;
  message: string;
}

export type Standing = "passed" | "failed" | "skipped" | "unknown";

export interface Reason {
  text: string;
  detail: string;
  next: NextStep[];
}

export type NextStep = { step: "choose_model" } | { step: "check_model" } | { step: "hint" } | { step: "update_test" } | { step: "fix_all" } | { step: "raise", setting: string } | { step: "allow", rule: string };

export interface TraceText {
  run: string;
  text: string;
}

export interface Permission {
  run: string;
  kind: Kind;
  subject: string;
  rules: string[];
  question: string;
}

export type Kind = "bash" | "external_directory" | "edit_tests" | "secrets" | "writable" | "network" | "unconfined";

export interface ListedTest {
  id: string;
  name: string;
  range: Range;
  status: Standing;
  message: string;
}

export interface Diff {
  run: string;
  diff: string;
  files: DiffFile[];
}

export interface DiffFile {
  uri: string;
  before: string | null;
  after: string | null;
}

export interface Model {
  name: string;
  readsHints: boolean;
}

export interface ChooseModel {
  run: string;
  why: string;
  offers: Offer[];
}

export interface Offer {
  model: string;
  destination: string;
}

export interface Chat {
  id: number;
  request: ChatRequest;
}

export interface ChatRequest {
  model: string;
  system: string;
  tools: ChatTool[];
  messages: ChatMessage[];
}

export interface ChatTool {
  name: string;
  description: string;
  schema: LSPObject;
}

export type ChatMessage = { role: "user", text: string } | { role: "assistant", text: string, calls: ChatCall[] } | { role: "tool", results: ChatResult[] };

export interface ChatCall {
  id: string;
  name: string;
  arguments: LSPObject;
}

export interface ChatResult {
  id: string;
  text: string;
}

export interface Argument {
  uri?: string | null;
  test?: string | null;
  line?: number | null;
  changed?: boolean;
  hint?: string | null;
  run?: string | null;
  fixes?: number[];
  allow?: string[];
  base?: string | null;
}

export interface Observed {
  folder?: string | null;
  output?: string;
  results?: ObservedResult[];
}

export interface ObservedResult {
  uri: string;
  line: number;
  status: Standing;
  message?: string;
}

export interface EditorModel {
  id: string;
  vendor: string;
  maxInputTokens?: number | null;
}

export interface ChatReply {
  text?: string;
  calls?: ChatCall[];
  error?: ChatError | null;
}

export interface ChatError {
  code?: string;
  message: string;
}

export interface ChatId {
  id: number;
}

export const UNDO_LABEL = "Undo fix";

export const PROVIDERS: { name: string; title: string; keyVariables: string[] }[] = [
  { name: "anthropic", title: "Anthropic", keyVariables: ["ANTHROPIC_API_KEY","ANTHROPIC_AUTH_TOKEN"] },
  { name: "gemini", title: "Google", keyVariables: ["GEMINI_API_KEY","GOOGLE_API_KEY"] },
  { name: "llamacpp", title: "llama.cpp", keyVariables: [] },
  { name: "lmstudio", title: "LM Studio", keyVariables: [] },
  { name: "meta", title: "Meta", keyVariables: ["MODEL_API_KEY","META_MODEL_API_KEY","META_API_KEY"] },
  { name: "ollama", title: "Ollama", keyVariables: [] },
  { name: "openai", title: "OpenAI", keyVariables: ["OPENAI_API_KEY"] },
  { name: "openrouter", title: "OpenRouter", keyVariables: ["OPENROUTER_API_KEY"] },
  { name: "vllm", title: "vLLM", keyVariables: [] },
];
