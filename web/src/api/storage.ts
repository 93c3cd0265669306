// Settings kept by the browser. A proxy may serve several consoles from one origin, so each has
// keys of its own. Where storage is forbidden, settings last as long as the page.

type Scope = "browser" | "tab";

export const keyOf = (name: string) => `cox:${location.pathname}:${name}`;
const storageOf = (scope: Scope) => (scope === "tab" ? sessionStorage : localStorage);

export function recall(name: string, scope: Scope = "browser"): string | null {
  try {
    return storageOf(scope).getItem(keyOf(name));
  } catch {
    return null;
  }
}

export function remember(name: string, value: string | null, scope: Scope = "browser"): void {
  try {
    if (value === null) storageOf(scope).removeItem(keyOf(name));
    else storageOf(scope).setItem(keyOf(name), value);
  } catch {
    // As above.
  }
}

/** Tells of a change that another tab has made. */
export function onStored(name: string, listener: (value: string | null) => void): void {
  addEventListener("storage", ({ key, newValue }) => key === keyOf(name) && listener(newValue));
}
