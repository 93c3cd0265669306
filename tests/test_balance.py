"""Load balancing by moving objects, and the two demos."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import BUILD, until

OBJECTS = BUILD / "tests/steered_objects"
JACOBI = BUILD / "examples/jacobi"
MD = BUILD / "examples/md"
MIB = 1 << 20


def offer(cox, job):
    status, reply = cox.api("GET", f"/jobs/{job}/steering")
    return reply if status == 200 else {}


def steer(cox, job, **request):
    status, entry = cox.api("POST", f"/jobs/{job}/steer", request)
    assert status == 200, entry
    return entry


def start(cox, *args, ranks=3):
    job = cox.submit("-n", ranks, "--oversubscribe", *args)
    until(lambda: offer(cox, job).get("lowest_step", 0) > 10, "every rank to be under way")
    return job


def change(cox, job, **settings):
    for name, value in settings.items():
        steer(cox, job, action="set", args={"name": name, "value": value})


def agreed_owners(censuses):
    """Every object is on exactly one rank, and all that take objects know which."""
    owners = max(census["owners"] for census in censuses)
    for census in censuses:
        assert census["owners"] in (owners, [])
        assert census["here"] == [id for id, rank in enumerate(owners) if rank == census["rank"]]
    assert set(owners) <= {census["rank"] for census in censuses}
    return owners


def owners(cox, job):
    replies = steer(cox, job, action="census")["replies"]
    return agreed_owners([json.loads(reply["text"]) for reply in replies])


def final_owners(cox, job):
    cox("wait", job)
    return agreed_owners([json.loads(line) for line in cox("logs", job).stdout.splitlines()])


def await_loads(cox, job, milliseconds):
    wanted = [ms and pytest.approx(ms / 1000, rel=0.001) for ms in milliseconds]
    until(lambda: offer(cox, job).get("balance", {}).get("loads") == wanted, "those loads")


def journal(cox, job):
    return cox.api("GET", f"/jobs/{job}/journal")[1]


def balances(cox, job):
    return [entry for entry in journal(cox, job) if "moves" in entry]


def test_objects_move_and_a_replay_moves_the_same(cox):
    job = start(cox, OBJECTS, "aloof=2", ranks=4)
    await_loads(cox, job, [12, 0, None, 0])
    assert re.fullmatch(
        r"RANK +OBJECTS +MS A STEP *\n +0 +12 +12.000 +#{40}\n +1 +0 +0.000 *\n +3 +0 +0.000 *\n"
        r"The busiest rank is 200% above the mean. It is balanced only when asked.\n",
        cox("balance", job, "--show").stdout,
    )
    assert re.fullmatch(
        r"At step \d+, 8 of 12 objects moved \(\d+ B\). The busiest rank was 200% above the mean, "
        r"and should now be 0% above it.\n",
        cox("balance", job).stdout,
    )
    assert sorted(owners(cox, job)) == [0] * 4 + [1] * 4 + [3] * 4
    assert "nothing moved" in cox("balance", job, "--strategy", "gentle").stdout

    before = owners(cox, job)
    change(cox, job, heavy=3)
    await_loads(cox, job, [None if r == 2 else 4 + 3 * before[:3].count(r) for r in range(4)])
    entry = cox.json("balance", job)
    assert entry["balance"] == {"strategy": "greedy"}
    for move in entry["moves"]:
        for id in move["objects"]:
            assert before[id] == move["from"]
            before[id] = move["to"]
    assert owners(cox, job) == before
    await_loads(cox, job, [7, 7, None, 7])
    shown = cox.json("balance", job, "--show")
    assert (shown["objects"], shown["last"]["step"]) == ([4, 4, None, 4], entry["step"])

    for wrong, code, complaint in (
        (("--strategy", "best"), 1, "gentle or greedy"),
        (("--auto", "1%"), 1, "from 5% to"),
        (("--auto", "0.2"), 2, "such as 20%"),
        (("--auto", "20%", "--show"), 2, "alone"),
    ):
        assert complaint in cox("balance", job, *wrong, code=code).stderr
    assert cox.api("POST", f"/jobs/{job}/steer", {"balance": {"fast": 1}})[0] == 400
    change(cox, job, stop=1)
    assert final_owners(cox, job) == before

    # Other costs, which would give another plan.
    again = cox.submit("-n", 4, "--oversubscribe", "--replay", job, OBJECTS, "aloof=2", "heavy=9")
    assert final_owners(cox, again) == before
    moves = [[(e["step"], e["moves"]) for e in balances(cox, each)] for each in (job, again)]
    assert moves[0] == moves[1]

    changed = cox.submit("-n", 4, "--oversubscribe", "--replay", job, OBJECTS, "aloof=1")
    assert 1 not in final_owners(cox, changed)
    assert "to rank 1 as it did before, because that takes" in balances(cox, changed)[0]["reason"]


def test_no_failure_loses_or_doubles_an_object(cox):
    job = start(cox, OBJECTS, "count=48", f"big={MIB // 2}", "bad_pack=0", "bad_unpack=1", ranks=4)
    failed = cox("balance", job, "--strategy", "greedy", code=1)
    assert re.search(r"object \d+ stays on rank 0.*failed to (un)?pack it; \d+ more", failed.stderr)
    placed = owners(cox, job)
    assert not any(rank for id, rank in enumerate(placed) if id % 4 < 2)
    assert f"{sum(map(bool, placed))} of 48 objects moved" in failed.stdout and any(placed)
    change(cox, job, stop=1)

    job = start(cox, OBJECTS, "count=48", f"big={4 * MIB}", "deserter=1")
    assert "rank 1 left while objects moved" in cox("balance", job, code=1).stderr
    assert 1 not in final_owners(cox, job)

    job = start(cox, OBJECTS, "twin=7")
    refused = cox("balance", job, code=1)
    assert "nothing was moved: ranks 0 and 1 both have an object 7" in refused.stderr
    assert "object 0 is added twice" in str(offer(cox, job)["problems"])
    change(cox, job, stop=1)

    job = start(cox, OBJECTS, "aloof=0", ranks=1)
    assert "no objects that can move" in cox("balance", job, code=1).stderr
    assert "no objects that can move" in cox("balance", job, "--show", code=1).stderr


def test_it_balances_by_itself_and_a_replay_does_not(cox):
    job = start(cox, OBJECTS, "above=20")
    [first] = until(lambda: balances(cox, job), "a balance")
    assert (first["who"], first["moved"]) == ("automatic", 8)

    placed = owners(cox, job)
    assert "automatically above 900%" in cox("balance", job, "--auto", "900%").stdout
    change(cox, job, heavy=2)
    await_loads(cox, job, [4 + 3 * placed[:2].count(rank) for rank in range(3)])
    assert cox.json("balance", job, "--auto", "off")["moved"] == 0
    assert cox.json("balance", job, "--auto", "10%")["moved"] > 0
    shown = offer(cox, job)["balance"]
    assert (shown["threshold"], shown["strategy"]) == (0.1, "gentle")
    change(cox, job, stop=1)
    cox("wait", job)
    assert len(balances(cox, job)) == 4
    assert "balance --auto off (0 of 12 objects moved)" in cox("steer", job, "--journal").stdout

    unbalanced = start(cox, OBJECTS)
    change(cox, unbalanced, heavy=1)
    cox("cancel", unbalanced)
    cox("wait", unbalanced, code=None)
    again = start(cox, "--replay", unbalanced, OBJECTS, "above=20")
    assert offer(cox, again)["balance"]["threshold"] == 0
    assert "no automatic ones" in cox("balance", again, "--auto", "20%", code=1).stderr


def test_only_cpu_time_is_counted(cox):
    """Object 0 also sleeps, for many times as long as all of them work."""
    job = start(cox, OBJECTS, "burn=1", "count=40", ranks=2)
    assert 12 <= cox.json("balance", job)["moved"] <= 28


def test_large_objects_cross_hosts_while_agents_and_the_server_die(cox, lab):
    lab.up(3).add_pool()
    job = start(cox, "-p", "lab", "-N", 3, OBJECTS, "count=24", f"big={6 * MIB}", ranks=4)
    cox("balance", job, "--strategy", "gentle")
    change(cox, job, heavy=12, stall=1)
    placed = owners(cox, job)
    await_loads(cox, job, [6 + 3 * placed[:12].count(rank) for rank in range(4)])
    with cox.start("balance", job, "--strategy", "greedy") as command:
        cox.await_file("stalled")
        for pid in [command.pid, *map(cox.agent_pid, lab.names), cox.server_pid()]:
            os.kill(pid, signal.SIGKILL)
    cox.write("go", "")
    await_loads(cox, job, [15] * 4)
    assert owners(cox, job) != placed
    entry = until(lambda: balances(cox, job)[1:], "the journal to come home")[0]
    assert entry["bytes"] > 6 * MIB and "reason" not in entry


def test_very_many_objects_move_by_instalments(cox):
    job = start(cox, OBJECTS, "count=210000", ranks=2)
    first, second = cox.json("balance", job), cox.json("balance", job)
    assert 90000 < first["moved"] <= 100000 < first["moved"] + second["moved"]
    assert second["imbalance_after"] <= 0.021


def test_outside_coxswain_objects_stay():
    done = subprocess.run([OBJECTS], capture_output=True, check=True, env={})
    assert json.loads(done.stdout)["here"] == list(range(12))


@pytest.mark.namespaces
def test_jacobi_has_one_result_wherever_its_cells_are(cox, net):
    net.add_hosts(2)
    net.add_pool()
    shutil.copy(JACOBI, cox.dir)
    jacobi = ("./jacobi", "--points", 8)
    job = start(cox, "-p", "lab", "-N", 2, *jacobi, "--pause-ms", 5)
    assert "refined 8 cells" in cox("steer", job, "refine", "cells=0,0,0.5,0.25").stdout
    refined = steer(cox, job, action="refine", args={"cells": [[0.1, 0.1, 0.3, 0.2]]})
    until(lambda: offer(cox, job)["lowest_step"] > refined["step"] + 10, "the cells to be timed")
    assert cox.json("balance", job, "--strategy", "greedy")["moved"] > 0
    steer(cox, job, set={"heat": 300})
    steer(cox, job, set={"steps": 1})
    cox("wait", job)
    result = cox("logs", job).stdout
    steps = re.fullmatch(r"checksum [0-9a-f]{16} after (\d+) steps\n", result)[1]

    # On one rank, where none of the moves can be made.
    assert cox("run", "--replay", job, *jacobi).stdout == result
    plain = cox("run", "-n", 2, BUILD / "examples/jacobi-plain", *jacobi[1:], "--steps", steps)
    assert cox("run", *jacobi, "--steps", steps).stdout == plain.stdout != result


def test_a_push_adds_energy_to_the_atoms_which_otherwise_keep_it(cox):
    def energy(job):
        cox("wait", job)
        return float(re.match(r"total energy (\S+) after", cox("logs", job).stdout)[1])

    def run(steps, *push):
        md = (MD, "--atoms", 36, "--pause-ms", 0, "--steps", steps)
        job = cox.submit("-n", 2, "--oversubscribe", "--paused", *md)
        until(lambda: offer(cox, job).get("state") == "paused", "the program to pause")
        steer(cox, job, set={"thermostat": False})
        if push:
            assert "no atom 36" in cox("steer", job, "push", "atoms=36", code=1).stderr
            assert "pushing 6 atoms" in cox("steer", job, "push", *push).stdout
        steer(cox, job, control="resume")
        return energy(job)

    first = run(2)
    assert run(500) == pytest.approx(first, abs=0.1)
    assert run(500, "atoms=15-20", "fx=10") > first + 10
