"""The viewer's windows through the HTTP API, against pj_dump reading the same trace."""

import json
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from urllib.parse import urlencode

from bench.benchmarks import Api, Scale
from bench.measure import Result
from bench.trace import cost, large_trace
from harness import Cox

PIXELS = 1500
# Each zoom is 1.4 times the last, so that some fall just short of each level of summaries.
ZOOMS = [2 ** (-step / 2) for step in range(32)]
PLACES = (0.03, 0.5, 0.97)


def fetch(api: Api, route: str, query: dict[str, object]) -> bytes:
    return api.request("GET", f"/timelines/{route}?{urlencode(query)}")


def window(scale: Scale) -> Iterator[Result]:
    """the viewer's slowest window, of all rows and 1,500 pixels, against pj_dump -q"""
    text = large_trace(scale)
    windows = []
    with Cox() as cox, closing(Api(cox)) as api:
        source = cox.dir / "halo.cox"
        cox("trace", "import", text, "-o", source)
        end = json.loads(fetch(api, "catalog", {"source": source}))["end"]
        for zoom, place in ((zoom, place) for zoom in ZOOMS for place in PLACES):
            start = end * (1 - zoom) * place
            query = {"source": source, "from": start, "to": start + end * zoom, "pixels": PIXELS}
            times = []
            for _ in range(scale(5, least=1)):
                began = time.perf_counter()
                size = len(fetch(api, "window", query))
                times.append(time.perf_counter() - began)
            windows.append((statistics.median(times), zoom, size))
    peer = cost("pj_dump", "-q", text).seconds
    seconds, zoom, size = max(windows)
    usual = statistics.median(own for own, _, _ in windows)
    detail = (
        f"{seconds * 1000:.1f} ms against {peer:.2f} s, for 1/{1 / zoom:.3g} of the trace in "
        f"{size / 1e6:.1f} MB; the median of {len(windows)} windows is {usual * 1000:.1f} ms"
    )
    yield Result("the slowest window against pj_dump -q", seconds / peer * 100, 0.5, "%", detail)


BENCHMARKS = {"window": window}
