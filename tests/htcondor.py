"""A real HTCondor of one test's own, on loopback. Its slots claim no shared file system."""

import os
import subprocess
from typing import Any

from harness import ROOT, TIMEOUT, Cox

SANDBOX = ROOT / "tests/tools/condor-sandbox"
WRAPPER = """#!/bin/sh
exec /usr/bin/unshare --map-current-user --keep-caps --mount /bin/sh -ec '
    /bin/mount -t tmpfs none {home}
    /bin/mount -t tmpfs none {work}
    exec /usr/bin/setpriv --ambient-caps=-all --inh-caps=-all "$@"' sh "$@"
"""


class HTCondor:
    def __init__(self, cox: Cox) -> None:
        self.cox = cox
        self.dir = cox.root / "condor"
        self.env = {"PATH": f"{self.dir}/bin:{cox.env['PATH']}"}

    def up(self, slots: int = 2, *, hide: bool = False, config: str = "") -> "HTCondor":
        """Start it, with one CPU and 2 GiB in each slot.

        With `hide`, jobs really cannot see cox's home and working directory. That needs namespaces.
        """
        wrapper = self.cox.root / "condor-wrapper"
        wrapper.write_text(WRAPPER.format(home=self.cox.home, work=self.cox.dir))
        wrapper.chmod(0o755)
        config += f"\nUSER_JOB_WRAPPER = {wrapper}" if hide else ""
        self._sandbox("up", self.dir, slots, CONDOR_SANDBOX_CONF=config)
        self.cox.cleanups.callback(self._sandbox, "down", self.dir)
        return self

    def _sandbox(self, *args: object, **env: str) -> None:
        argv = [str(SANDBOX), *map(str, args)]
        subprocess.run(
            argv, env=os.environ | env, stdout=subprocess.DEVNULL, check=True, timeout=2 * TIMEOUT
        )

    def __call__(self, *words: object) -> str:
        """The output of one of HTCondor's commands."""
        argv, env = list(map(str, words)), self.cox.env | self.env
        return subprocess.check_output(argv, env=env, cwd=self.cox.dir, text=True, timeout=TIMEOUT)

    def jobs(self) -> list[str]:
        """The ids of the jobs in the queue."""
        return self("condor_q", "-af", "ClusterId").split()

    def add_pool(self, *options: object, **more: Any) -> Any:
        words = ("pool", "add", "grid", "htcondor", "--listen", "127.0.0.1:0", *options)
        return self.cox(*words, env=self.env, **more)
