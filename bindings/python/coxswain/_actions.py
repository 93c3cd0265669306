"""Actions and CCS handlers: functions that run inside step(), and whose results are replies."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args, overload

from ._arguments import arguments_of
from ._library import ActionFn, HandlerFn, to_c
from ._session import c_name, check, keep, library, report

Function = TypeVar("Function", bound=Callable[..., object])
Handler = TypeVar("Handler", bound=Callable[[bytes], object])
Merge = Literal[
    "concat", "sum_int", "min_int", "max_int", "sum_double", "min_double", "max_double", "and", "or"
]


class Refusal(Exception):
    """Raise it in an action to fail with these words, and no traceback in the job's output."""


def _to_bytes(reply: Any) -> bytes:
    if isinstance(reply, (bytes, bytearray, memoryview)):
        return bytes(reply)
    return b"" if reply is None else to_c(str(reply))


class Later:
    """Return one from an action or a handler, and the asker waits until send() is called."""

    def __init__(self) -> None:
        self._token = 0
        self._reply: bytes | None = None

    def send(self, reply: object = None) -> None:
        if self._reply is not None:
            raise ValueError("this reply has been sent already")
        data = _to_bytes(reply)
        if self._token and (lib := library()):
            check(lib.cox_reply_to(self._token, data, len(data)))
        self._reply = data


def _answer(lib: ctypes.CDLL, run: Callable[[], object]) -> None:
    try:
        reply = run()
        if isinstance(reply, Later) and reply._token:
            raise ValueError("a Later serves one request")
        if isinstance(reply, Later) and reply._reply is None:
            reply._token = lib.cox_reply_later()
            return
        data = _to_bytes(reply._reply if isinstance(reply, Later) else reply)
        lib.cox_reply_data(data, len(data))
    except Refusal as refusal:
        lib.cox_refuse(to_c(str(refusal)))
    except BaseException as raised:
        lib.cox_refuse(report(raised).encode(errors="replace"))


def _add_action(
    function: Callable[..., object], name: bytes, all_ranks: bool, read_only: bool
) -> None:
    arguments = arguments_of(function)
    lib = library()
    if lib is None:
        return
    cox = lib

    def run() -> object:
        return function(**{each.name: each.read(cox, c_name(each.name)) for each in arguments})

    callback = ActionFn(lambda _: _answer(cox, run))
    keep(callback)
    listed = "all ranks;" * all_ranks + ", ".join(each.declaration for each in arguments)
    check(lib.cox_action(name, to_c(listed), callback, None))
    if read_only:
        check(lib.cox_read_only(name))
    if summary := " ".join((function.__doc__ or "").strip().split("\n\n")[0].split()):
        check(lib.cox_describe(name, to_c(summary)))


@overload
def action(
    function: Function, *, name: str | None = None, all_ranks: bool = False, read_only: bool = False
) -> Function: ...
@overload
def action(
    *, name: str | None = None, all_ranks: bool = False, read_only: bool = False
) -> Callable[[Function], Function]: ...
def action(
    function: Function | None = None,
    *,
    name: str | None = None,
    all_ranks: bool = False,
    read_only: bool = False,
) -> Function | Callable[[Function], Function]:
    """Offer a function as an action, with its annotations, defaults and docstring.

    What it returns is the reply, and an exception is a failed one. Give `all_ranks` if it calls a
    collective, so that it cannot be sent to chosen ranks; and `read_only` if it changes nothing,
    so that it is left out of the journal.
    """

    def decorate(function: Function) -> Function:
        _add_action(function, c_name(name or function.__name__), all_ranks, read_only)
        return function

    return decorate if function is None else decorate(function)


def handler(
    name: str, merge: Merge = "concat", *, read_only: bool = False
) -> Callable[[Handler], Handler]:
    """Offer a function from bytes to bytes to `cox ccs`. `merge` joins several ranks' replies."""
    if not re.fullmatch(r"[ -~]{1,31}", name):
        raise ValueError(f"{name!r} cannot name a handler: use 1 to 31 characters of ASCII")
    if merge not in get_args(Merge):
        raise ValueError(f"{merge!r} is no merge: use one of {', '.join(get_args(Merge))}")

    def decorate(function: Handler) -> Handler:
        if lib := library():
            cox = lib

            def run(_: int, data: int, size: int) -> None:
                _answer(cox, lambda: function(ctypes.string_at(data, size)))

            callback = HandlerFn(run)
            keep(callback)
            check(lib.cox_ccs_handler(to_c(name), callback, None, get_args(Merge).index(merge)))
            if read_only:
                check(lib.cox_read_only(to_c(name)))
        return function

    return decorate
