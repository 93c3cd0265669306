"""Tasks that wait lend their CPUs; allocations; waits that can never be met."""

import json
import os
import signal

from harness import until

RECURSION = """#!/bin/sh
grep Cpus_allowed_list /proc/self/status >> bound
[ "$1" = 0 ] || cox wait "$(cox spawn ./recurse $(($1 - 1)))"
"""
GATE = 'touch "$1.here"; until [ -e "$1" ]; do sleep 0.05; done\n'


def used(cox):
    return cox.host()["cpus_used"]


def why(cox, subject, words):
    return until(lambda: words in (text := cox("why", subject).stdout) and text, words)


def steps(cox, job, variable):
    """The values of one of the timeline's counts of processors, each with how long it lasted."""
    rows = [line.split(", ") for line in cox("trace", "dump", job).stdout.splitlines()]
    return [
        (float(r[6]), float(r[5])) for r in rows if r[:3] == ["Variable", "processors", variable]
    ]


def test_a_recursion_runs_on_the_very_cpu_of_its_root_and_lends_to_nobody_else(cox):
    cox("pool", "set", "local", "--cpus", 1)
    cox.write("recurse", RECURSION, 0o755)
    cox.write("gate", GATE)
    cox("run", "./recurse", 6)
    bound = (cox.dir / "bound").read_text().splitlines()
    assert len(bound) == 7 and len(set(bound)) == 1
    held = steps(cox, 1, "held")
    assert max(value for value, _ in held) == 1
    (row,) = cox.json("usage", "--job", 1)["rows"]
    assert (
        abs(row["granted_core_hours"] * 3600 - sum(value * seconds for value, seconds in held))
        < 0.01
    )

    # A sweep's task that has not started is run by the one that waits for its word.
    script = "if [ $COX_TASK = 0 ]; then cox recv 2; else [ $COX_TASK = 1 ] || cox send 0 hi; fi"
    assert "hi" in cox("run", "--array", "0-2", "sh", "-c", script).stdout

    job = cox.submit("--wrap", "cox attr wait go; cox wait $(cox spawn sh gate open)")
    why(cox, job, "waits for an attribute to be set, and lends its 1 CPU")
    other = cox.submit("true")
    why(cox, other, f"in use by job {job}")
    cox("attr", "set", "--job", job, "go", "1")
    until((cox.dir / "open.here").exists, "the child")
    for pid in (cox.server_pid, cox.agent_pid):
        os.kill(pid(), signal.SIGKILL)
        why(cox, job, f"waits for {job}.1")
        assert used(cox) == 1
        assert cox.show(other)["state"] == "queued"
    cox.write("open", "")
    cox("wait", job, other)
    assert used(cox) == 0


def test_children_run_within_limits_that_their_parents_fill(cox):
    cox.home.mkdir(exist_ok=True)
    (cox.home / "cox.ini").write_text("[queue local]\nmax_user_running = 2\nmax_user_cpus = 2\n")
    cox("pool", "set", "local", "--cpus", 8)
    cox.write("recurse", RECURSION, 0o755)
    cox("run", "--array", "1-3", "./recurse", 2)
    assert len((cox.dir / "bound").read_text().splitlines()) == 9

    # Each holds one of the two CPUs that the user may have, and its child needs both.
    script = "touch $COX_JOB.up; until [ -e 2.up -a -e 3.up ]; do sleep 0.05; done; "
    jobs = [cox.submit("--wrap", script + "cox wait $(cox spawn -n 2 true)") for _ in range(2)]
    cox("wait", jobs[0])
    cox("wait", jobs[1], code=125)
    assert "3.1 needs 2 CPUs, and its user's limit" in cox("logs", jobs[1]).stdout


