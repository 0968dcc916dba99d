// Lends VS Code's language models to the server, which runs its own loop over them.

import * as vscode from "vscode";
import type { LanguageClient } from "vscode-languageclient/node";
import type { ChatMessage, ChatReply, ChatRequest } from "./generated";
import * as protocol from "./protocol";
import { messageOf } from "./text";

const JUSTIFICATION = "testmend sends a failing test and the code that it runs to the model, to work out a fix.";
const PROGRESS_MS = 200;

/** Some editors that are built on VS Code lack this API. */
async function allModels(): Promise<vscode.LanguageModelChat[]> {
  const api = vscode.lm as Partial<typeof vscode.lm> | undefined;
  return (await api?.selectChatModels?.()) ?? [];
}

function idOf({ vendor, id }: vscode.LanguageModelChat): string {
  return `${vendor}/${id}`;
}

function toMessage(message: ChatMessage): vscode.LanguageModelChatMessage {
  const Message = vscode.LanguageModelChatMessage;
  const words = (text: string) => (text ? [new vscode.LanguageModelTextPart(text)] : []);
  switch (message.role) {
    case "user":
      return Message.User(message.text);
    case "assistant":
      return Message.Assistant([
        ...words(message.text),
        ...message.calls.map((call) => new vscode.LanguageModelToolCallPart(call.id, call.name, call.arguments)),
      ]);
    case "tool":
      return Message.User(
        message.results.map(({ id, text }) => new vscode.LanguageModelToolResultPart(id, words(text))),
      );
  }
}

async function chat(request: ChatRequest, token: vscode.CancellationToken, onPart: () => void): Promise<ChatReply> {
  const model = (await allModels()).find((each) => idOf(each) === request.model);
  if (!model) {
    return { error: { code: "NotFound", message: "It is no longer offered" } };
  }
  // The API has no system role.
  const messages = [vscode.LanguageModelChatMessage.User(request.system), ...request.messages.map(toMessage)];
  const tools = request.tools.map(({ name, description, schema }) => ({ name, description, inputSchema: schema }));
  const response = await model.sendRequest(messages, { justification: JUSTIFICATION, tools }, token);
  const reply: Required<Omit<ChatReply, "error">> = { text: "", calls: [] };
  for await (const part of response.stream) {
    // VS Code may not pass a cancellation on once the reply has begun.
    if (token.isCancellationRequested) {
      break;
    }
    onPart();
    if (part instanceof vscode.LanguageModelTextPart) {
      reply.text += part.value;
    } else if (part instanceof vscode.LanguageModelToolCallPart) {
      reply.calls.push({ id: part.callId, name: part.name, arguments: part.input });
    }
  }
  return reply;
}

export class LanguageModels {
  private readonly running = new Map<number, vscode.CancellationTokenSource>();

  serve(client: LanguageClient): void {
    client.onRequest(protocol.editorModels, async () =>
      (await allModels()).map((it) => ({ id: idOf(it), vendor: it.vendor, maxInputTokens: it.maxInputTokens })),
    );
    client.onNotification(protocol.cancelChat, ({ id }) => this.running.get(id)?.cancel());
    client.onRequest(protocol.chat, async ({ id, request }) => {
      const source = new vscode.CancellationTokenSource();
      let toldAt = 0;
      this.running.set(id, source);
      try {
        return await chat(request, source.token, () => {
          if (Date.now() - toldAt > PROGRESS_MS && client.isRunning()) {
            toldAt = Date.now();
            void client.sendNotification(protocol.chatProgress, { id });
          }
        });
      } catch (error) {
        const code = error instanceof vscode.LanguageModelError ? error.code : "";
        return { error: { code, message: messageOf(error) } };
      } finally {
        this.running.delete(id);
        source.dispose();
      }
    });
  }

  cancelAll(): void {
    this.running.forEach((source) => source.cancel());
  }
}
