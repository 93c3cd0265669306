"""A context's tasks and processors. Any thread or forked child may call these."""

from __future__ import annotations

import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, SupportsIndex

from . import _messages
from ._asks import Data, Json, ask
from ._errors import Error


@dataclass(frozen=True, order=True)
class Task:
    """A task of this context, by its number.

    The end of a `with` block waits for it, and if the block has raised, cancels it first.
    """

    number: int

    def __index__(self) -> int:
        return self.number

    def __enter__(self) -> Task:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self.cancel()
        self.wait()

    def info(self) -> TaskInfo:
        return _read_task(ask("task", task=self.number)[0])

    def wait(self, timeout: float | None = None) -> TaskInfo:
        """Wait for its end, whatever that is. Raises Timeout."""
        return wait_any([self], timeout)

    def result(self, timeout: float | None = None) -> bytes:
        """Wait, and return its standard output. Raises TaskFailed unless it ends well."""
        info = self.wait(timeout)
        if info.state != "done":
            raise TaskFailed(info)
        return self.output()

    def output(self, stream: Literal["stdout", "stderr"] = "stdout") -> bytes:
        """What it has written so far."""
        name = stream.removeprefix("std")
        text = bytearray()
        while True:
            answer, piece = ask("result", task=self.number, stream=name, offset=len(text))
            text += piece
            if not piece or len(text) == answer["size"]:
                return bytes(text)

    def cancel(self) -> None:
        """End it, and all that were spawned below it."""
        ask("cancel", task=self.number)

    def send(self, data: Data, tag: int = 0, *, timeout: float | None = None) -> None:
        _messages.send(self, data, tag, timeout=timeout)

    def recv(self, tag: int | None = None, *, timeout: float | None = None) -> bytes:
        """The bytes of its next message to this task."""
        return _messages.recv(self, tag, timeout=timeout).data


class TaskInfo(NamedTuple):
    task: Task
    parent: Task | None
    state: str
    reason: str
    exit_code: int | None
    cpus: int
    hosts: list[str]
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int


class TaskFailed(Error):
    def __init__(self, info: TaskInfo) -> None:
        reason = info.reason or f"exit code {info.exit_code}"
        super().__init__(f"task {info.task.number} has ended as {info.state}: {reason}", "ECHILD")
        self.info = info

    def __reduce__(self) -> tuple[type[TaskFailed], tuple[TaskInfo]]:
        return TaskFailed, (self.info,)


class Context(NamedTuple):
    job: int
    task: Task
    parent: Task | None
    depth: int
    size: int


class Room(NamedTuple):
    cpus: int
    gpus: int
    mem_bytes: int
    wait_seconds: float | None


def _parent_in(answer: Json) -> Task | None:
    return None if answer.get("parent") is None else Task(answer["parent"])


def _read_task(answer: Json) -> TaskInfo:
    return TaskInfo(
        Task(answer["task"]),
        _parent_in(answer),
        answer["state"],
        answer.get("reason") or "",
        answer.get("exit_code"),
        answer.get("cpus") or 0,
        answer.get("hosts") or [],
        (answer.get("wall_us") or 0) / 1e6,
        (answer.get("cpu_us") or 0) / 1e6,
        answer.get("peak_bytes") or 0,
    )


def context() -> Context:
    """This task's place in its job. `size` counts the tasks so far, with those that have ended."""
    me = ask("self")[0]
    return Context(me["job"], Task(me["task"]), _parent_in(me), me["depth"], me["size"])


def _word(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, (bytes, os.PathLike)) else str(value)


def _option_words(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, given in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        for value in given if isinstance(given, (list, tuple)) else [given]:
            if value is not None and value is not False:
                words.append(flag if value is True else f"{flag}={_word(value)}")
    return words


def spawn(
    *argv: object,
    cwd: str | os.PathLike[str] | None = None,
    env: Mapping[str, str] | None = None,
    on: Allocation | None = None,
    **options: object,
) -> Task:
    """Start a task through the queue. `options` are `cox run`'s long ones, as ntasks=4, mem="1G".

    It gets this process's directory and variables, to which `env` adds.
    """
    answer, _ = ask(
        "spawn",
        argv=[_word(word) for word in argv],
        options=_option_words(options),
        cwd=os.path.abspath(cwd or "."),
        env=[f"{name}={value}" for name, value in {**os.environ, **(env or {})}.items()],
        allocation=on and on.number,
    )
    for warning in answer.get("warnings") or ():
        warnings.warn(warning, stacklevel=2)
    return Task(answer["task"])


def _wait(tasks: Iterable[SupportsIndex] | None, timeout: float | None, **more: bool) -> Json:
    numbers = None if tasks is None else [operator.index(task) for task in tasks]
    if numbers == []:
        return {"tasks": [], "failed": 0}
    return ask("wait", b"", timeout, tasks=numbers, **more)[0]


def wait_any(
    tasks: Iterable[SupportsIndex] | None = None, timeout: float | None = None
) -> TaskInfo:
    """One that has ended, of `tasks` or else of the children that no wait has reported yet."""
    for ended in _wait(tasks, timeout, any=True)["tasks"]:
        return _read_task(ended)
    raise Error("there is no task to wait for", "ECHILD")


def wait_all(tasks: Iterable[SupportsIndex] | None = None, timeout: float | None = None) -> int:
    """Wait for all of those, and return how many did not end well."""
    return int(_wait(tasks, timeout)["failed"])


def as_completed(tasks: Iterable[SupportsIndex] | None = None) -> Iterator[TaskInfo]:
    """Each as it ends. With no `tasks` that includes the children that are spawned meanwhile."""
    left = None if tasks is None else {operator.index(task) for task in tasks}
    while True:
        try:
            ended = wait_any(left)
        except Error as error:
            if error.code == "ECHILD":
                return
            raise
        if left:
            left.discard(ended.task.number)
        yield ended


def available(**options: object) -> Room:
    """What is free now, and how long a request with these options would wait, if that is known."""
    free = ask("free", options=_option_words(options))[0]
    wait = None if free.get("wait_ms") is None else free["wait_ms"] / 1e3
    return Room(free["cpus"], free.get("gpus") or 0, free.get("mem_bytes") or 0, wait)


@dataclass
class Allocation:
    """Processors that this task holds: spawn(..., on=it). The end of a `with` block frees them."""

    number: int
    cpus: int
    hosts: list[str]
    is_released: bool = False

    def __enter__(self) -> Allocation:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        if not self.is_released:
            ask("release", allocation=self.number)
            self.is_released = True


def allocate(*, timeout: float | None = None, **options: object) -> Allocation:
    """Raises Timeout; or, if `timeout` is 0 and they are not free, an Error with code EAGAIN."""
    held = ask("allocate", timeout=timeout, options=_option_words(options))[0]
    return Allocation(held["allocation"], held["cpus"], held["hosts"])
