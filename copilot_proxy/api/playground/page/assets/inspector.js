// One answered request in detail: its figures, and the prompt that the model saw.

import { byId, count, duration, element, setText } from "./dom.js";

/** Each step's milliseconds. The server times three, and the rest is what the browser waited. */
function steps({ milliseconds: { queue, prompt, generation }, total }) {
  const other = Math.max(total - queue - prompt - generation, 0);
  return Object.entries({ queue, prompt, generation, other });
}

/** The parts of a stacked bar. */
export function segments(answer) {
  return steps(answer).map(([step, ms]) => {
    const segment = element("span", { className: step });
    segment.style.flexGrow = (100 * ms) / answer.total;
    return segment;
  });
}

/** Shows what the browser measured, which is all there is of an answer without a trace. */
export function showTimes(answer) {
  setText("first-text", answer.firstText === null ? "none" : duration(answer.firstText));
  setText("total", duration(answer.total));
  setText("tokens", "The server shows more only to its owner, and to callers with a key.");
}

export function inspect(answer, title) {
  setText("request-title", title);
  byId("typed-through").hidden = !answer.typed_through;
  showTimes(answer);
  setText("reuse", `${Math.floor((100 * answer.cached_tokens) / answer.prompt_tokens)}%`);
  byId("split").replaceChildren(...segments(answer));
  for (const [step, ms] of steps(answer)) setText(step, duration(ms));
  setText("tokens", describeTokens(answer));

  showProjectFiles(answer.project_files ?? []);
  const prompt = byId("prompt-seen");
  prompt.replaceChildren(...answer.prompt.map(run));
  prompt.scrollTop = prompt.scrollHeight;
  const numLeftOut = answer.prompt.reduce((sum, { characters = 0 }) => sum + characters, 0);
  setText(
    "left-out",
    numLeftOut ? `${count(numLeftOut)} characters of the file were left out.` : "",
  );
}

function run({ kind, text, characters, side }) {
  const label = kind === "gap" ? `${count(characters)} characters ${side} left out` : text;
  return element("span", { className: kind }, label);
}

function showProjectFiles(files) {
  const uses = files.map(({ use }) => use);
  const tally = [...new Set(uses)].map((use) => `${uses.filter((u) => u === use).length} ${use}`);
  byId("project").hidden = !files.length;
  setText("project-summary", `Project files: ${tally.join(", ")}`);
  byId("project-files").replaceChildren(
    ...files.map(({ path, use }) => element("li", {}, element("code", {}, path), " ", use)),
  );
}

function describeTokens(answer) {
  if (answer.typed_through) return "Answered from the earlier prompt below.";
  const cached = `${count(answer.cached_tokens)} of ${count(answer.prompt_tokens)}`;
  return `${cached} prompt tokens cached, ${count(answer.completion_tokens)} generated.`;
}
