"""The home under strain: damaged, full, oddly named, shared between hosts, or grown old."""

import json
import os
import random
import shlex
import signal
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from harness import Cox, alive, until

PAGE = 4096


def run_jobs(cox, count):
    ids = [cox.submit("-J", f"name{number}", "echo", number) for number in range(count)]
    cox("wait", *ids)
    return ids


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def kill_server(cox):
    pid = cox.server_pid()
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid), "the server to die")


def test_a_zeroed_first_page_loses_no_job(cox):
    ids = run_jobs(cox, 5)
    cox("server", "stop")
    overwrite(cox.home / "cox.db", 0, bytes(PAGE))
    listed = cox("jobs", "--all", "--json")
    assert "damaged" in listed.stderr
    assert sorted(job["id"] for job in json.loads(listed.stdout)) == ids
    assert cox("logs", "name3").stdout == "3\n"
    assert list(cox.home.glob("cox.db.damaged-*"))
    assert "damaged" in cox.json("server", "status")["problems"][0]
    assert "damaged" not in cox("jobs").stderr


@pytest.mark.parametrize("damage", ["zeroed", "emptied", "removed", "garbage"])
def test_a_wholly_lost_database_is_named_and_no_id_comes_back(cox, damage):
    run_jobs(cox, 3)
    cox("server", "stop")
    database = cox.home / "cox.db"
    size = database.stat().st_size
    if damage == "removed":
        database.unlink()
    else:
        contents = {
            "zeroed": bytes(size),
            "emptied": b"",
            "garbage": random.Random(1).randbytes(size),
        }
        database.write_bytes(contents[damage])
    submitted = cox("submit", "true")
    assert "jobs 1 to 3 were lost" in submitted.stderr
    assert submitted.stdout == "4\n"
    cox("wait", 4)


