// What accepting has saved: counted here for this tab, and reported to the server for its counts.

import { reportAccepted } from "./api.js";
import { count, percent, setText } from "./dom.js";
import { accepted } from "./ghost.js";
import { recall, remember } from "./memory.js";

const NOT_TYPED = ["input.paste", "input.drop"];
let latest = { id: null, characters: 0 };

/** A key that types counts as one character, whatever the editor adds to it. */
export function noteEdit(transaction) {
  const part = transaction.annotation(accepted);
  const is = (event) => transaction.isUserEvent(event);
  if (!is("input") || NOT_TYPED.some(is)) return;
  const { keys, characters } = soFar();
  remember("typing", { keys: keys + 1, characters: characters + (part?.characters ?? 1) });
  showSavings();
  if (!part) return;
  const earlier = part.id === latest.id ? latest.characters : 0;
  latest = { id: part.id, characters: earlier + part.characters };
  reportAccepted(latest);
}

export function showSavings() {
  const { keys, characters } = soFar();
  setText("saved", count(characters - keys));
  const share = `of ${count(characters)} (${percent(1 - keys / characters)})`;
  setText("saved-share", characters ? share : "");
}

const soFar = () => recall("typing") ?? { keys: 0, characters: 0 };
