"""Pools on a real HTCondor whose slots share no file system with the queue."""

import pytest

from harness import until
from htcondor import HTCondor

pytestmark = pytest.mark.slow

PARTITIONABLE = "NUM_CPUS = 8\nSLOT_TYPE_1 = 100%\nSLOT_TYPE_1_PARTITIONABLE = true"

# Tasks 1 and 2 stay on their first slots until they are driven off.
POINT = """#!/bin/sh
echo "attempt $COX_ATTEMPT in $PWD"
test "$COX_TASK" -gt 2 -o "$COX_ATTEMPT" -gt 1 || exec sleep 600
sed "s/N/$COX_TASK/" form > "result.$COX_TASK"
"""


@pytest.mark.namespaces
def test_a_sweep_runs_through_an_eviction_and_a_hold(cox):
    condor = HTCondor(cox).up(2, hide=True)
    # Long enough to show in the accounts, though HTCondor gives its times in whole seconds.
    condor.add_pool("--max-hosts", 2, "--idle", "5s", "--", '+Project="wing tip"')
    cox.write("form", "point N\n")
    script = cox.write("point.sh", POINT, 0o755)
    job = cox.submit("-p", "grid", "--array", "1-20", "--retries", 1, "--in", "form", script)
    until(lambda: cox("logs", job).stdout.count("attempt 1") >= 2, "both slots to be at work")
    evicted, held = condor.jobs()
    assert condor("condor_q", "-af", "Project") == "wing tip\n" * 2
    hosts = [host for host in cox.json("hosts") if host["pool"] == "grid"]
    assert [host["cpus"] for host in hosts] == [1, 1]

    condor("condor_vacate_job", evicted)
    condor("condor_hold", held, "-reason", "the rack is too hot")
    cox("wait", job, timeout=180)
    for n in range(1, 21):
        assert (cox.dir / f"result.{n}").read_text() == f"point {n}\n"
    assert f"attempt 2 in {condor.dir}/execute/" in cox("logs", f"{job}.1").stdout
    events = cox("events", job).stdout
    assert f"HTCondor job {evicted}.0, was evicted" in events
    assert "the rack is too hot" in events

    until(lambda: not condor.jobs(), "every pilot to leave the queue")
    assert condor("condor_history", evicted, "-af", "NumJobStarts") == "1\n"
    (usage,) = cox.json("usage", "--pool", "grid", "--by", "pool")["rows"]
    assert usage["tasks"] == 20
    assert 0 < usage["idle_pilot_core_hours"] < usage["pilot_core_hours"]


def test_a_pilot_takes_one_tasks_share_of_a_machine_and_explains_its_wait(cox):
    condor = HTCondor(cox).up(1, config=PARTITIONABLE)
    assert "cannot set HTCondor's universe" in condor.add_pool("--", "universe=vm", code=1).stderr
    condor.add_pool("--max-hosts", 1)
    assert "only 1" in cox("submit", "-p", "grid", "-N", 2, "true", code=1).stderr
    assert "at most 8" in cox("submit", "-p", "grid", "-c", 9, "true", code=1).stderr
    cox("wait", cox.submit("-p", "grid", "--array", "1-9", "-c", 2, "--mem", "512M", "true"))
    (host,) = (host for host in cox.json("hosts") if host["pool"] == "grid")
    assert (host["cpus"], host["mem_bytes"]) == (2, 512 << 20)
    cox("pool", "remove", "grid")

    mute = f'#!/bin/sh\n{condor.dir}/bin/condor_submit "$@" >/dev/null\nexit 1\n'
    cox.write("mute/condor_submit", mute, 0o755)
    condor.env["PATH"] = f"{cox.dir}/mute:{condor.env['PATH']}"
    condor.add_pool("--", 'requirements = Machine == "nowhere"')
    job = cox.submit("-p", "grid", "true")
    until(lambda: "no match found" in cox("why", job).stdout, "HTCondor's reason")
    (found_by_name,) = condor.jobs()
    condor("condor_hold", found_by_name, "-reason", "not today")
    until(lambda: "not today" in cox("why", job).stdout, "the reason for the hold")
    cox("pool", "remove", "grid", "--force")
    until(lambda: not condor.jobs(), "the pilot to be removed")
