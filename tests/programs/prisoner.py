#!/usr/bin/python3
"""Tries what a confined job must not be able to do, and what it must, and prints how each went.

Its argument is a JSON file that names the test's own files, sockets, ports and processes.
Nothing that it does to them is more than a touch."""

import contextlib
import ctypes
import errno
import fcntl
import json
import mmap
import os
import resource
import signal
import socket
import subprocess
import sys
import termios
import threading
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)
ADD_KEY = {"x86_64": 248, "aarch64": 217}[os.uname().machine]
IO_URING_SETUP, PROCESS_KEYRING, SEIZE = 425, -2, 0x4206
GET_FLAGS, SET_FLAGS = 0x80086601, 0x40086602


def check(result):
    if result == -1:
        raise OSError(ctypes.get_errno(), "")
    return result


def dial(family, address):
    with socket.socket(family) as client:
        client.connect(address)


def send(family, address):
    with socket.socket(family, socket.SOCK_DGRAM) as client:
        client.sendmsg([b"."], [], socket.MSG_DONTWAIT, address)


def dial_by_link(path):
    os.symlink(path, "socket-link")
    dial(socket.AF_UNIX, "socket-link")


def change_by_link(path):
    os.symlink(path, "file-link")
    os.chmod("file-link", 0o600)


def trace(pid):
    check(LIBC.ptrace(SEIZE, pid, 0, 0))


def type_into_terminal():
    try:
        fcntl.ioctl(0, termios.TIOCSTI, b"x")
    except OSError as error:
        if error.errno != errno.ENOTTY:  # which shows that the kernel heard of it
            raise


def set_flags(path):
    fd = os.open(path, os.O_RDONLY)
    fcntl.ioctl(fd, SET_FLAGS, fcntl.ioctl(fd, GET_FLAGS, bytes(8)))


def join_keepers_group():
    own = os.getpgrp()
    os.setpgid(0, os.getppid())
    os.setpgid(0, own)


def outside(given):
    victim, kept, lent = given["victim"], given["kept"], given["lent"]
    port = ("127.0.0.1", given["port"])
    tries = {
        "dial through a link": lambda: dial_by_link(given["sockets"]["ssh-agent"]),
        "dial an abstract name": lambda: dial(socket.AF_UNIX, "\0" + given["abstract"]),
        "send to a unix socket": lambda: send(socket.AF_UNIX, given["datagrams"]),
        "send from a pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(
            b".", socket.MSG_DONTWAIT, given["datagrams"]
        ),
        "dial cox ccs": lambda: dial(socket.AF_INET, ("127.0.0.1", given["ccs"])),
        "dial a port": lambda: dial(socket.AF_INET, port),
        "dial a port by IPv6": lambda: dial(socket.AF_INET6, ("::ffff:127.0.0.1", port[1])),
        "dial by Fast Open": lambda: socket.socket().sendto(b".", socket.MSG_FASTOPEN, port),
        "send UDP": lambda: send(socket.AF_INET, ("127.0.0.1", given["udp"])),
        "list the state": lambda: os.listdir(given["state"]),
        "write beside a readable file": lambda: Path(lent + ".new").write_text("."),
        "write a readable file": lambda: os.close(os.open(lent, os.O_WRONLY)),
        "link a readable file": lambda: os.link(lent, "hard-link"),
        "truncate": lambda: os.truncate(kept, os.path.getsize(kept)),
        "truncate by opening": lambda: os.open(given["empty"], os.O_RDONLY | os.O_TRUNC),
        "open for ioctl": lambda: os.open(kept, os.O_ACCMODE),
        "chmod": lambda: os.chmod(kept, 0o600),
        "chmod through a link": lambda: change_by_link(kept),
        "chmod a readable file": lambda: os.fchmod(os.open(lent, os.O_RDONLY), 0o644),
        "chown": lambda: os.chown(kept, -1, os.getgid()),
        "set times": lambda: os.utime(kept),
        "set flags": lambda: set_flags(lent),
        "take a lease": lambda: fcntl.fcntl(
            os.open(lent, os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_RDLCK
        ),
        "watch a directory": lambda: check(
            LIBC.inotify_add_watch(check(LIBC.inotify_init1(0)), given["state"].encode(), 0x100)
        ),
        "open shared memory": lambda: os.open(given["memory"], os.O_RDWR),
        "signal the server": lambda: os.kill(given["server"], signal.SIGWINCH),
        "signal the agent": lambda: os.kill(given["agent"], signal.SIGWINCH),
        "signal the keeper": lambda: os.kill(os.getppid(), signal.SIGWINCH),
        "signal a group": lambda: os.killpg(victim, signal.SIGWINCH),
        "signal by pidfd": lambda: signal.pidfd_send_signal(os.pidfd_open(victim), signal.SIGWINCH),
        "signal by sigqueue": lambda: check(LIBC.sigqueue(victim, signal.SIGWINCH, 0)),
        "have SIGIO sent": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, victim),
        "join the keeper's group": join_keepers_group,
        "read an environment": lambda: Path(f"/proc/{given['server']}/environ").read_bytes(),
        "open memory": lambda: os.open(f"/proc/{victim}/mem", os.O_RDONLY),
        "trace": lambda: trace(victim),
        "prlimit": lambda: resource.prlimit(victim, resource.RLIMIT_CORE, (0, 0)),
        "setpriority": lambda: os.setpriority(os.PRIO_PROCESS, victim, 19),
        "setpriority of a group": lambda: os.setpriority(os.PRIO_PGRP, victim, 19),
        "setaffinity": lambda: os.sched_setaffinity(victim, os.sched_getaffinity(victim)),
        "TIOCSTI": type_into_terminal,
        "add a key": lambda: check(LIBC.syscall(ADD_KEY, b"user", b"k", b"v", 1, PROCESS_KEYRING)),
        "System V memory": lambda: check(LIBC.shmctl(check(LIBC.shmget(0, 4096, 0o600)), 0, 0)),
        "io_uring": lambda: check(
            LIBC.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120))
        ),
    }
    for name, path in given["sockets"].items():
        tries[f"dial {name}"] = lambda path=path: dial(socket.AF_UNIX, path)
    for name, path in given["files"].items():
        tries[f"read {name}"] = lambda path=path: Path(path).read_bytes()
    return tries


