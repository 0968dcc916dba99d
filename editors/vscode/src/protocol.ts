// The server's extensions to LSP, as docs/lsp.md describes them. Their strings come from models and tests.

import { NotificationType, RequestType } from "vscode-languageclient/node";
import type * as types from "./generated";

export type Answer = "Deny" | "Allow once" | "Always allow";

export const capabilities = {
  testmendPreview: true,
  testmendAccepted: true,
  testmendChecking: true,
  testmendStatus: true,
  testmendReason: true,
  testmendPermission: true,
  testmendChoice: true,
  testmendModels: true,
};

export const preview = new NotificationType<types.Preview>("testmend/preview");
export const checking = new NotificationType<types.Checking>("testmend/checking");
export const status = new NotificationType<types.Status>("testmend/status");
export const trace = new NotificationType<types.TraceText>("testmend/trace");
export const observed = new NotificationType<types.Observed>("testmend/observed");
export const permission = new RequestType<types.Permission, Answer | null, void>("testmend/permission");
export const tests = new RequestType<{ uri: string }, types.ListedTest[], void>("testmend/tests");
export const diff = new RequestType<types.Argument, types.Diff, void>("testmend/diff");
export const model = new RequestType<types.Argument, types.Model, void>("testmend/model");
export const offers = new RequestType<types.Argument, types.Offer[], void>("testmend/offers");
export const chooseModel = new RequestType<types.ChooseModel, string | null, void>("testmend/chooseModel");
export const editorModels = new RequestType<object, types.EditorModel[], void>("testmend/editorModels");
export const chat = new RequestType<types.Chat, types.ChatReply, void>("testmend/chat");
export const chatProgress = new NotificationType<types.ChatId>("testmend/chatProgress");
export const cancelChat = new NotificationType<types.ChatId>("testmend/cancelChat");
