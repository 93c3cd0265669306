"""What Load Balance achieves."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

from bench.benchmarks import RANKS, Scale, server
from bench.measure import BenchError, Result
from harness import BUILD, Cox, until

JACOBI = (BUILD / "examples/jacobi", "--cells", 8, "--points", 48)
CELLS = 64
REFINED = range(16)  # the two lowest rows, all of which rank 0 has at first
ROUNDS = 5
READINGS = 3


def imbalance(loads: list[float]) -> float:
    """In percent."""
    return 100 * (max(loads) / statistics.mean(loads) - 1)


def measured_loads(cox: Cox, job: int) -> list[float]:
    """Each rank's mean over a few readings, which cover about a second each."""
    readings = []
    for _ in range(READINGS):
        time.sleep(1)
        readings.append(cox.json("balance", job, "--show")["loads"])
    return [statistics.mean(loads) for loads in zip(*readings, strict=True)]


def points_by_rank(entry: Any) -> list[float]:
    """A count of the work that owes nothing to our own timing."""
    owners = [cell * RANKS // CELLS for cell in range(CELLS)]
    for move in entry["moves"]:
        for cell in move["objects"]:
            owners[cell] = move["to"]
    points = [0.0] * RANKS
    for cell, rank in enumerate(owners):
        points[rank] += 4 if cell in REFINED else 1
    return points


def refine_and_balance(cox: Cox, *options: str) -> tuple[float, float, float, int, int]:
    """The imbalance before, after, and after in points; how many cells moved; and the job."""
    job = cox.submit("-n", RANKS, "--oversubscribe", *JACOBI)
    until(lambda: cox.api("GET", f"/jobs/{job}/steering")[1].get("lowest_step"), "the first step")
    cox("steer", job, "refine", "cells=0,0,1,0.25")
    before = imbalance(measured_loads(cox, job))
    entry = cox.json("balance", job, *options)
    after = imbalance(measured_loads(cox, job))
    cox("steer", job, "steps=1")
    cox("wait", job)
    return before, after, imbalance(points_by_rank(entry)), entry["moved"], job


def balance(scale: Scale) -> Iterator[Result]:
    """how far Jacobi's busiest rank is above the mean, after Refine and one Load Balance"""
    with server() as cox:
        for strategy, options in (("default", ()), ("gentle", ("--strategy", "gentle"))):
            rounds = [refine_and_balance(cox, *options) for _ in range(scale(ROUNDS, least=1))]
            before, after, points, moved = (
                float(statistics.median(each[i] for each in rounds)) for i in range(4)
            )
            job = rounds[-1][-1]
            unmoved = cox("run", "--replay", job, *JACOBI, timeout=300).stdout  # on one rank
            if unmoved != cox("logs", job).stdout or "checksum" not in unmoved:
                raise BenchError(f"{strategy} balancing changed the result")
            detail = (
                f"{before:.0f}% before; {points:.0f}% by grid points; {moved:.0f} of {CELLS} cells "
                f"moved; worst of {len(rounds)} rounds {max(each[1] for each in rounds):.0f}%"
            )
            yield Result(f"busiest rank after Load Balance, {strategy}", after, 10, "%", detail)


BENCHMARKS = {"balance": balance}
