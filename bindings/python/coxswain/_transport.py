"""Requests to a server's HTTP API: the user's own on its unix socket, or one elsewhere."""

from __future__ import annotations

import contextlib
import hashlib
import http.client
import os
import re
import shutil
import socket
import ssl
import subprocess
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode, urlsplit

from ._errors import Error
from ._json import decode, encode

ATTEMPTS = 5
LOST = (OSError, http.client.HTTPException)


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost")
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(self._path)


class _PinnedConnection(http.client.HTTPSConnection):
    def __init__(self, address: str, fingerprint: str) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        super().__init__(address, context=context)
        self._fingerprint = fingerprint

    def connect(self) -> None:
        super().connect()
        shown = hashlib.sha256(self.sock.getpeercert(True) or b"").digest().hex(":").upper()
        if shown.replace(":", "") != self._fingerprint:
            raise Error(
                f"the certificate of {self.host} is not the pinned one, so nothing was sent: "
                f"its fingerprint is {shown}",
                "EKEYREJECTED",
                "if its owner has changed it, run `cox login URL --fingerprint FINGERPRINT`",
            )


def _bare_fingerprint(text: str | None) -> str | None:
    if text is None:
        return None
    digits = re.search(r"[0-9A-F]{64}$", text.upper().replace(":", ""))
    if not digits:
        raise ValueError(f"{text!r} is not a SHA-256 fingerprint")
    return digits[0]


def _find_cox() -> str:
    installed = os.path.join(os.path.dirname(__file__), "../../../..")
    found = (
        shutil.which("cox")
        or shutil.which("cox", path=os.path.join(installed, "bin"))
        or shutil.which("cox", path=installed)
    )
    if not found:
        raise Error("cannot find the program `cox`", "ENOENT", "put it on the PATH")
    return found


class Transport:
    def __init__(
        self, url: str | None, token: str | None, program: str | None, fingerprint: str | None
    ) -> None:
        self._url = urlsplit(url or "")
        self._token = token
        self._program = program
        self._socket: str | None = None
        self._fingerprint = _bare_fingerprint(fingerprint)
        self._ca_file: str | None = None
        self._context: ssl.SSLContext | None = None
        self._logged_in: bool | None = False if url else None
        if fingerprint and self._url.scheme != "https":
            raise ValueError("a fingerprint goes with an https URL")
        if url and (self._url.scheme not in ("http", "https") or not self._url.hostname):
            raise ValueError(f"{url!r} is not an address such as http://localhost:8750")
        if url and not token:
            raise ValueError("a server at a URL needs a token")

    def _ask_cox(self, *words: str) -> bytes:
        argv = [self._program or _find_cox(), *words]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if done.returncode:
            raise Error(done.stderr.decode(errors="replace").strip(), "ECONNREFUSED")
        return done.stdout

    def is_afar(self) -> bool:
        """Whether the server is one that `cox login` has named, or one that is reached by HTTPS."""
        if self._logged_in is None:
            login = decode(self._ask_cox("login", "--json"))
            if login:
                with open(login["file"], "rb") as file:
                    stored = decode(file.read())
                self._url, self._token = urlsplit(stored["url"]), stored["token"]
                self._fingerprint = _bare_fingerprint(stored["fingerprint"])
                self._ca_file = stored["ca_file"]
            self._logged_in = bool(login)
        return self._logged_in or self._url.scheme == "https"

    def _connect(self) -> http.client.HTTPConnection:
        if self.is_afar() and self._fingerprint:
            return _PinnedConnection(self._url.netloc, self._fingerprint)
        if self._url.scheme == "https":
            self._context = self._context or ssl.create_default_context(cafile=self._ca_file)
            return http.client.HTTPSConnection(self._url.netloc, context=self._context)
        if self._url.scheme:
            return http.client.HTTPConnection(self._url.netloc)
        if self._socket is None:  # only `cox` knows where its home is, and how to start a server
            self._ask_cox("server", "start")
            server = decode(self._ask_cox("server", "status", "--json"))
            with open(os.path.join(server["home"], "token")) as file:
                self._token = file.readline().strip()
            self._socket = str(server["socket"])
        return _UnixConnection(self._socket)

    @contextlib.contextmanager
    def _open(
        self, method: str, path: str, query: dict[str, Any], body: object, timeout: float | None
    ) -> Iterator[http.client.HTTPResponse]:
        given = {name: value for name, value in query.items() if value is not None}
        with contextlib.closing(self._connect()) as connection:
            target = f"{self._url.path.rstrip('/')}/api/v1{path}"
            target += f"?{urlencode(given, True, errors='surrogateescape')}" if given else ""
            connection.connect()
            connection.sock.settimeout(timeout)
            headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
            payload = body if body is None or isinstance(body, bytes) else encode(body)
            connection.request(method, target, payload, headers)
            with connection.getresponse() as reply:
                if reply.status >= 400:
                    with contextlib.suppress(ValueError):
                        decode(reply.read())
                    raise Error(f"the server answered with status {reply.status}", "EIO")
                yield reply

    def _recover(self, lost: BaseException, attempt: int) -> None:
        if isinstance(lost, socket.timeout):
            raise TimeoutError("the server has not answered in the time given") from None
        if isinstance(lost, ssl.SSLCertVerificationError):
            message = f"the server's certificate cannot be trusted: {lost.verify_message}"
            hint = "give its `fingerprint`, or run `cox login URL` and give no URL here"
            raise Error(message, "EKEYREJECTED", hint) from None
        self._socket = None
        if attempt == ATTEMPTS:
            raise Error(f"cannot reach the server: {lost}", "ECONNRESET") from None
        time.sleep(0.02 * attempt)

    def read(
        self,
        method: str,
        path: str,
        query: dict[str, Any] | None = None,
        body: object = None,
        timeout: float | None = None,
    ) -> bytes:
        """The request is made again if the server dies under it, so it must be safe to repeat."""
        attempt = 0
        while True:
            attempt += 1
            try:
                with self._open(method, path, query or {}, body, timeout) as reply:
                    return reply.read()
            except LOST as lost:
                self._recover(lost, attempt)

    def follow(self, path: str, query: dict[str, Any]) -> Iterator[Any]:
        """The lines of a stream. It starts again whenever it ends: the caller knows its last."""
        attempt = 0
        while True:
            attempt += 1
            try:
                with self._open("GET", path, query | {"follow": 1}, None, None) as reply:
                    for line in reply:
                        if line.endswith(b"\n") and line.strip():
                            attempt = 0
                            yield decode(line)
                raise ConnectionResetError("its stream has broken off")
            except LOST as lost:
                self._recover(lost, attempt)
