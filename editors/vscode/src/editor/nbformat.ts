// Stored cells, in the shape that VS Code's serializer writes back unchanged. A revert brings outputs back this way.

import * as vscode from "vscode";
import type { LiveCell } from "../protocol";

/** A cell as nbformat stores it. */
export interface StoredCell {
  cell_type: LiveCell["kind"];
  source: string | string[];
  execution_count?: number | null;
  outputs?: StoredOutput[];
}

interface StoredOutput {
  output_type: string;
  name?: string;
  text?: string | string[];
  ename?: string;
  evalue?: string;
  traceback?: string[];
  data?: Record<string, unknown>;
  metadata?: unknown;
  execution_count?: number | null;
}

const Item = vscode.NotebookCellOutputItem;

export function toCellData(stored: StoredCell, codeLanguage: string): vscode.NotebookCellData {
  const { cell_type: type, source, outputs, ...metadata } = stored;
  const kind = type === "markdown" ? vscode.NotebookCellKind.Markup : vscode.NotebookCellKind.Code;
  const cell = new vscode.NotebookCellData(kind, joined(source), type === "code" ? codeLanguage : type);
  cell.metadata = metadata;
  cell.outputs = outputs?.map(toOutput);
  if (stored.execution_count) cell.executionSummary = { executionOrder: stored.execution_count };
  return cell;
}

function toOutput(stored: StoredOutput): vscode.NotebookCellOutput {
  const outputType = stored.output_type;
  if (outputType === "stream") {
    const text = joined(stored.text ?? "");
    const item = stored.name === "stderr" ? Item.stderr(text) : Item.stdout(text);
    return new vscode.NotebookCellOutput([item], { outputType });
  }
  if (outputType === "error") {
    const error = { name: stored.ename ?? "", message: stored.evalue ?? "", stack: stored.traceback?.join("\n") };
    return new vscode.NotebookCellOutput([Item.error(error)], { outputType, originalError: stored });
  }
  const items = Object.entries(stored.data ?? {}).map(([mime, value]) => toItem(mime, value));
  const { execution_count: executionCount, metadata } = stored;
  return new vscode.NotebookCellOutput(items, { outputType, executionCount, metadata });
}

function toItem(mime: string, value: unknown): vscode.NotebookCellOutputItem {
  if (mime.endsWith("json")) return Item.json(value, mime);
  const text = joined(value as string | string[]);
  const isBinary = mime.startsWith("image/") && mime !== "image/svg+xml";
  return isBinary ? new Item(Buffer.from(text, "base64"), mime) : Item.text(text, mime);
}

function joined(text: string | string[]): string {
  return typeof text === "string" ? text : text.join("");
}
