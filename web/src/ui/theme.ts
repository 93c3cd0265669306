import { recall, remember } from "../api/storage";
import { Store } from "../lib/store";

type Theme = "light" | "dark";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = (): Theme => (prefersDark.matches ? "dark" : "light");

export const theme = new Store(systemTheme());

function show(choice: string | null): void {
  const shown = choice === "light" || choice === "dark" ? choice : systemTheme();
  document.documentElement.dataset.theme = shown;
  theme.set(shown);
}

export function restoreTheme(): void {
  show(recall("theme"));
  prefersDark.addEventListener("change", () => show(recall("theme")));
}

/** Switching back to the system's theme follows the system again. */
export function toggleTheme(): void {
  const next = theme.value === "dark" ? "light" : "dark";
  remember("theme", next === systemTheme() ? null : next);
  show(next);
}

/** A canvas cannot read the style sheet's variables, so an element resolves them. */
export function resolveColour(element: HTMLElement, colour: string): string {
  element.style.color = colour;
  const resolved = getComputedStyle(element).color;
  element.style.color = "";
  return resolved;
}
