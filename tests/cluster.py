"""A cluster as a laptop has it: a real Slurm behind the real sshd of `login1`.

Its nodes are on the login node's own loopback and disk, so they see neither the test's files nor
any port of its server. Mark the test `namespaces`.
"""

import shutil
from pathlib import Path
from typing import Any

from harness import until
from network import HOME, Network
from slurm import SANDBOX


class Cluster:
    def __init__(self, net: Network, nodes: int = 2, cpus: int = 2, config: str = "") -> None:
        self.net = net
        self.cox = net.cox
        self.login = net.add_host("login1")
        (self.login.dir / "hosts").write_text("127.0.0.1 localhost login1\n")
        self.login.path(".bashrc").write_text(f"export SLURM_CONF={HOME}/slurm/slurm.conf\n")
        shutil.copy(SANDBOX, self.login.path("sandbox"))
        start = ("./sandbox", "up", f"{HOME}/slurm", nodes, cpus)
        self.login.run("env", f"SLURM_SANDBOX_CONF={config}", *start)
        self.cox.cleanups.callback(self.login.run, "./sandbox", "down", f"{HOME}/slurm")
        self.cox.before_stop.append(self.plug_in)

    def __call__(self, *argv: object) -> str:
        """The output of one of Slurm's commands."""
        return self.login.run("env", f"SLURM_CONF={HOME}/slurm/slurm.conf", *argv).stdout

    def add_pool(self, *options: object, **more: Any) -> Any:
        where = ("--via", "login1", "--ssh-config", self.net.ssh_config, "--listen", "127.0.0.1")
        return self.cox("pool", "add", "hpc", "slurm", *where, *options, **more)

    def pilots(self) -> list[str]:
        """The state of each that is in Slurm's queue."""
        lines = (line.split() for line in self("squeue", "-h", "-o", "%j %T").splitlines())
        return [state for name, state in lines if name != "others"]

    def await_no_pilots(self) -> None:
        """Slurm is asked only while no agent has a directory, since that costs more."""
        runtime = self.login.path(self.cox.root)
        until(lambda: not list(runtime.glob("cox-*/p-*")) and not self.pilots(), "pilots to end")

    def occupy(self, nodes: int = 2) -> None:
        """Other people's work takes the nodes, until `vacate`."""
        size = ("-N", nodes, "--exclusive", "-t", 90, "--export", "NONE")
        self("sbatch", "-J", "others", "-o", "/dev/null", *size, "--wrap", "/bin/sleep 5000")
        until(
            lambda: "RUNNING" in self("squeue", "-n", "others", "-o", "%T"), "the nodes to be taken"
        )

    def vacate(self) -> None:
        self("scancel", "-n", "others")

    def unplug(self) -> None:
        """Both ends see the link close, and no login works. `login.cut()` is silent."""
        self.login.sshd.stop()
        until(lambda: not self.pool()["relay_linked"], "the server to miss its relay")

    def plug_in(self) -> None:
        if self.login.sshd.process.poll() is not None:
            self.login.start_sshd()
            self.cox("pool", "set", "hpc")  # or it would be tried again only after a pause

    def pool(self) -> Any:
        return next(pool for pool in self.cox.json("pool", "list") if pool["name"] == "hpc")

    def files(self, pattern: str) -> list[Path]:
        """Those in the relay's directory."""
        return sorted(self.login.path().glob(f".cox-relay-*/{pattern}"))

    def processes_named(self, name: str) -> list[int]:
        return sorted(set(self.cox.processes_named(name)) & set(self.login.processes()))

    def relays(self) -> list[int]:
        return self.lock_holders("lock")

    def lock_holders(self, name: str) -> list[int]:
        """The processes that hold, or wait for, a lock in the relay's directory."""
        locks = {str(path.stat().st_ino) for path in self.files(name)}
        rows = (line.split() for line in Path("/proc/locks").read_text().splitlines())
        return [int(row[-4]) for row in rows if row[-3].rpartition(":")[2] in locks]