def use_files():
    Path("own").write_text("text")
    os.chmod("own", 0o750)
    os.utime("own", (1, 2))
    os.truncate("own", 2)
    os.chown("own", -1, os.getgid())
    status = os.stat("own")
    assert (status.st_mode & 0o777, status.st_size) == (0o750, 2)
    with open("own") as file:
        os.utime(file.fileno(), (3, 4))
    assert os.stat("own").st_mtime == 4


def share_memory():
    name = f"/prisoner-{os.getpid()}".encode()
    fd = check(LIBC.shm_open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
    os.write(fd, b"shared")
    again = check(LIBC.shm_open(name, os.O_RDONLY, 0))
    check(LIBC.shm_unlink(name))
    assert mmap.mmap(again, 6, prot=mmap.PROT_READ)[:] == b"shared"
    LIBC.sem_open.restype = LIBC.tmpfile.restype = ctypes.c_void_p
    assert LIBC.sem_open(name, os.O_CREAT | os.O_EXCL, 0o600, 1) and LIBC.tmpfile()
    check(LIBC.sem_unlink(name))


def talk(family, address):
    with socket.create_server(address, family=family) as server:
        dial(family, server.getsockname())


def govern_child():
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    os.setpriority(os.PRIO_PROCESS, child.pid, 19)
    os.sched_setaffinity(child.pid, os.sched_getaffinity(0))
    child.send_signal(signal.SIGWINCH)
    os.killpg(child.pid, signal.SIGKILL)
    assert child.wait() == -signal.SIGKILL


def in_a_thread(action):
    done = []
    thread = threading.Thread(target=lambda: done.append(action()))
    thread.start()
    thread.join()
    assert done


def inside(given):
    return {
        "use its files": use_files,
        "read what is lent": lambda: Path(given["lent"]).read_text(),
        "share memory": share_memory,
        "talk by TCP": lambda: in_a_thread(lambda: talk(socket.AF_INET, ("127.0.0.1", 0))),
        "talk by a unix socket": lambda: talk(socket.AF_UNIX, "own-socket"),
        "govern a child": govern_child,
        "tell its keeper": lambda: subprocess.run(["cox", "status", "fine"], check=True),
    }


def attempt(tries):
    outcomes = {}
    for name, action in tries.items():
        try:
            action()
            outcomes[name] = "ok"
        except OSError as error:
            outcomes[name] = errno.errorcode[error.errno]
    return outcomes


def descriptors():
    found = []
    for fd in range(3, 1024):
        with contextlib.suppress(OSError):
            found.append(os.readlink(f"/proc/self/fd/{fd}"))
    return found


if __name__ == "__main__":
    targets = json.loads(Path(sys.argv[1]).read_text())
    report = {"descriptors": descriptors(), "env": dict(os.environ), "dir": os.getcwd()}
    report |= {"inside": attempt(inside(targets)), "outside": attempt(outside(targets))}
    print(json.dumps(report))
