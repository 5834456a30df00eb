// The API reference, drawn from openapi.json.

import { get, serverUrl } from "./api.js";
import { byId, element } from "./dom.js";

const LIMITS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };
const SAMPLES_ORIGIN = "http://127.0.0.1:5000";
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

function paragraphs(markdown, className = "") {
  return markdown.split("\n\n").map((text) => element("p", { className }, ...withCode(text)));
}

function fields({ properties = {}, required = [] }, prefix = "") {
  const names = new Set([...required, ...Object.keys(properties)]);
  return [...names].flatMap((name) => {
    const schema = properties[name];
    const fallback = schema.default == null ? [] : [`default ${JSON.stringify(schema.default)}`];
    const facts = [describeType(schema), ...(required.includes(name) ? ["required"] : fallback)];
    return [
      element(
        "li",
        {},
        element("code", {}, prefix + name),
        element("span", { className: "quiet" }, facts.join(" · ")),
        ...paragraphs(schema.description ?? ""),
      ),
      ...variants(schema).flatMap((variant) => fields(variant, `${prefix}${name}.`)),
    ];
  });
}

function folded(title, content) {
  return element("details", {}, element("summary", {}, title), content);
}

function sample(title, response) {
  const example = response?.content?.["application/json"]?.example;
  return example ? [folded(title, element("pre", {}, JSON.stringify(example, null, 2)))] : [];
}

function route(path, method, operation) {
  const { summary, description, requestBody, responses, security } = operation;
  const verb = element("span", { className: "badge" }, method.toUpperCase());
  const access = security?.length === 0 ? "Needs no key" : "";
  const commands = (operation["x-codeSamples"] ?? []).map(({ source }) =>
    element("pre", {}, source.replace(SAMPLES_ORIGIN, serverUrl)),
  );
  const body = requestBody?.content["application/json"].schema;
  return element(
    "section",
    { className: "card" },
    element("h2", {}, summary, element("span", { className: "quiet" }, access)),
    element("p", {}, verb, " ", element("code", {}, path)),
    ...paragraphs(description, "quiet"),
    ...commands,
    ...sample("Sample reply", responses[200]),
    ...(body?.properties ? [folded("Fields", element("ul", {}, ...fields(body)))] : []),
  );
}

try {
  const { info, paths } = await get("openapi.json");
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map((entry) => [path, ...entry]),
  );
  const failure = operations.map(([, , { responses }]) => responses.default).find(Boolean);
  const about = [...paragraphs(info.description), ...sample("Sample error", failure)];
  byId("routes").append(
    element("section", { className: "card" }, ...about),
    ...operations.map((operation) => route(...operation)),
  );
} catch (error) {
  const text = `The list of routes could not be loaded. ${error.message}`;
  byId("routes").append(element("p", { className: "notice", role: "alert" }, text));
}
