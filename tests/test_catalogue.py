"""The catalogue, as a member and its owner use it. tests/unit/test_app.c has the entry's rules."""

import json
import random
import shutil
import tarfile
from contextlib import closing
from io import BytesIO

import pytest

from far import join
from harness import BUILD, until
from portal import Portal

SCRIPT = """\
#!/bin/sh
#SBATCH -o stolen.out --array=1-3
printf '[%s]' "$@"
echo " $TITLE ${SECRET-}"
cat table mesh.dat >copy.out
[ ! -e extra ] || cat extra >>copy.out
echo changed >mesh.dat
[ "$2" != fail ]
"""
ENTRY = """\
[app]
command = ./solve.sh {title} {mode} --extra={extra}
files = table
queues = local, short
[parameter title]
type = text
default = plain
[parameter mode]
type = choice
choices = pass, fail
default = pass
[input mesh]
file = mesh.dat
max_size = 600M
[input extra]
max_size = 1K
required = no
[limits]
max_ranks = 500
time = 1m
max_time = 1h
memory = 200M
max_memory = 100T
[environment]
TITLE = <{title}>
"""
START = "/apps/solve/jobs"


@pytest.fixture
def portal(cox):
    cox.env["SECRET"] = "the server's"
    portal = Portal(cox, "[queue short]\npools = local\nmax_time = 5m\n")
    cox.write("solve.sh", SCRIPT, 0o755)
    cox.write("table", "fixed;")
    cox("app", "add", cox.write("solve.ini", ENTRY))
    return portal


def uploads(cox):
    return sorted((cox.home / "uploads").glob("*"))


def with_files(request, *files):
    return json.dumps(request).encode() + b"\0" + b"".join(files)


def test_a_members_values_and_files_reach_the_job_and_nothing_else_does(cox, portal):
    member, other = portal.user(), portal.user("other")
    form = member("GET", "/apps/solve")
    assert str(cox.root) not in json.dumps([form, member("GET", "/apps")])
    assert [field["name"] for field in form["fields"]][:4] == ["title", "mode", "mesh", "extra"]
    assert portal.owner("GET", "/apps/solve")["source"]["text"] == ENTRY

    title = "a  b; $(touch x) %j {mode} : 'é"
    mesh = random.Random(1).randbytes(700_000)
    request = {"values": {"title": title}, "inputs": {"extra": 2, "mesh": len(mesh)}}
    body = with_files(request | {"request_id": "same"}, b"ex", mesh)
    assert [who("POST", START, body)["id"] for who in (member, member, other)] == [1, 1, 2]
    before = set(cox.dir.iterdir())
    cox("wait", 1, 2)
    assert cox("logs", 1).stdout == f"[{title}][pass][--extra=extra] <{title}> \n"
    assert member("GET", "/jobs/1/file?path=copy.out") == b"fixed;" + mesh + b"ex"
    assert cox.show(1)["workdir"] == str(cox.home / "jobs/1/files")
    assert set(cox.dir.iterdir()) == before
    with tarfile.open(fileobj=BytesIO(member("GET", "/jobs/1/tar"))) as tar:
        assert "table" not in tar.getnames()
    until(lambda: not uploads(cox), "the uploads of finished jobs to go")

    cox.write("wing", "wing")
    job = cox("app", "run", "solve", "name=mine", "queue=short", "--in", "mesh=wing").stdout.strip()
    cox("wait", job)
    assert cox("get", "mine:copy.out", "-").stdout == "fixed;wing"
    refusal = cox("app", "run", "solve", "title=-x", "--dry-run", code=1).stderr
    assert "title: cannot begin with -" in refusal
    assert "mesh: must be given" in refusal
    assert "max_size" not in cox("app", "show", "solve").stdout
    assert cox("app", "show", "--source", "solve").stdout == ENTRY


def test_a_refusal_gives_every_reason_before_any_upload(cox, portal):
    member = portal.user(max_jobs=1, max_cpus=400, disk="700M")
    cox("hosts", "drain", "local")
    member("POST", START, {"inputs": {"mesh": "waits"}})

    def reasons(values, **inputs):
        request = {"values": values, "inputs": inputs}
        return member("POST", START, request, status=400)["error"]["fields"]

    values = {"mode": "x", "ranks": 399, "memory": "99T", "time": "1h", "queue": "short"}
    found = reasons(values | {"host": "elsewhere"}, mesh=601 << 20)
    assert set(found) == {"mode", "ranks", "memory", "time", "host", "mesh", "quota"}
    assert "399 CPUs" in found["ranks"]
    assert "the queue 'short' allows 5m" in found["time"]
    assert "over the limit of 600 MiB" in found["mesh"]
    assert set(reasons({"queue": "other", "ranks": 401}, mesh=1)) == {"queue", "ranks", "quota"}
    for body in (
        {"argv": ["sh"]},
        {"options": {"output": "x"}},
        with_files({"inputs": {"mesh": 5}}, b"four"),
        with_files({"inputs": {"mesh": 3}}, b"four"),
    ):
        portal.owner("POST", START, body, status=400)
    assert len(cox.json("jobs", "--all")) == 1
    until(lambda: len(uploads(cox)) == 1, "what the broken requests sent to go")

    (cox.dir / "solve.sh").unlink()
    broken = member("POST", START, {"inputs": {"mesh": ""}}, status=409)["error"]["message"]
    assert broken == "the entry solve is out of order: its program cannot be run"


