"""Other requests during a burst of logins, against the same with none."""

import statistics
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from bench.benchmarks import Scale, server
from bench.measure import BenchError, Result, command, describe, seconds
from portal import PASSWORD, Caller

CLIENTS = 32


def logins(scale: Scale) -> Iterator[Result]:
    """cox jobs and cox run while 32 clients log in without a pause"""
    with server() as cox:
        cox("user", "add", "member", "--password-stdin", input=PASSWORD)
        stranger = Caller(cox.connect().path)
        works = {
            "cox jobs": command(cox.env, cox.path, "jobs"),
            "cox run true": command(cox.env, cox.path, "run", "true"),
        }
        idle: dict[str, list[float]] = {name: [] for name in works}
        busy: dict[str, list[float]] = {name: [] for name in works}
        begun, over = threading.Event(), threading.Event()

        def measure(times: dict[str, list[float]]) -> None:
            for _ in range(scale(100)):
                for name, work in works.items():
                    times[name].append(seconds(work))

        def log_in() -> int:
            count = 0
            while not over.is_set():
                status, _ = stranger.api("POST", "/login", {"name": "member", "password": PASSWORD})
                begun.set()
                if status != 200:
                    raise BenchError(f"a login was answered with {status}")
                count += 1
            return count

        served = 0
        for _ in range(scale(2, least=1)):
            measure(idle)
            with ThreadPoolExecutor(CLIENTS) as pool:
                clients = [pool.submit(log_in) for _ in range(CLIENTS)]
                begun.wait()
                measure(busy)
                over.set()
            served += sum(client.result() for client in clients)
            begun.clear()
            over.clear()
        for name in works:
            ratio = statistics.median(busy[name]) / statistics.median(idle[name])
            detail = f"{describe(busy[name])} against {describe(idle[name])}, {served} logins"
            yield Result(f"{name} in a burst of logins", ratio, 1.5, "x", detail)


BENCHMARKS = {"logins": logins}
