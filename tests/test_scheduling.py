"""Slots, order, dependencies, retries, and the reason given for each wait."""

import json
from contextlib import closing

import pytest

from harness import until

HOLD_SLOT = "echo x > up$COX_JOB.$COX_TASK; until [ -e go$COX_JOB ]; do sleep 0.02; done"


def occupy(cox, *options):
    job = cox.submit(*options, "sh", "-c", HOLD_SLOT)
    cox.await_state(job, "running")
    return job


def let_go(cox, job):
    cox.write(f"go{job}", "")
    cox("wait", job)


def counts(cox, job):
    return {state: n for state, n in cox.show(job)["tasks"].items() if n and state != "total"}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["-c", 3], "waiting for 3 CPUs"),
        (["--mem", "600M"], "waiting for 600 MiB of memory"),
        (["--gpus", 2], "waiting for 2 GPUs"),
    ],
)
def test_a_job_waits_for_slots_and_says_which_and_who_has_them(cox, options, reason):
    cox("pool", "set", "local", "--cpus", 4, "--mem", "1G", "--gpus", 3)
    holder = occupy(cox, *options)
    waiter = cox.submit(*options, "true")
    why = cox.json("why", waiter)
    assert why["state"] == "queued"
    assert reason in why["reason"]
    assert f"job {holder}" in why["reason"]
    let_go(cox, holder)
    cox("wait", waiter)


def test_no_gpu_or_cpu_slot_is_given_twice(cox):
    cox("pool", "set", "local", "--cpus", 3, "--gpus", 2)
    claim = 'mkdir "gpu$CUDA_VISIBLE_DEVICES" && sleep 0.005 && rmdir "gpu$CUDA_VISIBLE_DEVICES"'
    jobs = [cox.submit("--array", "1-30", "--gpus", 1, "sh", "-c", claim) for _ in range(3)]
    assert cox("run", "sh", "-c", 'echo "[${CUDA_VISIBLE_DEVICES-unset}]"').stdout == "[]\n"
    cox("wait", *jobs)

    cox("pool", "set", "local", "--cpus", "auto")
    claim = 'cpu=$(taskset -cp $$ | cut -d: -f2); mkdir "$cpu" && sleep 0.005 && rmdir "$cpu"'
    cox("wait", *(cox.submit("--array", "1-30", "sh", "-c", claim) for _ in range(3)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-n", 5], "needs 5 CPUs"),
        (["--mem", "2G"], "needs 2 GiB of memory"),
        (["--gpus", 1], "needs 1 GPU"),
        (["-N", 2, "-n", 2], "needs 2 hosts"),
        (["-p", "gpu"], "no queue 'gpu'"),
        (["-w", "nowhere[1-2]"], "no host among"),
        (["--dependency", "afterok:99"], "no job '99'"),
    ],
)
def test_an_impossible_request_is_refused(cox, options, cause):
    cox("pool", "set", "local", "--cpus", 4, "--mem", "1G", "--gpus", 0)
    assert cause in cox("submit", *options, "true", code=1).stderr
    assert cox.json("jobs", "--all") == []


def test_a_wide_job_is_not_overtaken_but_idle_slots_are_used(cox):
    cox("pool", "set", "local", "--cpus", 3, "--gpus", 1)
    holder = occupy(cox, "--gpus", 1)
    for_gpu = cox.submit("--gpus", 1, "true")
    cox("run", "true")
    wide = cox.submit("-c", 3, "touch", "wide")
    small = cox.submit("test", "-e", "wide")
    assert "came first" in cox.json("why", small)["reason"]
    let_go(cox, holder)
    cox("wait", for_gpu, wide, small)


def test_a_released_job_gets_its_turn_before_a_later_sweep_ends(cox):
    cox("pool", "set", "local", "--cpus", 2)
    first = cox.submit("--hold", "-c", 2, "true")
    sweep = cox.submit("--array", "1-1000000", "true")
    until(lambda: cox.show(sweep)["tasks"]["done"] > 100, "the sweep to be under way")
    cox("release", first)
    cox("wait", first)
    cox("cancel", sweep)
    tasks = counts(cox, sweep)
    assert set(tasks) == {"done", "cancelled"}
    assert sum(tasks.values()) == 1000000


