"""`cox copy`, on hosts behind a real sshd."""

import contextlib
import json
import os
import random
import signal
import stat
from pathlib import Path

import pytest

from harness import TIMEOUT, until

BULK = random.Random(1).randbytes(12 << 20)  # three times what the server holds


def snapshot(top):
    """All that a copy must keep."""
    found = {}
    for path in [top, *top.rglob("*")]:
        status = path.lstat()
        if path.is_symlink():
            found[path.relative_to(top)] = path.readlink()
        elif path.is_dir():
            found[path.relative_to(top)] = status.st_mode
        elif path.is_file():
            found[path.relative_to(top)] = (status.st_mode, status.st_mtime_ns, path.read_bytes())
    return found


def make_tree(cox):
    cox.write("tree/run.sh", "#!/bin/sh\n", 0o750)
    cox.write("tree/empty", "", 0o400)
    cox.write(os.fsdecode(b"tree/sub dir/\xff\n$x"), BULK[:300_000], 0o666)
    cox.write("tree/sealed/inside", "text")
    top = cox.dir / "tree"
    (top / "nothing").mkdir(0o700)
    (top / "link").symlink_to("../elsewhere")
    (top / "sealed").chmod(0o555)
    os.mkfifo(top / "fifo")
    return top


@pytest.fixture
def tree(cox):
    yield make_tree(cox)
    for sealed in cox.root.rglob("sealed"):
        sealed.chmod(0o755)


def test_files_and_directories_go_out_and_come_back(cox, lab, tree):
    lab.up(4).add_pool()
    (lab.home("node2") / "dest").mkdir()
    done = cox("copy", "-p", "lab", "tree", "dest")
    assert done.stderr == "cox: 'tree/fifo' is left out: it is not a file, a directory or a link\n"
    for name in lab.names:
        assert snapshot(lab.home(name) / ("dest/tree" if name == "node2" else "dest")) == snapshot(
            tree
        )

    # These hosts share every absolute path, as they would a home on NFS.
    cox("copy", "-p", "lab", "--tree", "1-ary", "tree/nothing", cox.root / "shared")
    assert not list((cox.root / "shared").iterdir())

    for _ in range(2):  # the second replaces what is read-only
        cox("copy", "-w", "node[1,3]", "tree", "tree/run.sh", "~/both")
        assert snapshot(lab.home("node3") / "both/tree") == snapshot(tree)
    cox("copy", "-w", "node1", "tree/run.sh", "renamed")
    cox("copy", "-w", "node1", "tree/run.sh", "made/")
    for path in ("renamed", "made/run.sh", "both/run.sh"):
        assert stat.S_IMODE((lab.home("node1") / path).stat().st_mode) == 0o750

    done = cox("copy", "-p", "lab", "--gather", "--json", "both/tree", "back/here", code=1)
    assert [each["state"] for each in json.loads(done.stdout)] == ["done", "failed"] * 2
    assert done.stderr == "cox: node[2,4]: cannot read 'both/tree': No such file or directory\n"
    assert sorted(path.name for path in (cox.dir / "back/here").iterdir()) == ["node1", "node3"]
    assert snapshot(cox.dir / "back/here/node3/tree") == snapshot(tree)

    cox("copy", "-w", "node[3-4]", "--tree", "1-ary", "--gather", "dest/*.sh", "/proc/version", ".")
    assert (cox.dir / "node4/run.sh").read_text() == "#!/bin/sh\n"
    assert (cox.dir / "node4/version").read_text() == Path("/proc/version").read_text()


def test_what_cannot_be_copied_is_named(cox):
    cox.write("a/same", "1")
    cox.write("b/same", "2")
    cox.write("bulk", BULK)
    os.mkfifo(cox.root / "fifo")
    for words, reason in {
        ("missing", "."): "cannot read 'missing'",
        ("a/same", "b/same", "."): "two sources would arrive as 'same'",
        ("/dev/zero", "."): "neither a file nor a directory",
        ("bulk", "no/such/place"): "cannot open the directory 'no/such'",
        ("bulk", "fifo"): "is in the way",
        ("a", "fifo"): "cannot create the directory",
        ("--gather", "fifo", "bulk/below"): "bulk",
    }.items():
        assert reason in cox("copy", "--all", *words, code=1).stderr
    assert "a path is empty" in cox("copy", "--all", "bulk", "", code=2).stderr

    cox("copy", "--all", "a", cox.dir / "a/inner")  # a copy into its own source comes to an end
    assert sorted(path.name for path in (cox.dir / "a").rglob("*")) == ["inner", "same", "same"]


def is_receiving(cox, home):
    """Whether a copy has written to a file there that has no name yet."""
    for pid in cox.processes_named("cox-copy"):
        with contextlib.suppress(OSError):
            for fd in Path(f"/proc/{pid}/fd").iterdir():
                if fd.readlink().parent == home and fd.is_file() and fd.stat().st_size:
                    return True
    return False


@pytest.mark.parametrize("victim", ["relay", "server", "client"])
def test_a_death_in_the_middle_leaves_the_old_file_or_the_new(cox, lab, victim):
    lab.up(4).add_pool()
    cox.write("bulk", BULK)
    for name in lab.names:
        (lab.home(name) / "bulk").write_text("old")
    pids = {"relay": cox.agent_pid("node2"), "server": cox.server_pid()}
    brake = cox.agent_pid("node4")  # while it is stopped, no host can get to the end
    os.kill(brake, signal.SIGSTOP)
    try:
        client = cox.start("copy", "-p", "lab", "--tree", "1-ary", "bulk", ".")
        until(lambda: is_receiving(cox, lab.home("node3")), "the copy to be under way")
        assert {(lab.home(name) / "bulk").read_text() for name in lab.names} == {"old"}
        os.kill(pids.get(victim, client.pid), signal.SIGKILL)
    finally:
        os.kill(brake, signal.SIGCONT)
    _, errors = client.communicate(timeout=TIMEOUT)
    assert victim == "client" or (client.returncode, errors) == (0, "")
    until(lambda: not cox.processes_named("cox-copy"), "the copy's processes to end")
    for name in lab.names:
        assert (lab.home(name) / "bulk").read_bytes() == (b"old" if victim == "client" else BULK)
        assert not list(lab.home(name).glob(".*.cox-part"))


@pytest.mark.namespaces
def test_a_full_disk_and_a_cut_link_spoil_nothing_else(cox, net):
    full, cut, last = net.add_host("node1", disk="64m"), *net.add_hosts(2)
    net.add_pool()
    cox.write("bulk", BULK)
    full.path("bulk").write_text("old")
    space = os.statvfs(full.path())
    full.path("filler").write_bytes(bytes(space.f_bavail * space.f_bsize - len(BULK) // 2))
    chain = ("-p", "lab", "--tree", "1-ary")
    cox("exec", *chain, "true")
    cut.cut()
    client = cox.start("copy", *chain, "bulk", "/home/user")
    until(lambda: is_receiving_on(last), "the copy to go around the cut")
    cut.restore()
    _, errors = client.communicate(timeout=TIMEOUT)
    assert client.returncode == 1
    assert errors.startswith("cox: node1: cannot write '/home/user/bulk': No space left on device")
    assert [host.path("bulk").read_bytes() for host in (full, cut, last)] == [b"old", BULK, BULK]

    cox("copy", "-w", "node[2-3]", "--gather", "bulk", "back")
    assert (cox.dir / "back/node3/bulk").read_bytes() == BULK


def is_receiving_on(host):
    return set(host.processes()) & set(host.net.cox.processes_named("cox-copy"))
