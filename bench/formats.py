"""The timeline's other formats, against the tools that they come from."""

import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.benchmarks import Scale
from bench.measure import BenchError, Result
from bench.trace import by_memory, by_time, large_trace, median_costs
from harness import BUILD

COX = BUILD / "cox"


def write_pbs_log(path: Path, jobs: int) -> None:
    """A job every ten seconds, on a few of 1,000 nodes, for up to an hour."""
    chance = random.Random(1)
    with path.open("w") as out:
        for job in range(jobs):
            start = 1_700_000_000 + job * 10
            end = start + chance.randrange(3600)
            nodes = "+".join(f"n{node}/0*32" for node in chance.sample(range(1000), 1 + job % 4))
            common = f"user=user{job % 50} jobname=j queue=workq start={start} exec_host={nodes}"
            for kind, when, rest in (("S", start, ""), ("E", end, f" end={end} Exit_status=0")):
                stamp = time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(when))
                out.write(f"{stamp};{kind};{job}.head;{common}{rest} run_count=1\n")


def formats(scale: Scale) -> Iterator[Result]:
    """exports against pj_dump, OTF2 against otf2-print alone, and a long PBS log"""
    text, rounds, writer = large_trace(scale), scale(3, least=1), BUILD / "tests/write-otf2"
    if not writer.exists():
        raise BenchError("install libotf2-trace-dev and otf2-tools, and build again")
    exports = [(COX, "trace", "export", text, "--format", name) for name in ("csv", "chrome")]
    table, chrome, peer = median_costs(rounds, *exports, ("pj_dump", text))
    yield by_time("export as CSV against pj_dump", table, peer, 0.2)
    yield by_time("export as Chrome JSON against pj_dump", chrome, peer, 0.2)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        importing = (COX, "trace", "import", "-o", scratch / "store")
        subprocess.run([writer, scratch / "run", str(scale(300_000))], check=True)
        anchor = scratch / "run/traces.otf2"
        ours, peer = median_costs(rounds, (*importing, anchor), ("otf2-print", "-A", anchor))
        yield by_time("import of OTF2 against otf2-print alone", ours, peer, 1.5)
        jobs, logs = scale(200_000), [scratch / "long", scratch / "short"]
        write_pbs_log(logs[0], jobs * 5)
        write_pbs_log(logs[1], jobs)
        long, short = median_costs(rounds, *((*importing, log) for log in logs))
        yield by_time("import of a PBS log five times longer", long, short, 6)
        yield by_memory("its memory", long, short, 1.25)


BENCHMARKS = {"formats": formats}
