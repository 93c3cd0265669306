"""`cox usage` on accounts that are full, against SQLite's own sum of the same rows."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing

from bench.benchmarks import Scale
from bench.measure import Result, command, compare, seconds
from harness import Cox, until

ENTRY = (
    "INSERT INTO usage SELECT NULL, ?1 + 3600000000, ?1, 0, 8, ?2, 'wing', 'user' || (?2 % 20),"
    " 'long', 'lab', 'node' || (?2 % 100), 28800000000, 20000000000, 40, ?1, 1000000, 1000000"
)
SUM = "SELECT user, host, sum(granted), sum(used), sum(tasks), sum(waited) FROM usage GROUP BY 1, 2"


def usage(scale: Scale) -> Iterator[Result]:
    """a report on 10 million tasks in 249,000 entries, and how long it keeps others waiting"""
    count, rounds = scale(249_000), scale(5, least=2)
    with Cox() as cox:
        cox("server", "start")
        cox("server", "stop", "--all")
        until(lambda: not cox.processes(), "the server to end")
        first_us = int(time.time() - 400 * 86400) * 10**6
        with closing(sqlite3.connect(cox.home / "cox.db")) as database:
            with database:
                database.executemany(ENTRY, ((first_us + n * 10**8, n + 1) for n in range(count)))
            copy = sqlite3.connect(cox.root / "copy.db")
            database.backup(copy)
        words = ("usage", "--by", "user,host")
        with closing(copy):
            yield compare(
                f"cox usage on {count:,} entries",
                command(cox.env, cox.path, *words),
                lambda: copy.execute(SUM).fetchall(),
                rounds=rounds,
                limit=3,
            )

        with closing(cox.connect()) as connection, cox.start(*words) as report:

            def ask() -> None:
                connection.request("GET", "/api/v1/health")
                connection.getresponse().read()

            waits = [seconds(ask)]
            while report.poll() is None:
                waits.append(seconds(ask))
        detail = f"the longest of {len(waits)} requests"
        yield Result("another request meanwhile", 1000 * max(waits), 50, " ms", detail)


BENCHMARKS = {"usage": usage}
