// Steers and their outcomes, in words.

import type { Entry } from "../../api/steering";
import { printable } from "../bytes";
import { count, plural } from "../format";

const MOST_LISTED = 6;

export const percent = (share: number) => `${Math.round(100 * share)}%`;

/** As it would be typed. */
export function typed(value: unknown): string {
  if (value === null || value === undefined) return "";
  if (Array.isArray(value)) return value.map(typed).join(",");
  return typeof value === "string" ? value : JSON.stringify(value);
}

function brief(value: unknown): string {
  if (!Array.isArray(value)) return printable(typed(value)) || '""';
  if (Array.isArray(value[0])) return plural(value.length, "region");
  return value.length > MOST_LISTED ? plural(value.length, "number") : typed(value) || "none";
}

const assignments = (values: object) =>
  Object.entries(values)
    .map(([name, value]) => `${name} = ${brief(value)}`)
    .join(", ");

function describeBalance({ balance, moved, objects, ...entry }: Entry): string {
  const { imbalance_before: before, imbalance_after: after } = entry;
  const threshold = balance?.threshold ?? null;
  const how = threshold === null ? "" : threshold ? ` above ${percent(threshold)}` : " by hand";
  if (!moved) return `balance${how}${moved === 0 && !how ? ": nothing to move" : ""}`;
  const gain =
    before !== null && after !== null && `, imbalance ${percent(before)} to ${percent(after)}`;
  return `balance${how}: moved ${count(moved)} of ${plural(objects ?? moved, "object")}${gain || ""}`;
}

export function describeChange(entry: Entry): string {
  const { set, action, args, handler, control, steps, ranks } = entry;
  const where = typed(ranks) && ` on rank${/\D/.test(typed(ranks)) ? "s" : ""} ${typed(ranks)}`;
  if (entry.balance) return describeBalance(entry);
  if (control) return control === "step" ? `take ${plural(steps ?? 1, "step")}` : control;
  if (set) return assignments(set) + where;
  if (handler) return `handler ${printable(handler)}${where}`;
  return `${action}(${assignments(args)})${where}`;
}

export function describeOutcome({ state, step, reason }: Entry): string {
  const at = `step ${count(step)}`;
  if (state === "applied") return `Applied at ${at}`;
  if (state === "pending") return `Waiting for ${at}`;
  return `${state === "failed" ? "Failed at" : "Missed"} ${at}${reason && `: ${printable(reason)}`}`;
}

/** Sorted numbers as "0-2,7". */
export function ranges(numbers: number[]): string {
  const pieces = numbers.map((number, at) => {
    if (numbers[at - 1] !== number - 1) return `,${number}`;
    return numbers[at + 1] === number + 1 ? "" : `-${number}`;
  });
  return pieces.join("").slice(1);
}

/** Equal replies once, under their ranks. */
export function foldReplies(replies: Entry["replies"]): { ranks: string; text: string }[] {
  const byText = new Map<string, number[]>();
  for (const { rank, text } of [...replies].sort((a, b) => a.rank - b.rank)) {
    if (!byText.get(text)?.push(rank)) byText.set(text, [rank]);
  }
  return [...byText].map(([text, ranks]) => ({
    ranks: `rank${ranks.length > 1 ? "s" : ""} ${ranges(ranks)}`,
    text,
  }));
}
