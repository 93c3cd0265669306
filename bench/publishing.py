"""What publishing costs Jacobi."""

import os
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

from bench.benchmarks import CPUS, Api, Scale, server
from bench.measure import BenchError, Result
from harness import BUILD, Cox

JACOBI, PLAIN = BUILD / "examples/jacobi", BUILD / "examples/jacobi-plain"
COUNTED_STEPS = 2000
PAIRS = 15
TIMED = ("--points", 64, "--steps", 6000)  # 512 by 512: a value for each pixel of the view
CALLGRIND = ("valgrind", "-q", "--tool=callgrind", "--compress-strings=no", "--compress-pos=no")


def own_instructions(profile: Path, program: Path) -> int:
    """Those of the program and our tracer, with what they call in the C library.

    MPI is left out, since its waiting spins.
    """

    def is_own(path: str) -> bool:
        return Path(path).name in (program.name, "libcox_tracer.so")

    total, inside, callee, function, is_call = 0, "", "", "", False
    for line in profile.read_text(errors="replace").splitlines():
        key, _, value = line.partition("=")
        if key == "ob":
            inside = value
        elif key == "cob":
            callee = value
        elif key == "cfn":
            function = value
        elif key == "calls":
            is_call = True
        elif line[:1].isdigit():
            is_library = Path(callee).name.startswith(("libc.", "libm.", "ld-"))
            if is_own(inside) and (not is_call or (is_library and "main" not in function)):
                total += int(line.split()[1])
            callee, is_call = "", False
    return total


def instructions(cox: Cox, program: Path, steps: int) -> tuple[int, str]:
    out = f"--callgrind-out-file={program.name}.%p.profile"
    printed = cox("run", "-n", CPUS, *CALLGRIND, out, program, "--steps", steps, timeout=600).stdout
    profiles = list(cox.dir.glob(f"{program.name}.*.profile"))
    return sum(own_instructions(profile, program) for profile in profiles), printed


def unwatched(scale: Scale) -> Iterator[Result]:
    """Jacobi's instructions while nobody watches, against a build without libcox"""
    if not shutil.which("valgrind"):
        raise BenchError("valgrind is not installed")
    steps = scale(COUNTED_STEPS, least=20)
    with server() as cox:
        ours, printed = instructions(cox, JACOBI, steps)
        if cox.api("GET", "/jobs/last/live")[1].get("load", {}).get("measure") != "mpi":
            raise BenchError("Jacobi's time in MPI was not counted")
        plain, expected = instructions(cox, PLAIN, steps)
    if printed != expected or not plain:
        raise BenchError("the two builds of Jacobi disagree")
    detail = f"{ours:,} against {plain:,} outside MPI; {CPUS} ranks, {steps} steps"
    yield Result("Jacobi's instructions, unwatched", 100 * (ours / plain - 1), 0.5, "%", detail)


def cpu_seconds(cox: Cox, ranks: int, query: str | None) -> tuple[float, float]:
    """The ranks' CPU time, and the frames that were seen in each second."""
    job = cox.submit("-n", ranks, JACOBI, *TIMED)
    frames = 0
    if query:
        api = Api(cox)
        api.connection.request("GET", f"/api/v1/jobs/{job}/live?{query}", None, api.headers)
        frames = sum(b'"tiles"' in line for line in api.connection.getresponse())
        api.connection.close()
    cox("wait", job, timeout=300)
    shown = cox.show(job)
    return shown["cpu_time"], frames / shown["elapsed"]


def watched(scale: Scale) -> Iterator[Result]:
    """the CPU time of Jacobi's ranks with a viewer at 10 frames a second, against none"""
    # A CPU is left for the keeper and the viewer, or a rank would spin while they have its peer's.
    ranks = max(1, min(CPUS, len(os.sched_getaffinity(0)) - 1))
    costs, rates = [], []
    with server() as cox:
        for pair in range(scale(PAIRS)):
            queries = [None, "follow=1&fps=10&field=temperature"][:: -1 if pair % 2 else 1]
            runs = {bool(query): cpu_seconds(cox, ranks, query) for query in queries}
            costs.append(100 * (runs[True][0] / runs[False][0] - 1))
            rates.append(runs[True][1])
    if statistics.median(rates) < 7:
        raise BenchError(f"the viewer saw only {statistics.median(rates):.1f} frames a second")
    detail = (
        f"{min(costs):.1f}% to {max(costs):.1f}% in {len(costs)} pairs; "
        f"{statistics.median(rates):.1f} frames a second; ranks: {ranks}"
    )
    yield Result("Jacobi's CPU time, watched", statistics.median(costs), 3, "%", detail)


BENCHMARKS = {"unwatched": unwatched, "watched": watched}
