"""Servers, agents and keepers are killed, and the work goes on exactly once."""

import json
import os
import random
import signal
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from harness import alive, signal_all, until

GATED = (
    "echo $$ > pid$COX_TASK; echo before; until [ -e go ]; do sleep 0.02; done; echo after; exit 7"
)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid), f"process {pid} to die")


class Killer(threading.Thread):
    """Kills this instance's server or agent at seeded random moments, a bounded number of times."""

    def __init__(self, cox, seed, kills):
        super().__init__()
        self.cox, self.random, self.left = cox, random.Random(seed), kills
        self.done = threading.Event()
        self.kills = Counter()

    def run(self):
        while self.left and not self.done.wait(self.random.uniform(0, 0.12)):
            names = self.random.choice([["cox-server"], ["cox-agent"], ["cox-server", "cox-agent"]])
            for name in names:
                for pid in self.cox.processes_named(name):
                    try:
                        os.kill(pid, signal.SIGKILL)
                    except ProcessLookupError:
                        continue
                    self.kills[name] += 1
            self.left -= 1

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.done.set()
        self.join()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_kills_lose_nothing_and_repeat_nothing(cox, seed):
    cox("pool", "set", "local", "--cpus", 4)
    note = 'echo "$COX_JOB.$COX_TASK" >> ran; echo "out $COX_JOB.$COX_TASK"'
    sizes = {}
    with Killer(cox, seed, kills=25) as killer:
        while killer.left:
            size = 1 if len(sizes) % 3 else 60
            job = cox.submit("--array", f"1-{size}", "sh", "-c", note)
            assert job not in sizes
            sizes[job] = size
        cox("wait", *sizes)
    assert killer.kills["cox-server"]
    assert killer.kills["cox-agent"]

    tasks = [f"{job}.{task}" for job, size in sizes.items() for task in range(1, size + 1)]
    assert Counter((cox.dir / "ran").read_text().split()) == Counter(tasks)
    listed = {job["id"]: job["tasks"]["done"] for job in cox.json("jobs", "--all")}
    assert listed == sizes
    for job, size in sizes.items():
        if size > 1:
            lines = sorted(cox("logs", job).stdout.splitlines())
            assert lines == sorted(f"out {job}.{task}" for task in range(1, size + 1))


@pytest.mark.parametrize("seed", [4, 5])
def test_attached_input_and_output_stay_whole_through_random_kills(cox, seed):
    block = "".join(f"{number}\n" for number in range(20000))
    sent = 0
    with (cox.dir / "out").open("w") as out:
        client = cox.start("run", "cat", stdin=-1, stdout=out)
        cox.await_state(until(lambda: cox.json("jobs"))[0]["id"], "running")
        with Killer(cox, seed, kills=15) as killer:
            while killer.left:
                client.stdin.write(block)
                sent += 1
        _, errors = client.communicate(timeout=60)
    assert client.returncode == 0, errors
    assert (cox.dir / "out").read_text() == block * sent


@pytest.mark.parametrize("victims", [["server"], ["agent"], ["server", "agent"]])
def test_a_job_that_ends_while_they_are_dead_is_collected(cox, victims):
    job = cox.submit("sh", "-c", GATED)
    rank = int(cox.await_file("pid0"))
    pids = {"server": cox.server_pid(), "agent": cox.agent_pid()}
    for victim in victims:
        kill(pids[victim])
    cox.write("go", "")
    until(lambda: not alive(rank), "the rank to end")
    cox("wait", job, code=7)
    assert cox("logs", job).stdout == "before\nafter\n"
    events = map(json.loads, cox("events", job, "--json").stdout.splitlines())
    assert [event["state"] for event in events if event["kind"] == "task"] == ["running", "failed"]


@pytest.mark.slow
def test_a_sweep_finishes_with_nobody_to_restart_its_server(cox):
    cox("pool", "set", "local", "--cpus", 1)
    script = "touch started; until [ -e go ]; do sleep 0.02; done; echo $COX_TASK >> ran"
    cox.submit("--array", "1-20", "sh", "-c", script)
    until((cox.dir / "started").exists)
    kill(cox.server_pid())
    cox.write("go", "")
    until(lambda: len(cox.await_file("ran").split()) == 20, "the whole sweep")


def test_the_next_task_starts_without_the_server(cox):
    cox("pool", "set", "local", "--cpus", 1)
    job = cox.submit("--array", "0-1", "sh", "-c", GATED)
    cox.await_file("pid0")
    server = cox.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        cox.write("go", "")
        cox.await_file("pid1")
    finally:
        os.kill(server, signal.SIGCONT)
    cox("wait", job, code=7)


def sockets_of(pid):
    targets = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            targets.add(str(fd.readlink()))
    return {target for target in targets if target.startswith("socket:")}


def test_a_task_given_back_before_the_agent_is_welcomed_still_runs(cox):
    cox("pool", "set", "local", "--cpus", 1)
    job = cox.submit("--array", "0-1", "--max-failures", 2, "sh", "-c", GATED)
    cox.await_file("pid0")
    (ledger,) = cox.root.glob("cox-*/*/agent/ledger")
    agent = cox.agent_pid()
    os.kill(agent, signal.SIGSTOP)
    kill(cox.server_pid())
    server = cox.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        before = sockets_of(agent)
        os.kill(agent, signal.SIGCONT)
        until(lambda: sockets_of(agent) - before, "the agent to say what it has")
        cox.write("go", "")
        until(lambda: b"code 7" in ledger.read_bytes(), "the agent to learn of the failure")
    finally:
        os.kill(server, signal.SIGCONT)
    cox("wait", job, code=7)
    assert cox.show(job)["tasks"]["failed"] == 2


