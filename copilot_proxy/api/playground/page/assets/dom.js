// Text reaches the page only as text nodes: the Content-Security-Policy forbids parsing HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Writes only a change, because screen readers announce every write to a live region. */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export const count = (number) => number.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;

export function duration(ms) {
  if (ms >= 999.5) return `${Number((ms / 1000).toPrecision(3))} s`;
  return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
}
