"""Helpers for the tests of files on hosts that do not see ours."""

import subprocess
from pathlib import Path

from harness import Cox
from network import Host, Network


def join(net: Network, *options: object, cpus: int = 2) -> None:
    net.add_pool(*options, cpus=cpus)
    for name in net.hosts:
        net.cox.await_host(name, "up")


def scratch_of(host: Host) -> Path:
    """The host's scratch directory, once a task has used it."""
    (found,) = host.path(host.net.cox.root).glob("cox-*/*/scratch")
    return found


def leftovers(host: Host) -> list[str]:
    """What tasks have left there, apart from the cache."""
    top = scratch_of(host)
    found = [*top.iterdir(), *top.glob("spool/*")]
    return sorted(path.name for path in found if path.name not in ("inputs", "spool"))


def cached(host: Host) -> dict[str, int]:
    """The cache's files, each with its inode."""
    files = scratch_of(host).glob("inputs/*")
    return {path.name: path.stat().st_ino for path in files if len(path.name) == 64}


def compile_c(cox: Cox, name: str, source: str, *options: object) -> Path:
    argv = ["cc", "-x", "c", "-", "-o", name, *map(str, options)]
    subprocess.run(argv, input=source, text=True, cwd=cox.dir, check=True)
    return cox.dir / name
