"""Contexts whose tasks, or whose readers, are not all trusted alike."""

from harness import until
from portal import Portal
from volunteer import Volunteer, add_pool

PRYING = """#!/usr/bin/python3
import coxswain
context = coxswain.context()
for act in (context.parent.output, context.parent.cancel, context.task.output):
    try:
        act()
        print("allowed")
    except coxswain.Error as error:
        print(error)
"""


def assert_reached_only_itself(output, who):
    refusal = f"{who} reaches only itself and its descendants, and not 1.0"
    assert output.splitlines() == [refusal, refusal, "allowed"]


def test_a_volunteers_task_neither_reaches_above_itself_nor_gets_out_by_a_reload(cox):
    Volunteer(cox, "ann")(*add_pool(cox, "--cpus", 2), "--name", "ann")
    cox.await_host("ann", "up")
    ini = cox.home / "cox.ini"
    ini.write_text("[queue both]\npools = local, home\n")
    more = "context.task.send(b'x')\nassert coxswain.recv().data == b'x'\n"
    cox.write("pry", PRYING + more + "coxswain.spawn('true', hold=True)\n", 0o755)
    cox.submit("sh", "-c", "cox wait $(cox spawn --capture -p both -w ann ./pry)")
    cox.await_state("1.0", "done")
    assert_reached_only_itself(cox("logs", "1.1").stdout, "a task on a volunteer's host")

    ini.write_text("[queue both]\npools = local, home\nmax_time = 1h\n")
    assert cox.api("POST", "/queues/reload", {})[0] == 200
    cox("hosts", "drain", "ann")
    cox("release", 1)
    until(lambda: cox.show("1.2")["state"] == "done" or "drain" in cox("why", "1.2").stdout)
    assert cox.show("1.2")["state"] == "queued"
    cox("cancel", 1)


def test_children_give_members_no_more_than_their_job_does(cox):
    home = cox.root / "owner"
    home.mkdir()
    (home / "private").write_text("private")
    cox.env["HOME"] = str(home)
    portal = Portal(cox)
    member = portal.user(max_jobs=1)
    cox.write("pry", PRYING, 0o755)
    cox.write("fail", "#!/bin/sh\nexit 3\n", 0o755)
    cox.write("grow", "#!/bin/sh\ncox spawn --app fail\n", 0o755)
    entries = {"pry": "./pry", "fail": "./fail", "grow": "./grow", "idle": "sleep 600"}
    for name, command in entries.items():
        cox("app", "add", cox.write(f"{name}.ini", f"[app]\ncommand = {command}\n"))

    cox("run", "sh", "-c", f"cox spawn --capture --app pry; cox spawn -D {home} true; cox wait")
    assert_reached_only_itself(cox("logs", "1.1").stdout, "a confined child")
    portal.owner("POST", "/jobs/1/shares", {"user": "member", "rights": ["files"]})
    member("GET", "/jobs/1/file?path=pry")
    assert "home directory" in str(member("GET", "/jobs/1.2/file?path=private", status=403))

    member("POST", "/apps/grow/jobs", {})
    member("GET", "/jobs/2/wait")
    member("POST", "/apps/idle/jobs", {})
    assert "a quota of 1" in str(member("POST", "/jobs/2.1/retry", {}, status=400))
    member("POST", "/jobs/3/cancel", {})
    member("GET", "/jobs/3/wait")
    assert member("POST", "/jobs/2.1/retry", {})["retried"] == 1
