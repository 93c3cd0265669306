"""Pieces of work that a balance may move between ranks."""

from __future__ import annotations

import contextlib
import ctypes
import operator
from collections.abc import Callable, Iterator, MutableMapping
from typing import TypeVar

from ._library import MovedFn, PackFn, UnpackFn
from ._session import check, keep, library, rank, reporting

T = TypeVar("T")


class Objects(MutableMapping[int, T]):
    """This rank's objects, by ids that are unique over all ranks. Make one on each rank.

    Inside step(), a balance takes some out and puts others in. They travel pickled, unless `pack`
    and `unpack` are given. `moved(id, old_rank, new_rank)` is then called on every rank.
    """

    def __init__(
        self,
        moved: Callable[[int, int, int], object] | None = None,
        pack: Callable[[T], bytes] | None = None,
        unpack: Callable[[bytes], T] | None = None,
    ) -> None:
        import pickle  # slow to import, and only programs with objects need it

        self._items: dict[int, T] = {}
        self._arriving: dict[int, T] = {}
        self._moved = moved
        self._pack = pack or pickle.dumps
        self._unpack = unpack or pickle.loads
        self._lib = library()
        if self._lib:
            callbacks = PackFn(self._on_pack), UnpackFn(self._on_unpack), MovedFn(self._on_moved)
            keep(callbacks)
            check(self._lib.cox_objects(*callbacks, None))

    def __getitem__(self, id: int) -> T:
        return self._items[id]

    def __setitem__(self, id: int, item: T) -> None:
        id = operator.index(id)
        if not 0 <= id <= 1 << 53:
            raise ValueError(f"an object's id is from 0 to 2**53, and cannot be {id}")
        if self._lib and id not in self._items:
            check(self._lib.cox_object_add(id))
        self._items[id] = item

    def __delitem__(self, id: int) -> None:
        if self._lib and id in self._items:
            check(self._lib.cox_object_remove(id))
        del self._items[id]

    def __iter__(self) -> Iterator[int]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    @contextlib.contextmanager
    def timing(self, id: int) -> Iterator[T]:
        """Count this thread's CPU time in the block as that object's."""
        item = self._items[id]
        if self._lib:
            self._lib.cox_object_begin(id)
        try:
            yield item
        finally:
            if self._lib:
                self._lib.cox_object_end()

    def timed(self) -> Iterator[tuple[int, T]]:
        """Each id and object, in the order of the ids, with the loop's body counted as its time."""
        for id in sorted(self._items):
            if id in self._items:
                with self.timing(id) as item:
                    yield id, item

    def add_cost(self, id: int, seconds: float) -> None:
        """Add what that clock misses, such as the work of a GPU."""
        if self._lib:
            self._lib.cox_object_cost(id, seconds)

    def _on_pack(self, _: int, id: int) -> int:
        with reporting():
            data = bytes(self._pack(self._items[id]))
            return int(self._lib.cox_pack(data, len(data))) if self._lib else -1
        return -1

    def _on_unpack(self, _: int, id: int, size: int) -> int:
        with reporting():
            data = ctypes.create_string_buffer(size)
            if self._lib and self._lib.cox_unpack(data, size) == 0:
                self._arriving[id] = self._unpack(data.raw)
                return 0
        return -1

    def _on_moved(self, _: int, id: int, old_rank: int, new_rank: int) -> None:
        with reporting():
            if old_rank == rank():
                del self._items[id]
            if new_rank == rank():
                self._items[id] = self._arriving.pop(id)
            if self._moved:
                self._moved(id, old_rank, new_rank)


def balance_above(threshold: float) -> None:
    """Balance whenever the busiest rank stays this far above the mean, as 0.2 for 20%."""
    if lib := library():
        check(lib.cox_balance_above(threshold))
