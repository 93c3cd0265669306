"""Steering where ranks are uneven, replies are late, and programs follow one another."""

import os
import signal
from contextlib import closing
from pathlib import Path

from harness import until
from test_steering import COUNTER, await_offer, finish, logs, start, steer


def test_a_pause_cuts_a_long_count_of_steps_short(cox):
    job = start(cox, "--paused", COUNTER, ranks=2)
    await_offer(cox, job, state="paused")
    steer(cox, job, "step", 1_000_000, "--no-wait")
    step = steer(cox, job, "pause", "--timeout", "20s")["step"]
    assert step < 100_000
    assert [entry["state"] for entry in steer(cox, job, "--journal")] == ["missed", "applied"]
    assert steer(cox, job, "step")["step"] == step + 1


def test_the_lowest_step_counts_ranks_that_have_yet_to_join(cox):
    job = start(cox, COUNTER, "absent", ranks=2)
    assert until(lambda: (offer := steer(cox, job))["step"] > 1 and offer)["lowest_step"] == 0


def test_a_pause_that_some_ranks_never_come_to_is_explained(cox):
    early = start(cox, "--paused", COUNTER, "early", ranks=2)
    await_offer(cox, early, state="paused")
    assert cox("steer", early, "step", 5).stdout == "paused at step 6\n"
    await_offer(cox, early, state="paused", step=6)
    until(lambda: f"step 6 until `cox steer {early} resume`" in cox("why", early).stdout)
    cox("cancel", early)
    absent = start(cox, "--paused", COUNTER, "absent", ranks=2)
    until(lambda: f"step 1 until `cox steer {absent} resume`" in cox("why", absent).stdout)


def test_a_late_reply_outlasts_other_steers_and_one_that_never_comes_is_a_failure(cox):
    job = start(cox, "--paused", COUNTER, ranks=1)
    await_offer(cox, job, state="paused")
    promise = cox.start("steer", job, "promise")
    assert "the reply is to come" in promise.stderr.readline()
    headers = {"Authorization": f"Bearer {cox.token()}"}
    with closing(cox.connect()) as connection:
        for _ in range(300):
            connection.request("POST", f"/api/v1/jobs/{job}/steer", '{"set": {"n": 4}}', headers)
            assert b"applied" in connection.getresponse().read()
    answer = cox.write("answer", "")
    steer(cox, job, "step")
    assert promise.communicate()[0].endswith("0: kept\n")

    answer.unlink()
    promise = cox.start("steer", job, "promise")
    assert "the reply is to come" in promise.stderr.readline()
    cox("cancel", job)
    said = promise.communicate()[1]  # the second, if it asks again only after the end
    assert "rank 0: it ended without its reply" in said or "it is cancelled" in said
    assert promise.returncode == 1


def test_what_a_replay_leaves_out_or_cannot_make(cox):
    job = start(cox, COUNTER, ranks=2)
    cox.write("answer", "")
    steer(cox, job, "promise")
    step = steer(cox, job, "n=7", "--ranks", 1)["step"]
    finish(cox, job)
    taken = logs(cox, 2)
    assert [len(log) for log in taken] == [1, 2], "cox_step counted a read-only call"
    fewer = cox("run", "--replay", job, COUNTER).stderr
    assert f"n=7 on rank 1 at step {step}: this run has no such rank that steps" in fewer


def test_a_rank_that_is_a_program_ahead_waits_for_the_others(cox):
    late = 'if [ "$COX_RANK" = 1 ]; then until [ -e go ]; do sleep 0.01; done; sleep 0.3; fi'
    job = start(cox, "sh", "-c", f"{late}; {COUNTER} 1; touch go; exec {COUNTER}", ranks=2)
    until(lambda: (offer := steer(cox, job))["launch"] == 2 and offer["lowest_step"] > 3)
    assert steer(cox, job, "stop=on")["launch"] == 2
    cox("wait", job)


def test_paused_holds_the_first_program_that_steps(cox):
    job = start(cox, "--paused", "sh", "-c", f"{COUNTER} passive; exec {COUNTER}", ranks=1)
    assert until(lambda: (o := steer(cox, job))["launch"] == 2 and o["step"])
    await_offer(cox, job, state="paused", step=1)
    assert "--paused did nothing" in cox("run", "--paused", COUNTER, "passive").stderr


def test_the_listing_follows_the_order_of_changes_and_not_of_answers(cox):
    job = start(cox, COUNTER, "tardy", ranks=2)
    until(lambda: steer(cox, job)["step"] > 0)
    until(lambda: cox("steer", job, "n=4", "--no-wait", code=None).returncode == 0)
    steer(cox, job, "n=5", "--ranks", 0)
    cox.write("go", "")
    steer(cox, job, "x=1")
    assert "4; 5 on 0" in cox("steer", job).stdout


def test_a_change_whose_keeper_dies_does_not_stay_pending(cox):
    job = start(cox, COUNTER, "tardy", ranks=2)
    until(lambda: steer(cox, job)["step"] > 0)
    until(lambda: cox("steer", job, "n=4", "--no-wait", code=None).returncode == 0)
    client = cox.start("steer", job, "n=5")
    assert "it will be applied" in client.stderr.readline()
    rank = cox.api("GET", f"/jobs/{job}/usage")[1]["ranks"][0]["pid"]
    os.kill(int(Path(f"/proc/{rank}/stat").read_text().split()[3]), signal.SIGKILL)
    assert "before every rank had answered" in client.communicate()[1]
    assert client.returncode == 1
    assert [entry["state"] for entry in steer(cox, job, "--journal")] == ["failed"] * 2
