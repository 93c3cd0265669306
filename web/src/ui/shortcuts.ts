// An element names its own key in aria-keyshortcuts; j and k walk the links marked data-row.

/** Those of the pages; the top bar adds its own. */
export const SHORTCUTS = [
  ["/", "Search or filter"],
  ["j k", "Next and previous row"],
  ["1 2 3", "A job’s tabs, by position"],
  ["w s", "Zoom a timeline in and out"],
  ["a d", "Pan it"],
  ["f 0", "Show the selection, or all the time"],
  ["p .", "Pause or resume a program, and step it"],
  ["t", "Light or dark"],
  ["?", "This list"],
] as const;

const TYPING = "input:not([type=checkbox], [type=radio], [type=file]), textarea, select";

function moveRow(step: number): void {
  const rows = [...document.querySelectorAll<HTMLElement>("[data-row]")];
  const at = rows.findIndex((row) => row === document.activeElement);
  rows[at < 0 ? 0 : at + step]?.focus();
}

/** False if the key is meant for the browser, a field or a dialog. */
export function keysAreFree(event: KeyboardEvent): boolean {
  if (event.ctrlKey || event.metaKey || event.altKey) return false;
  return !document.activeElement?.matches(TYPING) && !document.querySelector("dialog[open]");
}

export function handleShortcut(event: KeyboardEvent): void {
  if (!keysAreFree(event) || event.key.length !== 1) return;
  if (event.key === "j" || event.key === "k") {
    moveRow(event.key === "j" ? 1 : -1);
    return;
  }
  const target = document.querySelector<HTMLElement>(
    `[aria-keyshortcuts="${CSS.escape(event.key)}"]`,
  );
  if (!target) return;
  event.preventDefault();
  target.focus();
  target.click();
}
