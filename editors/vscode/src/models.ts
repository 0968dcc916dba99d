// The model picker. Keys stay in SecretStorage, and reach the server as the variables that it reads anyway.

import * as vscode from "vscode";
import { type Offer, PROVIDERS as PRESETS } from "./generated";
import { statusText } from "./text";

interface Provider extends vscode.QuickPickItem {
  keyVariable?: string;
  /** Set for one that works as it is. */
  model?: string;
}

export interface Choice {
  model: string;
  /** The server sees a new key only after a restart. */
  hasNewKey: boolean;
}

const BUILTIN = "builtin";
const OTHER = "Another provider…";

const PROVIDERS: Provider[] = [
  { label: BUILTIN, model: BUILTIN, description: "Searches for small edits. Sends nothing anywhere." },
  ...PRESETS.map(({ name, title, keyVariables: [keyVariable] }) => {
    return {
      label: name,
      description: keyVariable ? `Sends code to ${title}` : `Your own ${title} server`,
      keyVariable,
    };
  }).sort((a, b) => Number(!a.keyVariable) - Number(!b.keyVariable)),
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

function entries(offers: Offer[]): Provider[] {
  const heading = (label: string) => ({ label, kind: vscode.QuickPickItemKind.Separator });
  const ready = offers.map(({ model, destination }) => {
    return { model, label: statusText(model, 100), detail: statusText(destination, 300) };
  });
  return ready.length > 0 ? [heading("At hand"), ...ready, heading("Others"), ...PROVIDERS] : PROVIDERS;
}

/** Returns nothing if the user has backed out. */
export async function chooseModel(secrets: vscode.SecretStorage, offers: Offer[]): Promise<Choice | undefined> {
  const settings = vscode.workspace.getConfiguration("testmend");
  const current = settings.inspect<string>("model")?.globalValue ?? "";
  const provider = await vscode.window.showQuickPick(entries(offers), {
    title: "testmend: provider",
    placeHolder: current ? `Now: ${current}` : "Who should work out the fixes? This is remembered for all projects.",
    ignoreFocusOut: true,
  });
  const model = provider && (provider.model ?? (await askName(provider, current)));
  if (!model) {
    return undefined;
  }

  const variable = PROVIDERS.find(({ label }) => !provider.model && model.startsWith(`${label}/`))?.keyVariable;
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
      return undefined;
    }
    if (key.trim()) {
      await secrets.store(variable, key.trim());
    }
  }
  await settings.update("model", model, vscode.ConfigurationTarget.Global);
  return { model, hasNewKey: key.trim() !== "" };
}
