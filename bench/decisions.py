"""A scheduling decision on a large cluster with a long queue, against one a tenth of the size."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any

from bench.benchmarks import Scale
from bench.measure import BenchError, Result
from harness import BUILD

LOADS = {
    "sweep": "one sweep of brief tasks",
    "sweeps": "50 users' sweeps, fair share",
    "jobs": "single jobs, backfill",
}
LEAST_BUSY = 0.6  # of the CPUs: a scheduler that starts nothing would be quick too


def measure(load: str, hosts: int, decisions: int) -> Any:
    with tempfile.TemporaryDirectory(prefix="coxt-") as scratch:
        env = {"COX_HOME": f"{scratch}/home", "COX_RUNTIME_DIR": scratch}
        words = [BUILD / "tests/decisions", load, hosts, 100 * hosts, decisions]
        done = subprocess.run(list(map(str, words)), env=env, capture_output=True, check=False)
    if done.returncode:
        raise BenchError(f"{load} on {hosts} hosts: {done.returncode} {done.stderr.decode()}")
    figures = json.loads(done.stdout)
    if figures["busy"] < LEAST_BUSY:
        raise BenchError(f"{load} kept only {figures['busy']:.0%} of {hosts} hosts busy")
    return figures


def decisions(scale: Scale) -> Iterator[Result]:
    """a scheduling decision at 10,000 hosts and a million waiting tasks, against a tenth of both"""
    hosts, count = scale(1000, least=20), scale(2000, least=100)
    for load, work in LOADS.items():
        small, large = (measure(load, hosts * times, count) for times in (1, 10))
        detail = (
            f"{large['us']:.0f} us with {large['waiting']:,} waiting and {large['busy']:.0%} busy, "
            f"against {small['us']:.0f} us with {small['waiting']:,}; {count} decisions"
        )
        yield Result(f"a decision: {work}", large["us"] / small["us"], 3, "x", detail)


BENCHMARKS = {decisions.__name__: decisions}
