"""Slurm pools, on a real Slurm of two nodes on loopback."""

import contextlib
import statistics
import time
from collections.abc import Iterator

from bench.benchmarks import Scale
from bench.measure import BenchError, Result, command, compare, describe, seconds
from harness import Cox, until
from slurm import Slurm

TASKS = 1000
SAMPLED_TASKS = 40  # of the peer's, whose rate is steady


@contextlib.contextmanager
def cluster() -> Iterator[Slurm]:
    with Cox() as cox:
        yield Slurm(cox).up(2, 2)


def time_array(slurm: Slurm, tasks: int) -> float:
    """Its end is taken from Slurm's own log, so that no waiting of ours counts against it."""
    log = slurm.dir / "log/jobs.log"
    before = log.read_text().count("\n")

    def work() -> None:
        slurm("sbatch", "--array", f"1-{tasks}", "-o", "/dev/null", "--wrap", "true")
        while log.read_text().count("\n") < before + tasks:
            time.sleep(0.02)

    return seconds(work)


def pilots(scale: Scale) -> Iterator[Result]:
    """1,000 short tasks through a Slurm pool, the pilot's start included, against sbatch --array"""
    tasks, sampled, rounds = scale(TASKS), scale(SAMPLED_TASKS, least=4), scale(3, least=2)
    with cluster() as slurm:
        cox = slurm.cox
        slurm.add_pool("--idle", "0")
        sweep = command(cox.env, cox.path, "run", "-p", "hpc", "--array", f"1-{tasks}", "true")
        ours, peer = [], []
        for _ in range(rounds):
            ours.append(seconds(sweep))
            until(lambda: not cox.json("pilots"), "the pilots to be given back")
            peer.append(time_array(slurm, sampled))
        if cox.show("last")["tasks"]["done"] != tasks:
            raise BenchError("the sweep did not run whole")
        ratio = statistics.median(ours) / tasks / (statistics.median(peer) / sampled)
        detail = (
            f"{1 / ratio:.0f} times the rate: {describe(ours)} for {tasks} "
            f"against {describe(peer)} for {sampled}, {rounds} rounds"
        )
        yield Result("a short task through a Slurm pool", 100 * ratio, 2, "%", detail)


def live_pilot(scale: Scale) -> Iterator[Result]:
    """cox run true in a live pilot, against srun true in an allocation"""
    with cluster() as slurm:
        cox = slurm.cox
        slurm.add_pool()
        cox("run", "-p", "hpc", "true")
        job = slurm("sbatch", "--parsable", "-o", "/dev/null", "--wrap", "sleep 600").strip()
        until(lambda: all(each["state"] == "RUNNING" for each in slurm.jobs()), "the allocation")
        yield compare(
            "cox run true in a live pilot",
            command(cox.env, cox.path, "run", "-p", "hpc", "true"),
            command(cox.env | slurm.env | {"SLURM_JOB_ID": job}, "srun", "true"),
            rounds=scale(100, least=4),
            limit=0.25,
        )
        slurm("scancel", job)


BENCHMARKS = {"pilots": pilots, "live-pilot": live_pilot}
