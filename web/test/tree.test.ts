import assert from "node:assert/strict";
import { test } from "node:test";
import { loadLines, type Branch, type Shown } from "../src/lib/tree";

/** `parents[n]` is the parent of task n. */
function serve(parents: (number | null)[]) {
  const childrenOf = (parent: number | null) =>
    [...parents.keys()].filter((task) => parents[task] === parent);
  const limits: number[] = [];
  const fetchPage = (parent: number | null, after = -1, limit: number): Promise<Branch[]> => {
    limits.push(limit);
    const page = childrenOf(parent).filter((task) => task > after);
    return Promise.resolve(
      page.slice(0, limit).map((task) => ({ task, children: childrenOf(task).length })),
    );
  };
  const draw = async (shown: Shown) =>
    (await loadLines(fetchPage, { task: null, children: 1 }, shown)).map(
      (line) =>
        " ".repeat(line.level) + (line.kind === "more" ? `+${line.left}` : `${line.task.task}`),
    );
  return { draw, limits };
}

test("a small tree is shown whole, each task under its parent, unless it is folded", async () => {
  const { draw } = serve([null, 0, 0, 1, 2, 3]);
  assert.deepEqual(await draw(new Map()), ["0", " 1", "  3", "   5", " 2", "  4"]);
  assert.deepEqual(await draw(new Map([[1, 0]])), ["0", " 1", " 2", "  4"]);
});

test("of thousands only a few are fetched, and more on request, in pages", async () => {
  const { draw, limits } = serve([null, ...new Array<number>(3000).fill(0)]);
  assert.deepEqual((await draw(new Map())).slice(-2), [" 20", " +2980"]);
  assert.deepEqual((await draw(new Map([[0, 1200]]))).slice(-2), [" 1200", " +1800"]);
  assert.deepEqual(limits, [20, 20, 20, 1000, 200]);
});

test("what has unfolded by itself stays so as the tree grows", async () => {
  const parents = [null, 0, 0, 2, 3];
  const { draw } = serve(parents);
  const shown: Shown = new Map();
  await draw(shown);
  parents.push(...new Array<number>(20).fill(0), ...new Array<number>(20).fill(1));
  assert.ok((await draw(shown)).includes("   4"));
  assert.ok(!(await draw(new Map())).includes("   4"));
});
