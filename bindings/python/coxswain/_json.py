"""JSON as Coxswain speaks it: strings hold any bytes, and an error is raised."""

from __future__ import annotations

import json
import os
from typing import Any

from ._errors import Error, Timeout

# A byte that is not UTF-8 is a lone surrogate to Python, and U+10FF00 plus its value to the API.
_FROM_WIRE = {0x10FF00 + byte: 0xDC00 + byte for byte in range(0x80, 0x100)}
_TO_WIRE = {ours: chr(theirs) for theirs, ours in _FROM_WIRE.items()} | {
    point: "".join(chr(0x10FF00 + byte) for byte in chr(point).encode()) for point in _FROM_WIRE
}


def _plain(value: Any) -> Any:
    """For NumPy's arrays and scalars, paths and ranges."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, (range, set)):
        return list(value)
    return os.fsdecode(value)


def encode(body: object) -> bytes:
    text = json.dumps(body, ensure_ascii=False, allow_nan=False, default=_plain)
    return text.translate(_TO_WIRE).encode()


def decode(data: bytes) -> Any:
    text = data.decode()
    value = json.loads(text if text.isascii() else text.translate(_FROM_WIRE))
    if isinstance(value, dict) and isinstance(value.get("error"), dict):
        error = value["error"]
        kind = Timeout if error["code"] == "ETIMEDOUT" else Error
        raise kind(error["message"], error["code"], error.get("hint"), error.get("fields"))
    return value
