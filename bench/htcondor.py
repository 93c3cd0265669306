"""An HTCondor pool, against HTCondor's own queue."""

import os
import shutil
import statistics
from collections.abc import Iterator

from bench.benchmarks import Scale
from bench.measure import BenchError, Result, describe, seconds
from harness import Cox, until
from htcondor import HTCondor

SLOTS = 2
DESCRIPTION = """executable = /bin/true
transfer_executable = false
should_transfer_files = YES
log = queue.log
queue {count}
"""


def give_up_root(cox: Cox) -> None:
    """HTCondor takes no job from root, so the sandbox's own user does it all."""
    if os.geteuid() == 0:
        cox.path = shutil.copy(cox.path, cox.root)
        cox.prefix = ["setpriv", "--reuid=daemon", "--regid=daemon", "--clear-groups"]
        for path in (cox.root, cox.dir):
            shutil.chown(path, "daemon")


def time_own_queue(condor: HTCondor, count: int) -> float:
    """For one task, leaving out the wait for the first match."""
    condor.cox.write("queue.sub", DESCRIPTION.format(count=count))
    log = condor.cox.dir / "queue.log"
    log.unlink(missing_ok=True)
    condor("condor_submit", "queue.sub")

    def await_ends(ends: int) -> None:
        until(lambda: log.read_text().count("Job terminated") >= ends, "HTCondor's own jobs", 600)

    await_ends(1)
    return seconds(lambda: await_ends(count)) / (count - 1)


def time_pool(condor: HTCondor, count: int) -> float:
    cox = condor.cox
    condor.add_pool("--max-hosts", SLOTS)
    taken = seconds(lambda: cox("wait", cox.submit("-p", "grid", "--array", f"1-{count}", "true")))
    if cox.show("last")["tasks"]["done"] != count:
        raise BenchError("not every task is done")
    cox("pool", "remove", "grid")
    unclaimed = ["Unclaimed"] * SLOTS
    until(lambda: condor("condor_status", "-af", "State").split() == unclaimed, "free slots")
    return taken


def htcondor(scale: Scale) -> Iterator[Result]:
    """1,000 short tasks through an HTCondor pool, the pilots' start included, against its queue"""
    count, sample, rounds = scale(1000), scale(60, least=4), scale(3, least=2)
    with Cox() as cox:
        give_up_root(cox)
        condor = HTCondor(cox).up(SLOTS)
        ours = [time_pool(condor, count) for _ in range(rounds)]
        peer = count * time_own_queue(condor, sample)
        detail = f"{describe(ours)} against {peer:.0f} s, at the rate of {sample} of its jobs"
        ratio = statistics.median(ours) / peer
        yield Result(f"{count:,} tasks through HTCondor", ratio, 1 / 20, "x", detail)


BENCHMARKS = {"htcondor": htcondor}
