"""Messages and attributes: from the shell, from outside the job, and whatever is killed."""

import json
import os
import random
import resource
import signal
import sqlite3
from contextlib import closing, suppress

import pytest

from harness import BUILD, alive, until

# `say LABEL COMMAND...` records a command's exit code and all that it prints.
PRELUDE = """#!/bin/bash
say() { label=$1; shift; out=$("$@" 2>&1); echo "$label $? ${out//$'\\n'/ / }" >>said; }
await() { until [ -e "$1" ]; do sleep 0.02; done; }
"""


def submit(cox, script, *options):
    cox("pool", "set", "local", "--cpus", 4)
    return cox.submit(*options, cox.write("script.sh", PRELUDE + script, 0o755))


def said(cox):
    lines = (line.split(" ", 2) for line in (cox.dir / "said").read_text().splitlines())
    return {label: (int(code), text) for label, code, text in lines}


def kill(pid):
    """A thread that is in a sync keeps the sockets open for a while after the first has gone."""

    def threads():
        with suppress(OSError):
            return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
        return []

    os.kill(pid, signal.SIGKILL)
    until(lambda: not any(map(alive, threads())), f"process {pid} to die")


def test_messages_from_the_shell(cox):
    largest = cox.write("largest", random.Random(1).randbytes(4 << 20)).read_bytes()
    script = """
    if [ "$COX_PARENT" ]; then cox send parent --tag 9 "$(cox recv parent) and back"; exit; fi
    if [ $COX_TASK = 0 ]; then
        say empty cox recv 1 --timeout 0.01
        for text in a b c; do cox send 1 $text; done
        cox send 1 --tag 5 </dev/null
        cox send $COX_JOB.1 --tag 7 <largest
        say huge cox send 1 < <(cat largest; echo)
        say foreign cox send 99.1 x
        say orphan cox send parent x
        say never cox send 1999999999 x
        say key env COX_KEY=${COX_KEY%?}x cox send 1 x
        exit
    fi
    say probe cox recv 0 --probe --tag 7
    say unwritable cox recv -o absent/file
    say tagged cox recv --tag 5 --json
    say file cox recv --tag 7 -o copy
    say order bash -c 'cox recv 0; cox recv; cox recv 0 --tag 0'
    say drained cox recv 0
    say late cox send 0 x
    cox send 2 there
    cox spawn ./script.sh >/dev/null
    say child cox recv
    say alone cox recv
    """
    job = submit(cox, script, "--array", "0-1%1")
    cox("wait", job)
    results = said(cox)
    assert (cox.dir / "copy").read_bytes() == largest
    tagged = json.loads(results.pop("tagged")[1].replace(" / ", ""))
    assert tagged == {"from": 0, "tag": 5, "size": 0, "data": ""}
    expected = {
        "empty": (124, "cox: no message came within 10ms"),
        "huge": (1, "cox: the message is too large: the limit is 4 MiB"),
        "foreign": (2, "cox: 99.1 is not of job 1, and a task reaches only its own job"),
        "orphan": (2, "cox: this is no spawned task, so it has no parent"),
        "never": (1, "cox: job 1 has no task 1999999999, and never will"),
        "key": (1, "cox: the task that COX_KEY stands for is not running"),
        "probe": (0, f"0 7 {4 << 20}"),
        "unwritable": (1, "cox: cannot write 'absent/file': No such file or directory"),
        "file": (0, f"0 7 {4 << 20}"),
        "order": (0, "abc"),
        "drained": (1, "cox: no message can come: task 0 has ended"),
        "late": (1, "cox: task 0 has ended"),
        "child": (0, "there and back"),
        "alone": (1, "cox: no message can come: every other task has ended"),
    }
    assert {key: (code, text.split(" / ")[0]) for key, (code, text) in results.items()} == expected
    assert "only inside a job" in cox("recv", code=1).stderr


def test_a_mailbox_outlasts_its_server_its_readers_and_a_failed_attempt(cox):
    large = cox.write("large", random.Random(2).randbytes(1 << 20)).read_bytes()
    script = """
    if [ -e tried ]; then
        cox recv >copy
        say rest cox recv
        say none cox recv --timeout 0
        cox send 0 unread
        exit
    fi
    touch tried
    cox send 0 taken; cox send 0 <large; cox send 0 kept
    echo >sent; await go
    say first cox recv
    # It is killed while it writes the message to a pipe that is too small.
    mkfifo pipe; exec 3<>pipe
    cox recv >pipe & head -c 1 pipe >/dev/null; kill -9 $!; wait
    exit 1
    """
    job = submit(cox, script, "--retries", 1)
    cox.await_file("sent")
    kill(cox.server_pid())
    cox.write("go", "")
    cox("wait", job)
    assert (cox.dir / "copy").read_bytes() == large
    none = (124, "cox: no message came within 0s")
    assert said(cox) == {"first": (0, "taken"), "rest": (0, "kept"), "none": none}

    def rows():
        cox("server", "stop")
        with closing(sqlite3.connect(cox.home / "cox.db")) as db:
            tables = ("answers", "messages")
            return [db.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables]

    assert rows() == [0, 1]
    cox("gc", "--older-than", "0s")
    assert rows() == [0, 0]


