"""The commands that submit, watch and control jobs, and those about the server."""

import json
import os
import re
import signal
import subprocess
import urllib.request

import pytest

from harness import TIMEOUT, alive, until
from screen import Screen


def sleeper(cox, *options, before=""):
    """A running job, and the pid of its process."""
    (cox.dir / "pid").unlink(missing_ok=True)
    job = cox.submit(*options, "sh", "-c", f"{before}\necho $$ >pid; exec sleep 600")
    pid = int(cox.await_file("pid"))
    cox.await_state(job, "running")
    return job, pid


def submit_many(cox, count, **options):
    """Twenty at a time, so that they share their syncs."""
    connections = [cox.connect() for _ in range(20)]
    body = json.dumps({"argv": ["true"], "options": options})
    headers = {"Authorization": f"Bearer {cox.token()}"}
    for _ in range(count // len(connections)):
        for connection in connections:
            connection.request("POST", "/api/v1/jobs", body, headers)
        for connection in connections:
            assert "id" in json.load(connection.getresponse())
    for connection in connections:
        connection.close()


def ids(jobs):
    return [job["id"] for job in jobs]


def kill_server(cox):
    pid = cox.server_pid()
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid), "the server to die")


def test_submit_prints_the_id_alone_and_warns_on_stderr(cox):
    cox.write("job.sh", "#!/bin/sh\n#SBATCH --mail-type=END\ntrue\n")
    done = cox("submit", "job.sh")
    assert done.stdout == "1\n"
    assert "--mail-type" in done.stderr


def test_submit_tells_a_refusal_from_wrong_usage(cox):
    assert "CPUs" in cox("submit", "-c", "99999", "true", code=1).stderr
    assert "--mem" in cox("submit", "--men", "1G", "true", code=2).stderr
    assert cox.json("jobs") == []


@pytest.mark.parametrize("name", ["-", "/dev/stdin", "/dev/fd/0"])
def test_a_script_or_a_sweep_may_come_from_a_pipe(cox, name):
    cox("wait", cox.submit(name, "word", input="#COX -J piped\necho got $1\n"))
    assert cox("logs", "piped").stdout == "got word\n"
    cox("wait", cox.submit("--each-line", name, "echo", "<{}>", input="a b\nc\n"))
    assert cox("logs", "last").stdout == "<a b>\n<c>\n"


def test_a_dry_run_describes_the_job_and_stores_nothing(cox):
    for command in ("submit", "run"):
        shown = cox(command, "--dry-run", "--array", "1-7", "-t", "2h", "echo", "a b").stdout
        assert re.search(r"^tasks +7$", shown, re.MULTILINE)
        assert "echo 'a b'" in shown
        assert "limit 2h" in shown
    assert cox.json("jobs") == []


def test_jobs_shows_the_active_and_the_latest_and_pages_through_all(cox):
    held = cox.submit("--hold", "true")
    submit_many(cox, 1100)
    until(lambda: ids(cox.json("jobs", "--state", "active")) == [held], "the rest to end")
    assert ids(cox.json("jobs")) == [*range(1101, 1081, -1), held]
    assert ids(cox.json("jobs", "--all")) == list(range(1101, 0, -1))
    assert ids(cox.json("jobs", "--limit", "3")) == [1101, 1100, 1099]
    assert ids(cox.json("jobs", "--state", "held")) == [held]
    assert len(cox("jobs", "--all").stdout.splitlines()) == 1102


def test_a_long_queue_does_not_hide_the_job_that_runs(cox):
    job, _ = sleeper(cox)
    submit_many(cox, 120, hold=True)
    done = cox("jobs", "--json")
    assert ids(json.loads(done.stdout)) == [*range(121, 21, -1), job]
    assert "--all" in done.stderr


def test_a_sweep_is_one_row_and_why_groups_its_failures(cox):
    cox.write("points.csv", "code\n0\n3\n0\n3\n")
    job = cox.submit("--sweep", "points.csv", "sh", "-c", "exit {code}")
    cox("wait", job, code=3)
    _, row = cox("jobs").stdout.splitlines()
    assert "2 done, 2 failed" in row
    assert re.search(r"2 +failed +2,4 +exited with code 3", cox("why", job).stdout)
    assert re.search(r"1\.4 +failed .* code=3", cox("show", job, "--tasks").stdout)
    assert [task["task"] for task in cox.json("show", job, "--state", "done")] == [1, 3]


