"""What both kinds of test host need: keys, configuration, and a real sshd to start and end."""

import contextlib
import os
import pwd
import signal
import subprocess
from pathlib import Path

from harness import alive, signal_all, until

SSHD = "/usr/sbin/sshd"
USER = pwd.getpwuid(os.getuid()).pw_name
# Of the test's environment, what a login gets: how its processes are known, and how they report.
LOGIN_VARIABLES = ("COX_RUNTIME_DIR", "ASAN_OPTIONS", "UBSAN_OPTIONS")


def make_keys(directory: Path) -> None:
    for name in ("host_key", "user_key"):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]
        subprocess.run([*keygen, directory / name], check=True)
    (directory / "known_hosts").write_text(f"tested {(directory / 'host_key.pub').read_text()}")


def passwd(home: str, shell: str) -> str:
    """The system's accounts, with ours able to log in: `nobody` has neither home nor shell."""
    lines = Path("/etc/passwd").read_text().splitlines()
    others = [line for line in lines if not line.startswith(f"{USER}:")]
    return "\n".join([f"{USER}:x:{os.getuid()}:{os.getgid()}::{home}:{shell}", *others, ""])


def server_config(keys: Path, env: dict[str, str], more: str) -> str:
    """sshd takes the first value of each keyword, so `more` overrides."""
    variables = " ".join(f"{name}={env[name]}" for name in LOGIN_VARIABLES)
    return f"""{more}
HostKey {keys}/host_key
AuthorizedKeysFile {keys}/user_key.pub
AllowUsers {USER}
AuthenticationMethods publickey
PidFile none
UsePAM no
StrictModes no
PrintMotd no
PrintLastLog no
KexAlgorithms curve25519-sha256
MaxStartups 2000
MaxSessions 200
SetEnv {variables}
Subsystem sftp /usr/lib/openssh/sftp-server
"""


def client_config(keys: Path, hosts: dict[str, str], more: str = "") -> str:
    """`hosts` has each one's lines. Any other name fails at once, without touching the network."""
    blocks = "".join(f"Host {name}\n{lines}\nProxyCommand none\n" for name, lines in hosts.items())
    return f"""{blocks}Host *
{more}
ProxyCommand sh -c 'echo "no such test host" >&2'
IdentityFile {keys}/user_key
IdentitiesOnly yes
IdentityAgent none
HostKeyAlias tested
UserKnownHostsFile {keys}/known_hosts
GlobalKnownHostsFile /dev/null
StrictHostKeyChecking yes
UpdateHostKeys no
LogLevel ERROR
"""


def descendants(pid: int) -> list[int]:
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, path.read_text().split()):
                found += [child, *descendants(child)]
    return found


class Sshd:
    def __init__(self, argv: list[str], log: Path, env: dict[str, str] | None = None) -> None:
        """`argv` ends with sshd and its options. See `listening` for whether it has started."""
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*argv, "-D", "-e"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"} | (env or {}),
                cwd="/",
            )
        self.listening = False
        until(self._has_answered, "sshd to start")

    def _has_answered(self) -> bool:
        self.listening = "Server listening on" in self.log.read_text()
        return self.listening or self.process.poll() is not None

    def logins(self) -> int:
        return self.log.read_text().count("Accepted ")

    def sessions(self) -> list[int]:
        """Its processes for open connections, and what they run."""
        return descendants(self.process.pid)

    def stop(self) -> None:
        """End it with its connections. What has detached is left, for the test to find."""
        if self.process.poll() is not None:
            return
        self.process.send_signal(signal.SIGSTOP)
        sessions = self.sessions()
        signal_all(sessions, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        until(lambda: not any(map(alive, sessions)), "sshd's sessions to end")
