// The latency plot: a stacked bar for each answered request. Choosing a bar inspects it.

import { drawAxis } from "./axis.js";
import { byId, duration, element, setText } from "./dom.js";
import { inspect, segments } from "./inspector.js";

const NUM_BARS = 32;
const shown = [];
let numAnswered = 0;

export function plot(answer) {
  const name = `Request ${++numAnswered}`;
  const remark = answer.typed_through ? ", typed through" : "";
  const title = `${name}: ${duration(answer.total)}${remark}`;
  const input = element("input", { type: "radio", name: "request", ariaLabel: title });
  input.addEventListener("change", () => inspect(answer, name));
  const stack = element("span", { className: "stack" }, ...segments(answer));
  const bar = element("label", { title }, input, stack);
  bar.classList.toggle("typed-through", answer.typed_through);

  shown.push({ total: answer.total, bar, stack });
  if (shown.length > NUM_BARS) shown.shift().bar.remove();
  byId("bars").append(bar);
  input.checked = true;
  inspect(answer, "Last request");
  rescale();
}

function rescale() {
  const totals = shown.map(({ total }) => total).sort((a, b) => a - b);
  const top = drawAxis("axis", totals.at(-1), duration);
  for (const { total, stack } of shown) stack.style.height = `${(100 * total) / top}%`;
  const middle = (totals.length - 1) / 2;
  const median = (totals[Math.floor(middle)] + totals[Math.ceil(middle)]) / 2;
  if (middle) setText("plot-summary", `median ${duration(median)} of the last ${totals.length}`);
}
