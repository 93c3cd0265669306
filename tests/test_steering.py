"""Steering a program on one host: what it offers, what is refused, pauses and replays."""

import json
import subprocess

from harness import BUILD, until

COUNTER = BUILD / "tests/steered_counter"


def start(cox, *words, ranks=3):
    return cox.submit("-n", ranks, "--oversubscribe", *words)


def steer(cox, job, *words):
    return cox.json("steer", job, *words)


def refusal(cox, job, *words, code=1):
    return cox("steer", job, *words, code=code).stderr


def await_offer(cox, job, **fields):
    def matches():
        offer = steer(cox, job)
        return fields.items() <= offer.items() and offer

    return until(matches, f"an offer with {fields}")


def logs(cox, ranks=3):
    """What each rank has logged since the last call."""
    paths = [cox.dir / f"log.{rank}" for rank in range(ranks)]
    until(lambda: all(path.exists() for path in paths), "every rank's log")
    texts = [path.read_text().splitlines() for path in paths]
    for path in paths:
        path.unlink()
    return texts


def finish(cox, job):
    steer(cox, job, "stop=true")
    cox("wait", job)
    return sorted(cox("logs", job).stdout.splitlines())


def test_the_same_binary_runs_outside_coxswain(cox):
    alone = subprocess.run([COUNTER, "3"], capture_output=True, text=True, env={}, check=True)
    assert (alone.stdout.split()[:3], alone.stderr) == (["0/1", "0", "3"], "")
    assert cox("run", COUNTER, 3).stdout == alone.stdout.replace("0/1 0", "0/1 1")


def test_an_idle_step_makes_no_system_call(cox):
    assert cox("run", COUNTER, "silent").stdout == ""


def test_a_steered_run_is_replayed_exactly(cox):
    job = start(cox, COUNTER, "fork")
    changes = ("x=0.30000000000000004", "big=9007199254740993", "mode=sor", "label=a=é")
    first = steer(cox, job, *changes)
    assert first["state"] == "applied"
    assert first["step"] < 100_000, "a forked child's steps were counted"
    marked = cox("steer", job, "mark", "ids=1,5-9", "cells=0,0,0.5,1", "force=-2", "--ranks", "0-1")
    applied, reply = marked.stdout.splitlines()
    assert reply == "0-1: 6 ids to 9, 1 cells to 0.5, -2 up"
    assert "rank 1: not today" in refusal(cox, job, "balk")
    steer(cox, job, "n=7", "--ranks", "2")
    listing = cox("steer", job).stdout
    assert "a number from 0.1 to 1.9" in listing
    assert "how far to go" in listing
    assert "3; 7 on 2" in listing
    result = finish(cox, job)

    taken = logs(cox)
    assert {log[0] for log in taken} == {
        f"{first['step']} 0.30000000000000004 3 9007199254740993 1 a=é"
    }
    assert applied == f"applied at step {taken[0][1].split()[0]}"
    journal = steer(cox, job, "--journal")
    assert [entry["state"] for entry in journal] == [*["applied"] * 2, "failed", *["applied"] * 2]
    assert all(entry["who"] and entry["time"] > 1e9 for entry in journal)
    events = cox("events", job).stdout
    assert f"n=7 on rank 2 at step {journal[3]['step']}, by {journal[3]['who']}" in events
    assert "it is done" in refusal(cox, job, "x=1")

    again = cox("run", "-n", 3, "--oversubscribe", "--replay", job, COUNTER, "fork")
    assert sorted(again.stdout.splitlines()) == result
    assert logs(cox) == taken
    assert [(entry["step"], entry["replayed"]) for entry in steer(cox, "last", "--journal")] == [
        (entry["step"], True) for entry in journal
    ]
    assert "did not call cox_init" in cox("run", "--replay", job, "true").stderr
    assert "--replay: there is no job '99'" in cox("run", "--replay", 99, "true", code=125).stderr


def test_a_wrong_steer_reaches_no_rank(cox):
    job = start(cox, "--paused", COUNTER)
    await_offer(cox, job, state="paused")
    for words, cause in (
        (["n=2", "x=2"], "x cannot be '2': it takes a number from 0.1 to 1.9"),
        (["n=2.5"], "a whole number from 1 to 10"),
        (["label=12345678"], "text of up to 7 bytes"),
        (["mode=fast"], "one of jacobi, sor"),
        (["lable=a"], "did you mean 'label'?"),
        (["x"], "write x=VALUE"),
        (["mark"], "force must be given"),
        (["mark", "force=1", "ids=100"], "each from 0 to 99"),
        (["x=1", "--ranks", "3"], "there is no rank 3"),
        (["balk", "--ranks", "0"], "on all ranks together"),
        (["pause", "--ranks", "0"], "only parameters and actions"),
    ):
        assert cause in refusal(cox, job, *words)
    assert "is not NAME=VALUE" in refusal(cox, job, "x=1", "n", code=2)
    for body in ({}, {"set": {"x": [1]}}, {"set": {"x": 1}, "control": "pause"}, {"wait": "1"}):
        assert cox.api("POST", f"/jobs/{job}/steer", body)[0] == 400
    assert steer(cox, job, "--journal") == []
    assert not list(cox.dir.glob("log.*"))
    cox("cancel", job)
    assert len(cox("logs", job).stdout.splitlines()) == 3, "the paused ranks did not see SIGTERM"
    sweep = cox.submit("--array", "4-5", "--hold", COUNTER)
    assert f"as in {sweep}.4" in refusal(cox, sweep, "x=1")
    assert "it is held" in refusal(cox, f"{sweep}.4", "x=1")


