import * as vscode from "vscode";

/** Each key is stored under the name of the variable that carries it to the server. */
const PROVIDERS = [
  { label: "Anthropic", description: "ANTHROPIC_API_KEY" },
  { label: "OpenAI", description: "OPENAI_API_KEY" },
  { label: "Gemini", description: "GEMINI_API_KEY" },
  { label: "DeepSeek", description: "DEEPSEEK_API_KEY" },
  { label: "OpenRouter", description: "OPENROUTER_API_KEY" },
  { label: "Ollama", description: "OLLAMA_API_KEY" },
  { label: "The configured model, whatever its provider", description: "BUFMATE_API_KEY" },
];

export async function keyEnvironment(secrets: vscode.SecretStorage): Promise<Record<string, string>> {
  const environment: Record<string, string> = {};
  for (const { description: variable } of PROVIDERS) {
    // A locked keyring must not stop a user whose key comes from elsewhere.
    const key = await secrets.get(variable).then(undefined, () => undefined);
    if (key) environment[variable] = key;
  }
  return environment;
}

export async function setKey(secrets: vscode.SecretStorage): Promise<void> {
  const provider = await vscode.window.showQuickPick(PROVIDERS, { placeHolder: "Which provider is the key for?" });
  if (!provider) return;
  const key = await vscode.window.showInputBox({
    title: provider.description,
    placeHolder: "Paste the key",
    prompt: "It is kept in VS Code's secret storage.",
    password: true,
    ignoreFocusOut: true,
  });
  if (key?.trim()) await secrets.store(provider.description, key.trim());
}

export async function removeKey(secrets: vscode.SecretStorage): Promise<void> {
  const environment = await keyEnvironment(secrets);
  const stored = PROVIDERS.filter((provider) => provider.description in environment);
  if (stored.length === 0) throw new Error("No API key is stored.");
  const provider = await vscode.window.showQuickPick(stored, { placeHolder: "Which key should be removed?" });
  if (provider) await secrets.delete(provider.description);
}
