"""The benchmarks. Each has servers of its own, with the default, durable settings."""

import contextlib
import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.measure import BenchError, Result, Work, command, compare
from harness import BUILD, ROOT, Cox, until

CPUS = 2
RANKS = 4
SUBMITTERS = 32
SYNC_CALLS = "fsync,fdatasync,sync,syncfs,sync_file_range,msync"
SETTLE_SECONDS = 0.2  # for what the server does after it has answered


@dataclass(frozen=True)
class Scale:
    """The share of the full sizes and rounds to use."""

    factor: float

    def __call__(self, full: int, least: int = 3) -> int:
        return max(least, round(full * self.factor))


def build_with_libcox(cox: Cox, name: str) -> Path:
    """Compile bench/NAME.c into the working directory."""
    program, library = cox.dir / name, BUILD / "lib"
    link = (f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lcox")
    command(cox.env, "cc", "-O2", "-o", program, ROOT / f"bench/{name}.c", *link)()
    return program


@contextlib.contextmanager
def server() -> Iterator[Cox]:
    """A server that has run one job. Its working directory is ours meanwhile."""
    previous = Path.cwd()
    with Cox() as cox:
        cox("pool", "set", "local", "--cpus", CPUS)
        cox("run", "true")
        os.chdir(cox.dir)
        try:
            yield cox
        finally:
            os.chdir(previous)


class Api:
    """One connection that is kept open, as the console's is."""

    def __init__(self, cox: Cox) -> None:
        self.connection = cox.connect()
        self.headers = {"Authorization": f"Bearer {cox.token()}"}

    def request(self, method: str, path: str, body: str | None = None) -> bytes:
        self.connection.request(method, f"/api/v1{path}", body, self.headers)
        reply = self.connection.getresponse()
        data = reply.read()
        if reply.status >= 300:
            raise BenchError(f"{method} {path} gave {reply.status}: {data!r}")
        return data

    def get(self, path: str) -> Any:
        return json.loads(self.request("GET", path))

    def close(self) -> None:
        self.connection.close()


def tasks(scale: Scale) -> Iterator[Result]:
    """10,000 `true` tasks, from submit to the last result, against xargs"""
    count = scale(10_000)
    with server() as cox:
        submit = command(cox.env, cox.path, "submit", "--array", f"1-{count}", "true")
        wait = command(cox.env, cox.path, "wait", "last")
        lines = cox.write("lines", "x\n" * count)
        xargs = command(cox.env, "xargs", "-a", lines, f"-P{CPUS}", "-n1", "true")
        work = f"{count:,} tasks against xargs -P{CPUS} -n1"
        result = compare(work, lambda: (submit(), wait()), xargs, rounds=scale(5), limit=1)
        if (done := cox.show("last")["tasks"]["done"]) != count:
            raise BenchError(f"only {done} of {count} tasks were done")
        yield result


def run(scale: Scale) -> Iterator[Result]:
    """one `cox run true` against task-spooler"""
    with server() as cox:
        env = cox.env | {"TS_SOCKET": str(cox.root / "tsp"), "TMPDIR": str(cox.root)}
        ours = command(env, cox.path, "run", "true")
        peer = command(env, "tsp", "-f", "true")
        try:
            yield compare("cox run against tsp -f", ours, peer, rounds=scale(300), limit=2)
        finally:
            command(env, "tsp", "-K")()


def syncs(scale: Scale) -> Iterator[Result]:
    """the syncs of one `cox run true`, in the server and all that it starts"""
    # The server starts under strace, since most systems let only root attach to a running one.
    with contextlib.ExitStack() as after_the_server, Cox() as cox:
        log = cox.write("syncs", "")
        strace = ["strace", "-f", "-qq", "-e", f"trace={SYNC_CALLS}", "-e", "signal=none"]
        argv = [*strace, "-o", str(log), cox.path, "server", "start"]
        after_the_server.enter_context(
            subprocess.Popen(argv, env=cox.env, stdout=subprocess.DEVNULL)
        )
        until(log.read_text, "the traced server to make its database")

        def total_after_a_run() -> int:
            cox("run", "true")
            time.sleep(SETTLE_SECONDS)
            return len(re.findall(r"^\d+ +\w+\(", log.read_text(), re.MULTILINE))

        totals = [total_after_a_run() for _ in range(scale(30) + 1)]
        counts = [after - before for before, after in zip(totals, totals[1:], strict=False)]
        if min(counts) == 0:
            raise BenchError("a job was acknowledged with no sync")
        detail = f"from {min(counts)} to {max(counts)} in {len(counts)} runs"
        yield Result("syncs in one cox run", statistics.median(counts), 2, "", detail)


def mpi(scale: Scale) -> Iterator[Result]:
    """starting 4 MPI ranks, against each MPI's own launcher"""
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    launchers = {
        "mpich": ["mpiexec.mpich"],
        "openmpi": ["mpirun.openmpi", "--oversubscribe", *as_root],
    }
    with server() as cox:
        for kind, launcher in launchers.items():
            program = cox.dir / kind
            source = Path(__file__).with_name("ranks.c")
            command(cox.env, f"mpicc.{kind}", "-O2", "-o", program, source)()
            ours = command(cox.env, cox.path, "run", "--oversubscribe", "-n", RANKS, program, RANKS)
            peer = command(cox.env, *launcher, "-n", RANKS, program, RANKS)
            work = f"{RANKS} ranks against {launcher[0]}"
            yield compare(work, ours, peer, rounds=scale(30), limit=1)


def fill(cox: Cox, total: int) -> None:
    """Really run jobs until `total` are stored. Many connections share each sync."""
    job = json.dumps({"argv": ["true"], "cwd": str(cox.dir)})
    missing = range(total - cox.show("last")["id"])

    def submit_share(first: int) -> None:
        with contextlib.closing(Api(cox)) as api:
            for _ in missing[first::SUBMITTERS]:
                api.request("POST", "/jobs", job)

    with ThreadPoolExecutor(SUBMITTERS) as pool:
        list(pool.map(submit_share, range(SUBMITTERS)))
    with contextlib.closing(Api(cox)) as api:
        until(lambda: not any(api.get("/server")["jobs"].values()), "the jobs", timeout=3600)
    if (stored := cox.show("last")["id"]) != total:
        raise BenchError(f"{stored} jobs are stored, not {total}")


def jobs(scale: Scale) -> Iterator[Result]:
    """`cox jobs` and the console's list with 100,000 jobs stored, against 100"""
    sizes = (scale(100_000, least=100), 100)
    page = "/jobs?limit=50"
    with server() as large, server() as small, contextlib.ExitStack() as stack:
        fill(large, sizes[0])
        fill(small, sizes[1])
        apis = [stack.enter_context(contextlib.closing(Api(cox))) for cox in (large, small)]
        for rows in ([api.get(page) for api in apis], [large.json("jobs"), small.json("jobs")]):
            if not len(rows[0]) == len(rows[1]) > 0:
                raise BenchError(f"the lists have {len(rows[0])} and {len(rows[1])} rows")

        def console(api: Api) -> Work:
            return lambda: api.request("GET", page)

        pairs = {
            "cox jobs": [command(cox.env, cox.path, "jobs") for cox in (large, small)],
            "console's list": [console(api) for api in apis],
        }
        for name, (ours, peer) in pairs.items():
            work = f"{name}, {sizes[0]:,} jobs against {sizes[1]}"
            yield compare(work, ours, peer, rounds=scale(300), limit=2)


def resident_mb(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def memory(scale: Scale) -> Iterator[Result]:
    """resident memory of the idle server and agent, and of a queued array of a million tasks"""
    count = scale(1_000_000)
    with server() as cox:
        pids = (cox.server_pid(), cox.agent_pid())

        def settled() -> tuple[float, str]:
            time.sleep(SETTLE_SECONDS)
            sizes = [resident_mb(pid) for pid in pids]
            return sum(sizes), f"server {sizes[0]:.1f} MB, agent {sizes[1]:.1f} MB"

        idle, detail = settled()
        yield Result("idle server and agent", idle, 14, " MB", detail)

        cox.await_state(cox.submit("-c", CPUS, "sleep", 3600), "running")
        array = cox.submit("--array", f"1-{count}", "true")
        loaded, detail = settled()
        if (queued := cox.show(array)["tasks"]["queued"]) != count:
            raise BenchError(f"only {queued} of {count} tasks are queued")
        yield Result(f"added by {count:,} queued tasks", loaded - idle, 20, " MB", detail)


BENCHMARKS: dict[str, Callable[[Scale], Iterator[Result]]] = {
    benchmark.__name__: benchmark for benchmark in (tasks, run, syncs, mpi, jobs, memory)
}
