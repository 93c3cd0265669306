"""What a program publishes, from libcox to the API, the timeline and `cox watch`."""

import base64
import contextlib
import itertools
import json
import os
import signal
import struct
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, alive, until
from screen import Screen
from test_openapi import DOCUMENT, strict, validate
from test_process import parent_of

PUBLISHER = BUILD / "tests/steered_publisher"
UPDATE = strict(DOCUMENT["components"]["schemas"]["LiveUpdate"])
THREE = ("-n", 3, "--oversubscribe")
WIDE = ("-p", "lab", "-N", 2)


def live(cox, job, query=""):
    status, update = cox.api("GET", f"/jobs/{job}/live?{query}")
    assert status == 200, update
    assert "series" not in update or "history=0" not in query
    return update


def await_step(cox, job, step):
    until(lambda: live(cox, job, "history=0")["lowest_step"] >= step, f"step {step}")


@contextlib.contextmanager
def follow(cox, job, query=""):
    with contextlib.closing(cox.connect()) as connection:
        headers = {"Authorization": f"Bearer {cox.token()}"}
        connection.request("GET", f"/api/v1/jobs/{job}/live?follow=1&{query}", None, headers)
        yield (json.loads(line) for line in connection.getresponse() if line.strip())


def points(*updates):
    """The lines that a viewer has after these updates: steps and values, by name and rank."""
    lines = {}
    for update in updates:
        for line in update.get("series", []):
            known = lines.setdefault((line["name"], line["rank"]), [])
            known[line["from"] :] = zip(line["step"], line["value"], strict=True)
    return lines


def assert_exact(lines, ranks, last_step, cells=(3,)):
    total = ranks * (ranks + 1) // 2
    factors = {("sum", None): total, ("min", None): 1, ("max", None): ranks}
    factors |= {("mean", None): total / ranks} | {("each", r): r + 1 for r in range(ranks)}
    assert lines.keys() == factors.keys() | {("cells", None)}
    for key, factor in factors.items():
        assert [value for _, value in lines[key]] == [step * factor for step, _ in lines[key]], key
        assert lines[key][-1][0] == last_step
    assert {value for _, value in lines["cells", None]} == {each * ranks for each in cells}


def unpack(frame):
    return zlib.decompress(base64.b64decode(frame["data"]))


def first_rows(field):
    """By rank, each tile and the first row of its values."""
    data = unpack(field)
    values = list(struct.unpack(f"<{len(data) // 4}f", data))
    rows = {}
    for tile in field["tiles"]:
        rows[tile["rank"]] = (tile, values[: tile["width"]])
        del values[: tile["width"] * tile["height"]]
    assert not values
    return rows


def timeline(cox, job, container, name):
    rows = (line.split(", ") for line in cox("trace", "dump", job).stdout.splitlines())
    return [float(row[6]) for row in rows if row[:3] == ["Variable", container, name]]


def test_an_ended_job_has_its_series_messages_and_timeline(cox):
    cox("run", *THREE, PUBLISHER, 200, 0, "guarded")  # and nobody has read its tiles
    update = live(cox, 1, "tag=*&field=u")
    assert_exact(points(update), 3, 199)
    assert [step for step, _ in points(update)["sum", None]] == list(range(200))
    assert (update["state"], update["step"], update["progress"]) == ("ended", 200, 1)
    assert "fields" not in update
    assert update["names"]["fields"] + update["names"]["particles"] == ["u", "gas"]
    assert (cox.show(1)["live"], cox.show(1)["status"]) == (True, "rank 0  at 199")

    gathered = [message for message in update["messages"] if message["tag"] == "all"]
    assert [base64.b64decode(message["data"]).decode() for message in gathered] == [
        f"0@{step};1@{step};2@{step};" for step in range(200)
    ]
    assert gathered[10]["sizes"] == [5, 5, 5]
    (one,) = live(cox, 1, "tag=one&history=0")["messages"]
    assert (one["rank"], one["step"], base64.b64decode(one["data"])) == (2, 2, b"\0\xff")

    assert timeline(cox, 1, "program", "sum") == [6 * step for step in range(200)]
    assert timeline(cox, 1, "process 1", "each")[-1] == 398
    rows = [line.split("\t") for line in cox("watch", 1, "max", "each").stdout.splitlines()]
    assert rows[0] == ["STEP", "TIME", "SERIES", "VALUE"]
    assert (rows[200][::2], rows[200][3], rows[-1][2]) == (["199", "max"], "597", "each[2]")
    point = json.loads(cox("watch", 1, "mean", "--json").stdout.splitlines()[7])
    assert (point["name"], point["step"], point["value"]) == ("mean", 7, 14)
    assert [line["name"] for line in cox.json("watch", 1, "min", "--once")["series"]] == ["min"]
    assert "it has sum, min, max, mean, each, cells" in cox("watch", 1, "summ", code=1).stderr

    cox("run", "true")
    assert (cox.show(2)["live"], live(cox, 2)["state"]) == (False, "ended")
    assert "job 2 has published no series" in cox("watch", 2, code=1).stderr
    for query in ("bits=16", "width=0", "region=0,0,1", "region=1,0,1,1", "field=u&" * 9):
        assert cox.api("GET", f"/jobs/1/live?{query}")[0] == 400, query


