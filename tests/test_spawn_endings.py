"""Contexts that end, or go on, by the less usual ways."""

import json

from harness import until
from test_spawn import GATE, await_states, states


def test_a_tree_is_cancelled_after_an_interrupt_and_then_retried(cox):
    cox("pool", "set", "local", "--cpus", 3)
    cox.write("deaf", f"#!/bin/sh\ntrap '' INT; echo >up$COX_TASK; {GATE}; cox spawn true", 0o755)
    job = cox.submit("--wrap", "cox spawn ./deaf; cox spawn ./deaf")
    cox.await_file("up1")
    cox.await_file("up2")
    await_states(cox, job, "done", "running", "running")
    assert cox.api("POST", "/jobs/1/signal", {"signal": "INT", "interrupt": True})[0] == 200
    cox("cancel", job)
    assert states(cox, job) == ["done", "cancelled", "cancelled"]

    # With no first task to run again, a spawned one can be, and may spawn.
    assert "retried by its id" in cox("retry", job, code=1).stderr
    cox.write("go", "")
    cox("retry", "1.2")
    cox("wait", job)
    assert states(cox, job) == ["done", "cancelled", "done", "done"]

    job = cox.submit("--wrap", "cox spawn sleep 600; cox wait")
    until(lambda: len(states(cox, job)) == 2, "the child")
    cox("cancel", job)
    assert "`cox retry 2` starts it afresh" in cox("retry", "2.1", code=1).stderr


def test_a_retried_child_is_waited_for_again_and_a_lost_directory_is_refused(cox):
    script = """cox spawn sh -c '[ $COX_ATTEMPT = 2 ]'; cox spawn true; cox spawn true
        cox wait; cox wait --any; echo "none $?"
        cox retry 1.1 >/dev/null; cox wait --any; cox wait --any; echo "none $?"
        mkdir gone; cd gone; rmdir ../gone; cox spawn true; echo "refused $?"
    """
    lines = cox("run", "sh", "-c", script).stdout.splitlines()
    assert lines == ["1.1", "1.2", "1.3", "none 127", "1.1", "none 127", "refused 125"]


def test_a_wait_under_timeout_is_no_deadlock(cox):
    script = "cox spawn cox recv >/dev/null; timeout 1.5 cox wait; cox send 1 hi; cox wait"
    assert cox("run", "sh", "-c", script).stdout == "hi"


def test_a_sibling_waited_for_inside_has_every_field_that_it_has_outside(cox):
    script = '[ $COX_TASK = 1 ] || cox wait --json "$COX_JOB.1" >inside'
    cox("wait", cox.submit("--array", "1-2", "--wrap", script))
    (inside,), (outside,) = json.loads(cox.await_file("inside")), cox.json("wait", "1.1")
    assert outside.keys() <= inside.keys()
    for key in ("id", "task", "name", "state", "reason", "exit_code", "workdir", "hosts"):
        assert inside[key] == outside[key], key
