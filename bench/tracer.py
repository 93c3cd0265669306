"""What `--trace` costs a program."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from bench.benchmarks import CPUS, Scale, server
from bench.measure import BenchError, Result, command, describe
from harness import Cox

STEPS = 2000
PAIRS = 15


def cpu_seconds(cox: Cox, *args: object) -> float:
    """Of the ranks, from their start to their end."""
    cox("run", "-n", CPUS, *args)
    return float(cox.show("last")["cpu_time"])


def tracer(scale: Scale) -> Iterator[Result]:
    """the ranks' CPU time in a halo exchange with 1 ms steps, with `--trace` against without"""
    source, steps = Path(__file__).with_name("halo.c"), scale(STEPS)
    with server() as cox:
        for mpi in ("mpich", "openmpi"):
            program = cox.dir / mpi
            command(cox.env, f"mpicc.{mpi}", "-O2", "-o", program, source)()
            halo = (program, steps, int(cox("run", program).stdout))
            cpu_seconds(cox, "--trace", *halo)
            links = cox("trace", "dump", "last").stdout.count("\nLink, ")
            if links != steps * CPUS * 2:
                raise BenchError(f"the trace has {links} messages, not {steps * CPUS * 2}")
            times: tuple[list[float], list[float]] = ([], [])
            for turn in range(scale(PAIRS)):
                for traced in (turn % 2, 1 - turn % 2):
                    times[traced].append(cpu_seconds(cox, *["--trace"] * traced, *halo))
            ratio = statistics.median(ours / plain for plain, ours in zip(*times, strict=True))
            detail = f"{describe(times[1])} against {describe(times[0])}, {len(times[0])} pairs"
            yield Result(f"--trace on a halo exchange, {mpi}", 100 * (ratio - 1), 3, "%", detail)


BENCHMARKS = {"tracer": tracer}
