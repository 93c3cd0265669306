"""Timing two things fairly against each other, and judging the result."""

import os
import shlex
import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

Work = Callable[[], object]


class BenchError(Exception):
    """The work itself went wrong, so its time would mean nothing."""


@dataclass(frozen=True)
class Result:
    work: str
    value: float
    limit: float
    unit: str  # of both; "x" for a ratio
    detail: str

    @property
    def met(self) -> bool:
        return self.value <= self.limit


def command(env: dict[str, str], *words: object) -> Work:
    """A command that must succeed, started with as little of Python's own time as can be."""
    argv = [str(word) for word in words]
    program = shutil.which(argv[0], path=env["PATH"]) or ""
    if not program:
        raise BenchError(f"{argv[0]} is not installed")
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1)]

    def run() -> None:
        _, status = os.waitpid(os.posix_spawn(program, argv, env, file_actions=quiet), 0)
        if status:
            raise BenchError(f"{shlex.join(argv)} exited with {os.waitstatus_to_exitcode(status)}")

    return run


def seconds(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_in_turns(works: tuple[Work, Work], rounds: int) -> tuple[list[float], list[float]]:
    """Seconds for each round, after one to warm up. They take turns at going first."""
    times: tuple[list[float], list[float]] = ([], [])
    for turn in range(rounds + 1):
        for side in (turn % 2, 1 - turn % 2):
            start = time.perf_counter()
            works[side]()
            times[side].append(time.perf_counter() - start)
    return times[0][1:], times[1][1:]


def describe(times: list[float]) -> str:
    """The median, and the range of the middle half."""
    low, middle, high = statistics.quantiles(times, method="inclusive")
    factor, unit = (1, "s") if middle >= 1 else (1000, "ms")
    return f"{middle * factor:.2f} {unit} ({low * factor:.2f}-{high * factor:.2f})"


def compare(work: str, ours: Work, peer: Work, *, rounds: int, limit: float) -> Result:
    our_times, peer_times = time_in_turns((ours, peer), rounds)
    ratio = statistics.median(our_times) / statistics.median(peer_times)
    detail = f"{describe(our_times)} against {describe(peer_times)}, {rounds} rounds"
    return Result(work, ratio, limit, "x", detail)
