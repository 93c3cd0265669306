"""`cox run --graph`. The order of its moves is tested in unit/test_course.c."""

import contextlib
import json
import os
import signal
import subprocess

import pytest

from harness import until


def graph(**subtasks):
    """Each is (run, cpus, after)."""
    return "".join(
        f"[{name}]\nrun = {run}\ncpus = {cpus}\ntime = 1s\nafter = {after}\n"
        for name, (run, cpus, after) in subtasks.items()
    )


def gated(cox, name):
    """A command that notes its start and then waits for `opened`."""
    os.mkfifo(cox.dir / name)
    return f"echo {name} >>ran; cat {name}"


@contextlib.contextmanager
def opened(cox, name):
    """Its subtask runs for as long as the block does."""

    def attempt():
        with contextlib.suppress(OSError):
            return os.open(cox.dir / name, os.O_WRONLY | os.O_NONBLOCK)

    gate = until(attempt, f"{name} to start")
    try:
        yield
    finally:
        os.close(gate)


def ran(cox):
    names = (cox.dir / "ran").read_text().split()
    (cox.dir / "ran").unlink()
    return sorted(names)


def held(cox):
    return sum(host["cpus_used"] for host in cox.json("hosts"))


def report(cox, job):
    return json.loads(cox("attr", "get", "--job", job, "graph").stdout)


def test_each_scenario_holds_the_cpus_of_the_model_on_a_host_just_wide_enough(cox):
    sizes = {"a": (2, ""), "b": (1, ""), "c": (4, "a"), "d": (1, "b")}
    cox.write("g.ini", graph(**{name: (gated(cox, name), *sizes[name]) for name in sizes}))
    prices = ("--pi", "0.5", "--theta", "2s")
    plan = {
        scenario["name"]: scenario for scenario in cox.json("plan", "g.ini", *prices)["scenarios"]
    }
    holds = {1: [4, 4, 4, 4], 2: [5, 5, 5, 5], 3: [2, 1, 4, 1], 4: [3, 3, 5, 5], 5: [3, 1, 5, 1]}
    for job, expected in holds.items():
        cox("pool", "set", "local", "--cpus", max(expected))
        with cox.start("run", "--graph", "g.ini", "--scenario", job, *prices, "--json") as run:
            for name, cpus in zip(sizes, expected, strict=True):
                with opened(cox, name):
                    until(lambda cpus=cpus: held(cox) == cpus, f"{cpus} CPUs for {name} in {job}")
            result = json.loads(run.communicate()[0])
        assert (run.returncode, ran(cox), held(cox)) == (0, list(sizes), 0)
        predicted, measured = result["predicted"], result["measured"]
        assert predicted.items() <= plan["5min" if job == 5 else str(job)].items()
        granted = cox.json("usage", "--job", job)["total"]["granted_core_hours"] * 3600
        assert measured["cpu_time"] <= granted + 0.001  # an allocation takes a moment to end
        assert job not in (3, 5) or measured["cpu_time"] >= granted - 0.001
        assert measured["cost"] == pytest.approx(measured["time"] + measured["cpu_time"] / 2)
        assert 0 < measured["time"] <= cox.show(job)["elapsed"] + 0.001
        if job <= 2:
            assert measured["cpu_time"] >= expected[0] * (measured["time"] - 0.002)
    assert result["predicted_at_worst"].items() <= plan["5max"].items()


def test_a_failure_stops_what_depends_on_it_and_a_retry_goes_on(cox):
    cox("pool", "set", "local", "--cpus", 2)
    note = "echo {0} >>ran; echo output of {0}"
    cox.write(
        "g.ini",
        graph(
            mesh=(note.format("mesh"), 1, ""),
            solve=(note.format("solve") + "; [ -e mended ] || exit 3", 1, "mesh"),
            aside=(note.format("aside"), 1, "mesh"),
            plot=(note.format("plot"), 1, "solve"),
            later=(note.format("later"), 1, "aside"),
        ),
    )
    done = cox("run", "--graph", "g.ini", "--scenario", 4, code=3)
    assert "pi = 0.1 (the default) and theta = 0 s (no waits are known" in done.stderr
    assert "output of later" in done.stdout
    assert ran(cox) == ["aside", "later", "mesh", "solve"]
    job = cox.show(1)
    assert job["state"] == "failed"
    assert job["reason"].startswith("3 of 5 subtasks done, 1 failed, 1 not started; 'solve' (1.2)")
    assert "solve" in cox("show", 1).stdout
    assert cox("logs", "1.2").stdout == "output of solve\n"

    assert "cannot take --mem" in cox("retry", 1, "--mem", "1G", code=1).stderr
    assert "--ntasks cannot be given" in cox("retry", 1, "-n", 2, code=1).stderr
    cox.write("mended", "")
    (cox.dir / "g.ini").unlink()
    cox("retry", 1, "-t", "1h")
    cox("wait", 1)
    assert ran(cox) == ["plot", "solve"]
    assert cox.show("1.5")["time_limit"] == 3600
    result = report(cox, 1)
    assert result["subtasks"] == {"total": 5, "planned": 2, "done": 5, "failed": 0, "stopped": 0}
    assert result["predicted"]["time"] == 2
    assert "The figures are for the 2 that were left" in cox("logs", 1).stdout


