"""Pilots on a real Slurm: their size, their grant, their end, and a job of the user's own."""

import os
import re
import shlex
import signal
import stat
from pathlib import Path

import pytest

from harness import BUILD, alive, until

NAME = re.compile(r"cox-[0-9a-f]{11}")
SLEEPER = "echo $$ >pid.new; mv pid.new pid; exec sleep 600"


def test_pilots_are_sized_to_the_work_and_given_back(cox, slurm):
    slurm.up(3, 2, gpus=2).wrap("sbatch", f'echo "$@" >>{cox.dir}/asked; exec $REAL "$@"')
    options = ("--max-hosts", 2, "--idle", "1s", "--", "--comment", "our grant", "-t", "30")
    assert (
        "sbatch --comment 'our grant' -t 30 --nodes=1"
        in slurm.add_pool("--dry-run", *options).stdout
    )
    assert len(cox.json("pool", "list")) == 1
    slurm.add_pool(*options)
    assert "--max-hosts 2 --idle 1s -- --comment 'our grant' -t 30" in cox("pool", "list").stdout
    assert cox.json("doctor", "hpc")[0]["verdict"] == "ok"
    cox("server", "stop")  # the next one has neither SLURM_CONF nor that PATH
    for wish, refusal in (
        (("-N", 3), "--max-hosts is 2"),
        (("-c", 3), "3 CPUs on a host"),
        (("--mem", "5G"), "at most 4"),
        (("-t", 30), "a pilot lasts 30m"),
    ):
        assert refusal in cox("submit", "-p", "hpc", *wish, "true", code=1).stderr

    report = "echo $CUDA_VISIBLE_DEVICES ${SLURM_STEP_ID-none} ${SLURM_MEM_PER_NODE-none}"
    job = ("-p", "hpc", "--mem", "300M", "--gpus", 1, "sh", "-c", f"{report}; {SLEEPER}")
    rehearsed = shlex.split(
        cox("submit", "--dry-run", *job).stdout.partition("\nsbatch ")[2].partition("\n")[0]
    )
    assert not slurm.jobs()
    cox.submit(*job)
    cox.await_file("pid")
    assert NAME.sub("", cox.await_file("asked")) == NAME.sub("", " ".join(rehearsed)) + "\n"
    host = cox.host(cox.show(1)["hosts"][0])
    assert (host["cpus"], host["mem_bytes"], host["gpus"]) == (1, 300 << 20, 1)
    assert (
        int(slurm("squeue", "-h", "-o", "%e")) - 10
        < host["ends_at"]
        < int(slurm("squeue", "-h", "-o", "%e"))
    )
    assert until(lambda: cox("logs", 1).stdout).split()[:2] == ["0", "none"]

    (ticket,) = cox.home.glob("pilots/hpc/*/ticket")
    key = re.search(r'"key":"(\w+)"', ticket.read_text())[1].encode()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (ticket, ticket.parent)] == [0o600, 0o700]
    agent = Path(f"/proc/{host['agent_pid']}")
    processes = (agent, Path("/proc", (agent / "stat").read_text().split()[3]))
    public = [(path / part).read_bytes() for path in processes for part in ("cmdline", "environ")]
    public += [
        slurm("scontrol", "show", "job").encode(),
        slurm("scontrol", "write", "batch_script", 1, "-").encode(),
    ]
    assert not any(key in text for text in public)

    # The busy pilot cannot hold the wide job, and takes no small one while that waits.
    wide = cox.submit("-p", "hpc", "-N", 2, "-n", 4, BUILD / "tests/mpi-actor-mpich")
    until(lambda: "--max-hosts" in cox("why", wide).stdout, "the wide job to be explained")
    sweep = cox.submit("-p", "hpc", "--array", "1-40", "true")
    cox("cancel", 1)
    cox("wait", wide, sweep)
    assert len(cox.show(wide)["hosts"]) == 2
    assert "rank 3 of 4 app 0 sum 6 near 2" in cox("logs", wide).stdout
    until(lambda: not cox.json("pilots"), "the pilots to be given back")
    ended = slurm.jobs(ended=True)
    assert [(job["nodes"], job["cpus"]) for job in ended] == [("1", "1"), ("2", "4")]
    assert not slurm.jobs()
    assert [host["pool"] for host in cox.json("hosts")] == ["local"]
    until(lambda: not list(cox.home.glob("pilots/hpc/cox-*")), "their files to go")
    assert not list(cox.root.glob("cox-*/p-*"))


