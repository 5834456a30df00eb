// Wires the playground's parts together.

import { Editor } from "./editor.js";
import { plot } from "./plot.js";
import { loadSetups } from "./setups.js";
import { Status } from "./status.js";
import { Suggester } from "./suggester.js";

const status = new Status(() => {
  if (document.activeElement.matches("body, #key-form *")) editor.focus();
  editor.suggest();
  loadSetups().catch((error) => status.failed(error));
});
const editor = new Editor(new Suggester(status, plot));
