"""What a crowd of viewers costs the job that they watch, and everybody else."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from bench.benchmarks import CPUS, Api, Scale, server
from bench.measure import BenchError, Result, command, describe, seconds
from harness import BUILD, ROOT, Cox, until

VIEWERS = 200
ROUNDS = 6
SPELL_SECONDS = 2.0
COMMAND_GAP_SECONDS = 0.03
LEAST_FRAMES_A_SECOND = 7


@dataclass
class Side:
    """What was measured with one number of viewers."""

    viewers: int
    step_costs: list[float] = field(default_factory=list)
    listings: list[float] = field(default_factory=list)
    frame_rates: list[float] = field(default_factory=list)
    server_loads: list[float] = field(default_factory=list)


def cpu_seconds(pids: list[int]) -> float:
    threads = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


class Show:
    """Jacobi, shared by a link over HTTPS."""

    def __init__(self, cox: Cox, ranks: int) -> None:
        self.cox, self.api, self.server = cox, Api(cox), [cox.server_pid()]
        cox("server", "start", "--listen", "127.0.0.1:0")
        self.job = cox.submit("-n", ranks, BUILD / "examples/jacobi")
        until(self.step, "Jacobi's first step")
        self.ranks = cox.processes_named("jacobi")
        self.share = cox.json("share", self.job)

    def step(self) -> int:
        return int(self.api.get(f"/jobs/{self.job}/steering")["step"])

    def measure(self, side: Side, spell: float) -> None:
        listing = command(self.cox.env, self.cox.path, "jobs")
        step, ranks, serving = self.step(), cpu_seconds(self.ranks), cpu_seconds(self.server)
        started = time.monotonic()
        while time.monotonic() < started + spell:
            side.listings.append(seconds(listing))
            time.sleep(COMMAND_GAP_SECONDS)
        side.step_costs.append((cpu_seconds(self.ranks) - ranks) / (self.step() - step))
        side.server_loads.append((cpu_seconds(self.server) - serving) / spell)

    def measure_watched(self, side: Side, spell: float) -> None:
        words = ("-m", "bench.crowd", urlsplit(self.share["link"]).port, self.job, side.viewers)
        argv, pipe = [sys.executable, *map(str, words)], subprocess.PIPE
        with subprocess.Popen(argv, cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as crowd:
            assert crowd.stdin and crowd.stdout
            print(self.share["secret"], file=crowd.stdin, flush=True)
            if crowd.stdout.readline():
                self.measure(side, spell)
            side.frame_rates += map(float, crowd.communicate()[0].split())
        if crowd.returncode:
            raise BenchError("the viewers could not watch")


def viewers(scale: Scale) -> Iterator[Result]:
    """200 viewers of Jacobi: its ranks' CPU time against one viewer, and `cox jobs` against none"""
    # A CPU is left for the server, or a rank would spin while that has its peer's.
    ranks = max(1, min(CPUS, len(os.sched_getaffinity(0)) - 1))
    idle, one, many = Side(0), Side(1), Side(scale(VIEWERS))
    spell = SPELL_SECONDS * max(min(scale.factor, 1), 0.25)
    with server() as cox:
        show = Show(cox, ranks)
        for turn in range(scale(ROUNDS, least=2)):
            show.measure(idle, spell / 2)
            for side in (one, many)[:: -1 if turn % 2 else 1]:
                show.measure_watched(side, spell)
        cox("cancel", show.job)
    rate = statistics.median(many.frame_rates)
    if rate < LEAST_FRAMES_A_SECOND:
        raise BenchError(f"the viewers saw only {rate:.1f} frames a second")

    costs = [100 * (a / b - 1) for a, b in zip(many.step_costs, one.step_costs, strict=True)]
    detail = (
        f"{min(costs):.1f}% to {max(costs):.1f}% a step in {len(costs)} pairs; "
        f"{many.viewers} viewers saw {rate:.1f} frames a second; ranks: {ranks}"
    )
    yield Result("Jacobi's CPU time, many viewers to one", statistics.median(costs), 3, "%", detail)
    ratio = statistics.median(many.listings) / statistics.median(idle.listings)
    detail = (
        f"{describe(many.listings)} against {describe(idle.listings)}; "
        f"the server used {statistics.median(many.server_loads):.0%} of a CPU"
    )
    yield Result("cox jobs, many viewers to none", ratio, 2, "x", detail)


BENCHMARKS = {"viewers": viewers}
