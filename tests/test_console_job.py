"""A job's page: its state, controls, tasks, ranks, log and events."""

import os
import subprocess

import pytest

from harness import until

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser

STATE = ".job-title .badge"
LINES = ".log > div"
AWAIT_GO = "until [ -e go ]; do sleep 0.05; done"


def test_a_wait_is_explained_and_can_be_held_released_and_cancelled(cox, console):
    cox("pool", "set", "local", "--cpus", "1")
    cox.await_state(cox.submit("sleep", "600"), "running")
    job = cox.submit("true")
    console.open(f"jobs/{job}")
    console.lists(STATE, ["queued"])
    console.sees(cox.show(job)["reason"][1:], ".job-head .notice")
    console.click("Hold")
    console.lists(STATE, ["held"])
    console.click("Release")
    console.lists(STATE, ["queued"])

    console.click("Cancel")
    console.click("Keep it")
    assert cox.show(job)["state"] == "queued"
    console.click("Cancel")
    console.click(f"Cancel job {job}")
    console.lists(STATE, ["cancelled"])


def test_a_death_is_explained_and_retried_with_new_resources(cox, console):
    job = cox.submit("-t", "1s", "sh", "-c", "test -e go && echo second || exec sleep 600")
    ended = cox.await_state(job, "timeout")
    console.open(f"jobs/{job}")
    console.sees(ended["reason"][1:], ".job-head [role=alert]")
    console.sees(ended["hint"].replace("`", "")[1:], ".job-head [role=alert]")

    cox.write("go", "")
    console.click("Retry")
    console.fill("Time limit", "soon")
    console.click("Retry")
    console.sees("soon", "dialog [role=alert]")
    console.fill("Time limit", "1h")
    console.click("Retry")
    console.lists("[aria-label=Attempts] .badge", ["timeout", "done"])
    console.lists(LINES, ["second"])
    assert cox.show(job)["time_limit"] == 3600


def test_a_running_job_shows_its_status_use_ranks_and_stacks(cox, console):
    cox("pool", "set", "local", "--cpus", "2")
    cox.write("ballast", bytes(3 << 20))
    job = cox.submit("-n", "2", "sh", "-c", "cox status 'step 7 of 9'; exec sleep 600")
    console.open(f"jobs/{job}")
    console.sees("step 7 of 9", ".job-status")
    console.sees("3 MiB", "[aria-label='Directory size']")
    console.sees("iB", "[aria-label='Peak memory']")
    until(lambda: len(console.texts(".gauge canvas")) == 2, "the two charts")

    console.click("Ranks")
    pids = [str(rank["pid"]) for rank in cox.api("GET", f"/jobs/{job}/usage")[1]["ranks"]]
    console.lists("[aria-label=Ranks] td:nth-child(3)", pids)
    console.click("Capture stacks")
    console.sees("Ranks 0-1")
    console.sees("sleep", ".frames")


def test_signal_and_renice_reach_the_program(cox, console):
    script = "trap 'echo caught' USR2; echo $$ >pid; while :; do sleep 0.05 & wait; done"
    job = cox.submit("sh", "-c", script)
    pid = int(cox.await_file("pid"))
    console.open(f"jobs/{job}")
    console.click("Signal")
    console.fill("Signal", "USR2")
    console.click("Send")
    console.sees("caught", LINES)

    nice = os.getpriority(os.PRIO_PROCESS, pid) + 1
    console.click("Renice")
    console.fill("Niceness", str(nice))
    console.click("Renice")
    console.sees("Reniced")
    assert os.getpriority(os.PRIO_PROCESS, pid) == min(nice, 19)

    console.click("Events")
    console.sees("USR2", "[aria-label=Events]")
    cox("cancel", job)
    console.sees("cancelled", "[aria-label=Events] .badge")


def test_tasks_are_filtered_paged_and_opened(cox, console):
    cox.write("points.csv", "mach\n" + "".join(f"m{row}\n" for row in range(1, 103)))
    job = cox.submit("--sweep", "points.csv", "sh", "-c", "echo at {mach}; test {mach} != m17")
    cox("wait", job, code=1)
    console.open(f"jobs/{job}")
    console.sees("1 task: 17", ".death")
    console.go(f"jobs/{job}/tasks")
    console.click("Next")
    console.lists("td.value", ["m101", "m102"])
    console.click("Failed 1")
    console.lists("td.value", ["m17"])
    console.click(f"{job}.17")
    console.lists(STATE, ["failed"])
    console.lists(LINES, ["at m17"])
    console.sees("m17", ".facts")


def test_one_task_can_be_cancelled_and_retried(cox, console):
    cox("pool", "set", "local", "--cpus", "2")
    job = cox.submit("--array", "1-2", "sleep", "600")
    until(lambda: cox.show(job)["tasks"]["running"] == 2, "both tasks")
    console.open(f"jobs/{job}.2")
    console.click("Cancel")
    console.click(f"Cancel task {job}.2")
    console.lists(STATE, ["cancelled"])
    assert cox.show(job)["tasks"]["running"] == 1
    console.click("Retry")
    console.sees(f"Retry task {job}.2")
    console.click("Retry")
    console.lists(STATE, ["running"])


def test_the_log_follows_with_colours_and_carriage_returns(cox, console):
    script = rf"printf '\033[31mred\033[0m\n10%%'; {AWAIT_GO}; printf '\r100%%\nend\n'"
    job = cox.submit("sh", "-c", script)
    console.open(f"jobs/{job}/log")
    console.lists(LINES, ["red", "10%"])
    console.lists(".log .ansi-1", ["red"])
    cox.write("go", "")
    console.lists(LINES, ["red", "100%", "end"])
    console.fill("Filter lines", "ED")
    console.lists(LINES, ["red"])
    assert console.download("Download").read_bytes() == b"\033[31mred\033[0m\n10%\r100%\nend\n"


def test_a_large_log_starts_from_its_tail_and_stays_where_the_reader_is(cox, console):
    script = f"seq 2000000; echo 1 >written; {AWAIT_GO}; echo last"
    job = cox.submit("sh", "-c", script)
    cox.await_file("written")
    console.open(f"jobs/{job}/log")
    console.lists(f"{LINES}:last-child", ["2000000"])
    console.sees("The last 5,000 lines of")

    def distance_from_end():
        script = "const e = arguments[0]; return e.scrollHeight - e.scrollTop - e.clientHeight"
        return console.js(script, console.find(".log"))

    assert distance_from_end() < 2
    console.js("arguments[0].scrollTop -= 2000", console.find(".log"))
    console.control("Follow the end")
    cox.write("go", "")
    console.lists(f"{LINES}:last-child", ["last"])
    assert distance_from_end() > 1000
    console.click("Follow the end")
    until(lambda: distance_from_end() < 2, "the end of the log")


def test_the_archive_is_downloaded(cox, console):
    cox("run", "sh", "-c", "echo 42 >result.txt")
    console.open("jobs/last")
    archive = console.download("Archive")
    assert archive.name.endswith(".tar.zst")
    assert b"result.txt" in subprocess.check_output(["tar", "tf", archive])


def test_a_flood_of_output_leaves_the_page_usable(cox, console):
    script = f"{AWAIT_GO}; yes flood | head -c 100000000; echo last; sleep 600"
    job = cox.submit("sh", "-c", script)
    console.open(f"jobs/{job}/log")
    console.sees("No output yet")
    cox.write("go", "")
    console.sees("last", f"{LINES}:last-child")
    assert len(console.texts(LINES)) == 5000
    console.click("Cancel")
    console.click(f"Cancel job {job}")
    console.lists(STATE, ["cancelled"])
