"""The timeline against pj_dump and zstd, on the trace of a simulated halo exchange."""

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.benchmarks import Scale
from bench.measure import BenchError, Result
from harness import BUILD

TRACES = BUILD / "traces"  # kept, since making one takes minutes
RANKS, STEPS = 64, 2100
# Repeats the body, each time after the last. Definitions come first, and destructions last.
REPEAT = """
NR == FNR { if ($1 == 7) end = $2 + 0; next }
FNR == 1 { turn++ }
$1 == 7 ? turn == 10 : $1 + 0 > 8 { $2 = sprintf("%.6f", $2 + (turn - 1) * end); print; next }
turn == 1 && $1 != 7
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def large_trace(scale: Scale | None = None) -> Path:
    """216 MB at the full scale."""
    steps = scale(STEPS) if scale else STEPS
    path = TRACES / f"halo-{steps}.paje"
    if not path.exists():
        TRACES.mkdir(exist_ok=True)
        maker = Path(__file__).with_name("make-trace")
        subprocess.run([maker, path, str(RANKS), str(steps)], check=True)
    return path


def cost(*argv: object) -> Cost:
    """By GNU time, since a child of ours would be charged with our own memory."""
    with tempfile.NamedTemporaryFile("r") as report:
        words = [str(word) for word in (shutil.which("time"), "-o", report.name, "-f%M", *argv)]
        start = time.perf_counter()
        if subprocess.run(words, stdout=subprocess.DEVNULL, check=False).returncode:
            raise BenchError(f"{argv[0]} failed")
        return Cost(time.perf_counter() - start, int(report.read()) * 1024 / 1e6)


def median_costs(rounds: int, *commands: tuple[object, ...]) -> list[Cost]:
    """The commands take turns."""
    turns = [[cost(*argv) for argv in commands] for _ in range(rounds)]
    return [
        Cost(statistics.median(c.seconds for c in own), max(c.megabytes for c in own))
        for own in zip(*turns, strict=True)
    ]


def by_time(work: str, ours: Cost, peer: Cost, limit: float) -> Result:
    detail = f"{ours.seconds:.2f} s against {peer.seconds:.2f} s"
    return Result(work, ours.seconds / peer.seconds, limit, "x", detail)


def by_memory(work: str, ours: Cost, peer: Cost, limit: float) -> Result:
    detail = f"{ours.megabytes:.0f} MB against {peer.megabytes:.0f} MB"
    return Result(work, ours.megabytes / peer.megabytes, limit, "x", detail)


def trace(scale: Scale) -> Iterator[Result]:
    """`cox trace import` and `dump` against pj_dump, and the store's size against zstd"""
    text, cox, rounds = large_trace(scale), BUILD / "cox", scale(3, least=1)
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch, "halo.cox")
        importing = (cox, "trace", "import", text, "-o", store)
        ours, peer = median_costs(rounds, importing, ("pj_dump", "-q", text))
        yield by_time("trace import against pj_dump -q", ours, peer, 0.1)
        yield by_memory("its memory", ours, peer, 0.1)
        packed = len(subprocess.check_output(["zstd", "-3", "-c", text]))
        detail = f"{store.stat().st_size / 1e6:.1f} MB against {packed / 1e6:.1f} MB"
        yield Result("its store against zstd -3", store.stat().st_size / packed, 1, "x", detail)
    ours, peer = median_costs(rounds, (cox, "trace", "dump", text), ("pj_dump", text))
    yield by_time("trace dump against pj_dump", ours, peer, 0.125)


def tenfold(scale: Scale) -> Iterator[Result]:
    """`cox trace import` of the same trace ten times over, against once"""
    text = large_trace(scale)
    with tempfile.TemporaryDirectory() as scratch:
        longer, store = Path(scratch, "tenfold.paje"), Path(scratch, "halo.cox")
        with longer.open("w") as out:
            subprocess.run(["awk", REPEAT, *[text] * 11], stdout=out, check=True)
            os.fsync(out.fileno())
        imports = [(BUILD / "cox", "trace", "import", path, "-o", store) for path in (longer, text)]
        ten, one = median_costs(scale(3, least=1), *imports)
    yield by_time("import of a trace ten times larger", ten, one, 11)
    yield by_memory("its memory", ten, one, 1.25)


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (trace, tenfold)}
