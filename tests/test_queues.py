"""Queues in cox.ini: their order, their limits, expected starts, and reloading. The policies' own
properties are in unit/test_scheduler.c."""

import json
import os
import signal

import pytest

from harness import alive, until

pytest_plugins = ["browser"]

HOLD_SLOT = "until [ -e go$COX_JOB ]; do sleep 0.05; done"
NOTE = "echo $COX_JOB >> order"


def configure(cox, text):
    cox.home.mkdir(exist_ok=True)
    (cox.home / "cox.ini").write_text(text)


def occupy(cox, *options, **more):
    job = cox.submit(*options, "sh", "-c", HOLD_SLOT, **more)
    cox.await_state(job, "running")
    return job


def queues(cox):
    return {queue["name"]: queue for queue in cox.json("queues")}


def reason(cox, job):
    return cox.json("why", job)["reason"]


def order(cox):
    return [int(word) for word in (cox.dir / "order").read_text().split()]


def test_priority_orders_a_queue_unless_it_is_first_come_first_served(cox):
    cox("pool", "set", "local", "--cpus", 2)
    holder = occupy(cox)
    script = cox.write("job.sh", f"#!/bin/sh\n#SBATCH --priority=5 -c 2\n{NOTE}\n")
    first = cox.submit("-c", 2, "sh", "-c", NOTE)
    urgent = cox.submit(script)
    small = cox.submit("--priority=-1", "sh", "-c", NOTE)
    moved = cox.submit("-c", 2, "sh", "-c", NOTE)
    cox("priority", moved, 3)
    assert f"kept for job {urgent}, which has a higher priority" in reason(cox, small)

    def in_line():
        return [job["id"] for job in queues(cox)["local"]["waiting"]]

    assert in_line() == [urgent, moved, first, small]
    configure(cox, "[queue local]\npolicy = First come, first served\n")
    assert in_line() == [first, urgent, small, moved]
    until(lambda: f"job {first}, which came first" in reason(cox, small), "the next pass")
    configure(cox, "")
    cox("server", "stop")
    cox.write(f"go{holder}", "")
    cox("wait", first, urgent, small, moved)
    assert order(cox) == [urgent, moved, first, small]
    assert "no longer waits" in cox("priority", first, 1, code=1).stderr


def test_backfill_starts_what_ends_in_time_and_every_start_is_foreseen(cox):
    configure(cox, "[queue work]\npools = local\npolicy = backfill\ndefault = yes\n")
    cox("pool", "set", "local", "--cpus", 2)
    holder = cox.show(occupy(cox, "-t", "1h"))
    wide = cox.submit("-c", 2, "-t", "2h", "true")
    long = cox.submit("-t", "90m", "true")
    cox("run", "-t", "30m", "true")
    assert (holder["queue"], cox.show(long)["state"]) == ("work", "queued")

    def hours_until(job):
        return (job["expected_start"] - holder["started_at"]) / 3600

    waiting = queues(cox)["work"]["waiting"]
    assert [hours_until(job) for job in waiting] == pytest.approx([1, 3], abs=0.001)
    imagined = json.loads(cox("submit", "--json", "--dry-run", "-c", 2, "-t", 1, "true").stdout)
    assert hours_until(imagined["job"]) == pytest.approx(4.5, abs=0.001)
    assert "expected start: " in cox("why", wide).stdout
    assert ", in 2h59m" in cox("show", long).stdout.replace("3h00m", "2h59m")
    assert cox("queues").stdout.splitlines()[2].split()[:3] == ["work*", "local", "backfill"]

    cox("cancel", long)
    endless = cox.submit("-c", 2, "true")
    assert hours_until(cox.json("why", endless)) == pytest.approx(3, abs=0.001)
    assert cox.show(cox.submit("-c", 2, "true"))["expected_start"] is None


