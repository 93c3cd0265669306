"""Turns a function's annotations into the list of arguments that cox_action takes."""

from __future__ import annotations

import ctypes
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from ._library import from_c
from ._session import c_name

INT64_MIN, INT64_MAX = -(1 << 63), (1 << 63) - 1


class Rect(NamedTuple):
    x0: float
    y0: float
    x1: float
    y1: float


class Range(NamedTuple):
    """For `Annotated[float, Range(-5, 5)]`, and likewise int and list[int]."""

    min: float | None = None
    max: float | None = None


class Region(NamedTuple):
    """For `Annotated[list[Rect], Region("u")]`: in the console, the selection on that field."""

    field: str


class Particles(NamedTuple):
    """For `Annotated[list[int], Particles("gas")]`: in the console, the chosen ones of that set."""

    name: str


class Argument(NamedTuple):
    name: str
    declaration: str
    read: Callable[[ctypes.CDLL, bytes], object]


def join_choices(choices: Sequence[object]) -> str:
    for choice in choices:
        if not isinstance(choice, str) or not choice or "|" in choice or choice != choice.strip():
            raise ValueError(f"{choice!r} cannot be a choice: use text without '|' or outer blanks")
    return "|".join(map(str, choices))


def _read_ints(lib: ctypes.CDLL, name: bytes) -> list[int]:
    items = ctypes.POINTER(ctypes.c_int64)()
    return [items[i] for i in range(lib.cox_arg_ints(name, ctypes.byref(items)))]


def _read_region(lib: ctypes.CDLL, name: bytes) -> list[Rect]:
    items = ctypes.POINTER(ctypes.c_double * 4)()
    return [Rect(*items[i]) for i in range(lib.cox_arg_region(name, ctypes.byref(items)))]


def _read_text(lib: ctypes.CDLL, name: bytes) -> str:
    return from_c(lib.cox_arg_text(name))


_TYPES: dict[object, tuple[str, Callable[[ctypes.CDLL, bytes], object]]] = {
    float: ("double", lambda lib, name: lib.cox_arg_double(name)),
    int: ("int", lambda lib, name: lib.cox_arg_int(name)),
    bool: ("bool", lambda lib, name: bool(lib.cox_arg_int(name))),
    str: ("text", _read_text),
    (int,): ("ints", _read_ints),
    (Rect,): ("region", _read_region),
}


def _refine(word: str, mark: object) -> str:
    if isinstance(mark, Range) and word in ("double", "int", "ints"):
        return f"{word} " + "..".join("" if end is None else str(end) for end in mark)
    if isinstance(mark, Region) and word == "region":
        return f"region({c_name(mark.field).decode()})"
    if isinstance(mark, Particles) and word == "ints":
        return f"particles({c_name(mark.name).decode()})"
    if isinstance(mark, (Range, Region, Particles)):
        raise TypeError(f"{mark} does not fit the type {word}")
    return word


def _spell(default: Any) -> str:
    if isinstance(default, bool):
        return str(default).lower()
    if isinstance(default, (list, tuple)):
        return ",".join(map(_spell, default))
    return str(default)


def _quote(text: str) -> str:
    if "'" in text and '"' in text:
        raise TypeError("a default cannot hold both kinds of quote")
    return f'"{text}"' if "'" in text else f"'{text}'"


def _argument(name: str, hint: object, *default: object) -> Argument:
    marks: Sequence[object] = ()
    if typing.get_origin(hint) is Annotated:
        hint, *marks = typing.get_args(hint)
    origin, inner = typing.get_origin(hint), typing.get_args(hint)
    key = inner if origin in (list, Sequence) else hint
    read: Callable[[ctypes.CDLL, bytes], object]
    if origin is Literal and len(inner) > 1 and not set(",=") & set(join_choices(inner)):
        word, read = join_choices(inner), _read_text
    elif key in _TYPES:
        word, read = _TYPES[key]
    else:
        raise TypeError(
            "annotate it as float, int, bool, str, list[int], list[Rect], "
            "or a Literal of several words"
        )
    for mark in marks:
        word = _refine(word, mark)
    tail = f" = {_quote(_spell(default[0]))}" if default else ""
    return Argument(name, f"{c_name(name).decode()}: {word}{tail}", read)


def arguments_of(function: Callable[..., object]) -> list[Argument]:
    """An argument with no annotation has the type of its default."""
    import inspect  # slow to import, and only programs with actions need it

    scope = getattr(inspect.unwrap(function), "__globals__", {})
    found = []
    for name, given in inspect.signature(function).parameters.items():
        default = () if given.default is given.empty else (given.default,)
        hint = type(given.default) if given.annotation is given.empty else given.annotation
        try:
            if given.kind not in (given.POSITIONAL_OR_KEYWORD, given.KEYWORD_ONLY):
                raise TypeError("it cannot be passed by name")
            if default and given.default is None:
                raise TypeError("None cannot be its default")
            found.append(
                _argument(name, eval(hint, scope) if type(hint) is str else hint, *default)
            )
        except TypeError as error:
            raise TypeError(f"argument '{name}' of an action: {error}") from None
    return found
