"""Spawned tasks in the server. tests/unit/test_spawn.c has what a child inherits."""

import json
import re
import signal

import pytest

from far import join
from harness import BUILD, TIMEOUT, until
from portal import Portal
from test_crashes import Killer
from volunteer import Volunteer, add_pool

GATE = "until [ -e go ]; do sleep 0.05; done"
HIDDEN_ID = re.compile(r"(?<![\d.])(429496|858993|1288490)\d{4}(?![\d.])")  # of jobs 1 to 3


def run(cox, script, *options, **more):
    return cox("run", *options, "sh", "-c", script, **more)


def states(cox, job):
    return [task["state"] for task in cox.json("show", job, "--tasks")]


def await_states(cox, job, *expected):
    until(lambda: states(cox, job) == list(expected), f"the tasks to be {expected}")


def test_a_parent_spawns_waits_and_reads_results(cox):
    cox("pool", "set", "local", "--cpus", 6)
    cox.write("sub/child", "#!/bin/sh\necho $COX_JOB.$COX_TASK of $COX_PARENT $X ${PWD##*/}", 0o755)
    script = """
        a=$(cd sub; X=y cox spawn ./child); cox wait $a; echo "$a $?"
        b=$(cox spawn --capture -J big sh -c 'head -c 600000 /dev/zero; echo oops >&2; exit 3')
        cox result $b | wc -c
        cox wait $b; echo "$b $?"
        c=$(cox spawn --capture -n 2 sh -c '[ $COX_RANK = 0 ] || cox result $(cox spawn cox task)')
        cox wait --any; cox wait --any; echo "none $?"
        d=$(cox spawn sleep 600); cox wait --timeout 0.01 $d; echo "$d $?"
        cox cancel $d; cox task --json $d >cancelled; cox wait; echo "all $?"
        for wrong in nope "-a 1-2 true" "-n 99 true"; do cox spawn $wrong; echo "refused $?"; done
        cox wait 1.99 || cox wait 1.0 || cox result 2.1 || echo strangers
    """
    done = run(cox, script)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    from_children = ["1.1 of 0 y sub", "job 1", "task 4", "parent 3", "depth 2", "size 5"]
    from_parent = ["1.1 0", "600000", "1.2 3", "1.3", "none 127", "1.5 124", "all 0"]
    from_parent += ["refused 127", "refused 125", "refused 125", "strangers"]
    assert [line for line in lines if line in from_children] == from_children
    assert [line for line in lines if line not in from_children] == from_parent
    for text in ("oops", "task 1.2 failed: exited with code 3", "no task 99", "its own end"):
        assert text in done.stderr
    cancelled = json.loads((cox.dir / "cancelled").read_text())
    assert (cancelled["state"], cancelled["reason"]) == ("cancelled", "cancelled by 1.0")

    job = cox.show("last")
    assert (job["id"], job["state"], job["spawned"], job["tasks"]["total"]) == (1, "done", 5, 6)
    assert job["first_failure"].items() >= {"task": 2, "name": "big", "path": [0, 2]}.items()
    assert [(row["task"], row["depth"], row["below"]["total"]) for row in job["tree"]] == [
        (0, 0, 5), (1, 1, 0), (2, 1, 0), (3, 1, 1), (4, 2, 0), (5, 1, 0)
    ]  # fmt: skip
    shown = cox("show", 1).stdout
    assert re.search(r"first failure +1\.2 big: exited with code 3", shown)
    assert re.search(r"\n  1\.3 +sh +done .* 1 done *\n    1\.4 +cox +done", shown)
    assert cox.show("1.4").items() >= {"id": 1, "task": 4, "parent": 3, "name": "cox"}.items()
    assert cox("logs", "1.1").stdout == "1.1 of 0 y sub\n"
    assert "of 0" not in cox("logs", "1.0").stdout
    assert "`cox retry 1.2`" in cox("wait", "1.2", code=3).stderr
    assert cox("ls", "--names", "1.1:").stdout == "child\n"
    events = [json.loads(line) for line in cox("events", "-f", "--json", "1.2").stdout.splitlines()]
    assert [event["state"] for event in events] == ["queued", "running", "failed"]
    assert "has no task 6" in cox("show", "1.6", code=1).stderr
    cox("show", (1 << 32) + 1, code=1)
    assert [(row["job"], row["tasks"]) for row in cox.json("usage", "--by", "job")["rows"]] == [
        (1, 6)
    ]

    assert cox.submit("true") == 2
    cox("wait", 2)
    assert [job["id"] for job in cox.json("jobs", "--all")] == [2, 1]
    cox("retry", "1.2")
    cox("wait", 1)
    assert cox.show("1.2")["attempt"] == 2
    cox("gc", "--keep", 0)
    cox("show", "1.2", code=1)
    assert not (cox.home / "jobs/1").exists()


