import { readFile, readdir, rm, writeFile } from "node:fs/promises";
import { build } from "esbuild";

const shared = { bundle: true, minify: true, metafile: true, outdir: "dist", logLevel: "warning" };

await rm("dist", { recursive: true, force: true });
const bundles = await Promise.all([
  build({ ...shared, entryPoints: ["src/extension.ts"], platform: "node", target: "node20", external: ["vscode"] }),
  build({ ...shared, entryPoints: ["webview/main.ts", "webview/style.css"], target: "es2022" }),
]);

// Bundled code must travel with its licences.
const inputs = bundles.flatMap((bundle) => Object.keys(bundle.metafile.inputs));
const packages = new Set(inputs.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []));
const notices = [];
for (const folder of ["../..", ...[...packages].sort()]) {
  const name = folder === "../.." ? "bufmate" : folder.split("node_modules/").at(-1);
  for (const file of (await readdir(folder)).filter((file) => /^licen[cs]e/i.test(file))) {
    notices.push(`# ${name}\n\n${await readFile(`${folder}/${file}`, "utf8")}`);
  }
}
await writeFile("dist/LICENSES.txt", notices.join("\n\n"));
