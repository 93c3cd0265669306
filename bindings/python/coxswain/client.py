"""Submit, watch and steer jobs from a script or a notebook. Dictionaries are the API's own."""

from __future__ import annotations

import os
import secrets
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Union, cast
from urllib.parse import quote

from ._errors import Error
from ._json import decode, encode
from ._transport import Transport
from .frames import Field, Message, ParticleSet, Series

Json = dict[str, Any]
Ranks = Union[int, str, Sequence[int], None]  # noqa: UP007 (Python 3.9 evaluates it)

TREE_PAGE = 1000


class Client:
    """The server that `cox login` has named, or else the user's own, which is started if need be.

    With `url` and `token` it is that one, and `fingerprint` pins its certificate. `program` is the
    path of `cox`, if it is not on the PATH.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        program: str | None = None,
        fingerprint: str | None = None,
    ) -> None:
        self._transport = Transport(url, token, program, fingerprint)

    def _get(self, path: str, **query: object) -> Any:
        return decode(self._transport.read("GET", path, query))

    def _post(self, path: str, body: Json) -> Json:
        body = body | {"request_id": secrets.token_hex(16)}
        return cast(Json, decode(self._transport.read("POST", path, body=body)))

    def submit(
        self,
        *argv: object,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        each_rank: bool = True,
        **options: object,
    ) -> Job:
        """Run a program, once for each rank. `options` are `cox submit`'s long ones, as ntasks=4.

        `env` adds to this process's variables, or on a server elsewhere to that server's. With
        `each_rank` false, a script runs once and holds the slots, as under sbatch.
        """
        afar = self._transport.is_afar()
        inherited: Mapping[str, str] = {} if afar else os.environ
        variables = {**inherited, **(env or {})}
        given = {name.rstrip("_"): value for name, value in options.items()}
        body = {
            "argv": [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in argv],
            "cwd": os.path.abspath(cwd or "."),
            "env": [f"{name}={value}" for name, value in variables.items()],
            "afar": afar,
            "mode": "run" if each_rank else "submit",
            "options": {name: v for name, v in given.items() if v is not None and v is not False},
        }
        if options.get("dry_run"):
            raise ValueError("a dry run makes no job: use `cox submit --dry-run`")
        reply = self._post("/jobs", body)
        for warning in reply.get("warnings") or ():
            warnings.warn(warning, stacklevel=2)
        return Job(self, reply["id"])

    def apps(self) -> list[Json]:
        """The entries of the catalogue."""
        return cast(list[Json], self._get("/apps"))

    def start(
        self,
        app: str,
        values: Json | None = None,
        /,
        *,
        inputs: Mapping[str, bytes | str | os.PathLike[str]] | None = None,
        **named: object,
    ) -> Job:
        """Run an entry of the catalogue, as start("wing", ranks=8, inputs={"mesh": "wing.msh"}).

        An input is a file's path, or its bytes. A refusal has each reason in `Error.fields`.
        """
        path = f"/apps/{quote(app, '')}/jobs"
        files = {
            name: given if isinstance(given, bytes) else Path(given).read_bytes()
            for name, given in (inputs or {}).items()
        }
        sizes = {name: len(data) for name, data in files.items()}
        order = {"values": {**(values or {}), **named}, "inputs": sizes}
        if files:  # a refusal in the middle of an upload would look like a lost connection
            self._post(path, order | {"dry_run": True})
        head = encode(order | {"request_id": secrets.token_hex(16)})
        body = b"".join((head, b"\0", *files.values()))
        return Job(self, decode(self._transport.read("POST", path, body=body))["id"])

    def job(self, reference: int | str = "last") -> Job:
        """By its id, its name, or as "7.3" for a task."""
        found = self._get(f"/jobs/{quote(str(reference), '', errors='surrogateescape')}")
        return Job(self, found["id"], found.get("task"))

    def jobs(self, state: str | None = "active", limit: int = 50) -> list[Job]:
        """The newest first. `state` may also be "ended", one state, or None for all."""
        return [Job(self, found["id"]) for found in self._get("/jobs", state=state, limit=limit)]


class Job:
    """A job, or one task of it. Steers wait until they are applied, and return the journal's entry.

    One that is refused, or that fails on a rank, raises Error.
    """

    def __init__(self, client: Client, id: int, task: int | None = None) -> None:
        self.id = id
        self.task = task
        self._client = client
        self._path = f"/jobs/{self}"

    def __str__(self) -> str:
        return str(self.id) if self.task is None else f"{self.id}.{self.task}"

    def __repr__(self) -> str:
        return f"<job {self}>"

    def _get(self, route: str, **query: object) -> Json:
        return cast(Json, self._client._get(f"{self._path}{route}", **query))

    def show(self) -> Json:
        """What `cox show --json` prints."""
        return self._get("")

    def wait(self, timeout: float | None = None) -> Json:
        """The same, once it has ended. Raises TimeoutError after `timeout` seconds."""
        reply = self._client._transport.read("GET", f"{self._path}/wait", timeout=timeout)
        return cast(Json, decode(reply))

    def cancel(self) -> None:
        self._client._transport.read("POST", f"{self._path}/cancel", body={})

    def output(self) -> str:
        return self._client._transport.read("GET", f"{self._path}/logs").decode(errors="replace")

    def tree(self) -> list[Json]:
        """Its tasks, each with its `children` as such a list. For one task, those below it."""
        return self._brood(self.task)

    def _brood(self, parent: int | None) -> list[Json]:
        path = f"/jobs/{self.id}/tree"
        tasks: list[Json] = []
        while len(tasks) % TREE_PAGE == 0:
            after = tasks[-1]["task"] if tasks else None
            page = self._client._get(path, parent=parent, after=after, limit=TREE_PAGE)
            if not page:
                break
            tasks += page
        for task in tasks:
            task["children"] = self._brood(task["task"]) if task["children"] else []
        return tasks

    def attrs(self) -> dict[str, bytes]:
        """All the attributes of its context."""
        found: dict[str, bytes] = {}
        after = None
        while page := self._client._get(f"/jobs/{self.id}/attributes", after=after):
            for each in page:
                after, value = each["name"], each["value"].encode(errors="surrogateescape")
                found[after] = value if len(value) == each["size"] else self.attr(after)
        return found

    def attr(self, name: str, *, wait: bool = False, timeout: float | None = None) -> bytes:
        """One of them. `wait` is until it is set; it raises TimeoutError after `timeout`."""
        limit = None if timeout is None else round(timeout * 1000)
        query = {"name": name, "raw": 1, "wait": int(wait), "timeout_ms": limit}
        return self._client._transport.read("GET", f"/jobs/{self.id}/attribute", query)

    def set_attr(self, name: str, value: bytes | str) -> None:
        text = value if isinstance(value, str) else value.decode(errors="surrogateescape")
        self._client._post(f"/jobs/{self.id}/attribute", {"name": name, "value": text})

    def offer(self) -> Json:
        """The program's `state` and `step`, and its `params`, `actions` and `handlers`."""
        return self._get("/steering")

    def ready(self) -> Job:
        """Wait until every rank has come to its first step, and so has made its offer."""
        for offer in self._client._transport.follow(f"{self._path}/steering", {}):
            if offer["state"] == "ended":
                raise Error(f"job {self} has ended", "ESRCH")
            if offer["state"] != "waiting" and offer["lowest_step"] > 0:
                break
        return self

    def params(self) -> Json:
        """The present value of each parameter."""
        return {param["name"]: param["value"] for param in self.offer()["params"]}

    def journal(self) -> list[Json]:
        return cast("list[Json]", self._client._get(f"{self._path}/journal"))

    def steer(self, request: Json, ranks: Ranks = None, wait: float | None = None) -> Json:
        """Any steer of the API. After `wait` seconds the entry is returned, though `pending`."""
        more = {"ranks": str(ranks) if isinstance(ranks, int) else ranks, "wait": wait}
        body = request | {name: value for name, value in more.items() if value is not None}
        entry = self._client._post(f"{self._path}/steer", body)
        if entry.get("state") in ("failed", "missed"):
            raise Error(entry.get("reason") or f"the steer has {entry['state']}", "ECANCELED")
        for reply in entry.get("replies") or ():
            if reply["failed"]:
                raise Error(f"rank {reply['rank']}: {reply['text']}", "ECANCELED")
        return entry

    def set(self, values: Json | None = None, /, *, ranks: Ranks = None, **named: object) -> Json:
        """Change parameters, all at one step."""
        return self.steer({"set": (values or {}) | named}, ranks)

    def act(
        self, action: str, args: Json | None = None, /, *, ranks: Ranks = None, **named: object
    ) -> Json:
        """Run an action. The entry's `replies` have each rank's `text`."""
        return self.steer({"action": action, "args": (args or {}) | named}, ranks)

    def pause(self) -> Json:
        return self.steer({"control": "pause"})

    def resume(self) -> Json:
        return self.steer({"control": "resume"})

    def step(self, steps: int = 1) -> Json:
        """Go on by so many steps, and pause."""
        return self.steer({"control": "step", "steps": steps})

    def balance(
        self, strategy: Literal["gentle", "greedy"] | None = None, threshold: float | None = None
    ) -> Json:
        """Move objects now; with `threshold`, whenever the imbalance stays above that."""
        terms = {"strategy": strategy, "threshold": threshold}
        return self.steer({"balance": {k: v for k, v in terms.items() if v is not None}})

    def live(self) -> Json:
        """`progress`, `status`, the `names` of all that is published, and the ranks' `load`."""
        return self._get("/live")

    def series(self, name: str, rank: int | None = None) -> Series:
        """Its history. One that is kept for each rank needs `rank`."""
        lines = self.live().get("series") or []
        for line in lines:
            if line["name"] == name and line["rank"] == rank:
                found = Series(name, line["reduction"], rank)
                found.extend(line)
                return found
        known = ", ".join(
            line["name"] + ("" if line["rank"] is None else f" of rank {line['rank']}")
            for line in lines[:20]
        )
        whose = "" if rank is None else f" of rank {rank}"
        raise Error(
            f"job {self} has no series '{name}'{whose}", "ENOENT", f"it has: {known or '-'}"
        )

    def watch(self, fps: int = 2) -> Iterator[list[Series]]:
        """All series so far, again whenever there is news of them, until the job ends."""
        lines: dict[tuple[str, int | None], Series] = {}
        launch = None
        for update in self._client._transport.follow(f"{self._path}/live", {"fps": fps}):
            if update["launch"] != launch:
                launch, lines = update["launch"], {}
            for line in update.get("series") or ():
                new = Series(line["name"], line["reduction"], line["rank"])
                lines.setdefault((new.name, new.rank), new).extend(line)
            if update.get("series"):
                yield list(lines.values())
            if update["state"] == "ended":
                return

    def _picture(self, kind: str, name: str, region: Sequence[float] | None, **query: Any) -> Json:
        corners = None if region is None else ",".join(str(float(corner)) for corner in region)
        update = self._get("/live", history=0, region=corners, **query)
        for frame in update.get(kind) or ():
            if frame["name"] == name:
                return cast(Json, frame)
        names = update["names"][kind]
        if name in names:
            hint = "it must be running and stepping, or be paused and have an on_redraw"
            raise Error(f"job {self} has given no picture of '{name}'", "ETIMEDOUT", hint)
        raise Error(f"job {self} has no '{name}'", "ENOENT", f"it has: {', '.join(names) or '-'}")

    def field(
        self, name: str, width: int = 512, height: int = 512, region: Sequence[float] | None = None
    ) -> Field:
        """A frame of `region`, (x0, y0, x1, y1), scaled down to about that size where it can be."""
        view = {"field": name, "width": width, "height": height, "bits": 32}
        return Field.read(self._picture("fields", name, region, **view))

    def particles(self, name: str, region: Sequence[float] | None = None) -> ParticleSet:
        return ParticleSet.read(self._picture("particles", name, region, particles=name))

    def messages(self, tag: str = "*") -> list[Message]:
        """Those that are still kept, the oldest first."""
        update = self._get("/live", history=0, tag=tag)
        return [Message.read(sent) for sent in update.get("messages") or ()]
