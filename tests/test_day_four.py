"""An adaptive solver that spawns sub-jobs, on a Slurm pool that grows and shrinks with it."""

import re

import pytest

from harness import until

REFINE = """#!/bin/sh
first=$(cox param tolerance 1e-3 --min 1e-8 --max 1)
for c in 1 2; do id=$(cox spawn -n 4 ./cell "$c"); cox wait "$id"; done
cox attr set error 0.25
until [ "$(cox param tolerance)" != "$first" ]; do sleep 0.05; cox step; done
cox step --finish

cox attr wait go
held=$(cox allocate -n 4)
while cox spawn --allocation "$held" sleep 600; do :; done 2> refusal
cox wait
"""
# Its four ranks fill the larger pilot, and so does the child that the first of them waits for.
CELL = """#!/bin/sh
[ "$COX_RANK" = 0 ] || exit 0
cox wait "$(cox spawn -n 4 true)" && [ "$1" = 1 ] || exit 7
"""


@pytest.mark.slow
def test_an_adaptive_solver_spawns_through_slurm(cox, slurm):
    slurm.up(2, 4).add_pool("--max-hosts", 2, "--idle", "1s")
    (cox.home / "cox.ini").write_text("[queue hpc]\ndefault = yes\nmax_tasks = 10\n")
    cox.write("refine.sh", REFINE, 0o755)
    cox.write("cell", CELL, 0o755)

    def pilots():
        return [job["cpus"] for job in slurm.jobs() if job["state"] == "RUNNING"]

    job = cox.submit("-J", "refine", "-c", 1, "./refine.sh")
    until(lambda: cox("attr", "get", "--job", job, "error", code=None).stdout, "both cells")
    assert cox("attr", "get", "--job", job, "error").stdout.strip() == "0.25"
    shown = cox("show", job).stdout
    tree = re.findall(rf"^(\W*){job}\.(\d)\b", shown, re.MULTILINE)
    indents = {int(task): len(before) for before, task in tree}
    assert indents[1] == indents[3] < indents[2] == indents[4], shown
    assert re.search(r"3 done.*1 failed", shown), shown
    assert re.search(rf"{job}\.3.*code 7", shown), shown
    assert cox.show(f"{job}.2")["hosts"] == cox.show(f"{job}.1")["hosts"]
    until(lambda: pilots() == ["1"], "the cells' pilot to go back")

    assert re.search(r"step \d+", cox("steer", job, "tolerance=1e-5").stdout)
    until(lambda: "tolerance" in cox("events", job).stdout, "the steer in the job's history")

    cox("attr", "set", "--job", job, "go", "now")
    assert "10 tasks, which is the limit of the queue 'hpc'" in cox.await_file("refusal")
    assert pilots() == ["1", "4"]
    until(lambda: "room in allocation 1" in cox("why", f"{job}.9").stdout, "the fifth sleeper")

    assert f"/timeline?source={job}" in cox("trace", "view", "--print", job).stdout
    rows = [line.split(", ") for line in cox("trace", "dump", job).stdout.splitlines()]
    assert max(float(row[6]) for row in rows if row[1:3] == ["processors", "held"]) == 5
    assert max(float(row[6]) for row in rows if row[1:3] == ["processors", "idle"]) >= 4
    assert {"waiting", "allocation", "failed"} <= {row[-1] for row in rows if row[0] == "State"}

    cox("cancel", job)
    assert cox.show(job)["state"] == "cancelled"
    assert {cox.show(f"{job}.{task}")["state"] for task in range(5, 10)} == {"cancelled"}
    until(lambda: not slurm.jobs(), "every pilot to go back")
