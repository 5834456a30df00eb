// What accepting has saved: counted here for this tab, and reported to the server for its counts.

import { report } from "./api.js";
import { count, percent, setText } from "./dom.js";
import { accepted } from "./ghost.js";
import { recall, remember } from "./memory.js";
import { numKept, taken } from "./taken.js";

const NOT_TYPED = ["input.paste", "input.drop", "input.offer"];

/** A key that types counts as one character, whatever the editor adds to it. */
export function noteEdit(transaction) {
  const is = (event) => transaction.isUserEvent(event);
  if (is("input") && !NOT_TYPED.some(is) && !transaction.annotation(accepted)) add(1, 1);
  const [before, takes] = [transaction.startState.field(taken), transaction.state.field(taken)];
  for (const take of takes) {
    const earlier = before.find(({ key }) => key === take.key);
    const [was, now] = [earlier ? numKept(earlier) : 0, numKept(take)];
    if (now === was) continue;
    add(Math.sign(now) - Math.sign(was), now - was);
    const parts = takes.filter(({ id }) => id === take.id);
    const characters = parts.reduce((sum, part) => sum + numKept(part), 0);
    report(earlier ? "keep" : "select", take.id, characters);
  }
}

function add(numKeys, numCharacters) {
  const { keys, characters } = soFar();
  remember("typing", { keys: keys + numKeys, characters: characters + numCharacters });
  showSavings();
}

export function showSavings() {
  const { keys, characters } = soFar();
  setText("saved", count(characters - keys));
  const share = `of ${count(characters)} (${percent(1 - keys / characters)})`;
  setText("saved-share", characters ? share : "");
}

const soFar = () => recall("typing") ?? { keys: 0, characters: 0 };
