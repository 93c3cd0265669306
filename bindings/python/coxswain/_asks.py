"""Asks of this task's context, as in docs/protocol/asks.md.

They do not go through libcox, where a wait would keep Python from handling signals.
"""

from __future__ import annotations

import contextlib
import math
import os
import socket
import struct
from typing import Any

from ._errors import Error
from ._json import decode, encode

Json = dict[str, Any]
Data = Any  # text, or whatever has the buffer protocol, for which Python 3.9 has no type

VERSION = 1
ASKER, ASK, WITHDRAW = 210, 211, 213
MAX_ASK_BYTES = 8 << 20
LONGEST_TIMEOUT = 1e9
FIRST_READ_BYTES = 4096

_HEADER = struct.Struct("<IIq")
_SIZE = struct.Struct("<I")

# A connection carries one ask at a time, so each thread that is asking has one to itself.
_open: set[socket.socket] = set()
_idle: list[socket.socket] = []


def _forget_all() -> None:
    _idle.clear()
    while _open:
        _open.pop().close()


os.register_at_fork(after_in_child=_forget_all)


def _send(line: socket.socket, kind: int, *parts: bytes, first: bytes = b"") -> None:
    header = _HEADER.pack(sum(map(len, parts)), kind, 0)
    line.sendall(b"".join((first, header, *parts)), socket.MSG_NOSIGNAL)


def _connect() -> socket.socket:
    path, key = os.environb.get(b"COX_KEEPER"), os.environb.get(b"COX_KEY")
    if not path or not key:
        message = "the program runs outside Coxswain, and so has no context"
        raise Error(message, "ENOTCONN", "start it with `cox run` or `cox submit`")
    line = socket.socket(socket.AF_UNIX)
    _open.add(line)
    try:
        line.settimeout(None)  # whatever socket.setdefaulttimeout was given
        line.connect(path)
        _send(line, ASKER, struct.pack("<III", VERSION, 0, len(key)), key, first=b"\0")
    except OSError as error:
        _hang_up(line)
        raise Error(f"cannot reach the job's keeper: {error.strerror}", "ECONNREFUSED") from None
    return line


def _hang_up(line: socket.socket) -> None:
    _open.discard(line)
    line.close()


def _receive(line: socket.socket) -> bytearray:
    """Nothing follows an answer, so to read ahead is safe."""
    frame = bytearray()
    size = _HEADER.size
    while len(frame) < size:
        more = line.recv(max(size - len(frame), FIRST_READ_BYTES))
        if not more:
            raise ConnectionResetError
        frame += more
        if len(frame) >= _HEADER.size:
            size = _HEADER.size + _HEADER.unpack_from(frame)[0]
    return frame


def ask(
    op: str, body: bytes = b"", timeout: float | None = None, **fields: object
) -> tuple[Json, bytes]:
    """Returns the answer and its body. A field that is None is left out."""
    if timeout is not None and timeout < LONGEST_TIMEOUT:
        fields["timeout_ms"] = math.ceil(max(timeout, 0) * 1000)
    request = encode({"op": op} | {key: v for key, v in fields.items() if v is not None})
    if len(request) + len(body) > MAX_ASK_BYTES:
        message = f"a call may carry at most {MAX_ASK_BYTES >> 20} MiB"
        raise Error(message, "EMSGSIZE", "put more in a file")
    try:
        line = _idle.pop()
    except IndexError:
        line = _connect()
    sent = False
    try:
        _send(line, ASK, _SIZE.pack(len(request)), request, body)
        sent = True
        frame = _receive(line)
    except BaseException as raised:  # perhaps by a signal's handler
        if sent:  # so that a message which is on its way here goes back to the mailbox
            with contextlib.suppress(OSError):
                _send(line, WITHDRAW)
        _hang_up(line)
        if isinstance(raised, ConnectionError):
            raise Error("the job's keeper has hung up", "ECONNRESET") from None
        raise
    _idle.append(line)
    start = _HEADER.size + _SIZE.size
    end = start + _SIZE.unpack_from(frame, _HEADER.size)[0]
    return decode(bytes(frame[start:end])), bytes(frame[end:])


def bytes_of(data: Data) -> bytes:
    if isinstance(data, str):
        return data.encode(errors="surrogateescape")
    return memoryview(data).tobytes()
