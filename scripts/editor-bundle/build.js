// Rebuilds the playground's copy of CodeMirror. In this folder: npm ci && npm run build
import { readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const VENDOR = "../../copilot_proxy/api/playground/page/assets/vendor";

const { metafile } = await build({
  entryPoints: ["exports.js"],
  outfile: `${VENDOR}/codemirror.js`,
  banner: { js: "// CodeMirror 6, built by scripts/editor-bundle. Licences: LICENSES.txt" },
  bundle: true,
  format: "esm",
  metafile: true,
  minify: true,
  target: "es2022",
});

const folders = Object.keys(metafile.inputs).flatMap(
  (path) => path.match(/.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? [],
);
const notices = [...new Set(folders)].sort().map((folder) => {
  const { name, version } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  return `== ${name} ${version} ==\n\n${readFileSync(`${folder}/LICENSE`, "utf8").trim()}\n`;
});
writeFileSync(`${VENDOR}/LICENSES.txt`, notices.join("\n"));
