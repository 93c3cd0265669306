"""A rank starts as it would in the submitter's shell, and nothing of it outlives its task."""

import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Cox, alive, until

PYTHON = "/usr/bin/python3"


def reason_of(cox: Cox, job: int | str = "last") -> str:
    return str(cox.show(job)["reason"])


def parent_of(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_a_rank_is_like_a_child_of_the_submitter(cox: Cox) -> None:
    def be_unusual() -> None:
        os.umask(0o027)
        os.nice(3)
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 300))
        resource.setrlimit(resource.RLIMIT_CPU, (1000, 2000))
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    cox("server", "start")
    for command in (
        ["grep", "-E", "^(Umask|SigIgn|SigBlk)", "/proc/self/status"],
        ["cat", "/proc/self/limits"],
        ["nice"],
        ["ls", "/proc/self/fd"],
        ["pwd"],
    ):
        direct = subprocess.check_output(command, preexec_fn=be_unusual, cwd=cox.dir, text=True)
        assert cox("run", *command, preexec_fn=be_unusual).stdout == direct


def test_ranks_lead_their_groups_and_are_bound_apart(cox: Cox) -> None:
    ranks = min(2, len(os.sched_getaffinity(0)))
    code = "import os; print(os.getpid() == os.getpgrp(), *os.sched_getaffinity(0))"
    lines = cox("run", "-n", ranks, PYTHON, "-c", code).stdout.splitlines()
    assert len(set(lines)) == ranks
    assert all(line.split()[0] == "True" and len(line.split()) == 2 for line in lines)


def test_each_variable_is_set_once(cox: Cox) -> None:
    stale = {"COX_RANK": "9", "PMI_RANK": "9", "ODD": "a\udcff\nb"}
    done = cox("run", "--oversubscribe", "-n1", "env", "-0", ":", "-n1", "true", env=stale)
    entries = done.stdout.split("\0")[:-1]
    names = [entry.partition("=")[0] for entry in entries]
    assert len(names) == len(set(names))
    assert {"COX_RANK=0", "PMI_RANK=0", "COX_RANKS=2", "ODD=a\udcff\nb"} <= set(entries)
    assert {"COX_KEY", "COX_KEEPER"} <= set(names)


@pytest.mark.parametrize(
    ("script", "code", "reason"),
    [
        ("exit 3", 3, "exited with code 3"),
        ("ulimit -c 0; kill -SEGV $$", 139, "killed by SIGSEGV (segmentation fault)"),
    ],
)
def test_a_death_is_explained(cox: Cox, script: str, code: int, reason: str) -> None:
    cox("run", "sh", "-c", script, code=code)
    assert reason_of(cox).startswith(reason)


def test_one_failed_rank_ends_the_others_and_is_named(cox: Cox) -> None:
    script = '[ "$COX_RANK" = 1 ] && exit 7; sleep 600'
    cox("run", "--oversubscribe", "-n3", "sh", "-c", script, code=7)
    shown = cox.show("last")
    assert shown["reason"] == f"rank 1 on {shown['hosts'][0]} exited with code 7"


@pytest.mark.parametrize(
    ("content", "mode", "code", "words"),
    [
        (None, 0, 127, "No such file"),
        (b"#!/no/such/shell\n", 0o755, 127, "interpreter '/no/such/shell'"),
        (b"#!/bin/sh\r\n", 0o755, 127, "CRLF"),
        (b"#!/bin/sh\n", 0o644, 126, "chmod +x"),
        (b"\x7fELF\0\0\0\0", 0o755, 126, "kind of machine"),
        (b"exit 5\n", 0o755, 5, "exited with code 5"),
    ],
)
def test_a_program_that_changed_while_it_waited(
    cox: Cox, content: bytes | None, mode: int, code: int, words: str
) -> None:
    shutil.copy("/bin/true", cox.dir / "program")
    job = cox.submit("--hold", "./program")
    (cox.dir / "program").unlink()
    if content:
        cox.write("program", content, mode)
    cox("release", job)
    cox("wait", job, code=code)
    assert words in reason_of(cox, job)


@pytest.mark.parametrize("options", [[], ["-o", "log"]])
def test_a_missing_directory_is_named_and_not_made(cox: Cox, options: list[str]) -> None:
    (cox.dir / "gone").mkdir()
    job = cox.submit("--hold", "-D", "gone", *options, "true")
    (cox.dir / "gone").rmdir()
    cox("release", job)
    cox("wait", job, code=127)
    assert f"working directory '{cox.dir}/gone'" in reason_of(cox, job)
    assert not (cox.dir / "gone").exists()


def test_a_program_that_moves_during_a_sweep_is_found_again(cox: Cox) -> None:
    for name in ("a", "b"):
        (cox.dir / name).mkdir()
        shutil.copy("/bin/sh", cox.dir / name / "mover")
    path = {"PATH": f"{cox.dir}/a:{cox.dir}/b:/usr/bin:/bin"}
    cox("run", "--array", "1-3%1", "mover", "-c", "rm -f a/mover", env=path)