def test_jobs_start_in_the_order_of_their_ids_however_they_were_released(cox):
    cox("pool", "set", "local", "--cpus", 1)
    gate = occupy(cox)
    jobs = [cox.submit("--hold", "sh", "-c", "echo $COX_JOB >> order") for _ in range(8)]
    for index in (3, 7, 0, 6, 1, 4, 2, 5):
        cox("release", jobs[index])
    let_go(cox, gate)
    cox("wait", *jobs)
    assert cox.await_file("order").split() == [str(job) for job in jobs]


def test_a_job_that_the_pool_has_shrunk_away_from_blocks_nobody(cox):
    cox("pool", "set", "local", "--cpus", 4)
    wide = cox.submit("--hold", "-c", 4, "true")
    cox("pool", "set", "local", "--cpus", 2)
    cox("release", wide)
    cox("run", "true")
    assert "can no longer run" in cox.json("why", wide)["reason"]
    cox("server", "stop")
    assert cox.json("hosts")[0]["cpus"] == 2
    cox("pool", "set", "local", "--cpus", 4)
    cox("wait", wide)


def test_a_throttle_holds_and_is_the_reason(cox):
    cox("pool", "set", "local", "--cpus", 8)
    job = occupy(cox, "--array", "1-6%2")
    until(lambda: counts(cox, job) == {"running": 2, "queued": 4}, "two to run")
    assert "2 tasks at once" in cox.json("why", f"{job}.3")["reason"]
    assert len(list(cox.dir.glob("up*"))) <= 2
    let_go(cox, job)


def test_a_throttle_holds_for_a_mix_of_short_and_longer_tasks(cox):
    """A short task's result travels in a bunch, and a longer one's start at once."""
    cox("pool", "set", "local", "--cpus", 8)
    claim = "mkdir lock && { [ $((COX_TASK % 4)) != 0 ] || sleep 0.02; } && rmdir lock"
    cox("run", "--array", "1-120%1", "sh", "-c", claim)


def test_a_sweep_widens_when_slots_come_free(cox):
    cox("pool", "set", "local", "--cpus", 2)
    holder = occupy(cox)
    sweep = occupy(cox, "--array", "1-2")
    let_go(cox, holder)
    until(lambda: counts(cox, sweep) == {"running": 2}, "both tasks to run")
    let_go(cox, sweep)


def test_holding_a_sweep_lets_its_running_tasks_finish_and_starts_no_more(cox):
    cox("pool", "set", "local", "--cpus", 1)
    job = occupy(cox, "--array", "1-5")
    cox("hold", job)
    cox.write(f"go{job}", "")
    cox.await_state(job, "held")
    assert counts(cox, job) == {"done": 1, "held": 4}
    cox("server", "stop")
    cox("release", job)
    cox("wait", job)
    assert [task["attempt"] for task in cox.json("show", job, "--tasks")] == [1] * 5


def test_one_task_can_be_cancelled_running_or_waiting(cox):
    cox("pool", "set", "local", "--cpus", 1)
    job = occupy(cox, "--array", "1-6")
    for task in (2, 5, 1):
        cox("cancel", f"{job}.{task}")
    cox.write(f"go{job}", "")
    cox("wait", job, code=143)
    cancelled = cox.json("show", job, "--state", "cancelled")
    assert [task["task"] for task in cancelled] == [1, 2, 5]
    assert not (cox.dir / f"up{job}.2").exists()
    cox("retry", job)
    cox("wait", job)


def test_one_task_of_a_cancelled_sweep_can_be_retried_alone(cox):
    job = cox.submit("--hold", "--array", "1-4", "sh", "-c", "echo $COX_TASK")
    cox("cancel", job)
    cox("retry", f"{job}.3")
    cox("wait", f"{job}.3")
    cox.await_state(job, "cancelled")
    assert counts(cox, job) == {"done": 1, "cancelled": 3}
    assert cox("logs", job).stdout == "3\n"
    cox("wait", job, code=143)


def test_a_hold_ends_with_its_job(cox):
    job = cox.submit("--hold", "--array", "1-2", "true")
    cox("cancel", f"{job}.1", f"{job}.2")
    cox.await_state(job, "cancelled")
    cox("retry", job)
    assert cox.show(job)["state"] != "held"
    cox("wait", job)