def test_a_wait_that_can_never_be_met_fails_with_the_reason(cox):
    cox("pool", "set", "local", "--cpus", 3, "--mem", "1G")
    inner = "cox wait $(cox spawn --mem 400M true)"
    cox.write("middle", inner)
    outer = "cox result $(cox spawn --mem 400M sh middle) | cat"
    greedy = cox.submit("--mem", "400M", "--wrap", outer)
    cox("wait", greedy)
    assert cox.show(f"{greedy}.1")["exit_code"] == 125
    assert "1.2 needs 400 MiB of memory" in cox("logs", greedy).stdout

    # In both jobs every task is blocked, but the first one's script goes on in the meantime.
    cox.write("gate", GATE)
    script = (
        "cox spawn sh -c 'cox recv && cox send 0 b'; cox recv & sh gate open; cox send 1 a; wait $!"
    )
    job = cox.submit("--wrap", script)
    why(cox, job, "waits for a message")
    why(cox, f"{job}.1", "waits for a message")
    mutual = cox("run", "sh", "-c", "cox spawn cox recv >/dev/null; cox recv", code=None)
    assert mutual.returncode and "every task of job 3 that runs is waiting" in mutual.stderr
    cox.write("open", "")
    cox("wait", job)

    # An ancestor that waits only in the background gives its memory back by itself.
    witness = cox.submit("--wrap", "sh gate ask; cox recv")
    script = "cox wait $(cox spawn --mem 400M sh middle) & sh gate leave"
    job = cox.submit("--mem", "400M", "--wrap", script)
    why(cox, f"{job}.0", "lends")
    why(cox, f"{job}.1", "lends")
    cox.write("ask", "")
    cox("wait", witness, code=1)  # so the server has looked at all waits
    cox.write("leave", "")
    cox("wait", job)
    assert cox.show(f"{job}.1")["state"] == "done"


ALLOCATING = """#!/bin/sh
set -e
cox free -n 2 --json > free
a=$(cox allocate -n 2 --if-free)
cox allocate -n 2 --if-free 2> refusals || echo $? >> refusals
cox spawn --allocation "$a" -n 3 true 2>> refusals || true
cox allocate -n 3 --timeout 0.1s 2>> refusals || echo $? >> refusals
sh gate held
for i in 1 2 3; do cox spawn --allocation "$a" sh gate work; done
sh gate spawned
cox wait
cox deallocate "$a"
cox spawn --allocation "$a" true 2>> refusals || true
sh gate released
cox allocate -n 4 --json > whole
cox wait "$(cox spawn -n 4 true)"
"""


def test_an_allocation_is_held_used_and_given_back(cox):
    cox("pool", "set", "local", "--cpus", 4)
    cox.write("gate", GATE)
    job = cox.submit(cox.write("script", ALLOCATING, 0o755))
    until((cox.dir / "held.here").exists, "the allocation")
    free = json.loads(cox.await_file("free"))
    assert (free["cpus"], free["tasks"], free["wait_ms"]) == (3, 1, 0)
    os.kill(cox.server_pid(), signal.SIGKILL)
    until(lambda: used(cox) == 3, "the holder and its allocation alone")
    assert cox.show(job)["tasks"]["total"] == 1

    cox.write("held", "")
    until((cox.dir / "spawned.here").exists, "the spawns")
    why(cox, f"{job}.3", "waiting for room in allocation 1")
    assert used(cox) == 3
    cox.write("work", "")
    cox.write("spawned", "")
    until(lambda: (cox.dir / "released.here").exists() and used(cox) == 1, "the release")
    cox.write("released", "")
    cox("wait", job)
    until(lambda: used(cox) == 0, "the end of what the holder never gave back")

    assert json.loads(cox.await_file("whole"))["cpus"] == 4
    refusals = (cox.dir / "refusals").read_text()
    for words in ("not free now\n124", "never fit", "in time\n124", "has been given back"):
        assert words in refusals
    assert {0, 2} <= {value for value, _ in steps(cox, job, "idle")}
    assert "only inside a job" in cox("free", code=1).stderr


SPANNING = """#!/bin/sh
[ "$COX_RANK" = 1 ] || exit 0
cox wait "$(cox spawn -n 4 true)"
a=$(cox allocate -n 4)
cox spawn --allocation "$a" -n 3 sh -c 'echo "$COX_HOST"'
cox spawn --allocation "$a" -N 2 sh -c 'echo "$COX_HOST"'
cox wait
"""


def test_a_task_on_several_hosts_lends_on_all_of_them(cox, lab):
    lab.up(2).add_pool(cpus=2)
    script = cox.write("script", SPANNING, 0o755)
    hosts = cox("run", "-p", "lab", "-N", 2, "--scratch", script).stdout.split()
    assert sorted(map(hosts.count, lab.names)) == [2, 3]
    assert max(value for value, _ in steps(cox, 1, "held")) == 4
    until(lambda: not any(host["cpus_used"] for host in cox.json("hosts")), "every CPU to be free")
