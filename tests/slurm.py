"""A real Slurm of one test's own, on loopback. Its nodes n1..nN are all this machine."""

import subprocess
from pathlib import Path
from typing import Any

from harness import ROOT, TIMEOUT, Cox

SANDBOX = ROOT / "tests/tools/slurm-sandbox"


class Slurm:
    def __init__(self, cox: Cox, name: str = "slurm") -> None:
        self.cox = cox
        self.dir = cox.root / name
        self.bin = cox.root / f"{name}-bin"  # first on the PATH of `env`, for `wrap`
        # What Slurm's commands need, over `cox.env`.
        self.env = {
            "SLURM_CONF": str(self.dir / "slurm.conf"),
            "PATH": f"{self.bin}:{cox.env['PATH']}",
        }

    def up(self, nodes: int = 2, cpus: int = 2, *, gpus: int = 0, config: str = "") -> "Slurm":
        """Start it. `config` has more lines for slurm.conf."""
        self.bin.mkdir()
        options = {"SLURM_SANDBOX_CONF": config, "SLURM_SANDBOX_GPUS": str(gpus)}
        self._sandbox("up", self.dir, nodes, cpus, **options)
        self.cox.cleanups.callback(self._sandbox, "down", self.dir)
        return self

    def _sandbox(self, *args: object, **env: str) -> None:
        argv = [str(SANDBOX), *map(str, args)]
        env["PATH"] = self.cox.env["PATH"]
        subprocess.run(argv, env=env, stdout=subprocess.DEVNULL, check=True, timeout=TIMEOUT)

    def __call__(self, program: str, *args: object) -> str:
        """The output of one of Slurm's own commands, which `wrap` does not affect."""
        return subprocess.check_output(
            [f"/usr/bin/{program}", *map(str, args)],
            env=self.cox.env | self.env | {"SLURM_TIME_FORMAT": "%s"},
            cwd=self.cox.dir,
            stdin=subprocess.DEVNULL,
            text=True,
            timeout=TIMEOUT,
        )

    def jobs(self, *, ended: bool = False) -> list[dict[str, str]]:
        """The jobs in the queue, oldest first; with `ended`, those that have left it too."""
        fields = {
            "id": "%i",
            "state": "%T",
            "nodes": "%D",
            "cpus": "%C",
            "time": "%l",
            "name": "%j",
        }
        states = ["-t", "all"] if ended else []
        text = self("squeue", "-h", "-S", "i", *states, "-o", "|".join(fields.values()))
        return [dict(zip(fields, line.split("|"), strict=True)) for line in text.splitlines()]

    def wrap(self, program: str, script: str) -> Path:
        """Put a shell script in the place of a command. It has the real one as $REAL."""
        path = self.bin / program
        draft = path.with_suffix(".new")
        draft.write_text(f"#!/bin/sh\nREAL=/usr/bin/{program}\n{script}\n")
        draft.chmod(0o755)
        return draft.replace(path)

    def pretend_nfs(self) -> None:
        """Give pilots of one node another boot id, so that they share files as over a network."""
        boot = self.cox.write("boot_id", "another\n")
        mount = f"mount --bind {boot} /proc/sys/kernel/random/boot_id"
        rest = 'exec setpriv --ambient-caps=-all --inh-caps=-all "$@"'
        enter = self.cox.write("enter", f"{mount} && {rest}\n")
        unshare = f"unshare --map-current-user --keep-caps --mount sh {enter}"
        self.wrap("sbatch", f'sed -i "s|^exec |&{unshare} |" job; exec $REAL "$@"')

    def add_pool(self, *options: object, name: str = "hpc", **more: Any) -> Any:
        """`cox pool add`. The options may end with `--` and sbatch's own."""
        words = ("pool", "add", name, "slurm", "--listen", "127.0.0.1:0", *options)
        return self.cox(*words, env=self.env, **more)
