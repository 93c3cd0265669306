"""Volunteers for a test's pool: pretend ones on loopback, or hosts of the `net` fixture."""

import json
import shlex
import subprocess
from pathlib import Path
from typing import Any

from harness import TIMEOUT, Cox, until
from network import Host


def add_pool(cox: Cox, *options: object, name: str = "home") -> list[str]:
    """A pool on loopback. Returns the words of its join line after `cox`."""
    return words_of(cox("pool", "add", name, "volunteer", "--listen", "127.0.0.1:0", *options))


def words_of(done: subprocess.CompletedProcess[str]) -> list[str]:
    program, *words = shlex.split(done.stdout)
    assert (program, words[0]) == ("cox", "join")
    return words


class Volunteer:
    """Somebody else's account: call it to run `cox` as that owner."""

    def __init__(self, cox: Cox, where: str | Host) -> None:
        self.cox = cox
        self.host = where if isinstance(where, Host) else None
        if isinstance(where, Host):
            self.executable = where.install_cox()
            self.memberships = where.path(".local/state/cox/joined")
        else:
            home = cox.root / "volunteers" / where
            home.mkdir(parents=True)
            self.env = {"HOME": str(home), "COX_HOME": str(home / "state")}
            self.memberships = home / "state/joined"
        cox.before_stop.append(lambda: self("leave", code=None))

    def start(self, *args: object, **options: Any) -> subprocess.Popen[str]:
        if self.host:
            return self.host.start(self.executable, *args, **options)
        return self.cox.start(*args, env=self.env, **options)

    def __call__(
        self, *args: object, code: int | None = 0, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        process = self.start(*args, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(stdin, timeout=TIMEOUT)
        assert code in (None, process.returncode), f"{args}: exit {process.returncode}\n{stderr}"
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def status(self) -> Any:
        """Its standing in its one pool, or None."""
        return next(iter(json.loads(self("join", "--status", "--json").stdout)), None)

    def await_state(self, state: str) -> Any:
        return until(
            lambda: (status := self.status())["state"] == state and status,
            f"the volunteer to be {state}",
        )

    def membership(self) -> Path:
        (path,) = self.memberships.glob("*.json")
        return path

    def key(self) -> str:
        return str(json.loads(self.membership().read_text())["key"])
