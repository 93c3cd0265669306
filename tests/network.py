"""Hosts that really differ: each has its own network, mounts, host name and sshd.

All of it is inside one user namespace with no way out. The test's `cox` commands run on the *desk*,
which has the switch and this machine's files. A host has a /tmp, /var/tmp, /dev/shm and home of its
own, so it sees neither the test's directories nor the build. Process ids are shared.
"""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import sshd
from harness import TIMEOUT, Cox

DESK_ADDRESS = "10.77.0.1"
HOME = "/home/user"
KEYS = Path("/mnt")  # where a host sees the network's directory
OWN_ETC_FILES = ("passwd", "hosts", "nsswitch.conf")
ADMIN_ENV = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}
# Namespaces are set up as their root. Everything else runs as the user that we really are.
AS_USER = ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]


class Namespaces:
    """A set of namespaces, kept by a process that ends when we do."""

    def __init__(self, cox: Cox, unshare: list[str], kinds: list[str]) -> None:
        argv = [*unshare, *kinds, "sh", "-c", "ip link set lo up && echo ready && exec cat"]
        self.holder = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ADMIN_ENV, cwd="/"
        )
        cox.cleanups.callback(self.holder.communicate)
        assert self.holder.stdout and self.holder.stdout.readline(), "cannot make namespaces"
        self.pid = self.holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--preserve-credentials", "--user", *kinds]

    def admin(self, script: str) -> str:
        argv = [*self.enter, "sh", "-ec", script]
        return subprocess.check_output(argv, env=ADMIN_ENV, cwd="/", text=True, timeout=TIMEOUT)


class Host:
    def __init__(self, net: "Network", name: str, number: int) -> None:
        self.net = net
        self.name = name
        self.number = number
        self.address = f"10.77.0.{10 + number}"
        self.port_name = f"port{number}"  # its end on the switch
        self.dir = net.dir / name
        self.space = net.new_namespaces("--net", "--mount", "--uts")
        self.prefix = [*self.space.enter, f"--wdns={HOME}", *AS_USER]

    def path(self, path: str | Path = HOME) -> Path:
        """One of its paths, absolute or in its home, as the test can reach it."""
        return Path(f"/proc/{self.space.pid}/root{Path(HOME) / path}")

    def start(self, *argv: object, **options: Any) -> subprocess.Popen[str]:
        """Start a program as the host's owner would at its keyboard."""
        env = {name: self.net.cox.env[name] for name in ("PATH", *sshd.LOGIN_VARIABLES)}
        options.setdefault("stdin", subprocess.DEVNULL)
        options.setdefault("stdout", subprocess.PIPE)
        options.setdefault("stderr", subprocess.PIPE)
        env |= {"HOME": HOME} | options.pop("env", {})
        words = [*self.prefix, *map(str, argv)]
        return subprocess.Popen(words, env=env, text=True, **options)

    def run(self, *argv: object, code: int | None = 0) -> subprocess.CompletedProcess[str]:
        process = self.start(*argv)
        stdout, stderr = process.communicate(timeout=TIMEOUT)
        assert code in (None, process.returncode), f"{argv}: exit {process.returncode}\n{stderr}"
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def install_cox(self) -> str:
        """Give it the executable, as a volunteer would download it. Returns its path there."""
        shutil.copy(self.net.cox.path, self.path("cox"))
        return f"{HOME}/cox"

    def processes(self) -> list[int]:
        """What the test's `cox` has running on it."""
        own = Path(f"/proc/{self.space.pid}/ns/uts").readlink()
        found = []
        for pid in self.net.cox.processes():
            try:
                found += [pid] if Path(f"/proc/{pid}/ns/uts").readlink() == own else []
            except OSError:
                continue
        return found

    def cut(self) -> None:
        """Its packets vanish, and neither side is told."""
        self.net.desk.admin(f"ip link set {self.port_name} nomaster")

    def restore(self) -> None:
        self.net.desk.admin(f"ip link set {self.port_name} master switch; ip neigh flush all")
        self.space.admin("ip neigh flush all")

    def isolate(self) -> None:
        """Isolated hosts reach the desk, but not one another."""
        self.net.desk.admin(f"bridge link set dev {self.port_name} isolated on")

    def start_sshd(self) -> None:
        """Also to bring it back after `host.sshd.stop()`."""
        argv = [*self.prefix, sshd.SSHD, "-f", str(KEYS / self.name / "sshd_config")]
        self.sshd = sshd.Sshd(argv, self.dir / "sshd.log")
        self.net.cox.cleanups.callback(self.sshd.stop)
        assert self.sshd.listening, self.sshd.log.read_text()

    def plug(self, space: Namespaces) -> None:
        self.net.desk.admin(
            f"ip link add {self.port_name} master switch type veth peer eth0 netns {space.pid}\n"
            f"ip link set {self.port_name} up"
        )
        space.admin(f"ip address add {self.address}/24 dev eth0; ip link set eth0 up")

    def plug_behind_nat(self) -> None:
        """`address` is then its router's, and nothing can connect to the host itself."""
        router = self.net.new_namespaces("--net")
        self.plug(router)
        router.admin(
            f"ip link add inner type veth peer eth0 netns {self.space.pid}\n"
            "ip address add 10.78.0.1/24 dev inner; ip link set inner up\n"
            "echo 1 >/proc/sys/net/ipv4/ip_forward\n"
            "nft 'table ip nat { chain out { type nat hook postrouting priority 100;"
            " oif eth0 masquerade; }; }'"
        )
        self.space.admin(
            "ip address add 10.78.0.2/24 dev eth0; ip link set eth0 up\n"
            "ip route add 10.77.0.0/24 via 10.78.0.1"
        )

    def mount(self, shared: Sequence[Path], disk: str | None, noexec: Sequence[str]) -> None:
        top = self.dir / "disk"
        top.mkdir()
        script = [f"hostname {self.name}", "mount -t tmpfs shm /dev/shm"]
        script += [f"mount -t tmpfs -o size={disk} disk {top}"] if disk else []
        # The test's root is made again, empty, since it is COX_RUNTIME_DIR here too.
        script += [f"mkdir -p {top}{self.net.cox.root} {top}/var/tmp {top}{HOME}/.ssh"]
        script += [f"ln -s {KEYS}/ssh_config_of_hosts {top}{HOME}/.ssh/config"]
        for path in shared:
            source, target = shlex.quote(str(path)), shlex.quote(f"{top}{path}")
            script += [f"mkdir -p {source} {target}", f"mount --bind {source} {target}"]
        script += [
            *(f"mount --bind {self.dir}/{name} /etc/{name}" for name in OWN_ETC_FILES),
            f"mount --rbind {self.net.dir} {KEYS}",
            *(f"mount --rbind {top}{place} {place}" for place in ("/home", "/var/tmp", "/tmp")),
            *(f"mount -o remount,bind,noexec {place}" for place in noexec),
        ]
        self.space.admin("\n".join(script))


