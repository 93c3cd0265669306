"""`cox param`, `cox step` and `cox series`."""

import os
import signal

from harness import until

SCRIPT = """#!/bin/sh
cox param mode sor --choices 'jacobi|sor' >/dev/null & cox param n 3 >/dev/null & wait
while [ "$(cox param stop false)" = false ]; do
    x=$(cox param x 1.50 --min 0 --max 2 --describe 'how far')
    cox series x "$x" --reduce sum
    echo "$x $(cox param label 'a b') $(cox param mode)" >>"$1.$COX_RANK"
    cox step
done
"""


def test_outside_a_job_a_script_gets_its_defaults(cox):
    assert cox("param", "x", "1.50", "--min", "-2").stdout == "1.50\n"
    assert cox.json("param", "x", "1e-6") == 1e-6
    assert cox.json("param", "x", "12", "--type", "text") == "12"
    assert cox("step").stdout + cox("series", "x", "nan").stdout == ""
    for words, said in [
        (["param", "x", "3", "--max", "2"], "x cannot be '3'"),
        (["param", "x", "c", "--choices", "a|b"], "x cannot be 'c'"),
        (["param", "x", "a", "--min", "0"], "x cannot be 'a'"),
        (["param", "x"], "needs its value"),
        (["param", "a b", "1"], "is no name"),
        (["series", "x", "1 m"], "not a number"),
        (["series", "x", "1", "--reduce", "all"], "--reduce is"),
    ]:
        assert said in cox(*words, code=2).stderr
    assert not cox.home.exists()
    assert not cox.processes()


def test_scripts_are_steered_at_one_step_and_replayed(cox):
    cox.write("loop", SCRIPT, 0o755)
    ranks = ("-n", 2, "--oversubscribe", "--each-rank")
    job = cox.submit(*ranks, "--paused", "./loop", "first")
    offer = until(lambda: (offer := cox.json("steer", job))["state"] == "paused" and offer)
    params = {param["name"]: param for param in offer["params"]}
    types = {name: param["type"] for name, param in params.items()}
    assert types == {"mode": "choice", "n": "int", "stop": "bool", "x": "double", "label": "text"}
    assert params["x"]["help"] == "how far"
    assert "from 0 to 2" in cox("steer", job, "x=3", code=1).stderr

    for pid in cox.processes_named("cox-stand-in"):
        os.kill(pid, signal.SIGTERM)  # as a signal to the rank's process group would
    cox("steer", job, "step", 2)
    landed = cox.json("steer", job, "x=0.25", "label=$(rm *); é", "mode=jacobi")["step"]
    cox("steer", job, "step", 2)
    cox("steer", job, "stop=true")
    cox("steer", job, "resume")
    cox("wait", job)
    expected = "1.50 a b sor\n" * landed + "0.25 $(rm *); é jacobi\n" * 2
    (series,) = cox.api("GET", f"/jobs/{job}/live")[1]["series"]
    assert series["value"] == [3] * landed + [0.5] * 2

    cox("run", *ranks, "--replay", job, "./loop", "again")
    for name in ("first.0", "first.1", "again.0", "again.1"):
        assert (cox.dir / name).read_text() == expected
    assert not cox.processes_named("cox-stand-in")


def test_a_stand_in_ends_with_its_rank_and_can_give_up_its_seat(cox):
    script = """
        cox run -n 2 --oversubscribe sh -c 'cox param a 1'
        cox param b 2
        cox run sh -c 'cox param c 3'
        cox step --finish
        cox run sh -c 'cox param d 4; cox param e'
    """
    done = cox("run", "-c", 2, "--oversubscribe", "sh", "-c", script, code=1)
    assert done.stdout.split() == ["1", "1", "2", "3", "4"]
    assert done.stderr.count("this script cannot be steered") == 1, done.stderr
    assert "there is no parameter 'e' yet" in done.stderr

    job = cox.submit("--paused", "sh", "-c", "cox step")
    until(lambda: cox.json("steer", job)["state"] == "paused")
    cox("cancel", job)
    until(lambda: not cox.processes_named("cox-stand-in"), "the paused stand-in to end", timeout=8)
