"""Programs built with stock MPICH and Open MPI, over several hosts."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, ROOT, alive, until

MPICH = BUILD / "tests/mpi-actor-mpich"
OPEN_MPI = BUILD / "tests/mpi-actor-openmpi"
# Hosts in namespaces still share a kernel, and UCX finds that they can share memory.
BY_TCP = {"UCX_TLS": "tcp,self"}

both_mpis = pytest.mark.parametrize("actor", [MPICH, OPEN_MPI], ids=["mpich", "openmpi"])


def greetings(*hosts, apps=None):
    """What the ranks print, given the number of them on each host."""
    near = [count for count in hosts for _ in range(count)]
    size = len(near)
    return [
        f"rank {rank} of {size} app {app} sum {sum(range(size))} near {near[rank]}"
        for rank, app in enumerate(apps or [0] * size)
    ]


def run(cox, hosts, *args, **options):
    return cox("run", "-p", "lab", "-N", hosts, *args, **options)


def lines(done):
    return sorted(done.stdout.splitlines())


def script(cox, body):
    return cox.write("script.sh", f"#!/bin/sh\n{body}\n", 0o755)


@pytest.fixture
def pool(cox, lab):
    """Three hosts of two CPUs, which share a name, /tmp and /dev/shm."""
    lab.up(3).add_pool()
    return cox


@pytest.mark.namespaces
def test_hosts_that_share_no_file_system_form_one_world(cox, net):
    """Their names do not resolve either, and both have the address of Docker's bridge."""
    for host in net.add_hosts(2):
        host.space.admin(
            "ip link add docker0 type veth peer inside; ip address add 172.17.0.1/16 dev docker0\n"
            "ip link set docker0 up; ip link set inside up"
        )
        assert not host.path(cox.dir).exists()
    net.add_pool()
    for actor, env in ((MPICH, {}), (MPICH, BY_TCP), (OPEN_MPI, {})):
        shutil.copy(actor, cox.dir / "solver")
        done = run(cox, 2, "-n", 3, "./solver", env=env)
        assert (lines(done), done.stderr) == (greetings(2, 1), "")


@both_mpis
def test_hosts_of_one_machine_form_one_world_on_loopback(pool, actor):
    trace = "strace -f -qq -e trace=connect,sendto,sendmsg,sendmmsg -o trace.$COX_RANK"
    done = run(pool, 3, "-n", 4, script(pool, f"exec {trace} {actor}"), env=BY_TCP)
    assert (lines(done), done.stderr) == (greetings(2, 1, 1), "")
    calls = "".join(path.read_text() for path in pool.dir.glob("trace.*"))
    assert set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(.*?)"', calls)) == {"127.0.0.1"}

    done = run(pool, 2, "-n", 1, actor, ":", "-n", 2, actor)
    assert lines(done) == greetings(2, 1, apps=[0, 1, 1])


def test_mpich_over_tcp_gets_through_finalize(pool):
    """By itself, MPICH 4.0 hangs there in most runs."""
    for wrapper in [(), ("env",)] * 3:
        done = run(pool, 3, "-n", 3, *wrapper, MPICH, env=BY_TCP)
        assert (lines(done), done.stderr) == (greetings(1, 1, 1), "")

    show = ("-n", 2, "sh", "-c", "echo $LD_PRELOAD")
    done = run(pool, 2, "--export", "ALL,LD_PRELOAD=libm.so.6", *show, env=BY_TCP)
    assert re.fullmatch(r"(libm.so.6:/\S+/libcox_mpich_finalize.so\n){2}", done.stdout)
    assert run(pool, 2, *show, env=BY_TCP | {"COX_MPICH_PRELOAD": "0"}).stdout == "\n" * 2
    assert run(pool, 2, *show).stdout == "\n" * 2


def test_a_wrapper_script_sees_its_place_on_its_host(pool):
    names = "$PMI_RANK $MPI_LOCALRANKID $OMPI_COMM_WORLD_LOCAL_RANK $OMPI_COMM_WORLD_LOCAL_SIZE"
    done = run(pool, 2, "-n", 3, script(pool, f"{OPEN_MPI} && {OPEN_MPI} && echo {names}"))
    assert lines(done) == ["0 0 0 2", "1 1 1 2", "2 0 0 1", *sorted(greetings(2, 1) * 2)]


