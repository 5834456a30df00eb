// A plot's vertical axis.

import { byId, element } from "./dom.js";

/** Returns the value at its top, the next round one from `highest` up. */
export function drawAxis(id, highest, format) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(highest, 1)));
  const top = unit * [1, 1.6, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= highest);
  const ticks = [format(top), format(top / 2), "0"];
  byId(id).replaceChildren(...ticks.map((tick) => element("span", {}, tick)));
  return top;
}
