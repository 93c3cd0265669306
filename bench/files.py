"""Files and output from another host."""

import filecmp
import os
from collections.abc import Iterator

from bench.benchmarks import Scale
from bench.measure import BenchError, Result, command, compare
from harness import Cox
from lab import Lab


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
        job = cox.submit("-w", "node1", "sleep", 3600)
        cox.await_state(job, "running")
        by_cox, by_scp = cox.root / "by-cox", cox.root / "by-scp"
        ours = command(cox.env, cox.path, "get", f"{job}:bulk", by_cox)
        scp = command(cox.env, "scp", "-O", "-F", lab.ssh_config_warm, f"node1:{source}", by_scp)
        work = f"get of {megabytes} MB against scp"
        result = compare(work, ours, scp, rounds=scale(5), limit=1.1)
        for copy in (by_cox, by_scp):
            if not filecmp.cmp(source, copy, shallow=False):
                raise BenchError(f"{copy} is not a copy")
        yield result


BENCHMARKS = {"get": get}
