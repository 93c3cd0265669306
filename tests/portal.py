"""Users for tests, and requests as any of them."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPResponse
from typing import Any

from harness import Cox, UnixConnection

PASSWORD = "correct horse"
CHEAP_PASSWORDS = "[users]\npassword_cost = 10\n"


@dataclass
class Caller:
    """Whoever holds a bearer secret, on the server's unix socket. With none, a stranger."""

    socket: str
    token: str | None = None
    name: str = ""

    def holding(self, token: str | None, name: str = "") -> "Caller":
        return Caller(self.socket, token, name)

    @contextmanager
    def open(self, method: str, path: str, body: object = None) -> Iterator[HTTPResponse]:
        """A reply whose body is still to be read. `body` is sent as JSON, unless it is bytes."""
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with closing(UnixConnection(self.socket)) as connection:
            connection.request(method, f"/api/v1{path}", payload, headers)
            with connection.getresponse() as reply:
                yield reply

    def api(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        """The status and the reply, which is decoded if it is JSON."""
        with self.open(method, path, body) as reply:
            data = reply.read()
            is_json = reply.getheader("Content-Type", "").startswith("application/json")
            return reply.status, json.loads(data) if is_json else data

    def __call__(self, method: str, path: str, body: object = None, status: int = 200) -> Any:
        """The reply, which must have that status."""
        found, reply = self.api(method, path, body)
        assert found == status, f"{method} {path} as {self.name or 'a stranger'}: {found} {reply}"
        return reply


class Portal:
    """Starts the server, if it does not run. `ini` is first added to cox.ini."""

    def __init__(self, cox: Cox, ini: str = "") -> None:
        cox.home.mkdir(mode=0o700, exist_ok=True)
        with (cox.home / "cox.ini").open("a") as file:
            file.write(CHEAP_PASSWORDS + ini)
        self.stranger = Caller(cox.connect().path)
        self.owner = self.stranger.holding(cox.token(), "the owner")

    def user(self, name: str = "member", role: str = "member", **quotas: object) -> Caller:
        """A new user who holds an API token, and has no password."""
        self.owner("POST", "/users", {"name": name, "role": role} | quotas)
        token = self.owner("POST", "/tokens", {"user": name, "name": "test"})["token"]
        return self.stranger.holding(token, name)

    def invite(self, name: str = "member", role: str = "member") -> Caller:
        """A new user who has accepted an invitation with PASSWORD, and holds the login."""
        invitation = self.owner("POST", "/users", {"name": name, "role": role})["invitation"]
        body = {"invitation": invitation, "password": PASSWORD}
        return self.stranger.holding(
            self.stranger("POST", "/invitations/accept", body)["token"], name
        )

    def login(self, name: str, password: str = PASSWORD) -> Caller:
        token = self.stranger("POST", "/login", {"name": name, "password": password})["token"]
        return self.stranger.holding(token, name)