def test_a_shell_script_runs_as_it_was_submitted(cox: Cox) -> None:
    cox.write("job.sh", '#!/bin/sh -e\necho "old ${0##*/} $1 $-"\nrm "$0"\n')
    job = cox.submit("--hold", "--array", "1-2%1", "job.sh", "a b")
    cox.write("job.sh", "#!/bin/sh\necho new\n")
    cox("release", job)
    cox("wait", job)
    assert cox("logs", job).stdout.count("old job.sh a b e\n") == 2
    assert (cox.dir / "job.sh").exists()


def test_an_unchanged_python_script_finds_its_neighbours(cox: Cox) -> None:
    cox.write("lib/helper.py", "WORD = 'found'\n")
    cox.write("lib/main.py", f"#!{PYTHON}\nimport helper\nprint(helper.WORD, __file__)\n")
    job = cox.submit("lib/main.py")
    cox("wait", job)
    assert cox("logs", job).stdout == f"found {cox.dir}/lib/main.py\n"


def test_a_pbs_script_has_a_node_file(cox: Cox) -> None:
    cox.write("job.sh", '#!/bin/sh\n#PBS -N n\nuniq -c "$PBS_NODEFILE"\n')
    job = cox.submit("--oversubscribe", "-n3", "job.sh")
    cox("wait", job)
    assert cox("logs", job).stdout.split() == ["3", cox.show(job)["hosts"][0]]


STUBBORN = """setsid sh -c 'trap "" TERM; echo $$ > pid; while :; do sleep 600; done' &
until [ -s pid ]; do sleep 0.01; done
"""


def test_cancel_ends_a_descendant_that_left_the_session_and_ignores_sigterm(cox: Cox) -> None:
    job = cox.submit("--grace", "1", "sh", "-c", STUBBORN + "wait")
    pid = int(cox.await_file("pid"))
    cox("cancel", job)
    cox("wait", job, code=143)
    assert not alive(pid)
    assert cox.show(job)["state"] == "cancelled"


def test_what_outlives_the_ranks_is_ended(cox: Cox) -> None:
    cox("run", "--grace", "1", "sh", "-c", STUBBORN)
    assert not alive(int(cox.await_file("pid")))


def test_a_process_that_keeps_forking_away_is_ended(cox: Cox) -> None:
    code = """import fcntl, os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
fcntl.flock(os.open("lock", os.O_CREAT), fcntl.LOCK_EX)
deadline = time.time() + 120
while time.time() < deadline and os.fork() == 0:
    os.setsid()
os._exit(0)"""
    cox("run", "--grace", "0", PYTHON, "-c", code)
    subprocess.run(["flock", "-n", cox.dir / "lock", "true"], check=True)


def test_a_filter_finishes_after_the_script(cox: Cox) -> None:
    done = cox("run", "bash", "-c", "exec > >(sleep 0.5; tee log); seq 3")
    assert done.stdout == (cox.dir / "log").read_text() == "1\n2\n3\n"


def test_a_stopped_task_may_clean_up_but_is_still_cancelled(cox: Cox) -> None:
    script = "trap 'echo tidy; exit 0' TERM; echo $$ > pid; kill -STOP $$; sleep 600"
    job = cox.submit("--grace", "600", "sh", "-c", script)
    pid = int(cox.await_file("pid"))
    until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text(), "it to stop")
    cox("cancel", job)
    cox("wait", job, code=143)
    assert cox("logs", job).stdout == "tidy\n"


def test_a_signal_reaches_one_rank_and_not_its_children(cox: Cox) -> None:
    script = """trap 'echo got > got$COX_RANK' USR1
sleep 600 & echo $! > child$COX_RANK
while :; do sleep 0.02; done"""
    job = cox.submit("--oversubscribe", "-n2", "sh", "-c", script)
    children = [int(cox.await_file(f"child{rank}")) for rank in (0, 1)]
    cox.await_state(job, "running")
    assert cox.api("POST", f"/jobs/{job}/signal", {"signal": "USR1", "rank": 1})[0] == 200
    cox.await_file("got1")
    assert not (cox.dir / "got0").exists()
    assert all(map(alive, children))
    status, reply = cox.api("POST", f"/jobs/{job}/signal", {"signal": "USR1", "rank": 5})
    assert status >= 400
    assert "rank" in reply["error"]["message"]


def test_renice_reaches_every_thread_of_every_descendant(cox: Cox) -> None:
    code = """import os, threading, time
threading.Thread(target=time.sleep, args=[600]).start()
open("pid", "w").write(str(os.getpid()))"""
    job = cox.submit("sh", "-c", f"setsid {PYTHON} -c '{code}' & wait")
    pid = int(cox.await_file("pid"))
    cox.await_state(job, "running")
    cox("renice", job, "19")
    threads = [int(entry.name) for entry in Path(f"/proc/{pid}/task").iterdir()]
    assert [os.getpriority(os.PRIO_PROCESS, thread) for thread in threads] == [19, 19]


WAIT_FOR_GO = "echo $$ > pid; echo before; until [ -e go ]; do sleep 0.02; done; echo after; exit 4"