def test_show_tells_what_a_running_job_uses(cox):
    job, pid = sleeper(cox, "-t", "1h", before="seq 20000 >data; echo hi; cox status half way")
    shown = until(lambda: (now := cox.show(job))["status"] and now["output_at"] and now)
    assert shown["disk"]["used_bytes"] >= 100_000
    assert [rank["pid"] for rank in shown["usage"]["ranks"]] == [pid]
    text = cox("show", job).stdout
    for part in ("half way", "CPU time", "peak", " free", " left", "last grew", "load", str(pid)):
        assert part in text


def test_show_works_when_the_directory_is_gone(cox):
    (cox.dir / "gone").mkdir()
    cox("run", "-D", "gone", "true")
    (cox.dir / "gone").rmdir()
    shown = cox.show("last")
    assert (shown["state"], shown["disk"]) == ("done", None)


def test_text_from_a_job_cannot_drive_the_terminal(cox):
    cox("run", "sh", "-c", r"cox status $(printf 'a\033[2Jb\302\233'); exit 0", "\x1b]0;x\a")
    for command in (["jobs"], ["show", "1"], ["events"], ["show", "1", "--tasks"]):
        assert r"a\x1b[2Jb" in cox(*command).stdout
        assert not set("\x1b\a\x9b") & set(cox(*command).stdout + cox(*command, "--json").stdout)
    assert "\x1b" not in cox("show", "\x1b[2J", code=1).stderr


def test_only_a_terminal_gets_colour_and_cut_lines(cox):
    name = "long-" * 12
    cox("run", "-J", name, "true")
    assert name in cox("jobs").stdout
    with Screen(cox, columns=60) as screen:
        assert "\x1b[32mdone" in screen.run("cox jobs")
        plain = screen.run("NO_COLOR=1 cox jobs")
    assert "\x1b" not in plain
    assert max(map(len, plain.splitlines())) == 60


def test_wait_waits_for_all_and_exits_with_the_first_failure(cox):
    jobs = [cox.submit("sh", "-c", f"exit {code}") for code in (0, 5, 6)]
    done = cox("wait", "--json", *jobs, code=5)
    assert [job["exit_code"] for job in json.loads(done.stdout)] == [0, 5, 6]
    assert "job 3 failed" in done.stderr


def test_wait_can_give_up_and_refuses_an_unknown_job_at_once(cox):
    job = cox.submit("--hold", "true")
    assert "gave up" in cox("wait", "--timeout", "0.2", job, code=124).stderr
    assert "99" in cox("wait", job, "99", code=125).stderr
    assert cox.show(job)["state"] == "held"


def test_watchers_carry_on_through_a_restart(cox):
    os.mkfifo(cox.dir / "gate")
    job = cox.submit("sh", "-c", "echo before; cat gate; exit 4")
    waiter = cox.start("wait", job)
    logs = cox.start("logs", "-f", job)
    with cox.start("events", "-f", "--json", job) as events:
        assert logs.stdout.readline() == "before\n"
        seen = [json.loads(events.stdout.readline())]
        kill_server(cox)
        (cox.dir / "gate").write_text("after\n")
        seen += map(json.loads, events.stdout)
    assert (seen[-1]["kind"], seen[-1]["state"], events.returncode) == ("job", "failed", 0)
    assert seen == [json.loads(line) for line in cox("events", "--json", job).stdout.splitlines()]
    assert logs.communicate(timeout=TIMEOUT) == ("after\n", "")
    waiter.communicate(timeout=TIMEOUT)
    assert waiter.returncode == 4


def test_events_start_where_they_are_asked_to(cox):
    cox("run", "true")

    def numbers(*options):
        return [
            json.loads(line)["seq"]
            for line in cox("events", "--json", *options).stdout.splitlines()
        ]

    everything = numbers("--all")
    assert numbers("-n2") == numbers("--after", everything[-3]) == everything[-2:]
    assert numbers("-n0") == []


