"""--when-idle, on hosts with terminals and interrupt counts of their own."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import alive, until

pytestmark = pytest.mark.namespaces

TYPIST = """
import os, sys
master, terminal = os.openpty()
for line in sys.stdin:
    os.write(master, b"x\\n")
    os.read(terminal, 2)
"""


class Desktop:
    """The keyboard's count is a file in place of the kernel's. Terminals and CPU use are real."""

    def __init__(self, cox, net):
        self.cox = cox
        self.host = net.add_host("desktop", shared=[cox.dir])
        self.interrupts = (cox.dir / "interrupts").open("w")
        cox.cleanups.callback(self.interrupts.close)
        self.presses = 0
        self.press_key()
        self.host.space.admin(
            f"mount --bind {cox.dir}/interrupts /proc/interrupts\n"
            "mount -t devpts -o newinstance,ptmxmode=666 terminals /dev/pts\n"
            "mount --bind /dev/pts/ptmx /dev/ptmx"
        )

    def press_key(self):
        self.presses += 1
        self.pressed_at = time.time()
        os.pwrite(self.interrupts.fileno(), b"  1: %9d  1-edge i8042\n" % self.presses, 0)

    def start_task(self, *options):
        """Returns the job, and the pid of a child that has left its session."""
        script = "setsid sleep 600 & echo $! >pid$COX_JOB; echo begun; wait"
        job = self.cox.submit("-p", "lab", *options, "sh", "-c", script)
        return job, int(self.cox.await_file(f"pid{job}"))


def is_stopped(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def while_doing(action, condition, what):
    return until(lambda: action() or condition(), what)


@pytest.fixture
def desktop(cox, net):
    return Desktop(cox, net)


def test_tasks_run_last_stop_for_the_owner_and_go_on_afterwards(cox, net, desktop):
    net.add_pool("--when-idle", "--idle-cpu", "off", "--idle-after", "2s", cpus=3)
    job, pid = desktop.start_task()
    assert os.getpriority(os.PRIO_PROCESS, pid) == 19
    assert os.sched_getscheduler(pid) == os.SCHED_IDLE
    assert subprocess.check_output(["ionice", "-p", str(pid)], text=True) == "idle\n"
    _, paused = desktop.start_task()
    os.kill(paused, signal.SIGSTOP)
    until(lambda: is_stopped(paused), "the user's own stop")

    why = "suspended on desktop, since its owner is using the keyboard or mouse"
    while_doing(desktop.press_key, lambda: why in cox("why", job).stdout, "the suspension")
    while_doing(desktop.press_key, lambda: is_stopped(pid), "the task to stop")
    while_doing(
        desktop.press_key, lambda: cox.host("desktop")["owner_active"], "the host to say so"
    )

    waiting = cox.submit("-p", "lab", "true")
    cox("wait", waiting)
    assert cox.show(waiting)["started_at"] > desktop.pressed_at + 1, "the owner was still there"
    until(lambda: not is_stopped(pid), "the task to go on")
    assert is_stopped(paused)
    until(lambda: "suspended" not in cox("why", job).stdout, "the reason to go")


def test_a_task_leaves_when_the_owner_stays_and_is_retried_elsewhere(cox, net, desktop):
    net.add_pool("--when-idle", "--idle-cpu", "off", "--leave-after", "1s")
    lost, pid = desktop.start_task()
    retried, _ = desktop.start_task("--retries", 1)
    desktop.press_key()
    assert "it had to leave desktop, since its owner" in cox.await_state(lost, "lost")["reason"]
    assert not alive(pid)
    assert cox("logs", lost).stdout == "begun\n"
    assert "owner" in cox.await_state(retried, "queued")["reason"]

    cox("pool", "set", "lab", "--no-when-idle")
    cox.await_state(retried, "running")


def test_the_host_makes_way_with_no_server_and_a_new_agent(cox, net, desktop):
    net.add_pool("--when-idle", "--idle-cpu", "off", "--idle-after", "1s")
    _, pid = desktop.start_task()
    agent = cox.agent_pid("desktop")
    desktop.host.cut()
    os.kill(agent, signal.SIGKILL)
    while_doing(desktop.press_key, lambda: is_stopped(pid), "the suspension")
    until(lambda: not is_stopped(pid), "the task to go on")


def test_the_owners_programs_count(cox, net, desktop):
    net.add_pool()
    _, pid = desktop.start_task()
    busy = desktop.host.start("sh", "-c", "while :; do :; done")
    try:
        cox("pool", "set", "lab", "--when-idle", "--idle-cpu", 5)
        until(lambda: is_stopped(pid), "the suspension")
        until(lambda: "programs" in (cox.host("desktop")["reason"] or ""), "the host's reason")
    finally:
        busy.kill()
        busy.communicate()


@pytest.mark.slow
def test_typing_counts_but_not_at_a_tasks_own_terminal(cox, net, desktop):
    net.add_pool("--when-idle", "--idle-cpu", "off")
    _, pid = desktop.start_task()
    task = cox.start("run", "-p", "lab", "--pty", "cat", stdin=subprocess.PIPE)
    terminal = desktop.host.path("/dev/pts/0")
    until(terminal.exists, "the task's terminal")

    def type_into(process):
        print("x", file=process.stdin, flush=True)

    def has_had_input():
        status = terminal.stat()
        return int(status.st_atime) > int(status.st_ctime)

    while_doing(lambda: type_into(task), has_had_input, "the kernel to note the input")
    seen = cox.host("desktop")["seen_at"]
    until(lambda: cox.host("desktop")["seen_at"] > seen + 1, "the agent to look again")
    assert not is_stopped(pid)

    owner = desktop.host.start("/usr/bin/python3", "-c", TYPIST, stdin=subprocess.PIPE)
    while_doing(lambda: type_into(owner), lambda: is_stopped(pid), "the suspension")
    until(lambda: "typing" in (cox.host("desktop")["reason"] or ""), "the host's reason")
    owner.communicate()
    task.kill()
    task.communicate()
