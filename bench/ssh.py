"""ssh pools, on pretend hosts behind one sshd on loopback."""

import contextlib
import re
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from bench.benchmarks import Scale, resident_mb
from bench.measure import BenchError, Result, command, describe, seconds
from harness import Cox, until
from lab import Lab

HOSTS = 200
SHAPES = ("flat", "binomial", "8-ary")
HEARTBEAT_SECONDS = 5


@contextlib.contextmanager
def pretend_hosts(count: int, *, own_disks: bool = False) -> Iterator[Lab]:
    """With `own_disks` each host must be sent the executable, and otherwise only the first."""
    with Cox() as cox:
        lab = Lab(cox).up(count)
        if own_disks:
            for name in lab.names:
                (cox.root / name).mkdir()
            login = lab.dir / "login"
            login.write_text(f"export COX_RUNTIME_DIR={cox.root}/$LAB_HOST\n{login.read_text()}")
        cox("server", "start")
        yield lab


def time_first_contact(lab: Lab, shape: str) -> float:
    cox = lab.cox
    if list(cox.root.glob("**/exe-*")):
        raise BenchError("the hosts have the executable already")
    taken = seconds(lambda: lab.add_pool("--start-tree", shape, timeout=600))
    if (up := cox.json("pool", "list")[-1]["hosts_up"]) != len(lab.names):
        raise BenchError(f"only {up} of {len(lab.names)} hosts came up")
    cox("pool", "remove", "lab")
    until(lambda: not lab.sshd.sessions(), "the logins to end")
    return taken


def against_pdsh(lab: Lab, shapes: tuple[str, ...], rounds: int, note: str) -> Iterator[Result]:
    env = lab.cox.env | {"PDSH_SSH_ARGS_APPEND": f"-F {lab.ssh_config}"}
    pdsh = command(env, "pdsh", "-S", "-R", "ssh", "-w", lab.hosts, "true")
    peer: list[float] = []
    ours: dict[str, list[float]] = {shape: [] for shape in shapes}
    for _ in range(rounds):
        peer.append(seconds(pdsh))
        for shape in shapes:
            ours[shape].append(time_first_contact(lab, shape))
    for shape, times in ours.items():
        ratio = statistics.median(times) / statistics.median(peer)
        detail = f"{describe(times)} against {describe(peer)}, {rounds} rounds"
        yield Result(f"start {len(lab.names)} hosts, {shape}, {note}", ratio, 1.25, "x", detail)


def contact(scale: Scale) -> Iterator[Result]:
    """first contact with 200 hosts, deployment included, by each shape, against cold pdsh"""
    count, rounds = scale(HOSTS), scale(3, least=2)
    with pretend_hosts(count) as lab:
        yield from against_pdsh(lab, SHAPES, rounds, "one copy")
    with pretend_hosts(count, own_disks=True) as lab:
        yield from against_pdsh(lab, SHAPES[:1], rounds, "a copy each")


def wake_ups(pid: int) -> int:
    statuses = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    counts = (re.findall(r"^voluntary_ctxt_switches:\s*(\d+)", text, re.M) for text in statuses)
    return sum(int(count) for (count,) in counts)


def idle(scale: Scale) -> Iterator[Result]:
    """an agent on an ssh host that has run a task: its memory, and how often it wakes"""
    beats = scale(6, least=1)
    with pretend_hosts(1) as lab:
        cox = lab.cox
        lab.add_pool()
        cox("run", "-p", "lab", "true")
        agent = cox.agent_pid("node1")
        (bridge,) = cox.processes_named("cox-bridge")
        time.sleep(HEARTBEAT_SECONDS / 2)  # so as to count from between two beats
        before = wake_ups(agent) + wake_ups(bridge)
        time.sleep(beats * HEARTBEAT_SECONDS)
        woken = wake_ups(agent) + wake_ups(bridge) - before
        detail = f"its bridge has {resident_mb(bridge):.1f} MB, mostly pages of the same file"
        yield Result("idle agent on an ssh host", resident_mb(agent), 5, " MB", detail)
        detail = f"{woken} in {beats * HEARTBEAT_SECONDS} s, its bridge's included"
        yield Result("its wake-ups for each heartbeat", woken / beats, 1, "", detail)


BENCHMARKS = {benchmark.__name__: benchmark for benchmark in (contact, idle)}
