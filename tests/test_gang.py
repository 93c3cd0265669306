"""One task on several hosts: its ranks, their output, and how it ends."""

import os
import signal
from pathlib import Path

import pytest

from harness import alive, until

AWAIT = 'await() { until [ -e "$1" ]; do sleep 0.01; done; }\n'
WIDE = ("-p", "lab", "-N", 3, "-n", 6)
# Each rank leaves its pid in a file, and the pid of its keeper.
SIGN_IN = "echo $$ $PPID >new.$COX_RANK; mv new.$COX_RANK pids.$COX_RANK\n"
# A line at a time, since a writer that is held up in the middle of one may have it torn.
SEQ = "stdbuf -oL seq"


@pytest.fixture
def hosts(cox, lab):
    """Three hosts of two CPUs."""
    lab.up(3).add_pool()
    for name in lab.names:
        cox.await_host(name, "up")
    return lab


def run(cox, script, *options, **more):
    return cox("run", *WIDE, *options, "sh", "-c", AWAIT + script, **more)


def submit(cox, script, *options):
    for stale in [*cox.dir.glob("pids.*"), *cox.dir.glob("go*")]:
        stale.unlink()
    return cox.submit(*WIDE, *options, "sh", "-c", AWAIT + SIGN_IN + script)


def signed_in(cox, ranks=6):
    """The pids of the ranks, and those of their keepers."""
    pairs = [map(int, cox.await_file(f"pids.{rank}").split()) for rank in range(ranks)]
    return zip(*pairs, strict=True)


def lines(text):
    return sorted(text.splitlines())


def test_ranks_know_their_places(cox, hosts):
    script = "echo $COX_RANK/$COX_RANKS $COX_LOCAL_RANK $COX_HOST $COX_HOSTS $COX_HOST_COUNT"
    assert lines(run(cox, script).stdout) == [
        f"{rank}/6 {rank % 2} node{rank // 2 + 1} node[1-3] 3" for rank in range(6)
    ]

    script = (
        "echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURMD_NODENAME $SLURM_CPUS_ON_NODE"
        " $SLURM_JOB_NODELIST $SLURM_NNODES $SLURM_TASKS_PER_NODE ${SLURM_NTASKS_PER_NODE-uneven}"
        " $PBS_NODENUM $PBS_NUM_NODES $(cat $PBS_NODEFILE)"
    )
    common = "node[1-3] 3 2(x2),1 uneven"
    assert lines(run(cox, script, "-n", 5).stdout) == [
        f"{rank} {rank % 2} {node} node{node + 1} {1 if node == 2 else 2} {common} {node} 3"
        " node1 node1 node2 node2 node3"
        for rank, node in enumerate([0, 0, 1, 1, 2])
    ]

    programs = ("-n", 3, "sh", "-c", "echo a$COX_RANK", ":", "-n", 3, "sh", "-c", "echo b$COX_RANK")
    assert cox("run", "-p", "lab", *programs).stdout.split().count("b3") == 1


def test_streams(cox, hosts):
    done = run(cox, 'echo "$COX_RANK got $(cat)"; echo e$COX_RANK >&2', input="word")
    assert lines(done.stdout) == ["0 got word", *(f"{rank} got " for rank in range(1, 6))]
    assert lines(done.stderr) == [f"e{rank}" for rank in range(6)]

    # Several windows from each host, in whole lines, and each rank's in order.
    run(cox, f'{SEQ} -f "$COX_RANK %0400.0f" 5000; echo $COX_RANK end >&2', "-o", "all.txt")
    by_rank = {str(rank): [] for rank in range(6)}
    for line in (cox.dir / "all.txt").read_text().splitlines():
        rank, word = line.split()
        by_rank[rank].append(word)
    expected = [*(f"{n:0400}" for n in range(1, 5001)), "end"]
    assert all(words == expected for words in by_rank.values())


def test_a_slow_reader_holds_back_every_host(cox, hosts):
    os.mkfifo(cox.dir / "fifo")
    job = submit(cox, "yes | head -c 4000000; touch wrote.$COX_RANK", "-o", "fifo")
    ranks, _ = signed_in(cox)
    until(lambda: "reader" in cox("why", job).stdout, "the wait to be explained")

    def blocked(rank):
        children = Path(f"/proc/{rank}/task/{rank}/children").read_text().split()
        waits = [Path(f"/proc/{child}/wchan").read_text() for child in children]
        return len(waits) == 2 and all("pipe_write" in wait for wait in waits)

    until(lambda: all(map(blocked, ranks)), "the ranks to block")
    assert not list(cox.dir.glob("wrote.*"))
    with (cox.dir / "fifo").open("rb") as fifo:
        assert sum(map(len, iter(lambda: fifo.read(1 << 20), b""))) == 6 * 4000000
    cox("wait", job)