def test_logs_picks_a_stream_or_the_end(cox):
    cox("run", "sh", "-c", "echo one two; echo oops >&2")
    assert cox("logs", "last", "--stderr").stdout == "oops\n"
    assert cox("logs", "last", "--stdout", "--tail", "4").stdout == "two\n"


def test_cancel_returns_once_the_job_has_ended(cox):
    job, pid = sleeper(cox, "--grace", "1", before="trap '' TERM")
    assert "99" in cox("cancel", "99", job, code=1).stderr
    assert not alive(pid)
    assert cox.show(job)["state"] == "cancelled"


def test_cancel_need_not_wait(cox):
    job, pid = sleeper(cox, "--grace", "600", before="trap '' TERM")
    cox("cancel", "--no-wait", job)
    assert alive(pid)
    os.kill(pid, signal.SIGKILL)
    cox.await_state(job, "cancelled")


def test_renice_and_signal_reach_the_process(cox):
    job, pid = sleeper(cox)
    cox("renice", job, "19")
    assert os.getpriority(os.PRIO_PROCESS, pid) == 19
    assert "NOPE" in cox("signal", job, "NOPE", code=2).stderr
    assert "-21" in cox("renice", job, "-21", code=2).stderr
    cox("signal", job, "usr1")
    cox("wait", job, code=128 + signal.SIGUSR1)


def test_hold_and_release(cox):
    first, _ = sleeper(cox)
    second = cox.submit("-d", f"afterany:{first}", "true")
    cox("hold", second)
    cox("cancel", first)
    assert "held" in cox("why", second).stdout
    cox("release", second)
    cox("wait", second)


def test_retry_runs_the_failed_tasks_with_new_resources(cox):
    script = "echo $COX_TASK >>ran; test $COX_TASK != 2 -o $COX_ATTEMPT = 2"
    cox("run", "--array", "1-3", "sh", "-c", script, code=1)
    assert "1 task" in cox("retry", "last", "--mem", "300M").stderr
    cox("wait", "last")
    assert sorted((cox.dir / "ran").read_text().split()) == ["1", "2", "2", "3"]
    assert cox.show("last")["resources"]["mem_bytes"] == 300 << 20
    assert re.search(r"1 +failed.*\n +2 +done", cox("why", "1.2").stdout)


def test_a_pool_sets_what_its_hosts_hand_out(cox):
    cox("pool", "set", "local", "--cpus", "77")
    assert cox.json("pool", "list")[0]["cpus"] == 77
    until(lambda: "0/77" in cox("hosts").stdout, "the host to have 77 CPUs")
    cox("pool", "set", "local", "--cpus", "auto")
    assert re.search(r"local +local +1 +auto", cox("pool", "list").stdout)
    cox("pool", "set", "local", code=2)


def test_status_and_stop_start_no_server(cox):
    assert cox("server", "status", "--json", code=1).stdout == ""
    cox("server", "stop")
    cox("server", "stop", "--all")
    assert not (cox.home / "token").exists()


def test_stop_leaves_jobs_running_and_stop_all_finds_them(cox):
    _, pid = sleeper(cox)
    server = cox.server_pid()
    cox("server", "stop")
    assert (alive(server), alive(pid)) == (False, True)
    cox("server", "stop", "--all")
    assert not alive(pid)
    cox("server", "status", code=1)


def test_gc_removes_old_jobs(cox):
    for _ in range(3):
        cox("run", "true")
    assert cox("gc").stdout == "removed 0 jobs\n"
    choice = ("gc", "--older-than", "0", "--keep", "1")
    assert cox(*choice, "--dry-run").stdout == "would remove 2 jobs\n"
    assert cox(*choice).stdout == "removed 2 jobs\n"
    assert ids(cox.json("jobs")) == [3]


def test_the_link_opens_the_api(cox):
    link = cox("web", "--print").stdout
    url, token = re.fullmatch(r"(http://127\.0\.0\.1:\d+/)#token=(\w+)\n", link).groups()
    request = urllib.request.Request(f"{url}api/v1/jobs")
    request.add_header("Authorization", f"Bearer {token}")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        assert json.load(reply) == []


