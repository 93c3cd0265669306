"""What any release has stored opens whole. Each directory of formats/ is a home of one version."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

HOMES = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.mark.parametrize("stored", HOMES, ids=lambda path: path.name)
def test_an_earlier_home_opens_whole_and_its_jobs_go_on(cox, stored):
    for file in stored.rglob("*"):
        if file.is_file():
            copy = cox.home / file.relative_to(stored)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    with closing(sqlite3.connect(cox.home / "cox.db")) as database:
        database.executescript((stored / "cox.sql").read_text())

    listed = [(job["id"], job["name"], job["state"]) for job in cox.json("jobs", "--all")]
    assert listed == [(3, "waiting", "held"), (2, "sweep", "failed"), (1, "plain", "failed")]
    assert cox.json("server", "status")["problems"] == []
    assert cox.json("hosts")[0]["cpus"] == 3

    plain = cox.show(1)
    assert (plain["exit_code"], plain["status"], plain["hosts"]) == (3, "halfway", ["lab"])
    assert cox("logs", 1, "--stdout").stdout == "out\n"
    assert cox("logs", 1, "--stderr").stdout == "err\n"
    assert "running    on lab" in cox("events", 1).stdout

    assert cox.show("2.1")["values"] == ["007", "a b"]
    cox("retry", 2)
    cox("release", 3)
    cox("wait", 2, 3)
    assert cox("logs", "2.1").stdout == "007\n" * 3
    assert cox("logs", 3, text=False).stdout == b"hello caf\xe9\n"
    assert cox.show(3)["time_limit"] == 300
    assert cox.submit("true") == 4
