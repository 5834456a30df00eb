// The editor's files. Each keeps its text, its cursor and what can be undone until the tab closes.

import { recall, remember } from "./memory.js";
import { SAMPLES } from "./samples.js";
import { taken } from "./taken.js";
import { EditorState, historyField } from "./vendor/codemirror.js";

const FIELDS = { history: historyField, taken };
// With no grammar, nothing tells a quote that opens from one that closes.
const PLAIN = EditorState.languageData.of(() => [{ closeBrackets: { brackets: ["(", "[", "{"] } }]);
const extensionOf = (path) => path.split(".").at(-1).toLowerCase();

export const OWN_NAME = "Your file";
export const FILE_NAMES = [...SAMPLES.map(({ name }) => name), OWN_NAME];

export function fileNamed(name) {
  const sample = SAMPLES.find((each) => each.name === name);
  if (sample) return { ...sample, path: name };
  const path = recall("path") ?? "";
  const alike = SAMPLES.find((each) => extensionOf(each.name) === extensionOf(path));
  return { languageId: "", language: PLAIN, indent: "    ", ...alike, name, path, text: "▮" };
}

export function pristine({ text }) {
  return { doc: text.replace("▮", ""), anchor: text.indexOf("▮") };
}

export function loadState(file, extensions) {
  const { anchor, ...saved } = recall(file.name) ?? pristine(file);
  const selection = { ranges: [{ anchor, head: anchor }], main: 0 };
  return EditorState.fromJSON({ ...saved, selection }, { extensions }, FIELDS);
}

export function saveState(file, state) {
  const { selection, ...saved } = state.toJSON(FIELDS);
  remember(file.name, { ...saved, anchor: state.selection.main.head });
}