class Network:
    def __init__(self, cox: Cox) -> None:
        self.cox = cox
        self.dir = cox.root / "net"
        self.dir.mkdir()
        self.ssh_config = self.dir / "ssh_config"
        self.hosts: dict[str, Host] = {}
        sshd.make_keys(self.dir)
        self.desk = Namespaces(cox, ["unshare", "--map-root-user"], ["--net"])
        self.desk.admin(
            f"ip link add switch address 02:00:00:00:00:01 type bridge\n"
            f"ip address add {DESK_ADDRESS}/24 dev switch; ip link set switch up"
        )
        cox.prefix = [*self.desk.enter, *AS_USER]
        cox.before_stop.append(self.restore_all)

    def new_namespaces(self, *kinds: str) -> Namespaces:
        return Namespaces(self.cox, [*self.desk.enter, "unshare"], list(kinds))

    def add_host(
        self,
        name: str,
        *,
        shared: Sequence[Path] = (),
        disk: str | None = None,
        noexec: Sequence[str] = (),
        shell: str = "/bin/bash",
        nat: bool = False,
        resolves: bool = False,
        sshd_config: str | None = "",
    ) -> Host:
        """Add a host.

        `shared` are the desk's directories under /tmp that it mounts at the same path, such as
        `cox.dir`. `disk` is the size of its /tmp, /var/tmp and home together, such as "64m".
        `noexec` has any of /home, /tmp and /var/tmp. With `resolves` its own name is in its
        /etc/hosts. `sshd_config` has more lines for its sshd, or is None for a host without one.
        """
        host = self.hosts[name] = Host(self, name, len(self.hosts) + 1)
        host.dir.mkdir()
        (host.dir / "passwd").write_text(sshd.passwd(HOME, shell))
        own_name = f"{host.address} {name}\n" if resolves else ""
        (host.dir / "hosts").write_text(f"127.0.0.1 localhost\n{own_name}")
        # Files alone: systemd's module would say that `nobody` is locked.
        databases = ("passwd", "group", "shadow", "hosts")
        (host.dir / "nsswitch.conf").write_text("".join(f"{each}: files\n" for each in databases))
        if nat:
            host.plug_behind_nat()
        else:
            host.plug(host.space)
        host.mount(shared, disk, noexec)
        addresses = {each.name: f"HostName {each.address}" for each in self.hosts.values()}
        self.ssh_config.write_text(sshd.client_config(self.dir, addresses))
        (self.dir / "ssh_config_of_hosts").write_text(sshd.client_config(KEYS, addresses))
        if sshd_config is not None:
            # Port 22 is closed to an ordinary user, even in a network of its own.
            host.space.admin("echo 22 >/proc/sys/net/ipv4/ip_unprivileged_port_start")
            config = sshd.server_config(KEYS, self.cox.env, f"{sshd_config}\nAddressFamily inet")
            (host.dir / "sshd_config").write_text(config)
            host.start_sshd()
        return host

    def add_hosts(self, count: int, **options: Any) -> list[Host]:
        """node1, node2 and so on."""
        return [self.add_host(f"node{len(self.hosts) + 1}", **options) for _ in range(count)]

    def add_pool(self, *options: object, name: str = "lab", cpus: int = 2, **more: Any) -> Any:
        """`cox pool add` of all the hosts that have an sshd."""
        names = ",".join(name for name, host in self.hosts.items() if hasattr(host, "sshd"))
        where = ("--hosts", names, "--ssh-config", self.ssh_config, "--cpus", cpus)
        return self.cox("pool", "add", name, "ssh", *where, *options, **more)

    def ssh(self, name: str, command: str, *options: str) -> subprocess.CompletedProcess[str]:
        """Run a command over ssh from the desk."""
        argv = [*self.cox.prefix, "ssh", "-n", "-F", str(self.ssh_config), *options, name, command]
        return subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT, check=False)

    def restore_all(self) -> None:
        for host in self.hosts.values():
            host.restore()
