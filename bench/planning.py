"""`cox plan` on a graph and on one a tenth of its size, with the pictures drawn."""

from collections.abc import Callable, Iterator

from bench.benchmarks import Scale
from bench.measure import Result, command, compare
from harness import Cox

# The predecessors of subtask n of so many.
SHAPES: dict[str, Callable[[int, int], range]] = {
    "a chain": lambda n, count: range(n + 1, min(n + 2, count)),
    "one wide layer": lambda n, count: range(0 if n else 1, 0 if n else count),
    "50 in each after": lambda n, count: range(max(n - 100, 0), max(n - 50, 0)),
}
# Ten times as many may take so much longer, as they no longer fit the processor's caches.
LINEAR = 12


def graph(shape: str, count: int) -> str:
    return "".join(
        f"[t{n:06}]\nrun = ./solver {n}\ncpus = {1 + n % 8}\ntime = {1 + n % 97}s\n"
        f"after = {', '.join(f't{before:06}' for before in SHAPES[shape](n, count))}\n"
        for n in range(count)
    )


def plan(scale: Scale) -> Iterator[Result]:
    """planning 100,000 subtasks against 10,000"""
    count = scale(10_000)
    with Cox() as cox:
        for shape in SHAPES:
            large, small = (
                command(cox.env, cox.path, "plan", "--theta", "2s", "--pi", "0.5", path)
                for path in (cox.write(f"{n}.ini", graph(shape, n)) for n in (10 * count, count))
            )
            work = f"planning {10 * count:,}, {shape}"
            yield compare(work, large, small, rounds=scale(15), limit=LINEAR)


BENCHMARKS = {"plan": plan}
