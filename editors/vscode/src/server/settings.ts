import * as vscode from "vscode";

/** Only the user's own value counts: a repository's settings must not steer the agent. */
function userValue(key: string): unknown {
  const value = vscode.workspace.getConfiguration("bufmate").inspect(key)?.globalValue;
  return value === "" ? undefined : value;
}

/** What the user did not set is left out, so that config.toml decides it. */
export function serverSettings(): object {
  return {
    model: userValue("model"),
    models: userValue("models"),
    base_url: userValue("baseUrl"),
    mode: userValue("mode"),
    permissions: {
      allow: userValue("permissions.allow"),
      ask: userValue("permissions.ask"),
      deny: userValue("permissions.deny"),
    },
  };
}

export function serverPath(): string | undefined {
  const value = userValue("server.path");
  return typeof value === "string" ? value : undefined;
}

export function confirmsInDiffEditor(): boolean {
  return vscode.workspace.getConfiguration("bufmate").get("confirmEditsIn") !== "refactorPreview";
}

export function needsRestart(change: vscode.ConfigurationChangeEvent): boolean {
  return ["bufmate.server.path", "bufmate.confirmEditsIn"].some((key) => change.affectsConfiguration(key));
}

/** In a remote window the server runs over there, and the User tab hides the settings that steer it. */
export async function openSettings(): Promise<void> {
  const command = vscode.env.remoteName ? "workbench.action.openRemoteSettings" : "workbench.action.openSettings";
  await vscode.commands.executeCommand(command, { query: "@ext:bufmate.bufmate" });
}

export async function askForAddress(): Promise<void> {
  const address = await vscode.window.showInputBox({
    title: "The address of the model's server",
    placeHolder: "http://127.0.0.1:8080/v1",
    ignoreFocusOut: true,
    validateInput: (text) => (/^\s*https?:\/\/\S+\s*$/.test(text) ? undefined : "It starts with http:// or https://."),
  });
  if (address) await vscode.workspace.getConfiguration("bufmate").update("baseUrl", address.trim(), true);
}