def test_pre_emption_is_a_reason_and_a_retry_and_leaves_no_process(cox, slurm):
    urgent = "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL"
    slurm.up(1, 1, config=urgent)
    slurm("scontrol", "create", "PartitionName=urgent", "Nodes=n1", "PriorityTier=9")
    slurm.add_pool()
    script = (
        f"[ -e pid ] && exit; (setsid sleep 600 & echo $! >stray); trap 'exit 0' TERM; {SLEEPER}"
    )
    cox.submit("-p", "hpc", "--retries", 1, "sh", "-c", script)
    pids = [int(cox.await_file(name)) for name in ("stray", "pid")]

    first_agent = cox.agent_pid("n1")
    os.kill(first_agent, signal.SIGKILL)
    until(lambda: cox.host("n1")["agent_pid"] not in (None, first_agent), "another agent")
    assert all(map(alive, pids))

    slurm("sbatch", "-p", "urgent", "-o", "/dev/null", "--wrap", "true")
    cox("wait", 1)
    assert "its pilot, Slurm job 1, was pre-empted" in cox("why", 1).stdout
    assert not any(map(alive, pids))

    # With the job's own process killed, Slurm can no longer find the rest.
    (cox.dir / "pid").unlink()
    cox.submit("-p", "hpc", "sh", "-c", SLEEPER)
    task = int(cox.await_file("pid"))
    agent = cox.agent_pid(cox.show(2)["hosts"][0])
    warden = int(Path(f"/proc/{agent}/stat").read_text().split()[3])
    os.kill(warden, signal.SIGKILL)
    assert "its pilot, Slurm job 3, failed" in cox.await_state(2, "lost")["reason"]
    until(lambda: not alive(task) and not list(cox.root.glob("cox-*/p-*")), "the node to be clear")


@pytest.mark.slow
def test_a_task_is_warned_of_its_pilots_end_and_none_starts_too_late(cox, slurm):
    """Slurm's limits are whole minutes, so we set the variable of its later releases."""
    slurm.up(1, 2).wrap("sbatch", 'SLURM_JOB_END_TIME=$(($(date +%s) + 36)) exec $REAL "$@"')
    slurm.add_pool("--", "-c", 2)
    script = "trap 'echo warned' USR1; while :; do sleep 1 & wait; done"
    cox.submit("-p", "hpc", "--signal", "USR1@1", "sh", "-c", script)
    cox.await_state(1, "running")
    cox.submit("-p", "hpc", "-t", "40s", "true")
    cox("run", "-p", "hpc", "-t", "2s", "true")
    assert "reached its time limit" in cox.await_state(1, "lost")["reason"]
    assert cox("logs", 1).stdout.startswith("warned\n")
    assert cox.show(2)["state"] == "queued"


@pytest.mark.slow
def test_a_pilot_with_no_server_finishes_its_work_and_ends(cox, slurm):
    slurm.up(2, 1).add_pool("--idle", "1s")
    script = "echo >started; until [ -e go ]; do sleep 0.1; done; echo result; exit 3"
    cox.submit("-p", "hpc", "-N", 2, "--once", "sh", "-c", script)
    cox.await_file("started")
    cox("server", "stop")
    cox.write("go", "")
    until(lambda: not slurm.jobs(), "the pilot to end by itself")
    assert not cox.processes()
    cox("wait", 1, code=3)
    assert cox("logs", 1).stdout == "result\n"


