import * as vscode from "vscode";

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Notifications turn `[text](command:…)` into a link, and these texts can hold file names. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "] (");
}

export function reportError(error: unknown): void {
  void vscode.window.showErrorMessage(`bufmate: ${withoutLinks(messageOf(error))}`);
}

/** Ids have two parts after `bufmate.`, because the language client registers the server's one-part ids. */
export function registerCommands(handlers: Record<string, (...args: never[]) => unknown>): vscode.Disposable {
  const registered = Object.entries(handlers).map(([id, handler]) =>
    vscode.commands.registerCommand(`bufmate.${id}`, async (...args: never[]) => {
      try {
        await handler(...args);
      } catch (error) {
        reportError(error);
      }
    }),
  );
  return vscode.Disposable.from(...registered);
}

export function setWhenContext(name: string, value: unknown): void {
  void vscode.commands.executeCommand("setContext", `bufmate.${name}`, value);
}
