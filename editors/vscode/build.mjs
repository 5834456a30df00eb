// Builds the extension into the Python package, so that installing it needs no Node.
// In this folder: npm ci && npm run check && npm run build
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const [out = "../../copilot_proxy/clients/vscode/extension"] = process.argv.slice(2);
const LIBRARY = "vscode-languageclient/node";
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));
const common = {
  banner: { js: "// Built from editors/vscode. Licences: LICENSES.txt" },
  bundle: true,
  platform: "node",
  target: "node20",
};

// Apart from the library, our own code stays readable, and a change to it makes a small diff.
await build({
  ...common,
  entryPoints: ["src/extension.ts"],
  outfile: `${out}/extension.js`,
  alias: { [LIBRARY]: "./languageclient.js" },
  external: ["vscode", "./languageclient.js"],
});
const { metafile } = await build({
  ...common,
  entryPoints: [LIBRARY],
  outfile: `${out}/languageclient.js`,
  external: ["vscode"],
  metafile: true,
  minify: true,
});

const folders = Object.keys(metafile.inputs).map((path) => path.match(/.*node_modules\/[^/]+/)[0]);
const notices = [...new Set(folders)].sort().map((folder) => {
  const { name, version } = readJson(`${folder}/package.json`);
  const licence = readdirSync(folder).find((file) => /^license/i.test(file));
  const text = readFileSync(`${folder}/${licence}`, "utf8").replaceAll("\r", "").trim();
  return `== ${name} ${version} ==\n\n${text}\n`;
});
writeFileSync(`${out}/LICENSES.txt`, notices.join("\n"));

const { scripts, devDependencies, ...manifest } = readJson("package.json");
writeFileSync(`${out}/package.json`, `${JSON.stringify(manifest, null, 2)}\n`);