def test_pause_step_and_resume(cox):
    job = start(cox, "--paused", COUNTER)
    connection = cox.connect()
    headers = {"Authorization": f"Bearer {cox.token()}"}
    connection.request("GET", f"/api/v1/jobs/{job}/steering?follow=1", headers=headers)
    offers = (json.loads(line) for line in connection.getresponse() if line.strip())
    assert next(offer for offer in offers if offer["state"] == "paused")["step"] == 1
    until(lambda: f"paused at step 1 until `cox steer {job} resume`" in cox("why", job).stdout)

    assert cox("steer", job, "n=5").stdout == "applied at step 1\n"
    assert cox("steer", job, "step").stdout == "paused at step 2\n"
    assert cox("steer", job, "step", 10).stdout == "paused at step 12\n"
    assert cox("steer", job, "pause").stdout == "paused at step 12\n"
    once = {"action": "mark", "args": {"force": 1}, "request_id": "a"}
    answers = [cox.api("POST", f"/jobs/{job}/steer", once)[1] for _ in range(2)]
    assert answers[0] == answers[1]
    assert len(answers[0]["replies"]) == 3
    assert cox("steer", job, "start").stdout == "resumed from step 12\n"
    assert cox("steer", job, "resume").stdout == "it is not paused\n"

    promise = cox.start("steer", job, "promise")
    assert "step" in promise.stderr.readline()
    cox.write("answer", "")
    assert promise.communicate()[0].endswith("0-2: kept\n")
    assert "promise" not in cox("steer", job, "--journal").stdout

    step = steer(cox, job, "pause")["step"]
    assert await_offer(cox, job, state="paused")["lowest_step"] == step > 12
    assert steer(cox, job, "stop=1")["step"] == step
    steer(cox, job, "resume")
    assert [offer["state"] for offer in offers][-1] == "ended"
    connection.close()
    assert {line.split()[2] for line in cox("logs", job).stdout.splitlines()} == {str(step)}
    assert cox.api("POST", f"/jobs/{job}/steer", once)[1]["step"] == 12
    assert [line.split()[0] for line in logs(cox)[2][:2]] == ["1", "12"]


def test_ranks_that_differ_are_reported(cox):
    job = start(cox, COUNTER, "missing")
    problems = until(lambda: len(found := steer(cox, job)["problems"]) == 3 and sorted(found))
    assert "'no name' is no name" in problems[0]
    assert "'typo' is not offered: argument 'force': 'real' is not a type" in problems[1]
    assert problems[2].startswith("rank 2 has not registered 'n'")
    assert problems[2] in refusal(cox, job, "n=4")
    assert steer(cox, job, "n=4", "--ranks", "0,1")["state"] == "applied"
    finish(cox, job)
    assert problems[2] in cox("events", job).stdout

    done = cox("run", "-n", 2, "--oversubscribe", COUNTER, "range", 2)
    assert "'x' with another type or range" in done.stderr


def test_ranks_that_do_not_step(cox):
    passive, absent, early = (
        start(cox, "-D", cox.write(f"{quirk}/.keep", "").parent, COUNTER, quirk, ranks=2)
        for quirk in ("passive", "absent", "early")
    )
    assert steer(cox, passive, "pause")["state"] == "applied"
    assert "rank 1 has opted out" in refusal(cox, passive, "x=1", "--ranks", 1)
    assert "rank 0 ended while taking it" in refusal(cox, passive, "crash")
    cox.await_state(absent, "running")  # once the first has given its CPUs back
    assert "rank 1 has not called cox_init" in refusal(cox, absent, "x=1")
    cox("cancel", absent)
    until(lambda: cox("logs", early).stdout)
    until(lambda: "rank 1 has finished" in refusal(cox, early, "x=1"))


def test_nonsense_in_shared_memory_leaves_the_keeper_alive(cox):
    job = start(cox, COUNTER, "scribble", ranks=1)
    until(lambda: "scribbled" in cox("logs", job).stdout)
    assert 0 <= steer(cox, job)["step"] <= 2**53
    assert steer(cox, job, "x=1", "--no-wait")["state"] == "pending"
    cox.write("go", "")
    cox("wait", job)


def test_a_script_steers_its_programs_in_turn(cox):
    lines = f"mpirun -n 2 {COUNTER}\n{COUNTER} &\nuntil [ -e go ]; do sleep 0.01; done\n"
    script = cox.write("job.sh", f"#!/bin/sh\n{lines}{COUNTER} 1\nwait\n")
    job = start(cox, script, ranks=2)
    steer(cox, job, "stop=on")
    await_offer(cox, job, launch=2, ranks=1, state="running")
    cox.write("go", "")
    until(lambda: "0/1 0 1 " in cox("logs", job).stdout)
    assert "a second program runs unsteered" in cox("steer", job).stderr
    result = finish(cox, job)
    assert [entry["launch"] for entry in steer(cox, job, "--journal")] == [1, 2]

    script.write_text(f"#!/bin/sh\nmpirun -n 2 {COUNTER}\n{COUNTER}\n")
    again = cox("run", "-n", 2, "--oversubscribe", "--once", "--replay", job, script)
    assert sorted(again.stdout.splitlines()) == [line for line in result if "0/1 0" not in line]
