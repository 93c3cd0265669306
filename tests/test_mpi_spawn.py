"""MPI_Comm_spawn in programs built with stock Open MPI and MPICH."""

import os
import shutil
import signal

import pytest

from harness import BUILD, alive, until

SPAWNER = BUILD / "tests/mpi-spawner-openmpi"


def with_cpus(cox, cpus):
    cox("pool", "set", "local", "--cpus", cpus)
    return cox.host()["name"]


def child(task, host, app=0, where="work", mark="-"):
    return f"task {task} app {app} on {host} in {where} mark {mark}"


def lines(text):
    return sorted(text.splitlines())


def test_children_are_tasks_and_talk_to_their_parents(cox):
    """Two ranks spawn a pair of programs and keep them. Their next child spawns too, and by then
    connected tasks hold every CPU."""
    host = with_cpus(cox, 3)
    (cox.dir / "sub").mkdir()
    shutil.copy(SPAWNER, cox.dir / "solver")
    acts = ("env=MARK=first", f"program={cox.dir}/solver", "+pair", "program=solver", "1:2:-")
    done = cox("run", "-n", 2, "./solver", "universe", *acts)
    grandchild = child(3, host)
    assert lines(done.stdout) == sorted(
        [
            *["universe 3"] * 2,
            child(1, host, mark="first"),
            child(1, host, app=1, where="sub", mark="second"),
            "inter 20 merged 6",
            *[grandchild] * 2,
            "inter 20 merged 3",
            f"{child(2, host, mark='first')} ({grandchild})",
            "inter 10 merged 3",
        ]
    )
    assert done.stderr == ""
    assert [cox.show(f"1.{task}")["state"] for task in (1, 2, 3)] == ["done"] * 3


def test_a_child_waits_in_the_queue_while_the_server_is_killed(cox):
    """The parent is mpi4py's, and has one rank."""
    with_cpus(cox, 2)
    other = cox.submit("sleep", 600)
    code = f"""from mpi4py import MPI
children = MPI.COMM_SELF.Spawn("{SPAWNER}", ["wait"], 2)
print(children.Get_remote_size(), flush=True)
children.Barrier()"""
    job = cox.submit("/usr/bin/python3", "-c", code)
    until(lambda: cox("show", f"{job}.1", code=None).returncode == 0, "the spawn")
    assert cox.show(f"{job}.1")["state"] == "queued"
    server = cox.server_pid()
    os.kill(server, signal.SIGKILL)
    until(lambda: not alive(server), "the server to die")
    cox("cancel", other)
    cox.await_file("started")
    until(lambda: cox("logs", job).stdout == "2\n", "the intercommunicator")
    cox("cancel", job)
    cox.await_state(job, "cancelled")
    assert cox.show(f"{job}.1")["state"] == "cancelled"


def test_what_goes_wrong_is_an_error_with_a_reason(cox):
    with_cpus(cox, 2)
    acts = ("program=./nothing", "1:-", "program=true", "1:-", f"program={SPAWNER}", "3:-")
    done = cox("run", SPAWNER, "try", *acts, "1:crash", code=139)
    assert done.stdout == "refused\n" * 3
    for reason in (
        "cox: MPI_Comm_spawn of './nothing' failed: ",
        "of 'true' failed: task 1.1 ended without calling Open MPI's MPI_Init",
        "3 CPUs",
        "MPI cannot go on without what it has spawned: task 1.2 failed: ",
    ):
        assert reason in done.stderr

    # Only one of two ranks could be told, so the task fails.
    cox("run", "-n", 2, SPAWNER, "try", "program=./nothing", "1:-", code=1)
    assert "MPI_Comm_spawn of './nothing' failed" in cox.show(2)["reason"]


def test_mpich_is_told_that_it_cannot_spawn(cox):
    done = cox("run", BUILD / "tests/mpi-spawner-mpich", "try", "1:-")
    assert done.stdout == "refused\n"
    assert "Debian's MPICH cannot spawn under its own launcher either" in done.stderr
    assert "build it with Open MPI" in done.stderr


@pytest.mark.namespaces
def test_parents_and_children_span_hosts_that_share_no_file_system(cox, net):
    """Both have the address of Docker's bridge, too."""
    hosts = net.add_hosts(2)
    for host in hosts:
        host.space.admin(
            "ip link add docker0 type veth peer inside; ip address add 172.17.0.1/16 dev docker0\n"
            "ip link set docker0 up; ip link set inside up"
        )
    net.add_pool()
    first, second = (host.name for host in hosts)
    shutil.copy(SPAWNER, cox.dir / "solver")
    done = cox("run", "-p", "lab", "-N", 2, "./solver", f"host={second},{first}", "2:-")
    *children, sums = done.stdout.splitlines()
    assert [line.split()[5] for line in children] == [second, first]
    assert (sums, done.stderr) == ("inter 20 merged 6", "")
