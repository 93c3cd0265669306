// Paths inside a job's working directory, and what a file's name says about it.

const IMAGE_TYPES = new Map([
  ["png", "image/png"],
  ["jpg", "image/jpeg"],
  ["jpeg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
  ["bmp", "image/bmp"],
  ["svg", "image/svg+xml"],
]);
const TABLE_EXTENSIONS = ["csv", "tsv", "dat", "txt", "log", "out", "xvg", "xy"];

const extension = (name: string) => /\.(\w+)$/.exec(name)?.[1]?.toLowerCase() ?? "";

export const imageType = (name: string) => IMAGE_TYPES.get(extension(name));
export const mayHoldColumns = (name: string) => TABLE_EXTENSIONS.includes(extension(name));

export const splitPath = (path: string) => path.split("/").filter((part) => part && part !== ".");
export const joinPath = (...paths: string[]) => paths.flatMap(splitPath).join("/");

interface Entry {
  name: string;
  type: string;
  size: number;
  modified_at: number | null;
}

const collator = new Intl.Collator("en", { numeric: true });

/** Directories first; then by name, with "step9" before "step10", or the largest or newest. */
export function sortEntries<T extends Entry>(entries: T[], key: string): T[] {
  const rank = (entry: T) =>
    key === "size" ? entry.size : key === "modified" ? (entry.modified_at ?? 0) : 0;
  return [...entries].sort(
    (a, b) =>
      Number(b.type === "dir") - Number(a.type === "dir") ||
      rank(b) - rank(a) ||
      collator.compare(a.name, b.name),
  );
}
