"""A change lands on every rank of several hosts at one step, or on none, whatever dies."""

import os
import random
import signal
from pathlib import Path

import pytest

from harness import BUILD, until
from test_steering import COUNTER, await_offer, finish, logs, refusal, steer

WIDE = ("-p", "lab", "-N", 2, "-n", 3)


@pytest.fixture
def hosts(lab):
    lab.up(2).add_pool()
    return lab


def test_a_pipeline_whose_ranks_are_far_apart_and_blocked_in_mpi(cox, hosts):
    program = BUILD / "tests/mpi-pipeline"
    job = cox.submit(*WIDE, program)
    until(lambda: steer(cox, job)["step"] == 200)
    late = until(lambda: "201" in (text := refusal(cox, job, "gain=2", "--timeout", "1s")) and text)
    assert "it will be applied at step 201; the slowest rank is at step 0" in late
    cox.write("go", "")
    cox("wait", job)
    early, rest = sum(range(201)), sum(range(201, 400))
    result = sorted(cox("logs", job).stdout.splitlines())
    assert result == [
        line
        for rank in range(3)
        for line in (f"{rank} changed at 201", f"{rank} sum {early + rest * 2 ** (rank + 1)}")
    ]
    assert sorted(cox("run", *WIDE, "--replay", job, program).stdout.splitlines()) == result


def test_a_silent_host_fails_the_steer_and_the_job_goes_on(cox, hosts):
    job = cox.submit(*WIDE, COUNTER)
    steer(cox, job, "n=4")
    ranks = cox.api("GET", f"/jobs/{job}/usage")[1]["ranks"]
    keeper = int(Path(f"/proc/{ranks[-1]['pid']}/stat").read_text().split()[3])
    os.kill(keeper, signal.SIGSTOP)
    try:
        silent = f"nothing was changed, since {ranks[-1]['host']} did not answer within 2 s"
        assert silent in refusal(cox, job, "n=5")
        step = steer(cox, job)["step"]
        until(lambda: steer(cox, job)["step"] > step + 1, "the ranks to go on")
    finally:
        os.kill(keeper, signal.SIGCONT)
    finish(cox, job)
    assert {line.split()[2] for log in logs(cox) for line in log} == {"4"}


def test_a_pause_is_still_explained_after_a_host_was_out_of_touch(cox, hosts):
    job = cox.submit(*WIDE, "--paused", COUNTER)
    await_offer(cox, job, state="paused")
    member = cox.api("GET", f"/jobs/{job}/usage")[1]["ranks"][-1]["host"]
    agent = cox.agent_pid(member)
    os.kill(agent, signal.SIGKILL)
    until(lambda: cox.agent_pid(member) != agent, "another agent")
    until(lambda: cox("steer", job, "n=4", code=None).returncode == 0, "the hosts to rejoin")
    until(lambda: "paused at step 1" in cox("why", job).stdout, "the pause to be explained")


@pytest.mark.slow
def test_a_steer_reaches_all_ranks_or_none_whoever_is_killed(cox, hosts):
    job = cox.submit(*WIDE, COUNTER)
    await_offer(cox, job, state="running")
    steer(cox, job, "big=0")
    chance = random.Random(5)
    told = {}
    for turn, victim in enumerate(["server", "node1", "node2", "client"] * 2):
        pid = (
            cox.server_pid() if victim == "server" else victim != "client" and cox.agent_pid(victim)
        )
        values = range(1 + 10 * turn, 7 + 10 * turn)
        clients = [cox.start("steer", job, f"big={value}") for value in values]
        clients[chance.randrange(2)].wait()
        for target in [pid] if pid else [each.pid for each in clients if each.poll() is None]:
            os.kill(target, signal.SIGKILL)
        for value, client in zip(values, clients, strict=True):
            out, err = client.communicate()
            assert client.returncode in (0, -signal.SIGKILL) or "nothing was changed" in err, err
            if client.returncode >= 0:
                told[value] = int(out.split()[-1]) if out else None
        until(lambda: cox("steer", job, "n=3", code=None).returncode == 0)
    result = finish(cox, job)

    taken = logs(cox)
    assert taken[0] == taken[1] == taken[2]
    journal = [entry for entry in steer(cox, job, "--journal") if "big" in entry["set"]]
    steps = {entry["set"]["big"]: entry["step"] for entry in journal}
    assert len(steps) == len(journal), "a steer was applied twice"
    assert {entry["state"] for entry in journal} == {"applied"}
    assert {value: steps.get(value) for value in told} == told
    assert sorted(cox("run", *WIDE, "--replay", job, COUNTER).stdout.splitlines()) == result
