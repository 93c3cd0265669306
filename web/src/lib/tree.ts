// The tree of a job's tasks, as the lines of a table. Only what is unfolded is ever fetched.

export const FIRST_SHOWN = 20;
const MOST_IN_A_PAGE = 1000;
/** Branches unfold by themselves until there are this many lines. */
const UNASKED_LINES = 30;

export interface Branch {
  task: number;
  /** How many it has spawned itself. */
  children: number;
}

export type Line<T> =
  | { kind: "task"; level: number; task: T; unfolded: boolean }
  | { kind: "more"; level: number; parent: number | null; left: number };

/** How many children of each task are shown: 0 if it is folded. The key of the top is null. */
export type Shown = Map<number | null, number>;

export type FetchPage<T> = (
  parent: number | null,
  after: number | undefined,
  limit: number,
) => Promise<T[]>;

async function fetchChildren<T extends Branch>(
  fetchPage: FetchPage<T>,
  parent: number | null,
  wanted: number,
): Promise<T[]> {
  const children: T[] = [];
  for (let full = true; full && children.length < wanted;) {
    const limit = Math.min(wanted - children.length, MOST_IN_A_PAGE);
    const page = await fetchPage(parent, children.at(-1)?.task, limit);
    children.push(...page);
    full = page.length === limit;
  }
  return children;
}

/**
 * The lines below `top`. It adds to `shown` what it decides for a branch that is new, so that
 * nothing folds again as the tree grows.
 */
export async function loadLines<T extends Branch>(
  fetchPage: FetchPage<T>,
  top: { task: number | null; children: number },
  shown: Shown,
): Promise<Line<T>[]> {
  const broods = new Map<number | null, T[]>();
  let size = 0;
  for (let level = [top]; level.length > 0;) {
    const unfolded = level.filter(({ task, children }) => {
      if (children === 0) return false;
      if (!shown.has(task)) shown.set(task, size < UNASKED_LINES ? FIRST_SHOWN : 0);
      size += Math.min(children, shown.get(task) ?? 0);
      return shown.get(task) !== 0;
    });
    const fetched = await Promise.all(
      unfolded.map(({ task }) => fetchChildren(fetchPage, task, shown.get(task) ?? 0)),
    );
    unfolded.forEach(({ task }, index) => broods.set(task, fetched[index] ?? []));
    level = fetched.flat();
  }

  const lines: Line<T>[] = [];
  const add = ({ task: parent, children }: typeof top, level: number) => {
    const brood = broods.get(parent);
    if (!brood) return;
    for (const task of brood) {
      lines.push({ kind: "task", level, task, unfolded: broods.has(task.task) });
      add(task, level + 1);
    }
    const left = children - brood.length;
    if (left > 0) lines.push({ kind: "more", level, parent, left });
  };
  add(top, 0);
  return lines;
}