def test_open_mpi_may_fetch_addresses_as_it_needs_them(pool):
    lazy = {"OMPI_MCA_pmix_base_async_modex": "1", "OMPI_MCA_pmix_base_collect_data": "0"}
    code = """import os
from mpi4py.MPI import COMM_WORLD as w
os.write(1, b'%r\\n' % w.alltoall([w.rank] * w.size))"""
    done = run(pool, 3, "-n", 3, "/usr/bin/python3", "-c", code, env=lazy)
    assert done.stdout == "[0, 1, 2]\n" * 3


def test_the_users_choice_of_interfaces_stands(pool, lab):
    show = ("-n", 2, "sh", "-c", "echo $OMPI_MCA_btl_tcp_if_include/$UCX_NET_DEVICES")
    assert run(pool, 2, *show, env={"UCX_NET_DEVICES": "all"}).stdout == "lo,,/all\n" * 2
    done = run(pool, 2, *show, env={"OMPI_MCA_btl_tcp_if_exclude": "x", "UCX_NET_DEVICES": "y"})
    assert done.stdout == "/y\n" * 2
    step = f"mpirun --mca btl_tcp_if_include x -np 2 -ppn 1 sh -c '{show[-1]}'"
    assert run(pool, 2, "-n", 2, script(pool, f"#SBATCH -J step\n{step}")).stdout == "x/lo,,\n" * 2

    for home in (pool.root, *map(lab.home, lab.names)):
        (home / ".openmpi").mkdir()
        (home / ".openmpi/mca-params.conf").write_text("# ours\r\n btl_tcp_if_exclude = x")
        (home / "ucx.conf").write_text("#UCX_NET_DEVICES=y\n")
    assert run(pool, 2, *show).stdout == "/lo,,\n" * 2


@both_mpis
def test_a_failure_on_another_host_ends_the_job_and_is_named(pool, actor):
    cases = [
        ((actor, "abort", 1, 7), 7, "rank 1 called MPI_Abort with code 7 (on node2)"),
        ((actor, "exit", 1, 0), 1, "rank 1 exited without calling MPI_Finalize (on node2)"),
        ((actor, "crash", 1, int(signal.SIGSEGV)), 139, "rank 1 on node2 "),
        (
            (actor, ":", "-n", 1, "true"),
            1,
            "rank 1 exited without calling MPI_Init, where rank 0 waits for it (on node2)",
        ),
    ]
    for argv, code, reason in cases:
        ranks = 1 if ":" in argv else 2
        done = run(pool, 2, "-w", "node[1-2]", "-n", ranks, *argv, code=code)
        assert reason in done.stderr


def test_hosts_that_disagree_on_mpi_are_named(pool):
    done = run(pool, 2, "-n", 1, MPICH, ":", "-n", 1, OPEN_MPI, code=1)
    assert "rank 0 uses MPICH" in done.stderr
    assert "rank 1 uses Open MPI" in done.stderr


@both_mpis
def test_steps_span_any_of_the_jobs_hosts(pool, actor):
    body = f"srun -N 2 -n 2 -w 'node[2-3]' {actor} && mpirun -np 3 -ppn 1 {actor}"
    done = run(pool, 3, "-n", 3, script(pool, f"#SBATCH -J steps\n{body}"))
    assert lines(done) == sorted(greetings(1, 1) + greetings(1, 1, 1))


@both_mpis
def test_start_up_outlives_the_agents_and_the_server(pool, actor):
    """Rank 0 waits in MPI_Init while they die, and rank 1 calls it afterwards."""
    body = '[ "$COX_RANK" = 0 ] || { echo >waiting; until [ -e go ]; do sleep 0.02; done; }'
    program = ("sh", "-c", f"{body}; exec {actor}")
    job = pool.submit("-p", "lab", "-w", "node[1-2]", "-N", 2, "-n", 2, *program)
    pool.await_file("waiting")
    for victim in (pool.agent_pid("node1"), pool.agent_pid("node2"), pool.server_pid()):
        os.kill(victim, signal.SIGKILL)
        until(lambda victim=victim: not alive(victim), "it to die")
    pool.write("go", "")
    pool("wait", job)
    assert lines(pool("logs", job)) == greetings(1, 1)


@pytest.mark.slow
def test_debians_own_mpi_programs(pool):
    launcher = [pool.path, "run", "-p", "lab", "-N", "2"]
    done = subprocess.run(
        [ROOT / "tests/tools/real-mpi-programs", "run", *launcher],
        env=pool.env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout.endswith("3 passed, 0 failed\n"), done.stdout + done.stderr
