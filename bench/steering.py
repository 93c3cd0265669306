"""What a step and a steer cost."""

import os
import statistics
from collections.abc import Iterator

from bench.benchmarks import CPUS, Scale, build_with_libcox, server
from bench.measure import Result, command, describe, time_in_turns

STEP_SECONDS = 0.001
ROUNDS = 300


def steering(scale: Scale) -> Iterator[Result]:
    """an idle cox_step against clock_gettime, and `cox steer` against a step and two `cox show`"""
    with server() as cox:
        program = build_with_libcox(cox, "stepping")
        turns = [line.split() for line in cox("run", program).stdout.splitlines()]
        step, clock = (statistics.median(float(turn[side]) for turn in turns) for side in (0, 1))
        detail = f"{step:.1f} ns against {clock:.1f} ns, {len(turns)} turns"
        yield Result("an idle cox_step, to clock_gettime", step / clock, 1, "x", detail)

        for rank in range(CPUS):
            os.mkfifo(cox.dir / f"ring.{rank}")
        job = cox.submit("-n", CPUS, program, round(STEP_SECONDS * 1e6))
        steer = command(cox.env, cox.path, "steer", job, "omega=1.5")
        show = command(cox.env, cox.path, "show", job)
        steers, shows = time_in_turns((steer, show), max(scale(ROUNDS), 2))
        cox("steer", job, "stop=true")
        ratio = statistics.median(steers) / (STEP_SECONDS + 2 * statistics.median(shows))
        detail = f"{describe(steers)}; show {describe(shows)}, {len(steers)} rounds"
        yield Result("a steer, to a 1 ms step and two shows", ratio, 1, "x", detail)


BENCHMARKS = {"steering": steering}
