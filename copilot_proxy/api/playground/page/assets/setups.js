// The settings to copy into an editor, as `copilot-proxy connect` prints them.

import { get, serverUrl } from "./api.js";
import { byId, element, setText } from "./dom.js";

const choice = byId("setup-choice");
let setups = {};

export async function loadSetups() {
  setups = await get(`playground/setups?${new URLSearchParams({ url: serverUrl() })}`);
  const options = Object.entries(setups).map(([value, { title }]) =>
    element("option", { value, selected: value === choice.value }, title),
  );
  choice.replaceChildren(...options);
  choice.disabled = byId("copy").disabled = false;
  showChosen();
}

function showChosen() {
  const { steps, text, note } = setups[choice.value];
  setText("setup-steps", steps);
  setText("setup-text", text);
  setText("setup-note", note);
  byId("setup-key").hidden = !`${steps} ${text}`.includes(byId("key-placeholder").textContent);
  setText("copy", "Copy");
}

async function copy() {
  try {
    await navigator.clipboard.writeText(setups[choice.value].text);
    setText("copy", "Copied");
  } catch {
    // Over plain HTTP, only localhost has the clipboard API.
    getSelection().selectAllChildren(byId("setup-text"));
    setText("copy", document.execCommand("copy") ? "Copied" : "Selected");
  }
}

choice.addEventListener("change", showChosen);
byId("copy").addEventListener("click", copy);
byId("copy").addEventListener("blur", () => setText("copy", "Copy"));