def test_one_task_of_a_huge_stopped_sweep_is_refused_at_once(cox):
    job = cox.submit("--hold", "--array", "1-100001", "true")
    cox("cancel", job)
    assert "over 100000 never started" in cox("retry", f"{job}.3", code=1).stderr
    assert counts(cox, job) == {"cancelled": 100001}


def test_a_paused_job_says_so(cox):
    job = occupy(cox)
    cox("signal", job, "STOP")
    assert "paused" in cox.json("why", job)["reason"]
    cox("signal", job, "CONT")
    assert "paused" not in cox.json("why", job)["reason"]
    let_go(cox, job)


def test_only_a_job_with_output_is_pointed_to_its_log(cox):
    cox("run", "false", code=1)
    cox("run", "sh", "-c", "echo oops; false", code=1)
    assert ["cox logs" in cox.json("why", job)["hint"] for job in (1, 2)] == [False, True]


def test_a_dry_run_says_whether_the_command_runs_once(cox):
    options = ("submit", "--dry-run", "--oversubscribe", "-n", 2)
    assert "runs once" in cox(*options, "--once", "true").stdout
    assert "runs once" not in cox(*options, "true").stdout


def test_retries_are_bounded_and_keep_earlier_output(cox):
    script = 'echo "attempt $COX_ATTEMPT"; [ "$COX_ATTEMPT" = 5 ]'
    job = cox.submit("--retries", 2, "-o", "out", "sh", "-c", script)
    cox("wait", job, code=1)
    assert len(cox.json("why", job)["attempts"]) == 3
    cox("server", "stop")
    cox("retry", job)
    cox("wait", job)
    expected = "".join(f"attempt {number}\n" for number in range(1, 6))
    assert cox("logs", job).stdout == (cox.dir / "out").read_text() == expected
    assert "no failed task" in cox("retry", job, code=1).stderr


def test_a_refused_retry_changes_nothing(cox):
    job = cox.submit("--mem", "10M", "false")
    cox("wait", job, code=1)
    assert "memory" in cox("retry", job, "--mem", "900T", code=1).stderr
    shown = cox.show(job)
    assert (shown["state"], shown["resources"]["mem_bytes"]) == ("failed", 10 << 20)


def test_input_that_was_read_is_not_replaced_by_nothing(cox):
    cox("run", "--retries", 3, "sh", "-c", "cat; exit 1", input="once\n", code=1)
    assert len(cox.json("why", 1)["attempts"]) == 1
    assert "standard input" in cox("retry", 1, code=1).stderr
    script = '[ "$COX_ATTEMPT" = 2 ] && cat'
    assert cox("run", "--retries", 1, "sh", "-c", script, input="kept\n").stdout == "kept\n"
    assert cox("run", "--retries", 1, "sh", "-c", "cat; " + script, input="").stdout == ""


def test_max_failures_stops_a_sweep_at_once(cox):
    cox("pool", "set", "local", "--cpus", 1)
    job = cox.submit("--array", "1-2000", "--max-failures", 3, "sh", "-c", "[ $COX_TASK -le 200 ]")
    cox("wait", job, code=1)
    assert counts(cox, job) == {"done": 200, "failed": 3, "cancelled": 1797}
    assert "--max-failures" in cox.json("why", job)["reason"]
    assert "--max-failures" in cox.json("why", f"{job}.500")["reason"]


def test_a_task_that_outlasts_the_others_raises_the_time_left(cox):
    cox("pool", "set", "local", "--cpus", 1)
    job = cox.submit("--array", "1-1000", "sh", "-c", "[ $COX_TASK = 1 ] || exec sleep 600")
    until(lambda: (cox.show(job)["time_left"] or 0) > 300, "the estimate to rise")


def test_a_sweep_has_a_time_left(cox):
    cox("pool", "set", "local", "--cpus", 1)
    job = cox.submit("--array", "1-100000", "sleep", 0.05)
    assert until(lambda: cox.show(job)["time_left"], "an estimate") > 4000


