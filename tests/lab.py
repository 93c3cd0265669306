"""Pretend hosts node1..nodeN behind one real sshd on loopback.

They differ in $HOME alone, and share the host name, ports, /tmp and every absolute path. On each,
plain `ssh node2` works. `network.py` has hosts that really differ.
"""

import socket
import subprocess
from pathlib import Path
from typing import Any

import sshd
from harness import TIMEOUT, Cox


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Lab:
    def __init__(self, cox: Cox) -> None:
        self.cox = cox
        self.dir = cox.root / "lab"
        self.ssh_config = self.dir / "ssh_config"  # a connection for each command
        self.ssh_config_warm = self.dir / "ssh_config_warm"  # one shared connection for each host
        self.names: list[str] = []
        self.port = 0
        self._host_lines: dict[str, str] = {}

    def up(self, count: int, *, prefix: str = "node", width: int = 1, config: str = "") -> "Lab":
        """Start the hosts. `config` has more lines for sshd, such as a Banner."""
        self.names = [f"{prefix}{number:0{width}}" for number in range(1, count + 1)]
        self.hosts = f"{prefix}[{1:0{width}}-{count:0{width}}]"
        for directory in ("bin", "shells", "masters", *(f"homes/{name}" for name in self.names)):
            (self.dir / directory).mkdir(parents=True)
        sshd.make_keys(self.dir)
        self._write_login()
        own = f"ListenAddress 127.0.0.1\nAcceptEnv LAB_HOST\nForceCommand . {self.dir}/login"
        (self.dir / "sshd_config").write_text(
            sshd.server_config(self.dir, self.cox.env, f"{config}\n{own}")
        )
        for _ in range(10):  # another test may take the port first
            self.port = free_port()
            if self.start_sshd():
                break
        assert self.sshd.listening, self.sshd.log.read_text()
        self.cox.after_stop.append(self.close_shared_connections)
        self._write_client_configs()
        return self

    def start_sshd(self) -> bool:
        """Also to bring it back after `lab.sshd.stop()`."""
        argv = [sshd.SSHD, "-f", str(self.dir / "sshd_config"), "-p", str(self.port)]
        accounts = {
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": str(self.dir / "passwd"),
            "NSS_WRAPPER_GROUP": "/etc/group",
        }
        self.sshd = sshd.Sshd(argv, self.dir / "sshd.log", accounts)
        self.cox.cleanups.callback(self.sshd.stop)
        return self.sshd.listening

    def _write_login(self) -> None:
        (self.dir / "passwd").write_text(sshd.passwd(str(self.dir), "/bin/sh"))
        (self.dir / "login").write_text(
            f"""export HOME={self.dir}/homes/$LAB_HOST PATH={self.dir}/bin:$PATH SHELL=/bin/bash
cd "$HOME" || exit 255
[ ! -e {self.dir}/shells/"$LAB_HOST" ] || read -r SHELL <{self.dir}/shells/"$LAB_HOST"
set -- "$SSH_ORIGINAL_COMMAND"
unset SSH_ORIGINAL_COMMAND OLDPWD
exec "$SHELL" -c "$1"
"""
        )
        wrapper = self.dir / "bin/ssh"
        wrapper.write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F {self.ssh_config} "$@"\n')
        wrapper.chmod(0o755)

    def _write_client_configs(self) -> None:
        hosts = {
            name: f"{self._host_lines.get(name, '')}\n"
            f"HostName 127.0.0.1\nPort {self.port}\nSetEnv LAB_HOST={name}"
            for name in self.names
        }
        sharing = f"ControlMaster auto\nControlPath {self.dir}/masters/%n\nControlPersist 600"
        for path, more in ((self.ssh_config, ""), (self.ssh_config_warm, sharing)):
            draft = path.with_suffix(".new")
            draft.write_text(sshd.client_config(self.dir, hosts, more))
            draft.replace(path)

    def configure(self, name: str, lines: str = "") -> None:
        """Put lines first in one host's ssh configuration, such as `ProxyJump node1`."""
        self._host_lines[name] = lines
        self._write_client_configs()

    def set_shell(self, name: str, shell: str) -> None:
        (self.dir / "shells" / name).write_text(f"{shell}\n")

    def home(self, name: str) -> Path:
        return self.dir / "homes" / name

    def ssh(self, name: str, command: str, *, warm: bool = False) -> str:
        config = self.ssh_config_warm if warm else self.ssh_config
        argv = ["ssh", "-n", "-F", str(config), name, command]
        return subprocess.check_output(argv, text=True, timeout=TIMEOUT)

    def add_pool(self, *options: object, name: str = "lab", cpus: int = 2, **more: Any) -> Any:
        """`cox pool add` of all the hosts."""
        where = ("--hosts", self.hosts, "--ssh-config", self.ssh_config, "--cpus", cpus)
        return self.cox("pool", "add", name, "ssh", *where, *options, **more)

    def close_shared_connections(self) -> None:
        for master in (self.dir / "masters").iterdir():
            argv = ["ssh", "-F", str(self.ssh_config_warm), "-O", "exit", master.name]
            subprocess.run(argv, capture_output=True, check=False, timeout=TIMEOUT)
