"""`cox usage`, and its page in the console."""

import csv
import io
import os
import signal
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from harness import alive, until

pytest_plugins = ["browser"]

HOUR = 3600
BURN = "import time\nwhile time.process_time() < 0.3: pass"
AWAIT_GO = "until test -e go; do sleep 0.05; done"


def rows(cox, *options):
    return cox.json("usage", *options)["rows"]


def forge(cox, entries):
    """Put (start, hours, CPUs, job, user, host) in the accounts, in place of what they hold."""
    cox("server", "start")
    cox("server", "stop", "--all")
    until(lambda: not cox.processes(), "the server to end")
    with closing(sqlite3.connect(cox.home / "cox.db")) as database, database:
        database.execute("DELETE FROM usage")
        database.executemany(
            "INSERT INTO usage SELECT NULL, (?1 + ?2 * 3600) * 1e6, ?1 * 1e6, 0, ?3, ?4, 'wing',"
            " ?5, 'long', 'lab', ?6, ?2 * ?3 * 3600e6, ?2 * ?3 * 2700e6, 1, ?1 * 1e6, 90e6, 90e6",
            entries,
        )


def test_day_three_who_used_a_host(cox, lab):
    lab.up(2)
    cox(
        "pool",
        "add",
        "lab",
        "ssh",
        "--hosts",
        lab.hosts,
        "--ssh-config",
        lab.ssh_config,
        "--cpus",
        2,
    )
    burn = ("/usr/bin/python3", "-c", BURN)
    cox("run", "-p", "lab", "-J", "=wide", "-N", 2, "-n", 2, "-c", 2, *burn, env={"USER": "ann"})
    sweep = ("-p", "lab", "-w", "node2", "--array", "1-5", "--retries", 1, "false")
    cox("wait", cox.submit(*sweep, env={"USER": "bo"}), code=1)

    by_host = rows(cox, "--job", "=wide", "--by", "host")
    assert sorted(row["host"] for row in by_host) == ["node1", "node2"]
    for row in by_host:
        assert row["granted_core_hours"] * HOUR == pytest.approx(
            2 * (row["end"] - row["start"]), 0.01
        )
        assert row["used_core_hours"] * HOUR >= 0.29
    wide = cox.show(1)
    (row,) = rows(cox, "--user", "ann", "--by", "queue,pool")
    assert (row["queue"], row["pool"], row["tasks"]) == ("lab", "lab", 1)
    assert row["used_core_hours"] * HOUR == pytest.approx(wide["cpu_time"], abs=0.01)
    waited = wide["started_at"] - wide["submitted_at"]
    assert row["mean_wait_seconds"] == pytest.approx(waited, abs=0.01)

    before = rows(cox, "--host", "node2")
    cox("gc", "--older-than", "0s")
    assert cox.json("jobs", "--all") == []
    cox("pool", "remove", "lab")
    cox("server", "stop")
    assert rows(cox, "--host", "node2") == before
    assert [(row["user"], row["job"], row["tasks"]) for row in before][1:] == [("bo", 2, 5)]

    table = cox("usage", "--host", "node2", "--since", "7d").stdout
    assert table.split()[:7] == ["USER", "JOB", "NAME", "START", "END", "TASKS", "CORE-H"]
    assert "\nNo record for 6d23h" in table
    text = cox("usage", "--host", "node2", "--since", "7d", "--csv").stdout
    lines = list(csv.DictReader(io.StringIO(text)))
    assert [(line["kind"], line["name"]) for line in lines][:3] == [
        ("usage", "'=wide"),
        ("usage", "false"),
        ("no record", ""),
    ]
    assert 167.9 < float(lines[2]["no_record_hours"]) < 168


