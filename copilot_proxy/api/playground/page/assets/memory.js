// What outlives a reload, and goes when the tab closes: the key and the edited files.

const values = new Map();
// Several servers may share one origin under different prefixes.
const scoped = (name) => `${new URL(".", location).pathname} v1 ${name}`;

export function recall(name) {
  try {
    return values.get(name) ?? JSON.parse(sessionStorage.getItem(scoped(name)));
  } catch {
    return null;
  }
}

export function remember(name, value) {
  values.set(name, value);
  try {
    sessionStorage.setItem(scoped(name), JSON.stringify(value));
  } catch {
    // Storage is full or switched off, so the value lasts only until a reload.
  }
}