@pytest.mark.parametrize("seed", range(4))
def test_torn_pages_keep_the_rest_and_the_server_works(cox, seed):
    for number in range(40):
        cox.api("POST", "/jobs", {"argv": ["echo", str(number) * 200], "options": {"hold": True}})
    cox("server", "stop")
    database = cox.home / "cox.db"
    chance = random.Random(seed)
    for _ in range(2):
        page = chance.randrange(database.stat().st_size // PAGE)
        overwrite(database, page * PAGE, bytes(PAGE // 2))
    listed = cox("jobs", "--all", "--json")
    assert "damaged" in listed.stderr
    jobs = json.loads(listed.stdout)
    assert len(jobs) >= 25
    assert all(str(job["id"] - 1) * 200 in job["command"] for job in jobs)
    assert cox("run", "echo", "fine").stdout == "fine\n"
    assert cox.show("last")["id"] == 41


def test_a_lost_log_is_noticed_and_doubtful_tasks_are_held(cox):
    first = cox.submit("--hold", "true")
    second = cox.submit("--dependency", f"afterok:{first}", "true")
    cox("server", "stop")
    cox.submit("--hold", "true")
    kill_server(cox)
    log = cox.home / "cox.db-wal"
    log.write_bytes(bytes(log.stat().st_size))
    assert "job 3 was lost" in cox("jobs").stderr
    shown = cox.show(second)
    assert shown["state"] == "held"
    assert "damaged" in shown["reason"]


def test_a_database_from_the_future_is_left_alone(cox):
    run_jobs(cox, 1)
    cox("server", "stop", "--all")
    with closing(sqlite3.connect(cox.home / "cox.db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (cox.home / "cox.db").read_bytes()
    assert "newer cox" in cox("jobs", code=1).stderr
    assert (cox.home / "cox.db").read_bytes() == before


@pytest.fixture
def small(cox):
    """Puts the home of `cox` on a file system of 4 MiB. Yields a way to fill and empty it."""
    cox.home.mkdir()
    mount = f"mount -t tmpfs -o size=4m none {shlex.quote(str(cox.home))} && echo ready && exec cat"
    holder = subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", mount],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    assert holder.stdout.readline() == b"ready\n"
    enter = f"nsenter -t {holder.pid} --user --mount --preserve-credentials"
    outside = cox.path
    script = f'#!/bin/sh\nexec {enter} env -C "$PWD" {shlex.quote(outside)} "$@"\n'
    cox.path = str(cox.write("inside", script, 0o755))
    filler = Path(f"/proc/{holder.pid}/root{cox.home}/filler")

    def fill(full):
        if full:
            with pytest.raises(OSError, match="No space"):
                filler.write_bytes(bytes(8 << 20))
        else:
            filler.unlink(missing_ok=True)

    yield fill
    fill(False)
    cox("server", "stop", "--all")
    holder.communicate()
    cox.path = outside


@pytest.mark.namespaces
def test_a_full_home_refuses_new_jobs_and_keeps_the_rest_working(cox, small):
    cox("pool", "set", "local", "--cpus", 2)
    finishing = cox.submit("sh", "-c", "until [ -e go ]; do sleep 0.02; done; exit 3")
    endless = cox.submit("sleep", 600)
    cox.await_state(endless, "running")
    small(True)
    refused = until(
        lambda: (done := cox("submit", "--hold", "true", code=None)).returncode and done
    )
    assert refused.stdout == ""
    assert "No space left on device" in refused.stderr
    assert str(cox.home / "cox.db") in refused.stderr
    accepted = [job["id"] for job in cox.json("jobs", "--all")]

    cox.write("go", "")
    cox("wait", finishing, code=3)
    assert "No space" in cox("cancel", endless, code=1).stderr
    cox.await_state(endless, "cancelled")

    small(False)
    job = int(until(lambda: cox("submit", "true", code=None).stdout))
    cox("wait", job)
    cox("server", "stop")
    assert [job["id"] for job in cox.json("jobs", "--all")] == [job, *accepted]
    assert cox.show(finishing)["exit_code"] == 3


@pytest.mark.namespaces
def test_output_waits_for_room_and_is_whole(cox, small):
    job = cox.submit("sh", "-c", "until [ -e go ]; do sleep 0.02; done; seq 100000")
    cox.await_state(job, "running")
    small(True)
    cox.write("go", "")
    reason = until(lambda: cox.show(job)["reason"], "a reason")
    assert "No space left on device" in reason
    assert str(cox.home) in reason
    small(False)
    cox("wait", job)
    assert cox("logs", job).stdout.split() == [str(number) for number in range(1, 100001)]


def test_a_long_and_odd_home_and_tmpdir():
    with Cox(home_name=os.fsdecode(b"caf\xe9 ?#%:'" + b"x" * 200)) as cox:
        long = cox.root / ("t" * 200)
        long.mkdir()
        cox.env["TMPDIR"] = str(long)
        assert cox("run", "sh", "-c", "cox status fine; echo $TMPDIR").stdout == f"{long}\n"
        cox("server", "stop")
        assert cox.show(1)["status"] == "fine"


def test_nothing_in_the_home_is_open_to_others(cox):
    cox("run", "echo", "private", umask=0)
    for top in (cox.home, *cox.root.glob("cox-*")):
        for path in (top, *top.rglob("*")):
            mode = path.lstat().st_mode
            assert stat.S_ISLNK(mode) or not mode & 0o077, path


@pytest.mark.namespaces
def test_a_second_host_does_not_serve_a_home_that_is_in_use(cox):
    cox.submit("--hold", "true")
    other_runtime = cox.root / "b"
    other_runtime.mkdir()
    rename = (
        "import os, socket, sys; socket.sethostname('login2'); os.execv(sys.argv[1], sys.argv[1:])"
    )
    elsewhere = subprocess.run(
        ["unshare", "--map-root-user", "--uts", "python3", "-c", rename, cox.path, "jobs"],
        env=cox.env | {"COX_RUNTIME_DIR": str(other_runtime)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert elsewhere.returncode == 1
    assert f"on the host {os.uname().nodename}" in elsewhere.stderr


def test_a_lease_from_another_host_counts_until_it_is_stale(cox):
    """As on a file system that does not share locks between hosts."""
    cox.home.mkdir()
    lock = cox.home / "server.lock"
    lock.write_text(json.dumps({"version": 1, "host": "login2", "boot": "another"}))
    assert "login2" in cox("jobs", code=1).stderr
    os.utime(lock, (0, 0))
    cox("jobs")


def test_mistakes_in_the_configuration_are_named_and_the_rest_applies(cox):
    cox.home.mkdir()
    text = "\ufeff[server]\r\n  keep_jobs = 3\r\nlisen = 1\r\n"
    (cox.home / "cox.ini").write_bytes(text.encode())
    assert "cox.ini, line 3: 'lisen'" in cox("jobs").stderr
    for number in range(6):
        cox("run", "echo", number)
    until(lambda: [job["id"] for job in cox.json("jobs", "--all")] == [6, 5, 4], "the old to go")
    until(lambda: sorted(os.listdir(cox.home / "jobs")) == ["4", "5", "6"], "their output to go")


def test_the_jobs_that_are_kept_are_the_last_to_end(cox):
    long = cox.submit("--hold", "echo", "at last")
    later = run_jobs(cox, 3)
    cox("release", long)
    cox("wait", long)
    cox("gc", "--keep", 1)
    assert [job["id"] for job in cox.json("jobs", "--all")] == [long]
    assert cox("logs", long).stdout == "at last\n"
    assert not (cox.home / "jobs" / str(later[0])).exists()


def test_ids_do_not_come_back_after_every_job_is_removed(cox):
    run_jobs(cox, 2)
    cox("gc", "--keep", 0)
    cox("server", "stop")
    (cox.home / "ids").unlink()
    submitted = cox("submit", "true")
    assert (submitted.stdout, submitted.stderr) == ("3\n", "")


def test_silent_jobs_leave_no_file_and_share_their_environment(cox):
    for _ in range(5):
        cox("run", "true")
    cox("server", "stop", "--all")
    assert not (cox.home / "jobs").exists()
    with closing(sqlite3.connect(cox.home / "cox.db")) as database:
        assert database.execute("SELECT count(*) FROM blobs").fetchone() == (1,)