def test_a_keeper_restarts_its_agent_and_does_not_adopt_it(cox: Cox) -> None:
    job = cox.submit("sh", "-c", WAIT_FOR_GO)
    keeper = parent_of(int(cox.await_file("pid")))
    agent = cox.agent_pid()
    server = cox.server_pid()
    os.kill(server, signal.SIGSTOP)  # so that only the keeper can start an agent
    try:
        os.kill(agent, signal.SIGKILL)

        def new_agents() -> list[int]:
            names = subprocess.getoutput(f"ps -o pid=,comm= {' '.join(map(str, cox.processes()))}")
            pids = [int(line.split()[0]) for line in names.splitlines() if "cox-agent" in line]
            return [pid for pid in pids if pid != agent]

        assert parent_of(until(new_agents, "a new agent")[0]) != keeper
    finally:
        os.kill(server, signal.SIGCONT)
    cox.write("go", "")
    cox("wait", job, code=4)
    assert cox("logs", job).stdout == "before\nafter\n"


def test_sigterm_to_a_keeper_cancels_its_run(cox: Cox) -> None:
    job = cox.submit("sh", "-c", WAIT_FOR_GO)
    os.kill(parent_of(int(cox.await_file("pid"))), signal.SIGTERM)
    assert "keeper" in cox.await_state(job, "cancelled")["reason"]


def test_a_keeper_that_no_agent_can_reach_leaves_after_its_run(cox: Cox) -> None:
    cox.submit("sh", "-c", 'rm "$COX_KEEPER"; ' + WAIT_FOR_GO)
    rank = int(cox.await_file("pid"))
    keeper = parent_of(rank)
    agent = cox.agent_pid()
    os.kill(agent, signal.SIGKILL)
    until(lambda: cox.agent_pid() != agent, "a new agent")
    assert alive(rank)
    cox.write("go", "")
    until(lambda: not alive(keeper), "the keeper to leave")


def test_a_keeper_leaves_no_file_behind(cox: Cox) -> None:
    cox.write("job.sh", '#!/bin/sh\necho "$COX_KEEPER" > socket\n')
    cox("wait", cox.submit("job.sh"))
    keepers = Path(cox.await_file("socket").strip()).parent
    assert any(keepers.iterdir())
    cox("server", "stop", "--all")
    until(lambda: not list(keepers.glob("*")), "the keeper's files to go")


def test_a_key_opens_only_its_own_run(cox: Cox) -> None:
    done = cox("run", "sh", "-c", "cox status mine; COX_KEY=0123 cox status theirs", code=None)
    assert done.returncode != 0
    assert cox.show("last")["status"] == "mine"


@pytest.mark.parametrize("options", [["--once", "-n1"], ["--oversubscribe", "-n2"]])
def test_a_step_inside_a_step_does_not_wait_for_it(cox: Cox, options: list[str]) -> None:
    assert "deep" in cox("run", *options, "srun", "srun", "srun", "-n1", "echo", "deep").stdout


def test_a_step_ends_its_own_processes_and_no_others(cox: Cox) -> None:
    cox.write("step.sh", STUBBORN + "wait")
    script = """sleep 600 & other=$!
cox run -t 2s sh step.sh; echo $?
kill -0 $(cat pid) || echo gone
kill $other && echo spared"""
    assert cox("run", "--grace", "1", "sh", "-c", script).stdout == "124\ngone\nspared\n"


def test_a_steps_rank_gets_one_sigterm(cox: Cox) -> None:
    code = """import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
open("up", "w").write("x")
while signal.sigwait([signal.SIGTERM]): print("term")"""
    job = cox.submit("--grace", "2", "srun", PYTHON, "-c", code)
    cox.await_file("up")
    cox("cancel", job)
    cox("wait", job, code=None)
    assert cox("logs", job).stdout.count("term\n") == 1


def test_results_come_back_from_scratch_after_a_cancel(cox: Cox) -> None:
    script = f"echo half > result; pwd > {cox.dir}/where; sleep 600"
    job = cox.submit("--scratch", "sh", "-c", script)
    scratch = Path(cox.await_file("where").strip())
    assert scratch.stat().st_mode & 0o777 == 0o700
    cox("cancel", job)
    cox("wait", job, code=143)
    assert (cox.dir / "result").read_text() == "half\n"
    assert not list(scratch.parent.iterdir())


def test_a_staging_failure_is_the_cause(cox: Cox) -> None:
    cox.write("data", "x")
    job = cox.submit("--hold", "--scratch", "--in", "data", "touch", cox.dir / "ran")
    (cox.dir / "data").unlink()
    cox("release", job)
    cox("wait", job, code=125)
    assert "data" in reason_of(cox, job)
    assert not (cox.dir / "ran").exists()


def test_a_keeper_leaks_no_descriptor(cox: Cox) -> None:
    script = "ls /proc/$PPID/fd | wc -l; srun -n2 -l true; cox status x; exit 1"
    options = ["--oversubscribe", "--pty", "--retries", "4"]
    done = cox("run", *options, "sh", "-c", script, code=1)
    counts = [int(word) for word in done.stdout.split()]
    assert len(counts) == 5
    assert min(counts[2:]) <= counts[1]  # a sample may hold one or two for a moment
