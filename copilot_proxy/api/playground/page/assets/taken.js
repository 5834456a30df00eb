// Follows accepted text through later edits, so that only what is kept counts as saved.

import { accepted } from "./ghost.js";
import { StateField } from "./vendor/codemirror.js";

const WATCH_MS = 5 * 60_000;

/** The recent acceptances. Each has the ranges that still hold its text, or one empty range. */
export const taken = StateField.define({
  create: () => [],
  update(takes, transaction) {
    if (!transaction.docChanged) return takes;
    const followed = takes
      .filter(({ at }) => Date.now() - at < WATCH_MS)
      .map((take) => follow(take, transaction));
    const part = transaction.annotation(accepted);
    if (!part) return followed;
    const ranges = [[part.from, part.from + part.text.length]];
    return [...followed, { ...part, ranges, at: Date.now(), key: Math.random() }];
  },
  toJSON: (takes) => takes,
  fromJSON: (takes) => takes,
});

/** How many of the characters that an acceptance added are still there. */
export function numKept({ text, ranges, numAdded }) {
  const numLost = ranges.reduce((rest, [from, to]) => rest - (to - from), text.length);
  return Math.max(numAdded - numLost, 0);
}

function follow(take, transaction) {
  const { changes } = transaction;
  let ranges = [];
  changes.iterGaps((from, newFrom, length) => {
    for (const range of take.ranges) {
      const [start, end] = [Math.max(range[0], from), Math.min(range[1], from + length)];
      if (start < end) ranges.push([start - from + newFrom, end - from + newFrom]);
    }
  });
  const [start, end] = [take.ranges[0][0], take.ranges.at(-1)[1]];
  if (transaction.isUserEvent("undo") || transaction.isUserEvent("redo")) {
    changes.iterChanges((from, to, newFrom, _, inserted) => {
      const offset = from <= end && start <= to ? inserted.toString().indexOf(take.text) : -1;
      if (offset >= 0) ranges = [[newFrom + offset, newFrom + offset + take.text.length]];
    });
  }
  const place = changes.mapPos(start);
  return { ...take, ranges: ranges.length ? ranges : [[place, place]] };
}
