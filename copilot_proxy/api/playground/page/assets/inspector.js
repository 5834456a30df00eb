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

export function inspect(answer, title) {
  setText("request-title", title);
  byId("typed-through").hidden = !answer.typed_through;
  setText("first-text", answer.firstText === null ? "none" : duration(answer.firstText));
  setText("total", duration(answer.total));
  setText("reuse", `${Math.floor((100 * answer.cached_tokens) / answer.prompt_tokens)}%`);
  byId("split").replaceChildren(...segments(answer));
  for (const [step, ms] of steps(answer)) setText(step, duration(ms));
  setText("tokens", describeTokens(answer));

  const prompt = byId("prompt-seen");
  prompt.replaceChildren(
    ...answer.prompt.map(({ kind, text }) => element("span", { className: kind }, text)),
  );
  prompt.scrollTop = prompt.scrollHeight;
}

function describeTokens(answer) {
  if (answer.typed_through) return "Answered from the earlier prompt below.";
  const cached = `${count(answer.cached_tokens)} of ${count(answer.prompt_tokens)}`;
  return `${cached} prompt tokens cached, ${count(answer.completion_tokens)} generated.`;
}
