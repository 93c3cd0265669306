"""Runs the real `cox` in a private home. COX_BUILD names the build directory to test."""

import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("COX_BUILD", ROOT / "build")).resolve()
# Other people's traces, which are not part of the project.
CORPUS = Path(os.environ.get("COX_CORPUS", ROOT.parent / "shared/traces"))
TIMEOUT = 60
# All that LeakSanitizer says when a test kills a process that was already exiting.
KILLED_IN_LEAK_CHECK = re.compile(r"(==\d+==Unable to get registers from thread \d+\.\n)*")

Env = dict[str, str]


def until(
    condition: Callable[[], Any], what: str = "the condition", timeout: float = TIMEOUT
) -> Any:
    """Return the first true value of `condition()`."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < timeout, f"timed out waiting for {what}"
        time.sleep(min(0.01 + waited / 10, 0.5))  # asking often takes a CPU from other tests
    return value


def alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def named(pids: Iterable[int], name: str) -> list[int]:
    found = []
    for pid in pids:
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text().strip() == name:
                found.append(pid)
    return found


def signal_all(pids: Iterable[int], number: int) -> None:
    """Those that have ended since they were listed are passed over."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def whereabouts(pid: int) -> str:
    """Its name and state, and where in the kernel each thread waits, to explain a hang."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().split()[:3]
        waits = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/wchan")]
    except OSError:
        return f"{pid} is gone"
    return " ".join(state + waits)


def holders(pipe: IO[Any] | None) -> list[str]:
    """The other processes that have this pipe open."""
    name = f"pipe:[{os.fstat(pipe.fileno()).st_ino}]" if pipe and not pipe.closed else None
    found = []
    for link in Path("/proc").glob("[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.readlink(link) == name and int(link.parts[2]) != os.getpid():
                found.append(whereabouts(int(link.parts[2])))
    return found


def finish(process: subprocess.Popen[Any], given: Any, timeout: float) -> tuple[Any, Any]:
    """A command that has ended and let go of its output is not late, however late we look."""
    try:
        return process.communicate(given, timeout)
    except subprocess.TimeoutExpired as late:
        others = holders(process.stdout) + holders(process.stderr)
        late.add_note(f"its output is held by {others}")
        if others or process.poll() is None:
            raise
        warnings.warn(f"{process.args!r} had ended when its time ran out", stacklevel=1)
        return process.communicate(timeout=timeout)


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path: str) -> None:
        super().__init__("localhost", timeout=TIMEOUT)
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self.path)


class Cox:
    def __init__(self, home_name: str = "home") -> None:
        self.root = Path(tempfile.mkdtemp(prefix="coxt-", dir="/tmp"))
        self.home = self.root / home_name
        self.dir = self.root / "work"
        self.dir.mkdir()
        self.path = str(BUILD / "cox")
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.root),
            "LANG": "C.UTF-8",
            "COX_HOME": str(self.home),
            "COX_RUNTIME_DIR": str(self.root),
            "ASAN_OPTIONS": f"log_path={self.root}/sanitizer",
            "UBSAN_OPTIONS": f"log_path={self.root}/sanitizer:print_stacktrace=1",
        }
        self.prefix: list[str] = []  # what every command is run through, such as nsenter
        # For the test's hosts: what to do around the server's stop, and last of all.
        self.before_stop: list[Callable[[], None]] = []
        self.after_stop: list[Callable[[], None]] = []
        self.cleanups = contextlib.ExitStack()

    def __enter__(self) -> "Cox":
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for action in self.before_stop:
                action()
            self("server", "stop", "--all")
            for action in self.after_stop:
                action()
            until(lambda: not self.processes(), "every process to end", timeout=30)
            reports = self.sanitizer_reports()
            assert not reports, "\n".join(reports)
        finally:
            signal_all(self.processes(), signal.SIGKILL)
            self.cleanups.close()
            shutil.rmtree(self.root, ignore_errors=True)

    def sanitizer_reports(self) -> list[str]:
        places = ("sanitizer.*", "net/*/disk/tmp/*/sanitizer.*")
        texts = [path.read_text() for place in places for path in self.root.glob(place)]
        return [text for text in texts if not KILLED_IN_LEAK_CHECK.fullmatch(text)]

    def processes(self) -> list[int]:
        """The live processes that this instance started, known by its private directory."""
        mark = f"COX_RUNTIME_DIR={self.root}".encode()
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if mark in (entry / "environ").read_bytes().split(b"\0"):
                    found.append(int(entry.name))
            except OSError:
                continue
        return found

    def processes_named(self, name: str) -> list[int]:
        return named(self.processes(), name)

    def _options(self, env: Env | None, options: dict[str, Any]) -> dict[str, Any]:
        options.setdefault("stdin", subprocess.DEVNULL)
        defaults = {"cwd": self.dir, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if options.get("text", True):
            defaults |= {"text": True, "errors": "surrogateescape"}
        return defaults | options | {"env": self.env | (env or {})}

    def _argv(self, args: tuple[object, ...]) -> list[str | bytes]:
        words = (*self.prefix, self.path, *args)
        return [word if isinstance(word, bytes) else str(word) for word in words]

    def __call__(
        self, *args: object, code: int | None = 0, env: Env | None = None, **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        """Run a command to its end. `code` is the exit code it must have, or None for any."""
        timeout, given = options.pop("timeout", TIMEOUT), options.pop("input", None)
        if given is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*args, env=env, **options) as process:
            try:
                out, err = finish(process, given, timeout)
            except BaseException as error:
                error.add_note("\n".join(map(whereabouts, {process.pid, *self.processes()})))
                process.kill()
                raise
        done: subprocess.CompletedProcess[Any]
        done = subprocess.CompletedProcess(process.args, process.returncode, out, err)
        assert code in (None, done.returncode), f"{args}: exit {done.returncode}\n{done.stderr}"
        return done

    def start(self, *args: object, env: Env | None = None, **options: Any) -> subprocess.Popen[Any]:
        return subprocess.Popen(self._argv(args), **self._options(env, options))

    def json(self, *args: object) -> Any:
        return json.loads(self(*args, "--json").stdout)

    def submit(self, *args: object, **options: Any) -> int:
        return int(self("submit", *args, **options).stdout)

    def show(self, job: int | str) -> Any:
        return self.json("show", job)

    def await_state(self, job: int | str, state: str) -> Any:
        return until(
            lambda: (shown := self.show(job))["state"] == state and shown,
            f"job {job} to be {state}",
        )

    def await_file(self, name: str) -> str:
        """The text of a file in the working directory, once it has any."""
        path = self.dir / name
        return str(until(lambda: path.exists() and path.read_text(), f"the file {name}"))

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> Path:
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        return path

    def server_pid(self) -> int:
        self("server", "start")
        return int(self.json("server", "status")["pid"])

    def host(self, name: str | None = None) -> Any:
        """The host of that name, or the local one. None if there is none."""
        key, value = ("name", name) if name else ("pool", "local")
        return next((host for host in self.json("hosts") if host[key] == value), None)

    def await_host(self, name: str, state: str) -> Any:
        return until(
            lambda: (host := self.host(name)) and host["state"] == state and host,
            f"host {name} to be {state}",
        )

    def agent_pid(self, name: str | None = None) -> int:
        return int(until(lambda: self.host(name)["agent_pid"], "the agent"))

    def token(self) -> str:
        return (self.home / "token").read_text().strip()

    def connect(self) -> UnixConnection:
        self("server", "start")
        return UnixConnection(self.json("server", "status")["socket"])

    def api(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        """One API request with the owner's token. Returns the status and the decoded reply."""
        connection = self.connect()
        try:
            payload = None if body is None else json.dumps(body)
            headers = {"Authorization": f"Bearer {self.token()}"}
            connection.request(method, f"/api/v1{path}", payload, headers)
            reply = connection.getresponse()
            data = reply.read()
            is_json = reply.getheader("Content-Type", "").startswith("application/json")
            return reply.status, json.loads(data) if is_json else data
        finally:
            connection.close()
