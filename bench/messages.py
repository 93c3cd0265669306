"""A message between two tasks and back, against TCP and the disk."""

import statistics
import subprocess
from collections.abc import Iterator

from bench.benchmarks import Scale
from bench.measure import Result
from harness import BUILD, Cox

PINGPONG = BUILD / "tests/pingpong"


def peer(*words: object) -> float:
    return float(subprocess.check_output([PINGPONG, *map(str, words)]))


def messages(scale: Scale) -> Iterator[Result]:
    """a message there and back, against 5 TCP round trips and two syncs"""
    count = scale(2000)
    with Cox() as cox:
        cox("pool", "set", "local", "--cpus", 2)
        rounds = []
        for _ in range(scale(7)):
            job = cox.submit("--array", "0-1", PINGPONG, "messages", count)
            cox("wait", job)
            ours = float(cox("logs", f"{job}.0").stdout)
            rounds.append((ours, peer("tcp", count), peer("sync", count, cox.home / "page")))
    ours, tcp, sync = (statistics.median(each[i] for each in rounds) for i in range(3))
    detail = f"{ours:.0f} us against 5 x {tcp:.1f} us + 2 x {sync:.0f} us, {len(rounds)} rounds"
    yield Result("a message there and back", ours / (5 * tcp + 2 * sync), 1, "x", detail)


BENCHMARKS = {"messages": messages}