@pytest.mark.namespaces
def test_what_a_pilot_had_on_its_node_outlasts_it(cox, slurm):
    slurm.up(1, 3).pretend_nfs()
    slurm.add_pool("--dir", "it's 100%j $x", "--", "-c", 3)
    data = cox.write("data", "as sent")
    wait = f"echo $PPID >{cox.dir}/$0; until [ -e {cox.dir}/go ]; do sleep 0.1; done; echo late $0"
    cox.submit("-p", "hpc", "sh", "-c", f"{wait}; exit 3", "shared")
    cox.submit("-p", "hpc", "--scratch", "--in", data, "sh", "-c", f"{wait}; cp data made", "apart")
    cox.submit("-p", "hpc", "sh", "-c", f"{wait}; {SLEEPER}", "endless")
    for name in ("shared", "apart", "endless"):
        cox.await_file(name)
    cox("server", "stop")
    data.write_text("edited since")
    cox.write("go", "")
    cox.await_file("pid")
    (ledger,) = cox.root.glob("cox-*/p-*/ledger")
    until(lambda: ledger.read_bytes()[2048::2048].count(3) == 2, "two entries to say ENDED")
    slurm("scancel", 1)
    until(lambda: not slurm.jobs() and not cox.processes(), "the pilot to end")

    (results,) = cox.dir.glob("it*/*/*/results.0")
    results.chmod(0)
    until(lambda: "results.0" in cox("events").stdout, "a failure to read its results")
    results.chmod(0o600)
    cox("wait", 1, code=3)
    cox("wait", 2)
    assert "Slurm job 1, was cancelled" in cox.await_state(3, "lost")["reason"]
    logs = [cox("logs", job).stdout for job in (1, 2, 3)]
    assert logs == ["late shared\n", "late apart\n", "late endless\n"]
    assert (cox.await_file("made"), data.read_text()) == ("as sent", "edited since")
    until(lambda: not results.parent.exists(), "its files to go")
    assert [host["pool"] for host in cox.json("hosts")] == ["local"]


def test_inside_a_batch_job_its_nodes_are_used_with_no_set_up(cox, slurm):
    slurm.up(3, 2)
    ordinary = cox.server_pid()
    script = f"""#!/bin/sh
#SBATCH -N 2 --ntasks-per-node 2 -t 5 -o out
PATH={BUILD}:$PATH
cox run -n 4 printenv COX_HOST | sort | xargs
cox run -n 4 {BUILD}/tests/mpi-actor-openmpi
cox run -n 5 true
cox run -t 10 true
"""
    cox.write("job.sh", script)
    slurm("sbatch", "job.sh")
    until(lambda: not slurm.jobs(), "the job to end")
    output = cox.await_file("out")
    assert "n1 n1 n2 n2\n" in output
    assert "rank 3 of 4 app 0 sum 6 near 2" in output
    assert "5 ranks do not fit on the 2 hosts" in output
    assert "this Slurm job has 4m" in output
    until(lambda: cox.processes_named("cox-server") == [ordinary], "its server to stop")

    command = ("-w", "n3", "-c", 1, cox.path, "run", "printenv", "COX_HOST")
    assert slurm("salloc", "-Q", *command) == "n3\n"
    assert slurm("salloc", "-Q", "env", "COX_ALLOCATION=off", cox.path, "jobs", "--json") == "[]\n"
    until(lambda: cox.processes_named("cox-server") == [ordinary], "its server to stop")
    assert len(slurm.jobs(ended=True)) == 3
    kept = cox("jobs", "--all", "--json", env={"COX_HOME": str(cox.home / "allocations/slurm-2")})
    cox("server", "stop", "--all", env={"COX_HOME": str(cox.home / "allocations/slurm-2")})
    assert '"printenv"' in kept.stdout
