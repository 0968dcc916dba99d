// The model picker. Keys stay in SecretStorage, and reach the server as the variables that it reads anyway.

import * as vscode from "vscode";

interface Provider extends vscode.QuickPickItem {
  keyVariable?: string;
}

const BUILTIN = "builtin";
const OTHER = "Another provider…";

const PROVIDERS: Provider[] = [
  { label: BUILTIN, description: "Searches for small edits. Sends nothing anywhere." },
  { label: "anthropic", description: "Sends code to Anthropic", keyVariable: "ANTHROPIC_API_KEY" },
  { label: "openai", description: "Sends code to OpenAI", keyVariable: "OPENAI_API_KEY" },
  { label: "gemini", description: "Sends code to Google", keyVariable: "GEMINI_API_KEY" },
  { label: "meta", description: "Sends code to Meta", keyVariable: "MODEL_API_KEY" },
  { label: "openrouter", description: "Sends code to OpenRouter", keyVariable: "OPENROUTER_API_KEY" },
  { label: "ollama", description: "Your own Ollama server" },
  { label: "llamacpp", description: "Your own llama.cpp server" },
  { label: "lmstudio", description: "Your own LM Studio server" },
  { label: "vllm", description: "Your own vLLM server" },
  { label: OTHER, description: "One that you added in config.toml" },
];

const KEY_VARIABLES = PROVIDERS.flatMap((provider) => provider.keyVariable ?? []);

export async function storedKeys(secrets: vscode.SecretStorage): Promise<Record<string, string>> {
  const keys: Record<string, string> = {};
  for (const variable of KEY_VARIABLES) {
    // A locked keyring must not stop a server that may need no key.
    const key = await secrets.get(variable).then(undefined, () => undefined);
    if (key) {
      keys[variable] = key;
    }
  }
  return keys;
}

export async function forgetKeys(secrets: vscode.SecretStorage): Promise<void> {
  for (const variable of KEY_VARIABLES) {
    await secrets.delete(variable);
  }
}

async function askName(provider: Provider, current: string): Promise<string | undefined> {
  if (provider.label === BUILTIN) {
    return BUILTIN;
  }
  const prefix = provider.label === OTHER ? "" : `${provider.label}/`;
  const value = current.startsWith(prefix) ? current : prefix;
  const name = await vscode.window.showInputBox({
    title: "testmend: model",
    prompt: "The provider, a slash, and the model's name as the provider spells it.",
    value,
    valueSelection: [prefix.length, value.length],
    ignoreFocusOut: true,
    validateInput: (text) => (/^[^/\s]+\/\S/.test(text.trim()) ? undefined : "Write it as provider/model."),
  });
  return name?.trim();
}

/** Returns whether a key was stored, which the server sees only after a restart. */
export async function chooseModel(secrets: vscode.SecretStorage): Promise<boolean> {
  const settings = vscode.workspace.getConfiguration("testmend");
  const current = settings.get<string>("model", "");
  const provider = await vscode.window.showQuickPick(PROVIDERS, {
    title: "testmend: provider",
    placeHolder: current ? `Now: ${current}` : "Who should work out the fixes?",
  });
  const model = provider && (await askName(provider, current));
  if (!model) {
    return false;
  }

  const variable = PROVIDERS.find(({ label }) => model.startsWith(`${label}/`))?.keyVariable;
  let key: string | undefined = "";
  if (variable) {
    const known = (await storedKeys(secrets))[variable] ?? process.env[variable];
    key = await vscode.window.showInputBox({
      title: "testmend: API key",
      prompt: `Kept in VS Code's secret storage. Leave it empty to ${known ? "keep the present key" : "use api_key_command"}.`,
      password: true,
      ignoreFocusOut: true,
    });
    if (key === undefined) {
      return false;
    }
    if (key.trim()) {
      await secrets.store(variable, key.trim());
    }
  }
  await settings.update("model", model, vscode.ConfigurationTarget.Global);
  return key.trim() !== "";
}