@pytest.mark.parametrize("mode", ["", "passive"])
def test_fast_ranks_that_drift_apart_give_exact_points_in_bounded_room(cox, mode):
    cox("run", *THREE, PUBLISHER, 300_000, 0, mode)
    update = live(cox, 1, "tag=all")
    lines = points(update)
    assert_exact(lines, 3, 299_999, cells=(1, 2) if mode else (3,))  # there each call is a step
    assert all(10 < len(line) <= 2048 for line in lines.values())
    assert timeline(cox, 1, "program", "max")[-1] == 3 * 299_999
    for message in update["messages"]:
        pieces = base64.b64decode(message["data"]).decode().split(";")
        assert pieces == [f"{rank}@{pieces[0][2:]}" for rank in range(3)] + [""]


def test_pictures_are_scaled_to_each_view_and_a_stuck_viewer_holds_up_nobody(cox):
    job = cox.submit(*THREE, PUBLISHER, 0, 1000, "redraw")
    await_step(cox, job, 1)
    stuck_view = "field=u&bits=32&width=2048&height=2048&fps=30&tag=*"
    with follow(cox, job, stuck_view) as stuck, follow(cox, job, "field=u") as eager:
        seen = [next(eager)]
        while sum("fields" in update for update in seen) < 3:
            seen.append(next(eager))
        (field,) = live(cox, job, "field=u&bits=32&width=96&height=32")["fields"]
        assert (field["bounds"], field["missing"]) == ([0, 0, 3, 1], 0)
        rows = first_rows(field)
        assert [(rows[r][0]["nx"], rows[r][0]["width"]) for r in range(3)] == [
            (16, 16),
            (32, 32),
            (64, 32),
        ]
        assert rows[1][1] == [101 + (x + 0.5) / 32 for x in range(32)]
        assert rows[2][1] == [202 + (2 * x + 1.5) / 64 for x in range(32)]

        paused = cox.json("steer", job, "pause")["step"]
        cox("steer", job, "offset=1000")
        zoom = live(cox, job, "field=u&particles=gas&bits=32&region=1.9,0.5,2.25,3.5")
        rows = first_rows(zoom["fields"][0])
        assert (rows[0][0]["width"], rows[2][0]["shown"]) == (0, [2, 0.5, 2.25, 1])
        assert rows[2][1] == [1202 + (x + 0.5) / 64 for x in range(16)]
        validate(live(cox, job, "field=u&particles=gas&tag=*"), UPDATE)
        (gas,) = zoom["particles"]
        assert (gas["total"], gas["bounds"], gas["step"]) == (15, [0, 0, 2, 4], paused)
        columns = (2001, 2002, 2003, *[2] * 3, 1, 2, 3, *[paused] * 3, *[2] * 3)
        assert struct.unpack("<3d9f3I", unpack(gas)) == columns
        (shaded,) = live(cox, job, "field=u")["fields"]
        assert (shaded["low"], min(unpack(shaded)), max(unpack(shaded))) == (1000 + 1 / 32, 0, 254)

        cox("steer", job, "stop=true")
        cox("steer", job, "resume")
        cox("wait", job)
        for updates in ([*seen, *eager], list(stuck)):
            assert_exact(points(*updates), 3, paused - 1)
            assert updates[-1]["state"] == "ended"
        numbers = [m["number"] for update in updates for m in update.get("messages", [])]
        assert numbers == sorted(set(numbers))
    assert live(cox, job, "field=u")["fields"][0]["bounds"] == [0, 0, 3, 1]