def test_a_cancel_outlives_the_server_and_the_agent(cox):
    job = cox.submit("sh", "-c", GATED)
    rank = int(cox.await_file("pid0"))
    agent = cox.agent_pid()
    os.kill(agent, signal.SIGSTOP)
    cox("cancel", "--no-wait", job)
    kill(cox.server_pid())
    kill(agent)
    cox("wait", job, code=143)
    assert cox.show(job)["state"] == "cancelled"
    assert not alive(rank)


@pytest.mark.parametrize("agent_too", [False, True])
def test_a_dead_keeper_loses_its_task_and_leaves_no_process(cox, agent_too):
    script = "setsid sh -c 'trap \"\" TERM; echo $$ > stray; exec sleep 600' & echo $$ > pid; wait"
    job = cox.submit("sh", "-c", script)
    pids = [int(cox.await_file(name)) for name in ("pid", "stray")]
    (keeper,) = cox.processes_named("cox-keeper")
    if agent_too:
        agent = cox.agent_pid()
        os.kill(agent, signal.SIGSTOP)
    kill(keeper)
    if agent_too:
        kill(agent)
    cox("wait", job, code=125)
    shown = cox.show(job)
    assert shown["state"] == "lost"
    assert "keeper" in shown["reason"]
    assert not any(alive(pid) for pid in pids)


def test_a_lost_task_is_retried_if_its_user_allowed_it(cox):
    script = '[ "$COX_ATTEMPT" = 2 ] || { echo $PPID > keeper; exec sleep 600; }'
    job = cox.submit("--retries", 1, "sh", "-c", script)
    kill(int(cox.await_file("keeper")))
    cox("wait", job)
    assert [attempt["state"] for attempt in cox.json("why", job)["attempts"]] == ["lost", "done"]


def test_after_a_reboot_what_ran_is_lost_and_what_waited_runs(cox):
    cox("pool", "set", "local", "--cpus", 1)
    running = cox.submit("sh", "-c", GATED)
    waiting = cox.submit("true")
    cox.await_file("pid0")
    pids = cox.processes()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        signal_all(pids, number)
    until(lambda: not cox.processes(), "the machine to be empty")
    (ledger,) = cox.root.glob("cox-*/*/agent/ledger")
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    ledger.write_bytes(ledger.read_bytes().replace(boot_id, b"0" * len(boot_id)))

    cox("wait", waiting)
    shown = cox.show(running)
    assert shown["state"] == "lost"
    assert "restarted" in shown["reason"]


@pytest.mark.slow
def test_a_silent_host_is_down_but_its_task_is_not_lost(cox):
    job = cox.submit("sh", "-c", GATED)
    cox.await_state(job, "running")
    agent = cox.agent_pid()
    os.kill(agent, signal.SIGSTOP)
    try:
        events = cox.start("events", "-f", "--json")
        assert any("down" in line for line in events.stdout)
        events.terminate()
        events.communicate()
        assert cox.json("hosts")[0]["state"] == "down"
        shown = cox.show(job)
        assert (shown["state"], shown["unreachable"]) == ("running", True)
    finally:
        os.kill(agent, signal.SIGCONT)
    cox.write("go", "")
    cox("wait", job, code=7)
    assert cox.json("hosts")[0]["state"] == "up"


@pytest.mark.slow
def test_a_hung_agent_is_replaced_once_it_is_killed(cox):
    agent = cox.agent_pid()
    os.kill(agent, signal.SIGSTOP)
    try:
        events = cox.start("events", "-f", "--json")
        assert any("down" in line for line in events.stdout)
        events.terminate()
        events.communicate()
    finally:
        kill(agent)
    cox("run", "true")


def test_an_agent_restarted_from_a_bound_process_keeps_the_hosts_cpus(cox):
    cpus = os.sched_getaffinity(0)
    job = cox.submit("sh", "-c", GATED)
    cox.await_file("pid0")
    (keeper,) = cox.processes_named("cox-keeper")
    for restarter in (keeper, cox.server_pid()):
        os.sched_setaffinity(restarter, {min(cpus)})
    kill(cox.agent_pid())
    assert os.sched_getaffinity(cox.agent_pid()) == cpus
    assert cox.json("hosts")[0]["cpus"] == len(cpus)
    cox("cancel", job)


def test_running_jobs_outlive_an_upgrade(cox):
    installed = cox.root / "cox"
    original = Path(cox.path).read_bytes()
    installed.write_bytes(original)
    installed.chmod(0o755)
    cox.path = str(installed)
    job = cox.submit("sh", "-c", GATED.replace("exit 7", "cox status upgraded"))
    cox.await_file("pid0")
    installed.unlink()
    installed.write_bytes(original)
    installed.chmod(0o755)
    agent = cox.agent_pid()
    cox("server", "stop")
    kill(agent)
    cox.write("go", "")
    cox("wait", job)
    assert cox.show(job)["status"] == "upgraded"


def test_many_first_commands_start_one_server(cox):
    clients = [cox.start("submit", "true") for _ in range(12)]
    ids = sorted(int(client.communicate(timeout=60)[0]) for client in clients)
    assert ids == list(range(1, 13))
    cox("wait", *ids)
    until(lambda: len(cox.processes_named("cox-server")) == 1, "the spare servers to leave")


def test_the_server_keeps_nothing_of_its_first_client(cox):
    with (cox.dir / "held").open("w") as held:
        cox("jobs", env={"SECRET": "hunter2"}, pass_fds=[held.fileno()])
    for pid in (cox.server_pid(), cox.agent_pid()):
        process = Path(f"/proc/{pid}")
        assert b"hunter2" not in (process / "environ").read_bytes()
        assert (process / "cwd").resolve() == Path("/")
        assert cox.dir / "held" not in [fd.resolve() for fd in (process / "fd").iterdir()]
