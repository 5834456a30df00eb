// The slider: how sure the model must be of what it shows.

import { byId, percent, setText } from "./dom.js";
import { recall, remember } from "./memory.js";

const slider = byId("confidence");

/** Null until the slider is moved, which leaves it to the server. */
export const chosenConfidence = () => (slider.disabled ? null : recall("confidence"));

/** The server's setting, or null if its engine gives no probabilities. */
export function offerConfidence(serversOwn) {
  slider.disabled = serversOwn === null;
  slider.value = recall("confidence") ?? serversOwn ?? 0;
  const value = chosenConfidence() ?? serversOwn;
  setText("confidence-value", slider.disabled ? "not on this engine" : percent(value));
}

export function onConfidenceChange(listener) {
  slider.addEventListener("input", () => {
    remember("confidence", slider.valueAsNumber);
    setText("confidence-value", percent(slider.valueAsNumber));
    listener();
  });
}
