"""What one sample of a host costs its agent, against PCP's pmcd serving the same readings."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.benchmarks import Scale, resident_mb
from bench.measure import BenchError, Result
from harness import Cox, until
from pcp import Pmcd

INTERVAL_SECONDS = 0.1
# What the default groups read, less the jobs' shares.
METRICS = (
    *(f"kernel.all.cpu.{part}" for part in ("user", "nice", "sys", "idle", "wait.total", "intr")),
    *("mem.physmem", "mem.util.available", "kernel.all.load"),
    *("network.interface.in.bytes", "network.interface.out.bytes"),
    *("disk.all.read_bytes", "disk.all.write_bytes"),
)


def cpu_microseconds(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1000


def sample(scale: Scale) -> Iterator[Result]:
    """an agent's CPU time and memory for each sample, against pmcd's, at the same time and rate"""
    count = scale(200, least=10)
    with Cox() as cox:
        pmcd = Pmcd(cox)
        cox("monitor", "set", "--interval", INTERVAL_SECONDS)
        pids = (cox.agent_pid(), pmcd.process.pid)

        def received() -> int:
            return int(cox.json("monitor")["received"]["messages"])

        def fetch(times: int) -> None:
            options = ["-h", f"unix:{pmcd.socket}", "-o", "csv", "-t", str(INTERVAL_SECONDS)]
            rows = subprocess.check_output(
                ["pmrep", *options, "-s", str(times), *METRICS], env=cox.env
            )
            if len(rows.splitlines()) <= times:
                raise BenchError(f"pmrep gave only {rows!r}")

        def cost_of_fetching(times: int) -> float:
            before = cpu_microseconds(pids[1])
            fetch(times)
            return cpu_microseconds(pids[1]) - before

        fetch(2)
        until(lambda: received() > 2)
        connecting = cost_of_fetching(2)  # which is not held against pmcd
        first, before = received(), cpu_microseconds(pids[0])
        theirs = (cost_of_fetching(count + 2) - connecting) / count
        ours = (cpu_microseconds(pids[0]) - before) / (received() - first)
        detail = f"{ours:.0f} us against {theirs:.0f} us, over {count} samples"
        yield Result("CPU time of a sample, against pmcd", ours / theirs, 1, "x", detail)
        agent_mb, pmcd_mb = (resident_mb(pid) for pid in pids)
        detail = f"the whole agent has {agent_mb:.1f} MB, and pmcd {pmcd_mb:.1f} MB"
        yield Result("memory, against pmcd", agent_mb / pmcd_mb, 1, "x", detail)


BENCHMARKS = {sample.__name__: sample}
