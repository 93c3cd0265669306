"""Parameters, whose values libcox writes in place."""

from __future__ import annotations

import ctypes
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, overload

from ._arguments import INT64_MAX, INT64_MIN, join_choices
from ._library import from_c, to_c
from ._session import c_name, check, keep, library

T = TypeVar("T")
TEXT_CAPACITY = 4096


def _same(value: Any) -> Any:
    return value


class Param(Generic[T]):
    """Made by param(). Its `value` changes only inside step()."""

    def __init__(self, name: str, cell: Any, read: Callable[[Any], T] = _same) -> None:
        self.name = name
        self._cell = cell
        self._read = read

    @property
    def value(self) -> T:
        return self._read(self._cell.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Param({self.name!r}, {self.value!r})"


def _register(
    made: Param[T], function: str, details: tuple[object, ...], help: str | None
) -> Param[T]:
    name = c_name(made.name)
    if lib := library():
        keep(made)
        check(getattr(lib, function)(name, ctypes.byref(made._cell), *details))
        if help:
            check(lib.cox_describe(name, to_c(help)))
    return made


def _number(name: str, value: Any, low: Any, high: Any, help: str | None) -> Param[Any]:
    whole = all(isinstance(n, numbers.Integral) for n in (value, low, high) if n is not None)
    lowest, highest = (INT64_MIN, INT64_MAX) if whole else (-math.inf, math.inf)
    low = lowest if low is None else max(low, lowest)
    high = highest if high is None else min(high, highest)
    if not low <= value <= high:
        raise ValueError(f"'{name}' starts at {value}, which is not from {low} to {high}")
    if whole:
        cell: Any = ctypes.c_int64(int(value))
        return _register(Param(name, cell), "cox_param_int64", (int(low), int(high)), help)
    cell = ctypes.c_double(value)
    return _register(Param(name, cell), "cox_param_double", (float(low), float(high)), help)


def _choice(name: str, value: str, choices: tuple[str, ...], help: str | None) -> Param[str]:
    if value not in choices:
        raise ValueError(f"'{name}' starts as {value!r}, which is not among its choices")
    made: Param[str] = Param(name, ctypes.c_int(choices.index(value)), choices.__getitem__)
    return _register(made, "cox_param_choice", (to_c(join_choices(choices)),), help)


def _text(name: str, value: str, help: str | None) -> Param[str]:
    if len(to_c(value)) >= TEXT_CAPACITY:
        raise ValueError(f"the text of '{name}' is over {TEXT_CAPACITY - 1} bytes")
    made = Param(name, ctypes.create_string_buffer(to_c(value), TEXT_CAPACITY), from_c)
    return _register(made, "cox_param_text", (TEXT_CAPACITY,), help)


@overload
def param(name: str, value: bool, *, help: str | None = None) -> Param[bool]: ...  # type: ignore[misc]
@overload
def param(
    name: str,
    value: int,
    min: int | None = None,
    max: int | None = None,
    *,
    help: str | None = None,
) -> Param[int]: ...
@overload
def param(
    name: str,
    value: float,
    min: float | None = None,
    max: float | None = None,
    *,
    help: str | None = None,
) -> Param[float]: ...
@overload
def param(
    name: str, value: str, *, choices: Sequence[str] | None = None, help: str | None = None
) -> Param[str]: ...
def param(
    name: str,
    value: float | str,
    min: float | None = None,
    max: float | None = None,
    *,
    choices: Sequence[str] | None = None,
    help: str | None = None,
) -> Param[Any]:
    """Offer a parameter, the same on every rank. It is whole if `value` and its limits all are."""
    if isinstance(value, str):
        return _choice(name, value, tuple(choices), help) if choices else _text(name, value, help)
    if choices:
        raise TypeError(f"the choices of '{name}' and its value must be text")
    if isinstance(value, bool):
        return _register(Param(name, ctypes.c_bool(value)), "cox_param_bool", (), help)
    if not isinstance(value, numbers.Real):
        raise TypeError(f"'{name}' must be a number, a bool or text, not {type(value).__name__}")
    return _number(name, value, min, max, help)
