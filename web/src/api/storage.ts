// Settings kept by the browser. A proxy may serve several consoles from one origin, so each has
// keys of its own. Where storage is forbidden, settings last as long as the page.

const keyOf = (name: string) => `cox:${location.pathname}:${name}`;

export function recall(name: string): string | null {
  try {
    return localStorage.getItem(keyOf(name));
  } catch {
    return null;
  }
}

export function remember(name: string, value: string | null): void {
  try {
    if (value === null) localStorage.removeItem(keyOf(name));
    else localStorage.setItem(keyOf(name), value);
  } catch {
    // As above.
  }
}
