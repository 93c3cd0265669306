"""What the tasks of a context tell one another: messages and attributes.

What is given may be text, which goes as UTF-8, or anything with bytes, such as a NumPy array. What
comes back is bytes.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from typing import NamedTuple, SupportsIndex

from ._asks import Data, Json, ask, bytes_of
from ._errors import Timeout


class Letter(NamedTuple):
    source: int
    tag: int
    data: bytes


class Envelope(NamedTuple):
    source: int
    tag: int
    size: int


def send(to: SupportsIndex, data: Data, tag: int = 0, *, timeout: float | None = None) -> None:
    """Returns once it is stored. The receiver need not have started; `timeout` is for room."""
    ask("send", bytes_of(data), timeout, to=operator.index(to), tag=tag)


def _match(
    op: str, source: SupportsIndex | None, tag: int | None, timeout: float | None
) -> tuple[Json, bytes]:
    sender = None if source is None else operator.index(source)
    return ask(op, b"", timeout, tag=tag, **{"from": sender})


def recv(
    source: SupportsIndex | None = None, tag: int | None = None, *, timeout: float | None = None
) -> Letter:
    """Take the oldest message that matches, where None is any. Raises Timeout."""
    answer, data = _match("recv", source, tag, timeout)
    return Letter(answer["from"], answer["tag"], data)


def probe(
    source: SupportsIndex | None = None, tag: int | None = None, *, timeout: float | None = 0
) -> Envelope | None:
    """What recv() would take, or None if nothing has come in time. By default it does not wait."""
    try:
        answer, _ = _match("probe", source, tag, timeout)
    except Timeout:
        return None
    return Envelope(answer["from"], answer["tag"], answer["size"])


class Attributes(Mapping[str, bytes]):
    """The context's attributes. They outlast their writer and the job."""

    def __getitem__(self, name: str) -> bytes:
        answer, value = ask("attr_get", name=name)
        if not answer["exists"]:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: Data) -> None:
        ask("attr_set", bytes_of(value), name=name)

    def __iter__(self) -> Iterator[str]:
        after = None
        while page := ask("attr_list", after=after)[0]["attributes"]:
            yield from (attribute["name"] for attribute in page)
            after = page[-1]["name"]

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def wait(self, name: str, timeout: float | None = None) -> bytes:
        """Its value, once it has one. Raises Timeout."""
        return ask("attr_wait", timeout=timeout, name=name)[1]

    def swap(self, name: str, expected: Data | None, value: Data) -> bool:
        """Set it only if its value is `expected`, or with None only if it has none."""
        old = b"" if expected is None else bytes_of(expected)
        size = None if expected is None else len(old)
        answer, _ = ask("attr_swap", old + bytes_of(value), name=name, expected_size=size)
        return bool(answer["swapped"])


attrs = Attributes()