def test_many_viewers_come_and_go_with_more_views_than_a_round_has(cox):
    job = cox.submit(*THREE, PUBLISHER, 0, 1000)
    await_step(cox, job, 1)

    def view(width, height):
        with follow(cox, job, f"field=u&width={3 * width}&height={height}&fps=30") as updates:
            frames = (update["fields"][0] for update in updates if "fields" in update)
            return [frame["tiles"][0]["width"] for frame in itertools.islice(frames, 8)][-1]

    widths = [*range(1, 17)] * 2
    with ThreadPoolExecutor(len(widths)) as viewers:
        assert list(viewers.map(view, widths, [1] * 16 + [2] * 8 + [1] * 8)) == widths
    cox("steer", job, "stop=true")
    cox("wait", job)


def test_ranks_that_never_meet_are_drawn_as_they_are_and_may_say_when_they_wait(cox):
    job = cox.submit("-n", 2, "--oversubscribe", PUBLISHER, 0, 1000, "uneven")
    until(lambda: len(live(cox, job).get("load", {}).get("time", [])) > 1, "two samples")
    update = live(cox, job, "field=u")
    (field,) = update["fields"]
    assert (len(field["tiles"]), field["step"] > field["lowest_step"] + 2) == (2, True)
    assert (update["load"]["measure"], update["load"]["queue_measure"]) == ("program", "program")
    assert update["load"]["now"]["queue"] == [4, 5]
    assert update["load"]["now"]["utilisation"] == pytest.approx([1, 0], abs=0.3)
    cox("cancel", job)
    cox("wait", job, code=None)
    assert {value / step for step, value in points(live(cox, job))["sum", None][1:]} == {3}

    job = cox.submit("-n", 2, "--oversubscribe", PUBLISHER, 0, 1000, "passive")
    until(lambda: len(points(live(cox, job))) == 7, "both ranks' series")
    update = live(cox, job, "field=u&particles=gas")
    assert (len(update["fields"][0]["tiles"]), update["particles"][0]["count"]) == (2, 10)
    cox("cancel", job)
    cox("wait", job, code=None)


def test_a_program_held_at_its_start_has_a_picture_and_is_drawn_in_a_terminal(cox):
    job = cox.submit("-n", 2, "--oversubscribe", "--paused", PUBLISHER, 50, 0)
    await_step(cox, job, 1)
    (field,) = live(cox, job, "field=u&bits=32")["fields"]
    assert (field["step"], field["missing"], first_rows(field)[1][1][0]) == (0, 0, 101 + 1 / 64)
    cox("steer", job, "step", 3)
    assert live(cox, job, "field=u")["fields"][0]["step"] == 3

    with Screen(cox) as screen:
        screen.type(f"cox watch {job} sum; echo exit $?.\n")
        screen.expect("step 4   8% done   rank 0  at 3")
        screen.expect("ranks' utilisation 0% 0%")
        cox("steer", job, "resume")
        screen.expect("100% done   ended")
        assert "147" in screen.expect("exit 0.")


@pytest.mark.parametrize(("mpi", "place"), [("openmpi", "local"), ("mpich", "lab")])
def test_waiting_in_mpi_is_not_work_and_unread_messages_are_a_queue(cox, lab, mpi, place):
    options = ("--oversubscribe", "--trace") if place == "local" else WIDE
    if place == "lab":
        lab.up(2).add_pool()
    program = BUILD / f"tests/mpi-uneven-{mpi}"
    for job_options in {options, tuple(word for word in options if word != "--trace")}:
        job = cox.submit("-n", 2, *job_options, program)

        def is_uneven(job=job):
            load = live(cox, job).get("load")
            busy = load and load["now"]["utilisation"]
            return load and None not in busy and busy[0] > 0.8 > 0.2 > busy[1] and load

        load = until(is_uneven, "an uneven load")
        assert (load["measure"], load["now"]["queue"][0]) == ("mpi", 7)
        assert len(set(load["hosts"])) == (2 if place == "lab" else 1)
        cox("steer", job, "stop=true")
        cox("wait", job)
        assert set(timeline(cox, job, "program", "ranks")) == {2}
        process = "rank 1" if "--trace" in job_options else "process 1"
        assert min(timeline(cox, job, process, "utilisation")) < 20
        assert ("MPI_Recv" in cox("trace", "dump", job).stdout) == ("--trace" in job_options)