def test_what_a_queue_could_never_run_is_refused(cox):
    limits = "max_time = 2h\ndefault_time = 10\nmax_cpus = 3\nmax_mem = 1G\nmax_tasks = 5\n"
    configure(
        cox,
        f"[queue small]\npools = local\n{limits}max_user_jobs = 1\n"
        "[queue other]\npools = local\nmax_user_cpus = 2\n[queue void]\npools = lba\n",
    )
    cox("pool", "set", "local", "--cpus", 4, "--mem", "4G")
    for options, said in [
        (["small", "-t", "3h"], "asks for 3h00m, and the queue 'small' allows 2h00m (max_time)"),
        (["small", "-n", 2, "-c", 2], "4 CPUs, and the queue 'small' allows 3 (max_cpus)"),
        (["small", "--mem", "2G"], "(max_mem)"),
        (["small", "--array", "1-6"], "(max_tasks)"),
        (["other", "-c", 3], "(max_user_cpus)"),
        (["other", "--gpus", 99], "needs 99 GPUs"),
        (["small,other"], "each have rules of their own"),
        (["void"], "there is no pool 'lba' for the queue 'void'"),
        (["smal"], "there is no queue 'smal'"),
    ]:
        assert said in cox("submit", "-p", *options, "true", code=1).stderr
    assert "cox.ini, line 13: there is no pool 'lba'" in cox("queues").stderr

    held = cox.submit("-p", "small", "--hold", "false")
    assert cox.show(held)["time_limit"] == 600
    assert "(max_user_jobs)" in cox("submit", "-p", "small", "true", code=1).stderr
    cox("run", "-p", "small", "true", env={"USER": "bob"})
    cox("release", held)
    cox("wait", held, code=1)
    assert "(max_time)" in cox("retry", held, "-t", "3h", code=1).stderr
    cox("run", "-p", "small", "true")


def test_a_users_limit_holds_and_a_change_to_it_applies_with_no_command(cox):
    configure(cox, "[queue local]\nmax_user_cpus = 2\n")
    cox("pool", "set", "local", "--cpus", 6)
    ada, bob = {"USER": "ada"}, {"USER": "bob"}
    sweep = occupy(cox, "--array", "1-2", env=ada)
    wide = cox.submit("-c", 2, "touch", "started", env=ada)
    assert "allows a user 2 CPUs at once (max_user_cpus), and ada has 2" in reason(cox, wide)
    cox("run", "-c", 2, "true", env=bob)
    assert [(user["user"], user["cpus"]) for user in queues(cox)["local"]["users"]] == [("ada", 2)]

    configure(cox, "[queue local]\nmax_user_cpus = 1\n")
    cox("queues", "reload")
    assert "it can no longer run" in reason(cox, wide)
    configure(cox, "[queue local]\nmax_user_cpus = 4\n")
    until((cox.dir / "started").exists, "the server to notice the file")
    assert cox.show(sweep)["state"] == "running"

    # Tasks that are sent ahead must not get round a limit either.
    configure(cox, "[queue local]\nmax_user_running = 1\n")
    cox("run", "--array", "1-40", "sh", "-c", "mkdir alone && rmdir alone", env=bob)


def test_fair_share_serves_first_who_has_had_least_and_remembers(cox):
    configure(cox, "[queue local]\npolicy = fair share\nshares = eve:1000\n")
    cox("pool", "set", "local", "--cpus", 100)
    for user in ("ada", "eve"):
        cox("run", "-c", 100, "sleep", 0.1, env={"USER": user})
    holder = occupy(cox, "-c", 100, env={"USER": "ada"})
    jobs = [
        cox.submit("-c", 100, "sh", "-c", NOTE, env={"USER": user})
        for user in ("ada", "eve", "bob")
    ]
    cox("server", "stop")
    cox.write(f"go{holder}", "")
    cox("wait", *jobs)
    assert order(cox) == jobs[::-1]
    assert "RECENT CORE-HOURS" in cox("queues", "local").stdout