def test_the_browser_gets_the_token_from_a_private_file(cox):
    cox.write("bin/xdg-open", '#!/bin/sh\necho "$@" >opened\n', 0o755)
    link = cox("web", env={"DISPLAY": ":77", "PATH": str(cox.dir / "bin")}).stdout.strip()
    page = cox.await_file("opened").strip()
    assert cox.token() not in page
    assert os.stat(page).st_mode & 0o077 == 0
    with open(page) as file:
        assert link in file.read()


def test_under_ssh_the_tunnel_is_spelled_out(cox):
    done = cox("web", env={"SSH_CONNECTION": "127.0.0.2 5000 127.0.0.3 2222", "USER": "me"})
    port = re.search(r":(\d+)/", done.stdout)[1]
    assert f"ssh -N -L {port}:127.0.0.1:{port} -p 2222 me@127.0.0.3\n" in done.stderr


def test_a_result_that_cannot_be_written_is_a_failure(cox):
    with open("/dev/full", "w") as full:
        assert "No space left" in cox("hosts", stdout=full, code=1).stderr


def test_doctor_passes_here(cox):
    checks = {check["name"]: check for check in cox.json("doctor")}
    for name in ("home", "server", "agent", "test job", "MPICH", "Open MPI", "libpmix", "debugger"):
        assert checks[name]["verdict"] == "ok", checks[name]
    assert all(check["hint"] for check in checks.values() if check["verdict"] != "ok")
    assert cox.show("doctor")["state"] == "done"


def test_doctor_takes_a_busy_host_for_healthy(cox):
    sleeper(cox, "--exclusive")
    assert re.search(r"note +test job .*waiting", cox("doctor").stdout)
    cox.await_state("doctor", "cancelled")


def test_doctor_names_a_home_that_cannot_be_used(cox):
    home = cox.write("file", "") / "home"
    shown = cox("doctor", env={"COX_HOME": str(home)}, code=1).stdout
    assert re.search(rf"failure +home .*{home}", shown)
    assert "set COX_HOME" in shown


def test_the_demo_runs_on_one_cpu_and_leaves_only_jacobi_running(cox):
    cox("pool", "set", "local", "--cpus", "1")
    shown = cox("demo", stderr=subprocess.STDOUT, timeout=5 * TIMEOUT).stdout
    assert "heat.cfg: burner = 300" in shown
    assert shown.endswith(f"#token={cox.token()}\n")
    states = {job["name"]: job["state"] for job in cox.json("jobs")}
    assert states == {"throws": "done", "too-slow": "timeout", "heat": "done", "jacobi": "running"}
    assert cox.show("jacobi")["resources"]["ranks"] == 1
    journal = cox.json("steer", "jacobi", "--journal")
    assert [entry["state"] for entry in journal] == ["applied", "applied"]


def test_a_malformed_value_is_wrong_usage_and_an_impossible_one_a_failure(cox):
    assert "'soon' is not a length of time" in cox("submit", "-t", "soon", "true", code=2).stderr
    assert "'lots' is not a size" in cox("retry", "1", "--mem", "lots", code=2).stderr
    cox("submit", "--mem", "900P", "true", code=1)


def test_asking_for_errors_that_were_not_kept_apart_is_explained(cox):
    together = cox.submit("sh", "-c", "echo trouble >&2")
    apart = cox.submit("-e", "errors", "sh", "-c", "echo trouble >&2")
    cox("wait", together, apart)
    assert "leave out --stderr" in cox("logs", together, "--stderr").stderr
    shown = cox("logs", apart, "--stderr")
    assert (shown.stdout, shown.stderr) == ("trouble\n", "")


def test_a_verdict_does_not_repeat_the_state(cox):
    job = cox.submit("--hold", "true")
    assert cox("why", job).stdout.startswith(f"job {job} is held by its user\n")


def test_the_link_comes_as_json_too(cox):
    link = cox.json("web")
    assert link["url"] == cox("web", "--print").stdout.strip()
    assert f":{link['port']}/" in link["url"]


def test_status_outside_a_job_points_to_show(cox):
    assert "`cox show JOB`" in cox("status", "7", code=1).stderr


def test_the_status_of_a_brief_task_is_in_its_history(cox):
    cox("run", "--array", "1-30", "cox", "status", "brief")
    events = [json.loads(line) for line in cox("events", "1", "--json").stdout.splitlines()]
    assert sum(event["kind"] == "status" for event in events) == 30
