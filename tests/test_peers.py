"""Connections between agents, seen through a task whose second host's output passes its first."""

import contextlib
import json
import os
import select
import signal
import socket
import struct
from pathlib import Path

import pytest

from harness import TIMEOUT, until
from volunteer import Volunteer, add_pool

DIAL = 70
# The second rank prints the name of each file that the test makes.
ECHO = """[ $COX_RANK = 0 ] || echo ready
for word in one two end; do
    until [ -e {dir}/$word ]; do sleep 0.01; done
    [ $COX_RANK = 0 ] || echo $word
done"""


def start_echo(cox, hosts, pool="lab"):
    where = ("-p", pool, "-w", hosts, "-N", 2, "-n", 2, "-o", "echo.txt", "--each-rank")
    return cox.submit(*where, "sh", "-c", ECHO.format(dir=cox.dir))


def await_echo(cox, word):
    until(lambda: word in cox.await_file("echo.txt").split(), f"'{word}' to reach the first host")


def say(cox, word):
    cox.write(word, "")
    await_echo(cox, word)


def finish_echo(cox, job):
    for word in ("one", "two", "end"):
        cox.write(word, "")
    cox("wait", job)
    assert (cox.dir / "echo.txt").read_text() == "ready\none\ntwo\nend\n"
    for name in ("one", "two", "end", "echo.txt"):
        (cox.dir / name).unlink()


def sockets(host, state):
    """The local addresses of its agent's TCP sockets."""
    lines = host.space.admin(f"ss -Htnp state {state}").splitlines()
    return [line.split()[2] for line in lines if "cox-agent" in line and ":22 " not in line]


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@pytest.mark.namespaces
def test_direct_where_it_can_be_and_then_without_the_server(cox, net):
    first, second = net.add_hosts(2, shared=[cox.dir])
    net.add_pool("--start-tree", "flat")
    assert sockets(first, "listening") == []
    job = start_echo(cox, "node1,node2")
    await_echo(cox, "ready")
    (listener,) = sockets(first, "listening")
    assert listener.startswith(f"{first.address}:")
    assert sockets(second, "listening") == []

    (connection,) = sockets(second, "established")
    with stopped(cox.server_pid()):
        say(cox, "one")
        rule = f"tcp sport {connection.rpartition(':')[2]} reject with tcp reset"
        first.space.admin(
            f"nft 'table ip f {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}'"
        )
        say(cox, "two")
    assert connection not in sockets(second, "established")

    # A new agent has another port, which takes the server to find.
    os.kill(cox.agent_pid("node1"), signal.SIGKILL)
    until(lambda: sockets(first, "listening") not in ([], [listener]), "a new port")
    finish_echo(cox, job)


@pytest.mark.namespaces
def test_through_the_server_where_it_cannot(cox, net):
    first, second, hidden, fourth = net.add_hosts(4, shared=[cox.dir])
    first.isolate()
    second.isolate()
    # As behind a forwarded port, sshd sees node3 reached at its own loopback address.
    plain = net.ssh_config.rename(net.dir / "plain")
    tunnel = f"ProxyCommand ssh -F {plain} -W 127.0.0.1:22 node3"
    net.ssh_config.write_text(f"Host node3\n{tunnel}\nHost *\nInclude {plain}\n")
    net.add_pool("--start-tree", "flat")

    for _ in range(2):
        finish_echo(cox, start_echo(cox, "node1,node2"))
    (log,) = second.path(cox.root).glob("cox-*/*/agent.log")
    assert log.read_text().count("node1 will be reached through the server") == 1

    job = start_echo(cox, "node3,node4")
    await_echo(cox, "ready")
    assert sockets(hidden, "listening") == sockets(fourth, "established") == []
    finish_echo(cox, job)


def dial(cox, name, **request):
    """Dial from that host as a keeper would."""
    agent_dir = Path(f"/proc/{cox.agent_pid(name)}/cmdline").read_text().split("\0")[2]
    payload = json.dumps(request).encode()
    pipe = cox.cleanups.enter_context(socket.socket(socket.AF_UNIX))
    pipe.settimeout(TIMEOUT)
    pipe.connect(f"{agent_dir}/dial")
    pipe.sendall(struct.pack("<IIq", len(payload), DIAL, 0) + payload)
    return pipe


def test_volunteers_share_a_task_and_nothing_else(cox):
    line = add_pool(cox)
    owners = {name: Volunteer(cox, name) for name in ("ann", "bob", "eve")}
    for name, owner in owners.items():
        owner(*line, "--name", name)
    job = start_echo(cox, "ann,bob", pool="home")
    until(lambda: "ready" in cox("logs", job).stdout, "the task to start")

    keys = {name: owner.key() for name, owner in owners.items()}
    allowed = dial(cox, "bob", key=keys["bob"], host="ann", run=1)
    for name, key, run in [("eve", "eve", 1), ("bob", "eve", 1), ("bob", "bob", 2)]:
        assert dial(cox, name, key=keys[key], host="ann", run=run).recv(1) == b""
    assert select.select([allowed], [], [], 0)[0] == []  # the keeper waits for the task's key

    os.kill(cox.server_pid(), signal.SIGKILL)
    finish_echo(cox, job)


@pytest.mark.slow
@pytest.mark.namespaces
def test_a_connection_that_has_gone_silent_is_closed(cox, net):
    hosts = net.add_hosts(4, shared=[cox.dir])
    net.add_pool("--start-tree", "flat")
    jobs = [
        cox.submit("-p", "lab", "-w", pair, "-N", 2, "sh", "-c", ECHO.format(dir=cox.dir))
        for pair in ("node1,node2", "node3,node4")
    ]
    for job in jobs:
        until(lambda job=job: "ready" in cox("logs", job).stdout, "the task to start")
    before = [sockets(hosts[index], "established")[0] for index in (1, 3)]
    hosts[2].isolate()
    hosts[3].isolate()
    with stopped(cox.agent_pid("node1")):
        until(lambda: before[0] not in sockets(hosts[1], "established"), "a stopped peer's to end")
        until(lambda: before[1] not in sockets(hosts[3], "established"), "a cut one to end")
    for word in ("one", "two", "end"):
        cox.write(word, "")
    for job in jobs:
        cox("wait", job)
        assert cox("logs", job).stdout == "ready\none\ntwo\nend\n"


@pytest.mark.slow
def test_an_agent_that_has_used_tls_is_small_when_idle(cox, lab):
    lab.up(2).add_pool()
    finish_echo(cox, start_echo(cox, "node1,node2"))
    Volunteer(cox, "ann")(*add_pool(cox), "--name", "ann")
    cox.write("big", os.urandom(20 << 20))
    cox("run", "-p", "home", "--scratch", "--in", "big", "--out", "copy", "cp", "big", "copy")

    def resident_kib(pid):
        return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0])

    for name in ("node1", "node2", "ann"):
        pid = cox.agent_pid(name)
        until(lambda pid=pid: resident_kib(pid) * 1024 < 5e6, f"{name}'s agent to be under 5 MB")
