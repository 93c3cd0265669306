"""What a program shows of itself. Nothing here waits for a viewer or for another rank."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, SupportsFloat, TypeVar, get_args

from ._arrays import memory_of, require_dimensions
from ._library import ActionFn, to_c
from ._session import c_name, check, keep, library, reporting

Reduction = Literal["sum", "min", "max", "mean", "each"]
Draw = TypeVar("Draw", bound=Callable[[], object])

_REDUCTIONS = {word: number for number, word in enumerate(get_args(Reduction))}


def series(name: str, value: SupportsFloat, reduction: Reduction = "mean") -> None:
    """This rank's value for the present step. All those of one step are reduced to one."""
    if reduction not in _REDUCTIONS:
        raise ValueError(f"{reduction!r} is no reduction: use one of {', '.join(_REDUCTIONS)}")
    arguments = c_name(name), float(value), _REDUCTIONS[reduction]
    if lib := library():
        lib.cox_series(*arguments)


def progress(done: float) -> None:
    """From 0 to 1."""
    if lib := library():
        lib.cox_progress(float(done))


def status(text: str) -> None:
    """A line of up to 255 bytes, for `cox jobs`."""
    if lib := library():
        lib.cox_status(to_c(text))


def watched(name: str) -> bool:
    """Whether that field or set of particles would be copied in this step."""
    checked = c_name(name)
    lib = library()
    return lib is not None and bool(lib.cox_watched(checked))


def field(name: str, values: Any, bounds: Sequence[float] | None = None) -> None:
    """One of this rank's tiles: a 2-D array or a list of rows, indexed as values[y][x].

    It covers `bounds`, (x0, y0, x1, y1), by default one unit for each value. Nothing is read unless
    somebody watches.
    """
    require_dimensions(values, 2)
    if bounds is not None and len(bounds) != 4:
        raise ValueError("bounds are (x0, y0, x1, y1)")
    if not watched(name) or not (lib := library()):
        return
    tile = memory_of(values, "df", 2)
    ny, nx = tile.shape
    corners = map(float, (0, 0, nx, ny) if bounds is None else bounds)
    send = lib.cox_field if tile.code == "d" else lib.cox_field_float
    if nx and ny:
        send(c_name(name), tile.address, nx, ny, tile.row_stride, *corners)


def particles(name: str, x: Any, y: Any, values: Any = None, ids: Any = None) -> None:
    """Some of this rank's particles, as arrays or lists. `values` give them colours."""
    for column in (ids, x, y, values):
        require_dimensions(column, 1)
        if column is not None and len(column) != len(x):
            raise ValueError(f"the columns of '{name}' must have one length")
    if not watched(name) or not (lib := library()) or not len(x):
        return
    given = (ids, "q"), (x, "d"), (y, "d"), (values, "d")
    columns = [None if column is None else memory_of(column, code, 1) for column, code in given]
    lib.cox_particles(c_name(name), len(x), *(column and column.address for column in columns), 0)


def on_redraw(draw: Draw) -> Draw:
    """Have `draw` publish this rank's fields and particles when a paused program is looked at."""

    def run(_: int) -> None:
        with reporting():
            draw()

    if lib := library():
        callback = ActionFn(run)
        keep(callback)
        lib.cox_on_redraw(callback, None)
    return draw


def publish(tag: str, data: Any, *, gathered: bool = False) -> bool:
    """Send up to 1 MiB of text, bytes or an array. False if it was dropped.

    With `gathered`, it is joined with the same call of every other rank, in their order.
    """
    checked = c_name(tag)
    lib = library()
    if lib is None:
        return False
    payload = to_c(data) if isinstance(data, str) else memoryview(data).tobytes()
    send = lib.cox_publish_gathered if gathered else lib.cox_publish
    return check(send(checked, payload, len(payload))) == 0


@contextlib.contextmanager
def waiting() -> Iterator[None]:
    """Count the time in this block as idle, for a program that waits by other means than MPI."""
    if lib := library():
        lib.cox_waiting(True)
    try:
        yield
    finally:
        if lib:
            lib.cox_waiting(False)


def queue_length(length: int) -> None:
    """How much work waits for this rank."""
    if lib := library():
        lib.cox_queue_length(length)


def panel(module: str | os.PathLike[str]) -> None:
    """Give the job's page a panel of the program's own: JavaScript as text, or a pathlib.Path."""
    if lib := library():
        is_text = isinstance(module, str)
        check((lib.cox_panel if is_text else lib.cox_panel_file)(to_c(os.fspath(module))))
