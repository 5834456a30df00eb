// The API reference, drawn from openapi.json.

import { get } from "./api.js";
import { byId, element } from "./dom.js";

const LIMITS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };
const variants = (schema) => schema.anyOf?.filter(({ type }) => type !== "null") ?? [schema];

function describeType(schema) {
  const descriptions = variants(schema).map((variant) => {
    if (variant.enum) return variant.enum.map((value) => JSON.stringify(value)).join(" or ");
    if (variant.items) return `[${describeType(variant.items)}, …]`;
    // JavaScript would print 64-bit limits rounded.
    const limits = Object.keys(LIMITS).filter((limit) => Math.abs(variant[limit]) < 2 ** 53);
    const range = limits.map((limit) => `${LIMITS[limit]} ${variant[limit]}`).join(", ");
    return `${variant.type ?? "any"} ${range}`.trim();
  });
  return descriptions.join(" or ");
}

function withCode(markdown) {
  return markdown.split("`").map((text, index) => (index % 2 ? element("code", {}, text) : text));
}

function row(tag, cells) {
  return element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
}

function fieldRows({ properties = {}, required = [] }, prefix = "") {
  return Object.entries(properties).flatMap(([name, schema]) => {
    const fallback = schema.default == null ? "" : JSON.stringify(schema.default);
    const field = element("code", {}, prefix + name);
    return [
      row("td", [field, describeType(schema), required.includes(name) ? "required" : fallback]),
      ...variants(schema).flatMap((variant) => fieldRows(variant, `${prefix}${name}.`)),
    ];
  });
}

function route(path, method, { summary, description, requestBody }) {
  const verb = element("span", { className: "badge" }, method.toUpperCase());
  const card = element(
    "section",
    { className: "card" },
    element("h2", {}, verb, " ", element("code", {}, path)),
    element("p", { className: "quiet" }, ...withCode(description ?? summary)),
  );
  const body = requestBody?.content["application/json"];
  if (body) {
    const head = row("th", ["Field", "Type", "Default"]);
    const table = element("table", {}, head, ...fieldRows(body.schema));
    if (body.example) card.append(element("pre", {}, JSON.stringify(body.example)));
    card.append(element("details", {}, element("summary", {}, "Fields"), table));
  }
  return card;
}

try {
  const { paths } = await get("openapi.json");
  for (const [path, operations] of Object.entries(paths)) {
    byId("routes").append(...Object.entries(operations).map((entry) => route(path, ...entry)));
  }
} catch (error) {
  const text = `The list of routes could not be loaded. ${error.message}`;
  byId("routes").append(element("p", { className: "notice", role: "alert" }, text));
}
