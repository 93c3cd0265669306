"""Finds the memory of NumPy's arrays without importing NumPy, and copies anything else."""

from __future__ import annotations

import sys
from array import array
from typing import Any, NamedTuple

_ORDER = "<" if sys.byteorder == "little" else ">"
_TYPES = {"d": f"{_ORDER}f8", "f": f"{_ORDER}f4", "q": f"{_ORDER}i8"}


class Memory(NamedTuple):
    owner: object  # keeps it alive
    address: int
    code: str  # as in the array module
    shape: tuple[int, ...]
    row_stride: int = 0  # in items


def _in_place(values: Any, codes: str) -> Memory | None:
    """If its items are aligned, of one of those types, and adjacent along the last axis."""
    described = values.__array_interface__
    code = next((code for code in codes if _TYPES[code] == described["typestr"]), None)
    if not code or not isinstance(described["data"], tuple):
        return None
    address, shape, size = described["data"][0], described["shape"], array(code).itemsize
    strides = described.get("strides") or (shape[-1] * size, size)[-len(shape) :]
    if address % size or strides[0] % size or strides[-1] != size:
        return None
    if len(shape) == 2 and not shape[1] <= strides[0] // size < 1 << 31:
        return None
    return Memory(values, address, code, shape, strides[0] // size)


def _copy(values: Any, code: str, dimensions: int) -> Memory:
    rows = values.tolist() if hasattr(values, "tolist") else values
    if dimensions == 1:
        flat = array(code, list(rows))
        return Memory(flat, flat.buffer_info()[0], code, (len(flat),))
    flat = array(code)
    for row in rows:
        if len(row) != len(rows[0]):
            raise ValueError("the rows of a field must have one length")
        flat.fromlist(list(row))
    return Memory(flat, flat.buffer_info()[0], code, (len(rows), len(rows[0]) if len(rows) else 0))


def require_dimensions(values: Any, dimensions: int) -> None:
    given = getattr(values, "ndim", dimensions)
    if given != dimensions:
        raise ValueError(f"the array has {given} dimensions, and must have {dimensions}")


def memory_of(values: Any, codes: str, dimensions: int) -> Memory:
    """`codes` are the types that will do. A copy has the first."""
    if hasattr(values, "filled"):  # a masked array, whose gaps are not values
        values = values.astype(codes[0]).filled(-1 if codes == "q" else float("nan"))
    found = None
    if hasattr(values, "__array_interface__"):
        found = _in_place(values, codes)
        if found is None and hasattr(values, "flags"):
            found = _in_place(values.astype(codes[0], order="C"), codes)
    return found or _copy(values, codes[0], dimensions)