@pytest.mark.parametrize(
    ("kind", "code", "state"),
    [
        ("afterok", 0, "done"),
        ("afterok", 1, "cancelled"),
        ("afternotok", 0, "cancelled"),
        ("afternotok", 1, "done"),
        ("afterany", 1, "done"),
    ],
)
def test_dependencies(cox, kind, code, state):
    first = cox.submit("--hold", "sh", "-c", f"touch first; exit {code}")
    second = cox.submit("--dependency", f"{kind}:{first}", "test", "-e", "first")
    third = cox.submit("--dependency", "afterok:last", "true")
    assert f"waiting for job {first}" in cox.json("why", second)["reason"]
    cox("server", "stop")
    cox("release", first)
    cox("wait", third, code=0 if state == "done" else 125)
    assert cox.show(second)["state"] == cox.show(third)["state"] == state
    if state == "cancelled":
        assert f"never be met: job {first}" in cox.json("why", second)["reason"]


def test_after_a_start_and_singleton(cox):
    cox("pool", "set", "local", "--cpus", 4)
    first = occupy(cox, "-J", "same")
    cox("run", "--dependency", f"after:{first}", "true")
    second = cox.submit("-J", "same", "--dependency", "singleton", "true")
    assert "same name" in cox.json("why", second)["reason"]
    let_go(cox, first)
    cox("wait", second)


def test_a_failure_is_not_removed_while_a_job_depends_on_it(cox):
    first = cox.submit("false")
    cox("wait", first, code=1)
    second = cox.submit("--hold", "--dependency", f"afterok:{first}", "true")
    cox("gc", "--keep", 0)
    cox("release", second)
    cox("wait", second, code=125)
    cox("gc", "--keep", 0)
    assert cox.json("jobs", "--all") == []


@pytest.mark.parametrize("held", [False, True])
def test_a_dependency_that_is_retried_is_judged_again(cox, held):
    first = cox.submit("sh", "-c", '[ "$COX_ATTEMPT" = 2 ]')
    cox("wait", first, code=1)
    never = cox.submit("--hold", "true")
    either = cox.submit("--dependency", f"afterok:{first}?afterok:{never}", "true")
    if held:
        cox("hold", either)
    cox("retry", first)
    cox("wait", first)
    if held:
        cox("release", either)
    cox("wait", either)


@pytest.mark.slow
def test_thousands_wait_their_turn_and_one_waits_for_them_all(cox):
    cox("pool", "set", "local", "--cpus", 1)
    gate = occupy(cox, "-J", "true")
    options = {"dependency": "singleton"}
    body = json.dumps({"argv": ["true"], "cwd": str(cox.dir), "options": options})
    headers = {"Authorization": f"Bearer {cox.token()}"}
    jobs = []
    with closing(cox.connect()) as connection:
        for _ in range(2000):
            connection.request("POST", "/api/v1/jobs", body, headers)
            jobs.append(str(json.load(connection.getresponse())["id"]))
    last = cox.submit("--dependency", "afterok:" + ":".join(jobs), "true")
    let_go(cox, gate)
    for job in [*jobs[::500], last]:
        cox("wait", job)


def test_every_change_of_state_is_an_event_in_order(cox):
    job = cox.submit("--hold", "--retries", 1, "sh", "-c", '[ "$COX_ATTEMPT" = 2 ]')
    cox("release", job)
    cox("wait", job)
    events = [json.loads(line) for line in cox("events", job, "--json").stdout.splitlines()]
    assert [event["seq"] for event in events] == sorted({event["seq"] for event in events})
    states = {kind: [e["state"] for e in events if e["kind"] == kind] for kind in ("job", "task")}
    assert states["task"] == ["running", "failed", "queued", "running", "done"]
    assert states["job"][:4] == ["held", "queued", "starting", "running"]
    assert states["job"][-2:] == ["running", "done"]


def test_a_large_sweep_has_each_rows_own_values(cox):
    rows = [(f"{number:05}", "v" * (number % 97)) for number in range(1500)]
    cox.write("rows.csv", "a,b\n" + "".join(f"{a},{b}\n" for a, b in rows))
    output = cox("run", "--sweep", "rows.csv", "echo", "{a}:{b}").stdout
    assert sorted(output.split()) == [f"{a}:{b}" for a, b in rows]
    shown = json.loads(cox("show", "1.1234", "--json").stdout)
    assert tuple(shown["values"]) == rows[1233]
