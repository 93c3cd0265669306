"""A real pmcd of a test's own, which has PCP's Linux agent and no network."""

import socket
import subprocess
from pathlib import Path

from harness import TIMEOUT, Cox, until

PMCD = "/usr/lib/pcp/bin/pmcd"
LINUX_AGENT = "linux 60 dso linux_init /var/lib/pcp/pmdas/linux/pmda_linux.so\n"


class Pmcd:
    def __init__(self, cox: Cox) -> None:
        self.dir = cox.root / "pcp"
        self.dir.mkdir()
        self.socket = self.dir / "pmcd.socket"
        (self.dir / "pmcd.conf").write_text(LINUX_AGENT)
        files = ["-c", "pmcd.conf", "-l", "log", "-x", "log", "-s", str(self.socket)]
        places = dict.fromkeys(("PCP_RUN_DIR", "PCP_LOG_DIR", "PCP_TMP_DIR"), str(self.dir))
        self.process = subprocess.Popen(
            ["unshare", "--map-root-user", "--net", PMCD, "-f", "-A", "-U", "root", *files],
            cwd=self.dir,
            env={"PATH": cox.env["PATH"], **places},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        cox.cleanups.callback(self.stop)
        until(self.answers, "pmcd")

    def answers(self) -> bool:
        assert self.process.poll() is None, Path(self.dir / "log").read_text()
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex(str(self.socket)) == 0 and bool(client.recv(1))

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(TIMEOUT)