def test_nothing_that_succeeded_runs_again_whatever_is_killed(cox):
    cox("pool", "set", "local", "--cpus", 1)
    names = "abcd"
    chain = {name: (gated(cox, name), 1, names[i - 1] * bool(i)) for i, name in enumerate(names)}
    cox.write("g.ini", graph(**chain))
    cox.submit("--graph", "g.ini", "--scenario", 1)
    with opened(cox, "a"):
        os.kill(cox.server_pid(), signal.SIGKILL)
    cox("server", "start")
    with opened(cox, "b"):
        os.kill(cox.agent_pid(), signal.SIGKILL)
    with opened(cox, "c"):  # it succeeds, and the driver never learns of that
        (driver,) = cox.processes_named("cox-graph")
        os.kill(driver, signal.SIGSTOP)
    cox("wait", "1.3")
    os.kill(driver, signal.SIGKILL)
    cox("wait", 1, code=128 + signal.SIGKILL)
    until(lambda: held(cox) == 0, "the reservation to be given back")
    cox("retry", 1)
    with opened(cox, "d"):
        pass
    cox("wait", 1)
    assert ran(cox) == list(names)


def test_what_cannot_run_is_refused_before_it_starts(cox):
    cox("pool", "set", "local", "--cpus", 2)
    cox.write("g.ini", graph(a=("echo\xa0pasted '\xa0'", 2, ""), b=("true", 2, "")))
    cox.write("wide.ini", graph(a=("true", 1, ""), b=("true", 3, "a")))
    cox.write("loop.ini", graph(a=("true", 1, "a")))
    cox.write("quoted.ini", graph(a=('"./solver wing.cfg"', 1, "")))
    for words, said in [
        (["quoted.ini"], "line 1: the whole `run` of 'a' is in quotes"),
        (["wide.ini"], "'b', in line 6, needs 3 CPUs on one host, and "),
        (["loop.ini"], "loop.ini, line 5: 'a' is after itself"),
        (["g.ini", "--scenario", 2], "scenario 2 holds 4 CPUs at once, and "),
        (["g.ini", "--scenario", 4], "scenarios 3 and 5 need room for only one subtask"),
        (["g.ini", "--scenario", 6], "must be 1, 2, 3, 4 or 5"),
        (["g.ini", "-p", "nowhere"], "no queue 'nowhere'"),
        (["g.ini", "--array", "1-2"], "--array cannot be given to a graph"),
        (["g.ini", "true"], "either --graph or a program"),
    ]:
        assert said in cox("run", "--graph", *words, code=125).stderr
    assert "--scenario needs --graph" in cox("submit", "--scenario", 1, "true", code=2).stderr
    request = {"argv": ["g"], "graph_text": "", "options": {"ntasks": 2}}
    assert cox.api("POST", "/jobs", request)[0] == 400
    cox("submit", "--graph", "g.ini", "--dry-run")
    assert cox.json("jobs", "--all") == []

    done = cox("run", "--graph", "-", "--theta", "1h", input=(cox.dir / "g.ini").read_text())
    assert "scenario 1, the cheapest that fits, should take 2 s" in done.stderr
    assert "2 of 2 subtasks done" in done.stdout
    assert "pasted \xa0\n" in done.stdout
    cox.write("many.ini", graph(**{f"t{n}": ("true", 1, "") for n in range(10)}))
    said = cox("submit", "--graph", "many.ini", "--theta", "0.1", "--dry-run").stderr
    assert "scenario 5, the cheapest that fits, should take 5.4 s" in said


def test_an_allocation_spans_ssh_hosts_and_leaves_each_subtask_on_one(cox, lab):
    lab.up(2).add_pool(cpus=3)
    say = "echo $COX_HOST_COUNT $COX_CPUS_PER_RANK"
    cox.write(
        "g.ini",
        graph(a=(say, 3, ""), b=(say, 2, ""), c=("srun sh -c 'echo $COX_HOST'", 6, "a b")),
    )
    done = cox("run", "--graph", "g.ini", "--scenario", 4, "-p", "lab", "-o", "%x.out")
    assert "no host has 5 CPUs, and on several the subtasks need 6" in done.stderr
    assert [cox.await_file(f"{name}.out") for name in "ab"] == ["1 3\n", "1 2\n"]
    assert sorted(cox.await_file("c.out").split()) == 3 * ["node1"] + 3 * ["node2"]


@pytest.mark.slow
def test_a_batch_pool_is_asked_for_the_subtasks_and_not_for_the_driver(cox, slurm):
    slurm.up(1, 2).add_pool()
    cox.write("g.ini", graph(a=("true", 1, ""), b=("true", 1, ""), c=("true", 2, "a b")))
    cox("run", "--graph", "g.ini", "--scenario", 2, "-p", "hpc")
    assert len(slurm.jobs(ended=True)) == 1
    rows = cox.json("usage", "--by", "pool", "--job", 1)["rows"]
    assert [row["pool"] for row in rows if row["granted_core_hours"]] == ["hpc"]


def test_a_graph_is_a_job_of_its_subtasks_queue(cox):
    cox.home.mkdir(mode=0o700)
    limits = "[queue small]\npools = local\nmax_user_jobs = 1\nmax_tasks = 3\n"
    (cox.home / "cox.ini").write_text(limits)
    cox.write("g.ini", graph(**dict.fromkeys("abc", ("true", 1, ""))))
    said = cox("submit", "--graph", "g.ini", "-p", "small", code=1).stderr
    assert "3 subtasks" in said
    assert "(max_tasks)" in said
    cox.write("g.ini", graph(**dict.fromkeys("ab", ("true", 1, ""))))
    job = cox.submit("--graph", "g.ini", "-p", "small", "--hold")
    assert cox.show(job)["queue"] == "small"
    assert "(max_user_jobs)" in cox("submit", "--graph", "g.ini", "-p", "small", code=1).stderr
    cox("release", job)
    cox("wait", job)

    cox("archive", job, "all.tar.zst")
    unpack = ["tar", "-xOf", cox.dir / "all.tar.zst", f"job-{job}/attributes.jsonl"]
    kept = json.loads(subprocess.check_output(unpack))
    assert (kept["name"], json.loads(kept["value"])) == ("graph", report(cox, job))
