// "Is it helping?": the server's counts for this key, from every editor, by day and by language.

import { Failure, get } from "./api.js";
import { drawAxis } from "./axis.js";
import { byId, count, element, percent, setText } from "./dom.js";

const NUM_DAYS = 30;
const DAY_MS = 86_400_000;
const PAUSE_MS = 700;
const MEASURES = [
  ...["shown", "accepted", "inferred", "characters_saved"],
  ...["edits_shown", "edits_accepted"],
];
const ALL = "All";
let timer;
let chosen = ALL;

/** Once the typing pauses. */
export function refreshUsage() {
  clearTimeout(timer);
  timer = setTimeout(async () => {
    try {
      draw(await get(`v1/stats?days=${NUM_DAYS}`));
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      setText("usage-note", `The counts could not be read. ${error.message}`);
    }
  }, PAUSE_MS);
}

function draw(stats) {
  const rowsOf = (name) => stats.days.filter(({ language }) => name === ALL || language === name);
  const languages = [...new Set(stats.days.map(({ language }) => language))];
  const saved = (name) => sum(rowsOf(name)).characters_saved;
  const names = [ALL, ...languages.sort((a, b) => saved(b) - saved(a))];
  if (!names.includes(chosen)) chosen = ALL;

  const choose = (name) => drawDays(rowsOf((chosen = name)), stats.today);
  const hadFocus = byId("languages").contains(document.activeElement);
  byId("languages").replaceChildren(
    ...names.map((name) => tableRow(name, sum(rowsOf(name)), choose)),
  );
  if (hadFocus) byId("languages").querySelector(":checked").focus();
  choose(chosen);
  setText("usage-note", stats.warning ?? "");
}

function tableRow(name, { shown, accepted, characters_saved }, choose) {
  const input = element("input", { type: "radio", name: "language", checked: name === chosen });
  input.addEventListener("change", () => choose(name));
  const share = shown ? percent(accepted / shown) : "";
  const cells = [count(shown), count(accepted), share, count(characters_saved)];
  return element(
    "tr",
    {},
    element("th", { scope: "row" }, element("label", {}, input, name)),
    ...cells.map((cell) => element("td", {}, cell)),
  );
}

function drawDays(rows, today) {
  const days = Array.from({ length: NUM_DAYS }, (_, index) => {
    const time = Date.parse(today) - (NUM_DAYS - 1 - index) * DAY_MS;
    const day = new Date(time).toISOString().slice(0, 10);
    return { day, ...sum(rows.filter((row) => row.day === day)) };
  });
  drawBars("suggestions", days, ({ shown, accepted, inferred }) => ({
    reported: accepted - inferred,
    inferred,
    passed: shown - accepted,
  }));
  drawBars("characters", days, ({ characters_saved }) => ({ saved: characters_saved }));
  const { edits_shown: shown, edits_accepted: applied } = sum(rows);
  setText("usage-edits", shown ? `Next edits: ${count(shown)} shown, ${count(applied)} applied.` : "");
}

/** `partsOf` gives a day's parts from the bottom up, each under the class that colours it. */
function drawBars(plot, days, partsOf) {
  const total = (day) => Object.values(partsOf(day)).reduce((a, b) => a + b);
  const top = drawAxis(`${plot}-axis`, Math.max(...days.map(total), 10), count);
  const bars = days.map((day) => {
    const stack = element("span", { className: "stack" });
    stack.style.height = `${(100 * total(day)) / top}%`;
    for (const [className, size] of Object.entries(partsOf(day))) {
      stack.appendChild(element("span", { className })).style.flexGrow = size;
    }
    const title =
      `${day.day}: ${count(day.shown)} shown, ${count(day.accepted)} accepted ` +
      `(${count(day.inferred)} inferred), ${count(day.characters_saved)} characters saved`;
    return element("div", { title, role: "img" }, stack);
  });
  byId(`${plot}-bars`).replaceChildren(...bars);
}

function sum(rows) {
  const totalOf = (measure) => rows.reduce((total, row) => total + row[measure], 0);
  return Object.fromEntries(MEASURES.map((measure) => [measure, totalOf(measure)]));
}