def test_uploads_are_bounded_and_an_entry_can_change_under_its_jobs(cox, portal):
    member = portal.user()
    large = {"inputs": {"mesh": 600 << 20}}
    with closing(cox.connect()) as slow:
        slow.putrequest("POST", f"/api/v1{START}")
        slow.putheader("Authorization", f"Bearer {member.token}")
        slow.putheader("Content-Length", str(len(with_files(large)) + (600 << 20)))
        slow.endheaders(with_files(large, bytes(300_000)))
        until(lambda: uploads(cox), "the upload to begin")
        refusal = member("POST", START, large | {"dry_run": True}, status=400)
        assert "yours have 600 MiB in 1" in refusal["error"]["fields"]["mesh"]
        portal.owner("POST", START, large | {"dry_run": True})
    until(lambda: not uploads(cox), "the abandoned upload to go")

    failing = {"values": {"mode": "fail"}, "inputs": {"mesh": "first"}}
    member("POST", START, failing)
    cox.await_state(1, "failed")
    member("POST", "/jobs/1/retry", {})
    cox("wait", 1, code=1)
    assert cox("get", "1:copy.out", "-").stdout == "fixed;first"

    cox("server", "stop")
    [kept] = uploads(cox)
    user, _, rest = kept.name.split(".", 2)
    kept.rename(kept.with_name(f"{user}.{1 << 30}.{rest}"))  # as if it filled the member's room
    kept.with_name(f"{user}.1.unanswered.0").mkdir()
    cox("hosts", "drain", "local")
    member("POST", START, failing)
    until(lambda: [path.name.split(".")[1] for path in uploads(cox)] == ["5"], "room to be made")
    assert "made room" in member("POST", "/jobs/1/retry", {}, status=403)["error"]["message"]

    cox("app", "remove", "solve")
    cox("hosts", "resume", "local")
    cox.await_state(2, "failed")
    assert cox("get", "2:copy.out", "-").stdout == "fixed;first"
    assert "no longer" in member("POST", "/jobs/2/retry", {}, status=403)["error"]["message"]
    member("POST", START, failing, status=404)
    cox("app", "add", "solve.ini")
    assert "changed" in member("POST", "/jobs/2/retry", {}, status=403)["error"]["message"]
    edits = [line["detail"].split()[0] for line in portal.owner("GET", "/audit?action=app")]
    assert edits == ["added", "removed", "added"]
    portal.owner("POST", "/gc", {"older_than": "0s"})
    until(lambda: not uploads(cox), "a removed job's uploads to go")


def test_what_is_missing_or_private_is_refused_by_its_line(cox):
    for line, fault in {
        "command = solver": "cannot run 'solver': command not found",
        "command = true\nfiles = mesh": f"cannot read '{cox.dir}/mesh'",
        f"command = true\nread = {cox.root}": f"'{cox.root}' would show members",
        "command = true\nqueues = lab": "there is no queue 'lab'",
    }.items():
        cox.write("a.ini", f"[app]\n{line}\n")
        number = 2 + line.count("\n")
        assert f"a.ini, line {number}: {fault}" in cox("app", "add", "a.ini", code=1).stderr
    assert cox.json("app", "list") == []


@pytest.mark.slow
def test_the_demos_and_an_entrys_own_panel_run_confined(cox):
    member = Portal(cox).user()
    cox("app", "add", "--demos")
    member("POST", "/apps/jacobi/jobs", {"values": {"steps": 3, "ranks": 2}})
    cox("wait", 1)
    assert "after 3 steps" in cox("logs", 1).stdout

    def panel_of(app, **values):
        job = member("POST", f"/apps/{app}/jobs", {"values": values})["id"]
        until(lambda: member.api("GET", f"/jobs/{job}/panel")[0] == 200, f"{app}'s panel")
        source = member("GET", f"/jobs/{job}/panel")["source"]
        member("POST", f"/jobs/{job}/cancel", {})
        return source

    assert "push" in panel_of("md", atoms=4, ranks=1, pause_ms=100)
    cox.write("mine.js", "export default () => {};")
    entry = f"[app]\ncommand = {BUILD}/examples/md --atoms 4 --pause-ms 100\npanel = mine.js\n"
    cox("app", "add", cox.write("mine.ini", entry))
    assert panel_of("mine") == "export default () => {};"


@pytest.mark.namespaces
def test_the_program_and_inputs_travel_to_a_chosen_machine(cox, net):
    member = Portal(cox).user()
    net.add_host("apart")
    join(net)
    pool = cox.host("apart")["pool"]
    shutil.copy("/bin/cp", cox.dir / "copier")
    entry = f"[app]\ncommand = ./copier {{mesh}} result\nqueues = local, {pool}\n[input mesh]\n"
    cox("app", "add", cox.write("copy.ini", entry))
    assert member("GET", "/apps/copy")["queues"][1] == {"name": pool, "hosts": ["apart"]}
    values = {"queue": pool, "host": "apart"}
    member("POST", "/apps/copy/jobs", {"values": values, "inputs": {"mesh": "far"}})
    cox("wait", 1)
    assert cox.show(1)["hosts"] == ["apart"]
    assert member("GET", "/jobs/1/file?path=result") == b"far"