def test_a_task_counts_while_it_runs_and_once_across_a_killed_server(cox):
    job = cox.submit("sh", "-c", AWAIT_GO)
    cox.await_state(job, "running")
    (running,) = rows(cox, "--by", "job")
    assert (running["tasks"], running["granted_core_hours"] > 0) == (1, True)
    agent, server = cox.agent_pid(), cox.server_pid()
    os.kill(server, signal.SIGKILL)
    killed = time.time()
    until(lambda: not alive(server) and time.time() > killed + 1.1, "a gap that counts")
    assert alive(agent)
    cox.write("go", "")
    cox("wait", job)

    report, shown = cox.json("usage"), cox.show(job)
    assert report["total"]["tasks"] == 1
    assert report["total"]["granted_core_hours"] * HOUR == pytest.approx(shown["elapsed"], abs=0.01)
    (gap,) = report["gaps"]
    assert gap["start"] <= killed < gap["end"] - 1


def test_periods_follow_the_callers_zone_and_bad_requests_are_explained(cox):
    forge(cox, [(datetime(2024, 2, 29, 20, tzinfo=UTC).timestamp(), 8, 10, 1, "ann", "n1")])

    def hours_by(period, zone):
        text = cox(
            "usage", "--by", period, "--until", "2024-03-05", "--csv", env={"TZ": zone}
        ).stdout
        lines = csv.DictReader(io.StringIO(text))
        found = {line["period"]: float(line["granted_core_hours"] or 0) for line in lines}
        return {period: hours for period, hours in found.items() if hours}

    assert hours_by("day", "UTC0") == {"2024-02-29": 40, "2024-03-01": 40}
    assert hours_by("month", "EAST-2:30") == {"2024-02": 15, "2024-03": 65}
    assert hours_by("week", "WEST5") == {"2024-W09": 80}
    assert hours_by("year", "UTC0") == {"2024": 80}
    assert hours_by("hour", "WEST5")["2024-02-29 15:00"] == 10

    for options, code, said in [
        (["--by", "colour"], 2, "cannot be by 'colour'"),
        (["--by", "day,week"], 2, "both day and week"),
        (["--since", "7"], 2, "--since: '7' is not a time"),
        (["--since", "1d", "--until", "2d"], 2, "must be before"),
        (["--host", "n[3-1]"], 2, "n[3-1]"),
        (["--job", "nameless"], 1, "no job 'nameless'"),
        (["--by", "hour", "--since", "2001-01-01"], 1, "over 10000 hours"),
    ]:
        assert said in cox("usage", *options, code=code).stderr


@pytest.mark.slow
def test_the_oldest_entries_are_folded_and_no_hour_is_lost(cox):
    count = 250_100
    forge(cox, ((1.6e9 + 60 * n, 1, 1, n + 1, f"u{n % 2}", "n1") for n in range(count)))

    def folded():
        report = cox.json("usage", "--by", "user", "--until", "2022-01-01")
        assert [round(row["granted_core_hours"]) for row in report["rows"]] == [count / 2] * 2
        return not rows(cox, "--job", 120_000)

    until(folded, "old jobs to be folded")
    assert [row["job"] for row in rows(cox, "--job", count)] == [count]


@pytest.mark.browser
def test_the_console_charts_usage(cox, request):
    day = time.time() - 48 * HOUR
    forge(cox, [(day, 2, 16, 1, "<b>ann", "n1"), (day + 24 * HOUR, 1, 8, 2, "bo", "n2")])
    console = request.getfixturevalue("console")
    console.open()
    console.click("Usage")
    console.sees("Granted\n40.0", ".tile")
    console.lists("[aria-label=Granted] figcaption span", ["<b>ann", "bo", "No record"])
    heights = "return [...document.querySelectorAll(arguments[0])].map((e) => e.offsetHeight)"
    first, second = (
        sum(console.js(heights, f"[aria-label=Granted] [role=img] span:nth-of-type({n})"))
        for n in (1, 2)
    )
    assert first == pytest.approx(4 * second, abs=8)
    console.click("bo")
    console.lists("tbody td:first-child", ["2 wing"])
    assert ",2,wing," in console.download("CSV").read_text()
    console.fill("Only these hosts", "n1")
    console.sees("Nothing ran")
