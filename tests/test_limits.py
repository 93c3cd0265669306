"""Time and memory limits, and what a task is found to have used."""

import pytest

from harness import Cox, until

PYTHON = "/usr/bin/python3"
MIB = 1 << 20


def test_the_time_limit_warns_and_then_ends(cox: Cox) -> None:
    script = "trap 'echo warned' USR1; trap 'echo ended; exit' TERM; while :; do sleep 0.02; done"
    done = cox("run", "-t", "3s", "--signal", "USR1@1", "sh", "-c", script, code=124)
    assert done.stdout == "warned\nended\n"
    shown = cox.show("last")
    assert (shown["state"], shown["reason"]) == ("timeout", "reached its time limit of 3s")


@pytest.mark.parametrize(
    ("options", "trap", "expected"),
    [
        ([], "", ["step"]),
        ([], "trap 'echo script' USR1", ["script", "step"]),
        (["-t", "10", "--signal", "B:USR1@5"], "trap 'echo script' USR1", ["script"]),
    ],
)
def test_who_gets_a_signal_for_a_script(
    cox: Cox, options: list[str], trap: str, expected: list[str]
) -> None:
    step = "trap 'echo step' USR1; echo up > up; until [ -e go ]; do sleep 0.02; done"
    cox.write("job.sh", f'#!/bin/sh\n{trap}\nsrun sh -c "{step}"\n')
    job = cox.submit(*options, "job.sh")
    cox.await_file("up")
    cox.await_state(job, "running")
    cox("signal", job, "USR1")
    cox.write("go", "")
    cox("wait", job)
    assert sorted(cox("logs", job).stdout.split()) == expected


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_task_over_its_memory_is_killed_and_told_why(cox: Cox, ranks: int) -> None:
    code = f"import time; held = b'x' * {150 * MIB // ranks}; time.sleep(600)"
    cox("run", "--oversubscribe", "-n", ranks, "--mem", "100M", PYTHON, "-c", code, code=137)
    shown = cox.show("last")
    assert shown["state"] == "failed"
    assert shown["reason"].startswith("out of memory: the limit is 100 MiB and the peak was ")
    assert shown["reason"].endswith(shown["hosts"][0])
    assert shown["peak_mem_bytes"] >= 100 * MIB


def test_shared_pages_count_once(cox: Cox) -> None:
    code = f"""import os, time
held = b'x' * {60 * MIB}
os.fork(), os.fork()
open("up", "a").write("x")
time.sleep(600)"""
    job = cox.submit("--mem", "150M", PYTHON, "-c", code)
    until(lambda: cox.await_file("up") == "xxxx", "four processes")
    cox.await_state(job, "running")
    for _ in range(3):  # each is a reading that counts against the limit
        usage = cox.api("GET", f"/jobs/{job}/usage")[1]
        assert 60 * MIB < usage["mem_bytes"] < 150 * MIB
    assert usage["ranks"][0]["mem_bytes"] > 200 * MIB
    cox("cancel", job)
    cox("wait", job, code=143)


def test_cpu_time_and_a_passing_peak_are_exact(cox: Cox) -> None:
    code = f"""import time
len(b'x' * {120 * MIB})
while time.process_time() < 0.3: pass
print(time.process_time())"""
    used = float(cox("run", "sh", "-c", f'{PYTHON} -c "{code}"; true').stdout)
    shown = cox.show("last")
    assert used <= shown["cpu_time"] + 0.001 < used + 0.25
    assert 120 * MIB < shown["peak_mem_bytes"] < 160 * MIB


def test_use_is_reported_while_it_runs(cox: Cox) -> None:
    job = cox.submit(PYTHON, "-c", f"import time; held = b'x' * {40 * MIB}; time.sleep(600)")
    until(lambda: (cox.show(job)["mem_bytes"] or 0) > 40 * MIB, "a sample")
    assert cox.show(job)["cpu_time"] > 0
