"""What a spawn costs: the θ of the cost model."""

import statistics
from collections.abc import Iterator

from bench.benchmarks import Scale, build_with_libcox, server
from bench.measure import Result, describe

ROUNDS = 1000


def spawning(scale: Scale) -> Iterator[Result]:
    """a spawn and its wait, against three of fork, exec and wait and two syncs"""
    with server() as cox:
        program = build_with_libcox(cox, "spawning")
        lines = cox("run", program, max(scale(ROUNDS), 2), cox.home / "synced").stdout.splitlines()
        spawns, forks, syncs = ([float(line.split()[i]) for line in lines] for i in range(3))
        allowed = 3 * statistics.median(forks) + 2 * statistics.median(syncs)
        detail = f"{describe(spawns)}; fork {describe(forks)}, sync {describe(syncs)}"
        ratio = statistics.median(spawns) / allowed
        yield Result("a spawn, to three forks and two syncs", ratio, 1, "x", detail)


BENCHMARKS = {"spawning": spawning}