def test_one_failure_ends_all(cox, hosts):
    for act, code, reason in [
        ("exit 7", 7, "rank 3 on node2 exited with code 7"),
        ("kill -KILL $$", 137, "rank 3 on node2 was killed by SIGKILL"),
    ]:
        job = submit(cox, f"[ $COX_RANK = 3 ] || sleep 600; await go; echo last words; {act}")
        ranks, _ = signed_in(cox)
        cox.write("go", "")
        cox("wait", job, code=code)
        assert cox.show(job)["reason"] == reason
        assert cox("logs", job).stdout == "last words\n"
        assert not any(map(alive, ranks))

    # The lead's own ranks may have gone before a member's fails.
    done = run(cox, "[ $COX_RANK -lt 2 ] && exec touch $COX_RANK; await 0; await 1; exit 3", code=3)
    assert "exited with code 3" in done.stderr

    hog = (
        "import os, time\nif os.environ['COX_RANK'] == '5': x = b'x' * (300 << 20)\ntime.sleep(600)"
    )
    done = cox("run", *WIDE, "--mem", "100M", "python3", "-c", hog, code=137)
    assert "out of memory: the limit is 100 MiB" in done.stderr
    assert "on node3" in done.stderr


def test_signals_limits_and_cancelling(cox, hosts):
    traps = "trap 'echo usr1 $COX_RANK' USR1; trap 'echo term $COX_RANK; exit 0' TERM\n"
    body = traps + "touch go.$COX_RANK; while :; do sleep 0.02 & wait; done"
    expected = sorted(f"{name} {rank}" for name in ("usr1", "term") for rank in range(6))

    job = submit(cox, body)
    until(lambda: len(list(cox.dir.glob("go.*"))) == 6, "the traps")
    cox("signal", job, "USR1")
    until(lambda: len(lines(cox("logs", job).stdout)) == 6, "every rank to get the signal")
    cox("cancel", job)
    cox.await_state(job, "cancelled")
    assert lines(cox("logs", job).stdout) == expected

    job = submit(cox, body, "-t", "4s", "--signal", "USR1@1")
    cox("wait", job, code=124)
    assert cox.show(job)["reason"] == "reached its time limit of 4s"
    assert lines(cox("logs", job).stdout) == expected


def test_output_outlasts_agents_and_server(cox, hosts):
    count = f'for i in $(seq 20); do {SEQ} -f "$COX_RANK $i %0300.0f" 100; sleep 0.02; done\n'
    job = submit(cox, count + "await go\n" + count, "-o", "all.txt")
    signed_in(cox)
    for name in ("node1", "node2"):
        os.kill(cox.agent_pid(name), signal.SIGKILL)
    cox.write("go", "")
    os.kill(cox.server_pid(), signal.SIGKILL)
    cox("wait", job)
    written = (cox.dir / "all.txt").read_text().splitlines()
    for rank in range(6):
        expected = [f"{rank} {i} {n:0300}" for i in range(1, 21) for n in range(1, 101)] * 2
        assert [line for line in written if line[0] == str(rank)] == expected


def test_a_dead_keeper_ends_the_rest(cox, hosts):
    for victim in (0, 4):
        job = submit(cox, "sleep 600")
        ranks, keepers = signed_in(cox)
        os.kill(keepers[victim], signal.SIGKILL)
        shown = cox.await_state(job, "lost")
        assert "keeper" in shown["reason"]
        assert not any(map(alive, ranks))


@pytest.mark.slow
def test_a_host_that_does_not_join_is_named(cox, hosts):
    job = submit(cox, "true")
    _, keepers = signed_in(cox)
    cox("wait", job)
    os.kill(keepers[4], signal.SIGSTOP)  # the one that its agent will use again
    try:
        job = cox.submit(*WIDE, "touch", "ran", env={"COX_JOIN_TIMEOUT": "5s"})
        until(lambda: "waiting for node3 to join" in cox("why", job).stdout, "the reason")
        until(lambda: "node3 to join" not in cox("why", job).stdout, "the deadline")
    finally:
        os.kill(keepers[4], signal.SIGCONT)
    assert "node3 did not join node1 within 5s" in cox.await_state(job, "failed")["reason"]
    assert not (cox.dir / "ran").exists()


@pytest.mark.namespaces
@pytest.mark.slow
def test_a_cut_link_loses_no_output_and_lifts_no_limit(cox, net):
    _, far = net.add_hosts(2, shared=[cox.dir])
    net.add_pool()
    script = AWAIT + SIGN_IN + f'await go; {SEQ} -f "$COX_RANK %.0f" 1000; touch wrote.$COX_RANK'
    where = ("-p", "lab", "-N", 2, "-n", 2)
    job = cox.submit(*where, "-t", "3s", "-o", "all.txt", "sh", "-c", f"{script}; sleep 600")
    ranks, _ = signed_in(cox, 2)
    far.cut()
    cox.write("go", "")
    until(lambda: not any(map(alive, ranks)), "the limit to be kept on both sides of the cut")
    assert (cox.dir / "wrote.1").exists()
    assert cox.show(job)["state"] == "running"
    far.restore()
    cox("wait", job, code=124)
    expected = [f"{rank} {n}" for rank in range(2) for n in range(1, 1001)]
    assert lines((cox.dir / "all.txt").read_text()) == sorted(expected)
