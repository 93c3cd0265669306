"""Files and output from another host."""

import filecmp
import os
from collections.abc import Iterator
from pathlib import Path

from bench.benchmarks import Scale
from bench.measure import BenchError, Result, Work, command, compare
from harness import Cox
from lab import Lab


def afresh(cox: Cox, *words: object) -> Work:
    """Copy to a new file. Over an old one cox would wait for the disk, and scp would not."""
    copy = command(cox.env, *words)

    def run() -> None:
        Path(str(words[-1])).unlink(missing_ok=True)
        copy()

    return run


def get(scale: Scale) -> Iterator[Result]:
    """`cox get` of 1 GB from a running job on an ssh host, against scp"""
    megabytes = scale(1000)
    with Cox() as cox:
        lab = Lab(cox).up(1)
        lab.add_pool()
        source = cox.dir / "bulk"
        with source.open("wb") as bulk:
            for _ in range(megabytes):
                bulk.write(os.urandom(10**6))
            os.fsync(bulk.fileno())
        job = cox.submit("-w", "node1", "sleep", 3600)
        cox.await_state(job, "running")
        by_cox, by_scp = cox.root / "by-cox", cox.root / "by-scp"
        ours = afresh(cox, cox.path, "get", f"{job}:bulk", by_cox)
        scp = afresh(cox, "scp", "-O", "-F", lab.ssh_config_warm, f"node1:{source}", by_scp)
        work = f"get of {megabytes} MB against scp"
        result = compare(work, ours, scp, rounds=scale(5), limit=1.1)
        for copy in (by_cox, by_scp):
            if not filecmp.cmp(source, copy, shallow=False):
                raise BenchError(f"{copy} is not a copy")
        yield result


BENCHMARKS = {"get": get}