def test_a_mistake_is_named_and_the_last_good_file_stays_in_force(cox):
    def limits():
        return {name: queue["limits"] for name, queue in queues(cox).items()}

    cox("jobs")
    configure(cox, "[queue short]\npools = local\nmax_time = 5\n")
    cox("run", "-p", "short", "true")
    good = {"local": {}, "short": {"max_time": 300}}
    configure(cox, "[queue short]\npools = local\nmax_tme = 50\n[queue new]\npools = local\n")
    said = "cox.ini, line 3: a queue has no setting 'max_tme'; did you mean max_time?"
    assert said in cox("run", "-p", "short", "true").stderr
    assert said in cox("queues", "reload", code=1).stderr
    assert limits() == good

    server = cox.server_pid()
    os.kill(server, signal.SIGKILL)
    until(lambda: not alive(server), "the server to die")
    assert cox("queues").stderr.count(said) == 1
    assert "stays in force" in cox("server", "status").stdout
    assert limits() == good

    waiting = cox.submit("-p", "short", "--hold", "true")
    configure(cox, "[server]\nkeep_jobs = 9\n[queue new]\npools = local\n")
    assert "once the server starts again" in cox("queues", "reload").stderr
    assert cox.json("server", "status")["problems"] == []
    assert "no queue 'short'" in cox("submit", "-p", "short", "true", code=1).stderr
    cox("release", waiting)
    cox("wait", waiting)


def test_a_queue_spans_its_pools_and_waiting_jobs_follow_a_change_of_them(cox, lab):
    lab.up(2).add_pool(cpus=1)
    cox("pool", "set", "local", "--cpus", 1)
    configure(
        cox, "[queue all]\npools = lab, local\n[queue moving]\npools = local\nmax_hosts = 1\n"
    )
    assert len(set(cox("run", "-p", "all", "-n", 3, "printenv", "COX_HOST").stdout.split())) == 3
    busy = occupy(cox)
    job = cox.submit("-p", "moving", "true")
    configure(cox, "[queue moving]\npools = lab\nmax_hosts = 1\n")
    cox("wait", job)
    assert (cox.show(job)["queue"], cox.show(job)["hosts"]) == ("moving", ["node1"])
    assert "(max_hosts)" in cox("submit", "-p", "moving", "-n", 2, "true", code=1).stderr
    assert {name: queue["hosts_up"] for name, queue in queues(cox).items()} == {
        "local": 1,
        "lab": 2,
        "moving": 2,
    }

    job = cox.submit("-p", "moving", "--hold", "true")
    cox("server", "stop")
    configure(cox, "[queue moving]\npools = local\n")
    cox("server", "start")
    cox("cancel", busy)
    cox("release", job)
    cox("wait", job)
    assert cox.show(job)["hosts"] == cox.show(busy)["hosts"]


def test_a_batch_pool_is_asked_only_for_what_the_limits_allow(cox, slurm):
    slurm.up(2, 1)
    slurm.add_pool("--poll", "1s", "--", "--begin=now+1hour")
    configure(cox, "[queue hpc]\nmax_user_running = 1\nmax_hosts = 1\n")
    assert "say with -N" in cox("submit", "-p", "hpc", "-n", 2, "true", code=1).stderr
    job = cox.submit("-p", "hpc", "--array", "1-9", "true")
    until(lambda: cox.show(job)["expected_start"], "Slurm's estimate")
    shown = cox.show(job)
    assert shown["expected_start"] - shown["submitted_at"] == pytest.approx(3600, abs=60)
    assert len(slurm.jobs()) == 1


@pytest.mark.browser
def test_the_console_shows_queues_and_who_is_next(cox, request):
    configure(cox, "[queue work]\npools = local\npolicy = backfill\nmax_time = 3h\n")
    cox("pool", "set", "local", "--cpus", 2)
    occupy(cox, "-p", "work", "-c", 2, "-t", "150m")
    job = cox.submit("-p", "work", "-J", "<b>next", "true")
    console = request.getfixturevalue("console")
    console.open()
    console.click("Queues")
    console.sees("3h 00m a task", "[aria-label=work] .chip")
    console.sees("in 2h 2", "[aria-label=Waiting] td")
    configure(cox, "[queue work]\npolicy = lottery\n")
    console.click("Reload")
    console.sees("line 2: policy is fcfs", ".notice")
    console.click(f"{job} <b>next")
    console.sees("Waiting for 1 CPU")