def test_orders_reach_a_tree_and_limits_stop_it(cox):
    portal = Portal(cox, "[queue local]\nmax_user_jobs = 1\nmax_tasks = 6\n")
    cox("pool", "set", "local", "--cpus", 4)
    cox.write("branch", "#!/bin/sh\ncox spawn sleep 600\nexec sleep 600", 0o755)
    script = f"""cox spawn ./branch; cox wait --timeout 0.01
        until [ $(cox task | grep -c 'size *3') = 1 ]; do sleep 0.05; done; {GATE}
        cox spawn sleep 600; cox spawn -n 4 true; cox spawn true; cox spawn true 2>refusal; true"""
    job = cox.submit("--wrap", script)
    await_states(cox, job, "running", "running", "running")
    cox("hold", job)
    cox.write("go", "")
    await_states(cox, job, "done", "running", "running", "held", "held", "held")
    assert "limit of the queue 'local' (max_tasks)" in cox.await_file("refusal")
    assert cox.show(job)["state"] == "running"
    cox("wait", "1.0")
    cox("cancel", "1.5")
    cox("release", job)
    await_states(cox, job, "done", "running", "running", "running", "queued", "cancelled")
    assert "1.4: waiting for" in cox("why", job).stdout
    paths = ("/jobs", "/hosts", "/queues", "/top", "/machines", "/metrics", "/events", "/usage")
    for path in (*paths, "/jobs/1.4/why", "/jobs/1.1/usage", "/jobs/1/tasks"):
        assert not HIDDEN_ID.search(str(portal.owner("GET", path))), path
    assert cox.host()["jobs"] == [1]
    assert cox.json("server", "status")["jobs"] == {"queued": 0, "running": 1}
    portal.owner("POST", "/jobs/1.1/shares", {"rights": ["view"]}, status=400)

    cox("signal", "1.1", "KILL")
    await_states(cox, job, "done", "failed", "cancelled", "running", "queued", "cancelled")
    assert cox.show("1.2")["reason"] == "cancelled because 1.1 failed"
    cox("cancel", job)
    assert states(cox, job) == ["done", "failed"] + ["cancelled"] * 4
    assert (cox.show(job)["state"], cox.host()["cpus_used"]) == ("cancelled", 0)

    # A retried parent waits only for its own children, and cancelling goes through ended tasks.
    script = """[ $COX_ATTEMPT = 2 ] || { cox spawn sleep 600; exit 1; }
        cox wait $(cox spawn cox spawn sleep 600) && cox wait"""
    job = cox.submit("--retries", 1, "--wrap", script)
    await_states(cox, job, "done", "cancelled", "done", "running")
    cox("cancel", "2.2")
    assert states(cox, job)[3] == "cancelled"
    cox("wait", job)

    # Ctrl-C reaches the tasks that run, and those that wait.
    script = "cox spawn sleep 600; cox spawn --hold true; echo >spawned"
    with cox.start("run", "sh", "-c", script) as attached:
        cox.await_file("spawned")
        await_states(cox, 3, "done", "running", "held")
        attached.send_signal(signal.SIGINT)
        attached.communicate(timeout=TIMEOUT)
    await_states(cox, 3, "done", "cancelled", "cancelled")


def test_each_spawn_and_wait_happens_once_through_crashes(cox):
    cox("pool", "set", "local", "--cpus", 4)
    script = """for i in $(seq 20); do
            cox spawn sh -c "echo $i >>ran; sleep 0.03" >>spawned || exit
            [ $i -lt 3 ] || cox wait --any >>waited || exit
        done
        while cox wait --any >>waited; do :; done"""
    job = cox.submit("--wrap", script)
    cox.await_file("spawned")
    with Killer(cox, 8, 6):
        until(lambda: cox("wait", job, code=None).returncode == 0, "the job")
    ids = [f"1.{i}" for i in range(1, 21)]
    assert cox.await_file("spawned").split() == ids
    assert sorted(cox.await_file("waited").split()) == sorted(ids)
    assert sorted(map(int, cox.await_file("ran").split())) == list(range(1, 21))
    assert states(cox, job) == ["done"] * 21


