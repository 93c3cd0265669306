"""Output and files cross whole and once, whatever dies or fills up on the way."""

import os
import signal
from pathlib import Path

import pytest

from far import join, leftovers, scratch_of
from harness import until
from network import AS_USER

pytestmark = pytest.mark.namespaces

LINES = 400_000


def numbers(first, last):
    return "".join(f"{number}\n" for number in range(first, last + 1))


def size_of(path):
    return path.stat().st_size if path.exists() else 0


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def test_output_survives_each_death(cox, net):
    host = net.add_host("apart")
    join(net)
    script = f"""for step in 0 1 2 3 4 5; do
        seq $((step * {LINES} + 1)) $((step * {LINES} + {LINES})); touch wrote$step
        until [ -e go$step ]; do sleep 0.01; done
    done; echo result >result; exit 3"""
    log = cox.write("log", "before\n")
    job = cox.submit("-w", "apart", "-o", "log", "--open-mode", "append", "--wrap", script)
    run_dir = until(lambda: [*host.path(cox.root).glob("cox-*/*/scratch/*/wrote0")])[0].parent
    victims = [
        cox.server_pid,
        cox.agent_pid,
        lambda: cox.agent_pid("apart"),
        lambda: cox.processes_named("ssh")[0],
        None,
    ]
    for step, find in enumerate(victims):
        until(lambda: size_of(log) == 7 + len(numbers(1, (step + 1) * LINES)))  # noqa: B023
        victim = find and find()
        before = size_of(log)
        if not victim:
            host.cut()
        (run_dir / f"go{step}").touch()
        if victim:
            until(lambda: size_of(log) > before)  # noqa: B023
            os.kill(victim, signal.SIGKILL)
        until((run_dir / f"wrote{step + 1}").exists)
        host.restore()
        cox.await_host("apart", "up")

    # What has been stored takes no room on the host.
    (spool,) = scratch_of(host).glob("spool/*.out")
    until(lambda: spool.stat().st_blocks * 512 < 64 << 10, "the spool to be freed")

    # The task ends with no server, and one that knows nothing of it takes over.
    cox("server", "stop")
    (run_dir / "go5").touch()
    until((run_dir / "result").exists)
    cox("wait", job, code=3)
    assert log.read_text() == "before\n" + numbers(1, 6 * LINES)
    assert cox("logs", job).stdout == numbers(1, 6 * LINES)
    assert (cox.dir / "result").read_text() == "result\n"
    assert leftovers(host) == []


def test_transfers_that_are_cut_short_are_taken_up_again(cox, net):
    host = net.add_host("apart")
    join(net)
    data = os.urandom(3 << 20)
    cox.write("input", data)
    host.space.admin("tc qdisc add dev eth0 root tbf rate 40mbit burst 32k latency 1s")
    net.desk.admin(f"tc qdisc add dev {host.port_name} root tbf rate 40mbit burst 32k latency 1s")
    job = cox.submit("-w", "apart", "--in", "input", "--wrap", "split -d -n 6 input part")
    until(lambda: "being checked, and copied" in cox("why", job).stdout, "the copying")
    os.kill(cox.server_pid(), signal.SIGKILL)
    cox("server", "start")
    agent = cox.agent_pid()
    until(lambda: [*cox.dir.glob("part*")], "a result")
    for service in children_of(agent):
        os.kill(service, signal.SIGKILL)
    cox("wait", job)
    assert b"".join(path.read_bytes() for path in sorted(cox.dir.glob("part*"))) == data
    assert cox.show(job)["tasks"]["done"] == 1
    assert leftovers(host) == []


def test_a_hosts_small_disk(cox, net):
    host = net.add_host("small")
    host.space.admin("mkdir /tmp/small; mount -t tmpfs -o size=4m small /tmp/small")
    join(net)

    # A task that began before its host's scratch directory was moved is still collected.
    job = cox.submit(
        "-w", "small", "--wrap", "until [ -e go ]; do sleep 0.01; done; echo a | tee b"
    )
    cox.await_state(job, "running")
    agent = cox.agent_pid("small")
    cox("pool", "set", "lab", "--scratch", "/tmp/small", "--cache", "1M")
    until(lambda: cox.agent_pid("small") != agent, "the new agent")
    cox("put", "-", f"{job}:go", input="")
    cox("wait", job)
    assert cox("logs", job).stdout == (cox.dir / "b").read_text() == "a\n"

    # Far more output than the disk holds passes through it.
    done = cox("run", "-w", "small", "head", "-c", "12M", "/dev/zero")
    assert len(done.stdout) == 12 << 20

    cox.write("large", os.urandom(5 << 20))
    said = cox("run", "-w", "small", "--in", "large", "true", code=125).stderr
    assert "cannot copy its files to small: cannot write '/tmp/small/" in said
    assert "No space left on device" in said

    # The cache lets go of what was used longest ago.
    (inputs,) = host.path("/tmp/small").glob("**/inputs")
    for number in range(8):
        cox.write("input", os.urandom(400 << 10))
        cox("run", "-w", "small", "--in", "input", "true")
        for path in inputs.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 60 - number))
    assert 400 << 10 < sum(path.stat().st_size for path in inputs.iterdir()) <= 1 << 20


def test_results_wait_on_their_host_while_our_disk_is_full(cox, net):
    space = net.new_namespaces("--mount")
    space.admin(f"mount -t tmpfs -o size=1m small {cox.dir}")
    cox.prefix = [*space.enter, "--net", f"--wdns={cox.dir}", *AS_USER]
    here = Path(f"/proc/{space.pid}/root{cox.dir}")
    host = net.add_host("apart")
    join(net)

    for options, script, name in (
        (("-o", "log"), "seq 100000", "log"),
        ((), "seq 100000 >result", "result"),
    ):
        (here / "filler").write_bytes(bytes(900 << 10))
        job = cox.submit("-w", "apart", *options, "--wrap", script)
        why = f"'{cox.dir}/{name}': No space left on device; it waits on apart"
        until(lambda: why in cox("why", job).stdout, "the reason")  # noqa: B023
        assert cox("run", "-w", "apart", "echo", "others go on").stdout == "others go on\n"
        (here / "filler").unlink()
        cox("wait", job)
        assert (here / name).read_text() == numbers(1, 100000)
        (here / name).unlink()
    assert leftovers(host) == []

    job = cox.submit("-w", "apart", "--wrap", "head -c 2M /dev/zero >result")
    until(lambda: "No space left" in cox("why", job).stdout, "the reason")
    cox("cancel", job)
    cox("wait", job, code=None)
    assert "stays in the scratch directory of apart" in cox.show(job)["reason"]
    assert [*scratch_of(host).glob("*/result")]
