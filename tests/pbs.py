"""Stand-ins for the commands of OpenPBS ("pro") or Torque; see tools/pbs_standin.py."""

import json
import subprocess
import sys
from typing import Any

from harness import ROOT, TIMEOUT, Cox, until

STAND_IN = ROOT / "tests/tools/pbs_standin.py"


class Pbs:
    def __init__(self, cox: Cox, dialect: str) -> None:
        self.cox = cox
        self.dir = cox.root / "pbs"
        self.env = {"PATH": f"{self.dir}/bin:{cox.env['PATH']}"}
        (self.dir / "bin").mkdir(parents=True)
        for name in ("qsub", "qstat", "qselect", "qdel", "pbsnodes", "pbsdsh"):
            command = self.dir / "bin" / name
            words = f"{sys.executable} -SE {STAND_IN} {self.dir} {dialect} {name}"
            command.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            command.chmod(0o755)
        cox.cleanups.callback(self._end_jobs)

    def __call__(self, *words: object) -> str:
        argv, env = list(map(str, words)), self.cox.env | self.env
        return subprocess.check_output(argv, env=env, cwd=self.cox.dir, text=True, timeout=TIMEOUT)

    def _end_jobs(self) -> None:
        self("qdel", *self.unfinished())
        until(lambda: not self.unfinished(), "the jobs to end")

    def jobs(self) -> list[Any]:
        return [json.loads(path.read_text()) for path in sorted(self.dir.glob("*.job"))]

    def unfinished(self) -> list[str]:
        return [job["id"] for job in self.jobs() if job["state"] not in "FC"]

    def calls(self, command: str) -> list[str]:
        lines = (self.dir / "calls").read_text().splitlines()
        return [line for line in lines if line.startswith(command)]

    def set(self, **flags: bool) -> None:
        """Turn `closed`, `down` or `mute` on or off."""
        for name, on in flags.items():
            if on:
                (self.dir / name).touch()
            else:
                (self.dir / name).unlink(missing_ok=True)

    def add_pool(self, *options: object, **more: Any) -> Any:
        words = ("pool", "add", "hpc", "pbs", "--listen", "127.0.0.1:0", *options)
        return self.cox(*words, env=self.env, **more)