def test_what_was_received_before_a_commit_that_never_came_is_not_received_again(cox):
    script = """
    cox send 0 stored
    echo >sent; await go
    cox send 0 unstored &
    cox recv >received; cox recv >>received
    echo >taken
    wait $! && cox send 0 last && cox recv >>received
    """
    job = submit(cox, script)
    cox.await_file("sent")
    server = cox.server_pid()
    resource.prlimit(server, resource.RLIMIT_FSIZE, (0, 0))  # from here on, commits fail
    cox.write("go", "")
    cox.await_file("taken")
    kill(server)
    cox("wait", job)
    assert (cox.dir / "received").read_text() == "stored" + "unstored" + "last"


def test_attributes_from_inside_and_outside(cox):
    binary = cox.write("binary", bytes(range(256)) * 4096).read_bytes()
    script = """
    say unset cox attr get error
    say untested cox attr test error
    say timeout cox attr wait error --timeout 0.01
    say huge cox attr set blob < <(cat binary; echo)
    say name cox attr set $'a\\nb' 1
    cox attr set blob <binary
    for n in 1 2 3 4; do cox attr swap leader $n >/dev/null && echo $n >>leaders & done; wait
    cox attr set error 0.5
    say tested cox attr test error
    say told cox attr wait error --after 1
    say lost cox attr swap error 0.1 --expect 0.5
    say won cox attr swap error 0.1 --expect 0.25
    cox attr get echoed >copy
    cox attr list --json >list
    """
    job = submit(cox, script)
    outside = ("--job", job)
    assert cox("attr", "wait", *outside, "error").stdout == "0.5"
    assert cox("attr", "get", *outside, "blob", text=False).stdout == binary
    assert cox.api("GET", f"/jobs/{job}/attribute?name=blob&raw=1") == (200, binary)
    cox("attr", "set", *outside, "echoed", input=binary, text=False)
    assert "within 10ms" in cox("attr", "wait", *outside, "x", "--timeout", 0.01, code=124).stderr
    assert cox("attr", "swap", *outside, "error", 9, code=1).stdout == "0.5"
    cox("attr", "swap", *outside, "error", 0.25, "--expect", 0.5)
    assert "ended without setting 'x'" in cox("attr", "wait", *outside, "x", code=1).stderr

    assert {key: (code, text.split(" / ")[0]) for key, (code, text) in said(cox).items()} == {
        "unset": (1, "cox: this job has no attribute 'error'"),
        "untested": (1, ""),
        "timeout": (124, "cox: the attribute 'error' was not set within 10ms"),
        "huge": (1, "cox: the value is too large: an attribute holds at most 1 MiB"),
        "name": (2, "cox: an attribute's name has 1 to 255 bytes, and no control character"),
        "tested": (0, ""),
        "told": (0, "0.25"),
        "lost": (1, "0.25"),
        "won": (0, ""),
    }
    assert (cox.dir / "copy").read_bytes() == binary
    listed = cox.json("attr", "list", *outside)
    assert listed == json.loads((cox.dir / "list").read_text())
    assert [(each["name"], each["version"], each["task"], each["size"]) for each in listed] == [
        ("blob", 1, 0, 1 << 20),
        ("echoed", 1, None, 1 << 20),
        ("error", 3, 0, 3),
        ("leader", 1, 0, 1),
    ]
    assert listed[-1]["value"] + "\n" == (cox.dir / "leaders").read_text()
    cox("server", "stop")
    (cox.home / "cox.db.suspect").touch()
    assert cox.json("attr", "list", *outside) == listed, "a repair keeps them"
    assert list(cox.home.glob("cox.db.damaged-*"))
    assert "\x1b" not in cox("attr", "list", *outside).stdout
    assert "has ended" in cox("attr", "set", *outside, "error", 1, code=1).stderr
    assert "--job" in cox("attr", "get", "error", code=1).stderr
    assert "has no attribute" in cox("run", "sh", "-c", "cox attr get error", code=1).stderr


def talk(cox, victims, *options):
    """Kill each victim in the midst of the talk, and see that every lap counted once."""
    job = cox.submit("--array", "0-1", *options, BUILD / "tests/talker")

    def await_lap():
        version = cox.json("attr", "wait", "--job", job, "laps")["version"]
        cox("attr", "wait", "--job", job, "laps", "--after", version)

    for victim in victims:
        await_lap()
        kill(victim())
    await_lap()
    cox("attr", "set", "--job", job, "stop", "")
    assert cox("wait", job, code=None).returncode == 0, cox("logs", job).stderr
    laps = int(cox("logs", job).stdout)
    versions = {each["name"]: each["version"] for each in cox.json("attr", "list", "--job", job)}
    assert versions == {"laps": laps, "swapped": laps, "stop": 1}


def test_each_send_and_set_counts_once_whoever_is_killed(cox):
    cox("pool", "set", "local", "--cpus", 2)
    talk(cox, [cox.server_pid, cox.server_pid, cox.agent_pid] * 4)


@pytest.mark.slow
def test_the_same_from_the_last_rank_of_tasks_on_two_hosts(cox, lab):
    lab.up(2).add_pool()
    agents = [lambda host=host: cox.agent_pid(host) for host in lab.names]
    talk(cox, [*agents, cox.server_pid], "-p", "lab", "-N", 2, "-n", 2)
