"""Uses all of the Python package, for tests/test_languages.py. steered.f90 is its twin."""

from __future__ import annotations

import sys
import time
from array import array
from typing import Annotated, Literal

import coxswain as cox

x = cox.param("x", 1.0, 0, 2, help="how far")
tolerance = cox.param("tolerance", 0.1, 0.1, 0.7)
n = cox.param("n", 3, 0, 9)
big = cox.param("big", 0)
stop = cox.param("stop", False)
mode = cox.param("mode", "sor", choices=["jacobi", "sor"])
label = cox.param("label", "a b")
owed = []
moves = []
weights = cox.Objects[list[float]](moved=lambda *move: moves.append(move))
if cox.rank() == 0:
    weights.update({id: [id + 0.5] * (id + 1) for id in range(4)})

u = [[10 * row + column for column in (1, 2, 3)] for row in (1, 2)]
places, ids = array("f", [0.5, 1.5]), [7, 9]
if "numpy" in sys.argv:
    import numpy

    u = numpy.pad(numpy.array(u, float), 1)[1:-1, 1:-1]


@cox.action
def mark(
    ids: Annotated[list[int], cox.Particles("gas")],
    cells: Annotated[list[cox.Rect], cox.Region("u")],
    force: Annotated[float, cox.Range(-5, 5)] = 1,
    way: Literal["up", "down"] = "up",
    hard=False,
):
    """Mark some."""
    return f"{sum(ids)} {cells[-1].y1:.1f} {force:.1f} {way} {'FT'[hard]} {mode.value}"


@cox.action(all_ranks=True)
def balk():
    raise cox.Refusal("not today")


@cox.action(read_only=True)
def later():
    owed.append(cox.Later())
    return owed[-1]


@cox.action
def crash(hard=False):
    return sys.exit(7) if hard else 1 / 0


@cox.handler("reverse", read_only=True)
def reverse(data: bytes) -> bytes:
    return data[::-1]


@cox.on_redraw
def draw():
    cox.field("u", u, (0, 2 * cox.rank(), 3, 2 * cox.rank() + 2))
    cox.particles("gas", places, [2, 3], ids=[id + 10 * cox.rank() for id in ids])


cox.publish("hello", f"rank {cox.rank()};", gathered=True)
cox.panel("export default () => {}")
cox.progress(0.5)
cox.status("relaxing")
while not stop and (cox.init() or cox.step_count() < 3):
    for id, _ in weights.timed():
        weights.add_cost(id, 0.01)
    cox.series("x", x.value, "sum")
    cox.queue_length(5)
    draw()
    with cox.waiting():
        time.sleep(0.005)
    while owed:
        owed.pop().send("at last")
    cox.step()

total = sum(map(sum, weights.values()))
print(f"{x.value:.2f} {tolerance.value:.2f} {n.value} {big.value} {mode.value} [{label.value}]")
print(f"rank {cox.rank()} of {cox.rank_count()}: {len(weights)} {total:.1f} {len(moves)}")
cox.finish()
