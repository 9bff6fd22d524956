"""A VS Code extension that objects to `debugger` in JSX files, a moment after each change."""

import json
import zipfile

MANIFEST = {
    "name": "linter",
    "publisher": "tests",
    "version": "1.0.0",
    "engines": {"vscode": "^1.90.0"},
    "categories": ["Linters"],
    "activationEvents": ["onLanguage:javascriptreact"],
    "main": "main.js",
}
PROGRAM = """
const vscode = require("vscode");
exports.activate = () => {
  const problems = vscode.languages.createDiagnosticCollection("linter");
  const problem = new vscode.Diagnostic(new vscode.Range(0, 0, 0, 1), "Unexpected debugger");
  vscode.workspace.onDidChangeTextDocument(({ document }) => {
    if (document.languageId !== "javascriptreact") return;
    setTimeout(() => problems.set(document.uri, document.getText().includes("debugger") ? [problem] : []), 500);
  });
};
"""


def package_linter(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("extension/package.json", json.dumps(MANIFEST))
        archive.writestr("extension/main.js", PROGRAM)
    return path
