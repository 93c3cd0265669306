"""What a spawn costs: the θ of the cost model."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from bench.benchmarks import Scale, server
from bench.measure import Result, command, describe
from harness import BUILD, ROOT

ROUNDS = 1000


def spawning(scale: Scale) -> Iterator[Result]:
    """a spawn and its wait, against three of fork, exec and wait and two syncs"""
    with server() as cox:
        program, library = cox.dir / "spawning", BUILD / "lib"
        link = (f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lcox")
        source = Path(__file__).with_name("spawning.c")
        command(cox.env, "cc", "-O2", "-o", program, source, *link)()

        lines = cox("run", program, max(scale(ROUNDS), 2), cox.home / "synced").stdout.splitlines()
        spawns, forks, syncs = ([float(line.split()[i]) for line in lines] for i in range(3))
        allowed = 3 * statistics.median(forks) + 2 * statistics.median(syncs)
        detail = f"{describe(spawns)}; fork {describe(forks)}, sync {describe(syncs)}"
        ratio = statistics.median(spawns) / allowed
        yield Result("a spawn, to three forks and two syncs", ratio, 1, "x", detail)


BENCHMARKS = {"spawning": spawning}
