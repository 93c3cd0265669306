"""This process's seat in a job. Outside Coxswain the library is never loaded."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import re
import traceback
from collections.abc import Iterator

from . import _library
from ._errors import Error


class _Session:
    def __init__(self) -> None:
        self.library: ctypes.CDLL | None = None
        self.has_tried = False
        self.steps = 0  # where there is no library to count them
        self.kept: list[object] = []  # all that libcox points to
        self.exit: BaseException | None = None  # that a callback raised


_session = _Session()


def init() -> bool:
    """Join the job, as the first call of anything else does. False outside Coxswain."""
    if _session.library is None and "COX_KEEPER" in os.environ and "COX_KEY" in os.environ:
        _session.library = _library.load()
    _session.has_tried = True
    return _session.library is not None and bool(_session.library.cox_init())


def library() -> ctypes.CDLL | None:
    if not _session.has_tried:
        init()
    return _session.library


def opt_out() -> None:
    """For a rank that will not call step(). It is never waited for, and may still publish."""
    if lib := library():
        lib.cox_opt_out()


def finish() -> None:
    """Leave the job, as ending the process does."""
    if _session.library:
        _session.library.cox_finish()


def step() -> int:
    """Take the changes that are due, and return how many. Call it equally often on every rank."""
    lib = library()
    if lib is None:
        _session.steps += 1
        return 0
    changes: int = lib.cox_step()
    if _session.exit is not None:
        raised, _session.exit = _session.exit, None
        raise raised
    return changes


def step_count() -> int:
    lib = library()
    return int(lib.cox_step_count()) if lib else _session.steps


def rank() -> int:
    lib = library()
    return int(lib.cox_rank()) if lib else 0


def rank_count() -> int:
    lib = library()
    return int(lib.cox_rank_count()) if lib else 1


def last_error() -> str:
    """Why init() gave False, or what was last wrong with something published."""
    lib = library()
    return _library.from_c(lib.cox_last_error()) if lib else "the program runs outside Coxswain"


def check(result: int) -> int:
    if result < 0:
        raise Error(last_error())
    return result


def keep(*referents: object) -> None:
    _session.kept += referents


@functools.lru_cache(maxsize=1024)
def c_name(name: str) -> bytes:
    """Checked here, so that a bad name shows outside Coxswain too."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,62}", name):
        raise ValueError(
            f"{name!r} is no name: use up to 63 letters, digits, '_', '-' and '.', "
            "with a letter first"
        )
    return name.encode()


def report(raised: BaseException) -> str:
    """Deal with what a callback has raised, which cannot pass through C, and put it in words."""
    if isinstance(raised, Exception):
        traceback.print_exception(type(raised), raised, raised.__traceback__)
    else:
        _session.exit = raised
    return traceback.format_exception_only(type(raised), raised)[-1].strip()


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except BaseException as raised:
        report(raised)
