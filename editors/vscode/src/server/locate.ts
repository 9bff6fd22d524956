import { constants } from "node:fs";
import { access, chmod, stat } from "node:fs/promises";
import { homedir } from "node:os";
import * as path from "node:path";

const PROGRAM = process.platform === "win32" ? "bufmate.exe" : "bufmate";

/** Never gives a relative path, which would let the workspace supply the program. */
export async function locateServer(configured: string | undefined, extensionFolder: string): Promise<string> {
  if (configured) {
    const program = configured.replace(/^~(?=[/\\])/, homedir);
    if (path.isAbsolute(program) && (await isProgram(program))) return program;
    throw new Error(`The setting bufmate.server.path is not the absolute path of a program: ${configured}`);
  }

  const bundled = path.join(extensionFolder, "server", PROGRAM);
  // Unpacking a .vsix can lose the file's mode. If it is absent or read-only, the search below decides.
  if (!(await isProgram(bundled))) await chmod(bundled, 0o755).catch(() => undefined);

  const folders = [...(process.env.PATH ?? "").split(path.delimiter), path.join(homedir(), ".cargo", "bin")];
  const installed = folders.filter((folder) => path.isAbsolute(folder)).map((folder) => path.join(folder, PROGRAM));
  for (const program of [bundled, ...installed]) {
    if (await isProgram(program)) return program;
  }
  throw new Error("The bufmate program is not on PATH or in ~/.cargo/bin. Install it, or set bufmate.server.path.");
}

async function isProgram(file: string): Promise<boolean> {
  try {
    await access(file, constants.X_OK);
    return (await stat(file)).isFile();
  } catch {
    return false;
  }
}