def test_everything_comes_home_from_a_task_that_ended_while_the_server_was_away(cox, lab):
    lab.up(2).add_pool()
    job = cox.submit(*WIDE, "-n", 4, "--scratch", PUBLISHER, 0, 2000)
    await_step(cox, job, 5)
    (field,) = live(cox, job, "field=u")["fields"]
    assert (sorted(tile["rank"] for tile in field["tiles"]), field["missing"]) == ([0, 1, 2, 3], 0)
    assert until(lambda: timeline(cox, job, "program", "sum"), "series on the timeline")
    cox("steer", job, "offset=5")
    last_step = cox.json("steer", job, "stop=true")["step"] - 1
    cox("wait", job)

    job = cox.submit(*WIDE, "-n", 4, "--scratch", "--replay", job, "sh", "-c", f"""
        echo $$ > {cox.dir}/pid.$COX_RANK; until [ -e {cox.dir}/go ]; do sleep 0.02; done
        exec {PUBLISHER} 0 0""")  # fmt: skip
    pids = [int(cox.await_file(f"pid.{rank}")) for rank in range(4)]
    os.kill(cox.server_pid(), signal.SIGKILL)
    cox.write("go", "")
    until(lambda: not any(map(alive, pids)), "the ranks to end")
    cox("wait", job)
    assert cox.show(job)["live"]
    assert_exact(points(live(cox, job)), 4, last_step)
    assert timeline(cox, job, "program", "sum")[-1] == 10 * last_step
    journal = cox.api("GET", f"/jobs/{job}/journal")[1]
    assert [entry["state"] for entry in journal] == ["applied"] * 2


def test_a_member_host_is_lost_and_a_viewer_goes_on_to_the_next_attempt(cox, lab):
    lab.up(2).add_pool()
    script = f"echo $$ > {cox.dir}/pid.$COX_RANK; exec {PUBLISHER} 0 2000"
    job = cox.submit(*WIDE, "-n", 2, "--retries", 1, "--each-rank", "sh", "-c", script)
    pids = [int(cox.await_file(f"pid.{rank}")) for rank in range(2)]
    with follow(cox, job, "field=u") as updates:
        seen = [next(updates)]
        while not points(*seen).get(("sum", None)):
            seen.append(next(updates))
        os.kill(parent_of(pids[1]), signal.SIGKILL)  # its keeper
        until(lambda: not any(map(alive, pids)), "the first attempt to end")
        seen += itertools.takewhile(lambda update: update["launch"], updates)
        assert all(value == 3 * step for step, value in points(*seen)["sum", None])

        seen = [next(updates)]
        while not (any("fields" in update for update in seen) and points(*seen)):
            seen.append(next(updates))
        last_step = cox.json("steer", job, "stop=true")["step"] - 1
        seen += updates
    assert seen[-1]["state"] == "ended"
    assert_exact(points(*seen), 2, last_step)
    assert [each["state"] for each in cox.json("why", job)["attempts"]] == ["lost", "done"]


def test_watch_outlives_the_server_and_the_agent_and_goes_on_to_a_script_s_next_program(cox):
    run = f"cox run -n 2 --oversubscribe {PUBLISHER}"
    script = cox.write("job.sh", f"#!/bin/sh\n{run} 0 5000\n{run} 3 0\n", 0o755)
    job = cox.submit("-n", 2, "--oversubscribe", script)
    watcher = cox.start("watch", job, "sum", "--json", stdout=subprocess.PIPE)
    seen = [json.loads(watcher.stdout.readline())]
    for pid in (cox.server_pid(), cox.agent_pid()):
        os.kill(pid, signal.SIGKILL)
        step = until(lambda: cox.api("GET", f"/jobs/{job}/live")[1].get("step"))
        while seen[-1]["step"] <= step:
            seen.append(json.loads(watcher.stdout.readline()))
    cox("steer", job, "stop=true")
    seen += map(json.loads, watcher.stdout)
    assert watcher.wait() == 0
    steps = [[point["step"] for point in seen if point["launch"] == n] for n in (1, 2)]
    assert steps[0] == sorted(set(steps[0]))
    assert steps[1] == [0, 1, 2]
    assert timeline(cox, job, "program of launch 2", "sum") == [0, 3, 6]


def test_nonsense_in_shared_memory_does_not_harm_the_keeper(cox):
    job = cox.submit("-n", 2, "--oversubscribe", PUBLISHER, 0, 5000, "scribble")
    with follow(cox, job, "field=u&particles=gas&tag=*&fps=30") as updates:
        assert list(updates)[-1]["state"] == "ended"
    assert cox.show(job)["state"] == "done"
