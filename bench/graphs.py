"""A graph's measured time in each scenario, against the time that was predicted for it."""

import json
from collections.abc import Iterator

from bench.benchmarks import Scale
from bench.measure import Result
from harness import Cox

# CPUs and seconds. Most subtasks take just a second, since overheads then show most.
LAYERS = [[(4, 1), (2, 2)], [(8, 1)], [(1, 1), (1, 2), (2, 1)]]
MOST_PERCENT = 10


def graph() -> str:
    return "".join(
        f"[t{layer}.{n}]\nrun = sleep {seconds}\ncpus = {cpus}\ntime = {seconds}s\n"
        + (f"after = t{layer - 1}.0\n" if layer else "")
        for layer, subtasks in enumerate(LAYERS)
        for n, (cpus, seconds) in enumerate(subtasks)
    )


def graphs(scale: Scale) -> Iterator[Result]:
    """each scenario's measured time and CPU time against the prediction"""
    with Cox() as cox:
        cox("pool", "set", "local", "--cpus", 8)
        cox.write("graph.ini", graph())
        for _ in range(scale(20)):  # theta is measured from these, as it is for any user
            cox("run", "true")
        for scenario in range(1, 6):
            done = cox("run", "--graph", "graph.ini", "--scenario", scenario, "--json")
            report = json.loads(done.stdout)
            for key, title in (("time", "time"), ("cpu_time", "CPU time")):
                measured, predicted = report["measured"][key], report["predicted"][key]
                yield Result(
                    f"scenario {scenario}, error in its {title}",
                    abs(measured / predicted - 1) * 100,
                    MOST_PERCENT,
                    "%",
                    f"{measured:g} s against {predicted:g} s, with theta = {report['theta']:g} s",
                )


BENCHMARKS = {"graphs": graphs}