@pytest.mark.namespaces
def test_children_span_hosts_that_share_no_disk(cox, net):
    net.add_hosts(2)
    join(net, cpus=2)
    cox.write("table", "given\n")
    cox.write("actor", (BUILD / "tests/mpi-actor-mpich").read_bytes(), 0o755)
    script = """#!/bin/sh
        case $1 in
        files) cat table >child.out; ls >&2; exit ;;
        ranks) [ $COX_RANK != 2 ] || cox result --stderr $(cox spawn "$0" files); exit ;;
        esac
        cp "$0" made; cox spawn "$PWD/made" 2>refusal
        cox result $(cox spawn -N 2 -n 3 "$0" ranks) >seen
        cox result $(cox spawn -N 2 -n 3 ./actor) >ranks
        [ ! -e child.out ]"""
    cox.write("solve", script, 0o755)
    cox("wait", cox.submit("-p", "lab", "--in", "table", "./solve", env={"UCX_TLS": "tcp,self"}))
    assert "does not see what its parent has made in scratch" in cox.await_file("refusal")
    assert cox.await_file("seen").split() == ["child.out", "table"]
    assert cox.await_file("child.out") == "given\n"
    assert len(re.findall(r"rank \d of 3 app 0 sum 3", cox.await_file("ranks"))) == 3
    tree = [(row["task"], row["parent"], len(row["hosts"])) for row in cox.show(1)["tree"]]
    assert tree == [(0, None, 1), (1, 0, 2), (2, 1, 1), (3, 0, 2)]


def test_a_volunteers_children_stay_among_volunteers(cox):
    Volunteer(cox, "ann")(*add_pool(cox, "--cpus", 4), "--name", "ann")
    cox.await_host("ann", "up")
    secret = cox.write("../secret", "#!/bin/sh\necho s3cret\n")
    cox.write("cell", "#!/bin/sh\necho cell on $COX_HOST $SECRET\n", 0o755)
    script = f"""
        for wrong in "-p local" "-w {cox.host()["name"]}" "--in {secret}" "-o x" --export=SECRET
        do cox spawn $wrong true && exit 1; done
        cox result $(cox spawn --capture {secret})
        cox result $(cox spawn --capture ./cell)"""
    options = ("-p", "local,home", "-w", "ann", "--in", "cell")
    done = run(cox, script, *options, env={"SECRET": "s3cret"})
    assert done.stdout == "cell on ann\n"
    assert "--in is not for a task on a volunteer's host" in done.stderr
    assert "stays in the pool 'home'" in cox("retry", "1.1", "-p", "local", code=1).stderr


def test_a_members_job_spawns_only_entries_within_the_quota(cox):
    portal = Portal(cox)
    cox("pool", "set", "local", "--cpus", 4)
    script = """#!/bin/sh
        [ $1 = 0 ] || { echo $1 >part; exit; }
        for wrong in true "--app grow level=3" "--app grow ranks=3" "-o x --app grow"
        do cox spawn $wrong && exit 1; done
        cox wait $(cox spawn --app grow level=2)"""
    cox.write("grow.sh", script, 0o755)
    entry = """[app]\ncommand = ./grow.sh {level}\n[limits]\nmax_ranks = 4\nmemory = 200M
[parameter level]\ntype = integer\nmin = 0\nmax = 2\ndefault = 0\n"""
    cox("app", "add", cox.write("grow.ini", entry))
    member, other = portal.user(max_jobs=1, max_cpus=2), portal.user("other")
    member("POST", "/apps/grow/jobs", {})
    job = member("GET", "/jobs/1/wait")
    output = member("GET", "/jobs/1/logs").decode()
    assert (job["state"], job["spawned"]) == ("done", 1), output
    for text in ("only entries of the catalogue", "level: ", "quota", "does not go with --app"):
        assert text in output
    child = member("GET", "/jobs/1.1")
    assert (child["confined"], child["user"]) == (True, "member")
    assert member("GET", "/jobs/1/file?path=task-1/part") == b"2\n"
    assert str(cox.root) not in str(member("GET", "/jobs/1/tree?levels=2"))
    other("GET", "/jobs/1.1", status=404)
    other("GET", "/jobs/1/tree", status=404)
