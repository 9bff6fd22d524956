import * as vscode from "vscode";

/** Whether some extension starts for this language. VS Code does not say who offers what. */
export function hasExtensionFor(language: string): boolean {
  return vscode.extensions.all.some(({ packageJSON }) => {
    const { activationEvents } = packageJSON as { activationEvents?: string[] };
    return activationEvents?.includes(`onLanguage:${language}`);
  });
}

/** Whether a linter is running that may check this language. */
export function hasLinterFor(language: string): boolean {
  const events = [`onLanguage:${language}`, "onStartupFinished", "*"];
  return vscode.extensions.all.some(({ isActive, packageJSON }) => {
    const { activationEvents, categories } = packageJSON as { activationEvents?: string[]; categories?: string[] };
    return isActive && categories?.includes("Linters") && activationEvents?.some((event) => events.includes(event));
  });
}
