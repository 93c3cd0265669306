"""Filters and statistics against pj_dump, and their memory on a trace that goes back in time."""

import statistics
import subprocess
from collections.abc import Iterator
from contextlib import closing

from bench.benchmarks import Api, Scale
from bench.measure import Result, seconds
from bench.trace import Cost, by_memory, by_time, large_trace, median_costs
from bench.window import fetch
from harness import Cox

WAITING = "count where MPI_STATE == PMPI_Wait"
# Every step of one host, and then every step of the next.
HOST_BY_HOST = r"""BEGIN {
    split("DefineContainerType DefineVariableType CreateContainer SetVariable", kinds)
    split("Name Type,Name Type,Time Name Type Container,Time Type Container Value", fields, ",")
    for (k = 1; k <= 4; k++) {
        print "%EventDef Paje" kinds[k], k
        for (f = 1; f <= split(fields[k], names); f++) print "%", names[f], "string"
        print "%EndEventDef"
    }
    print "1 host 0\n2 load host"
    for (h = 0; h < 16; h++) {
        print "3 0 h" h " host 0"
        for (t = 0; t < steps; t++) print "4", t, "load h" h, (t * h) % 7
    }
}"""


def fold_seconds(cox: Cox, store: str) -> float:
    """The viewer's picture of the whole trace, with all its containers in one line."""
    query = {"source": store, "filter": "group under #0", "pixels": 2000}
    with closing(Api(cox)) as api:
        times = [seconds(lambda: fetch(api, "window", query)) for _ in range(9)]
    return statistics.median(times)


def filters(scale: Scale) -> Iterator[Result]:
    """`cox trace stats`, a count and a group against pj_dump -q, and a sum's memory"""
    text, rounds = large_trace(scale), scale(3, least=1)
    with Cox() as cox:
        store = str(cox.dir / "halo.cox")
        cox("trace", "import", text, "-o", store)
        of_text, of_store, counting, peer = median_costs(
            rounds,
            (cox.path, "trace", "stats", text),
            (cox.path, "trace", "stats", store),
            (cox.path, "trace", "dump", "-q", text, "--filter", WAITING),
            ("pj_dump", "-q", text),
        )
        yield by_time("trace stats against pj_dump -q", of_text, peer, 0.1)
        yield by_time("the same from the store", of_store, peer, 0.02)
        yield by_time("counting the ranks that wait", counting, peer, 0.125)
        folding = Cost(fold_seconds(cox, store), 0)
        yield by_time("a window of one group of everything", folding, peer, 0.005)

        paths = {cox.dir / f"{times}.paje": times * scale(100000, least=60000) for times in (10, 1)}
        for path, steps in paths.items():
            with path.open("w") as out:
                subprocess.run(["awk", f"-vsteps={steps}", HOST_BY_HOST], stdout=out, check=True)
        sums = [(cox.path, "trace", "dump", "-q", path, "--filter", "sum load") for path in paths]
        ten, one = median_costs(rounds, *sums)
        yield by_time("a sum over ten times more, host after host", ten, one, 12)
        yield by_memory("its memory", ten, one, 1.25)


BENCHMARKS = {"filters": filters}
