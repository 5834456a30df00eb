// Wires the playground's parts together.

import { onConfidenceChange } from "./confidence.js";
import { Editor } from "./editor.js";
import { showTimes } from "./inspector.js";
import { plot } from "./plot.js";
import { noteEdit, showSavings } from "./savings.js";
import { loadSetups } from "./setups.js";
import { Status } from "./status.js";
import { Suggester } from "./suggester.js";
import { refreshUsage } from "./usage.js";

const status = new Status(() => {
  if (document.activeElement.matches("body, #key-form *")) editor.focus();
  editor.suggest();
  loadSetups().catch((error) => status.failed(error));
  refreshUsage();
});
const suggester = new Suggester(status, (answer) => {
  if (answer.prompt) plot(answer);
  else showTimes(answer);
  refreshUsage();
});
const editor = new Editor(suggester, (transaction) => {
  noteEdit(transaction);
  refreshUsage();
});

showSavings();
onConfidenceChange(() => editor.suggestAnew());
window.addEventListener("focus", refreshUsage); // back from typing in another editor
