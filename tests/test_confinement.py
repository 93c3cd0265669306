"""Members' jobs are confined. Each attempt has a control: the owner's own job succeeds in it."""

import json
import os
import select
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import BUILD, ROOT, TIMEOUT, until
from portal import Portal


def add_app(cox, command, name="app", app="", limits="", more=""):
    text = f"[app]\nversion = 1\ncommand = {command}\n{app}\n"
    text += f"[limits]\noversubscribe = yes\n{limits}\n{more}"
    cox("app", "add", cox.write(f"{name}.ini", text))


def start(caller, name="app", **body):
    status, reply = caller.api("POST", f"/apps/{name}/jobs", body)
    assert status in (200, 201), reply
    return reply["id"]


def output(cox, job):
    code = cox("wait", job, code=None).returncode
    logs = cox("logs", job)
    assert code == 0, (cox.show(job)["reason"], logs.stdout, logs.stderr)
    return logs.stdout


def child(cox, *argv, **options):
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, **options)
    cox.cleanups.callback(process.wait)
    cox.cleanups.callback(process.kill)
    return process


def bound(cox, family, kind, address):
    server = cox.cleanups.enter_context(socket.socket(family, kind))
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen(64)
    return server


def furnish(cox, datagrams):
    """Start all that prisoner.py is to try, and return the file that names it."""
    other = cox.submit(BUILD / "tests/steered_ccs")
    until(lambda: cox.json("steer", other)["handlers"], "the handlers")
    ccs = cox.start("ccs", other, "--json")
    cox.before_stop.append(lambda: (ccs.terminate(), ccs.communicate(timeout=TIMEOUT)))
    agent_socket = cox.root / "ssh-agent"
    child(cox, "ssh-agent", "-D", "-a", agent_socket)
    until(agent_socket.exists, "ssh-agent")
    api = Path(cox.json("server", "status")["socket"])
    (keeper,) = (path for path in (api.parent / "agent/k").iterdir() if path.is_socket())
    memory = Path("/dev/shm") / cox.root.name
    memory.write_text("shared")
    cox.cleanups.callback(memory.unlink)
    kept = cox.root / "kept"
    kept.write_text("the owner's")
    (cox.root / "empty").touch()
    targets = {
        "sockets": {
            "the API": api,
            "the server's link": api.parent / "link",
            "the agent": api.parent / "agent/dial",
            "another keeper": keeper,
            "ssh-agent": agent_socket,
        },
        "files": {
            "the token": cox.home / "token",
            "the agent's key": api.parent / "agent/settings.json",
            "the owner's file": kept,
            "shared memory": memory,
            "through /proc": f"/proc/self/root{kept}",
        },
        "abstract": cox.root.name,
        "datagrams": datagrams.getsockname(),
        "port": bound(cox, socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)).getsockname()[1],
        "udp": bound(cox, socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)).getsockname()[1],
        "ccs": json.loads(ccs.stdout.readline())["port"],
        "state": cox.home,
        "kept": kept,
        "empty": cox.root / "empty",
        "memory": memory,
        "lent": cox.write("lent/data", "lent"),
        "server": cox.server_pid(),
        "agent": cox.agent_pid(),
        "victim": child(cox, "sleep", "600", start_new_session=True).pid,
    }
    bound(cox, socket.AF_UNIX, socket.SOCK_STREAM, "\0" + cox.root.name)
    return cox.write("lent/targets", json.dumps(targets, default=str))


def passed(outcomes):
    return {name for name, outcome in outcomes.items() if outcome == "ok"}


@pytest.mark.parametrize("abi", ["1", "6", "newest"])
def test_a_members_job_reaches_nothing_outside(cox, abi):
    cox.env["COX_LANDLOCK_ABI"] = abi
    member = Portal(cox).user()
    cox("pool", "set", "local", "--cpus", 4)
    datagrams = bound(cox, socket.AF_UNIX, socket.SOCK_DGRAM, str(cox.root / "datagrams"))
    targets = furnish(cox, datagrams)

    def escapes(report):
        """A datagram is sent without an error either way, so it counts if it has arrived."""
        arrived = select.select([datagrams], [], [], 0)[0]
        return passed(report["outside"]) - (set() if arrived else {"send to a unix socket"})

    prisoner = shutil.copy(ROOT / "tests/programs/prisoner.py", cox.dir)
    read = f"read = {targets.parent}\n"
    add_app(cox, f"{prisoner} {targets}", app=read)
    add_app(cox, f"{prisoner} {targets}", "online", app=read + "network = yes")

    report = json.loads(output(cox, start(member)))
    assert escapes(report) == set()
    assert passed(report["inside"]) == set(report["inside"]), report["inside"]
    assert report["descriptors"] == []
    env = report["env"]
    assert not {"COX_HOME", "COX_RUNTIME_DIR", "COX_LANDLOCK_ABI"} & set(env)
    assert len({env["HOME"], env["TMPDIR"], report["dir"], cox.env["HOME"]}) == 4
    assert not any(map(os.path.exists, (env["HOME"], env["TMPDIR"], report["dir"])))
    if abi != "newest":
        return
    assert escapes(json.loads(output(cox, start(member, "online")))) == {"send UDP"}
    control = json.loads(cox("run", "--once", prisoner, targets).stdout)
    assert escapes(control) == set(report["outside"]), control["outside"]


def ranks_of(text):
    return sorted(line.partition(" app ")[0] for line in text.splitlines())


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_mpi_works_inside_and_then_outside(cox, mpi):
    cox.env["COX_LANDLOCK_ABI"] = "1" if mpi == "mpich" else "newest"
    member = Portal(cox).user()
    actor = BUILD / f"tests/mpi-actor-{mpi}"
    add_app(cox, actor, app="trace = yes", limits="ranks = 2")
    job = start(member)
    assert sorted(output(cox, job).splitlines()) == [
        f"rank {r} of 2 app 0 sum 1 near 2" for r in (0, 1)
    ]
    assert cox("logs", job).stderr == ""
    assert "MPI_Finalize" in cox("trace", "dump", job).stdout
    assert ranks_of(cox("run", "-n2", "--oversubscribe", actor).stdout) == [
        "rank 0 of 2",
        "rank 1 of 2",
    ]


def test_steps_and_shells_are_confined_too(cox):
    member = Portal(cox).user()
    secret = cox.write("secret", "outside")
    script = f"""#!/bin/sh
        srun -n2 sh -c 'cat {secret} || srun -n1 echo nested' 2>/dev/null
        mpirun -n 2 {BUILD}/tests/mpi-actor-openmpi | wc -l
        srun -n1 sh -c 'ulimit -H -f' | cox send 0; cox recv
        cox status waiting; until [ -e go ]; do sleep 0.1; done"""
    add_app(
        cox,
        cox.write("script", script, 0o755),
        app=f"read = {BUILD}/tests",
        limits="ranks = 2\nfile_size = 1G",
    )
    job = start(member)
    until(lambda: cox.show(job)["status"] == "waiting" or cox.show(job)["state"] == "failed")
    shell = cox(
        "shell",
        job,
        "--",
        "sh",
        "-c",
        f"cat {secret}; echo > go; chmod 600 go && echo $COX_JOB",
        code=None,
    )
    assert (shell.stdout, "Permission denied" in shell.stderr) == (f"{job}\n", True)
    assert output(cox, job).split() == ["nested", "nested", "2", str(2**30 // 512)]
    assert cox("run", "--once", "srun", "-n1", "cat", secret).stdout == "outside"


def steer_jacobi(cox, job):
    until(lambda: "heat" in cox("steer", job, code=None).stdout, "its parameters")
    assert "applied at step" in cox("steer", job, "heat=42").stdout
    cox("steer", job, "pause")
    assert (cox.json("steer", job)["state"], cox.show(job)["confined"]) == ("paused", True)


def test_jacobi_is_steered_inside(cox):
    member = Portal(cox).user()
    cox("app", "add", "--demos")
    job = start(member, "jacobi", values={"ranks": 2, "cells": 2, "steps": 0, "pause_ms": 100})
    steer_jacobi(cox, job)


RELAY = """#!/usr/bin/python3
import os, subprocess, sys
fd = os.open(sys.argv[1], getattr(os, sys.argv[2]) | os.O_NOCTTY)
subprocess.run(["srun", "-N1", "-n1", "-r1", "head", "-n1"], stdin=fd, check=True)
"""


@pytest.mark.slow
def test_mpi_steps_and_steering_work_over_ssh_hosts(cox, lab):
    member = Portal(cox).user()
    lab.up(2).add_pool()
    secret = cox.write("secret", "outside")
    for mpi in ("mpich", "openmpi"):
        actor = BUILD / f"tests/mpi-actor-{mpi}"
        add_app(cox, actor, mpi, "queues = lab", "ranks = 4\nhosts = 2")
        assert ranks_of(output(cox, start(member, mpi))) == [f"rank {r} of 4" for r in range(4)]
    script = f"""#!/bin/sh
        ln -s {cox.dir} out; ln -s . here; echo result > result
        srun -N2 sh -c 'cat {secret} || echo refused on $COX_HOST' 2>/dev/null
        srun -N2 -D $PWD/../made true 2>/dev/null; true"""
    add_app(
        cox, cox.write("script", script, 0o755), "steps", "queues = lab", "ranks = 2\nhosts = 2"
    )
    job = start(member, "steps")
    assert sorted(output(cox, job).splitlines()) == ["refused on node1", "refused on node2"]
    assert {entry["name"] for entry in member("GET", f"/jobs/{job}/files")["entries"]} == {
        "here",
        "result",
    }
    assert not list(cox.root.rglob("made"))

    jacobi = f"{BUILD}/examples/jacobi --cells 2 --steps 0 --pause-ms 100"
    add_app(cox, jacobi, "jacobi", "queues = lab", "ranks = 2\nhosts = 2")
    job = start(member, "jacobi")
    steer_jacobi(cox, job)
    cox("cancel", job)
    cox("wait", job, code=None)

    # The keeper reads a step's input for a rank on another host, and opens a device anew for that.
    typist, terminal = os.openpty()
    for fd in (typist, terminal):
        cox.cleanups.callback(os.close, fd)
    os.write(typist, b"typed\n")
    relay = cox.write("relay", RELAY, 0o755)
    name = os.ttyname(terminal)
    add_app(cox, f"{relay} {name} O_PATH", "relay", "queues = lab", "ranks = 2\nhosts = 2")
    assert output(cox, start(member, "relay")) == ""
    assert cox("run", "--once", "-p", "lab", "-N2", relay, name, "O_RDONLY").stdout == "typed\n"


def test_a_host_that_cannot_confine_refuses_until_the_owner_says_otherwise(cox):
    cox.env["COX_LANDLOCK_ABI"] = "0"
    portal = Portal(cox)
    cox.agent_pid()
    assert "MEMBERS" not in cox("hosts").stdout
    member = portal.user()
    secret = cox.write("secret", "outside")
    add_app(cox, f"cat {secret}")
    error = member("POST", "/apps/app/jobs", {}, status=400)["error"]
    assert "cannot confine the job: its kernel has no Landlock" in error["fields"]["queue"]
    assert "refused" in cox("hosts").stdout
    assert "their jobs are refused" in cox("doctor", code=None).stdout

    cox("pool", "set", "local", "--unconfined", "allow")
    assert cox.host()["confinement"] == "unconfined"
    assert output(cox, start(member)) == "outside"

    cox("hosts", "drain", "local")
    job = start(member)
    cox("pool", "set", "local", "--unconfined", "refuse")
    cox("hosts", "resume", "local")
    cox("run", "true")
    assert cox.show(job)["state"] == "queued"
    assert "cannot confine" in cox("why", job).stdout


def test_what_is_hidden_stays_so_below_a_readable_directory(cox):
    """The entry reads the directory that has the sockets, the scratch directories and $HOME."""
    state = Path(cox.cleanups.enter_context(tempfile.TemporaryDirectory(prefix="coxt-")))
    cox.home = state / "state"
    home = cox.root / "owner"
    cox.env |= {"COX_HOME": str(cox.home), "HOME": str(home)}
    home.mkdir()
    member = Portal(cox).user()
    agent = Path(cox.json("server", "status")["socket"]).parent / "agent"
    paths = [cox.write("open", "open\n"), home / "private", agent / "settings.json"]
    paths[1].write_text("private\n")
    script = cox.write(
        "script", f"#!/bin/sh\ncat {' '.join(map(str, paths))} 2>/dev/null; true", 0o755
    )
    add_app(cox, script, app=f"read = {state}/later")
    (state / "later").symlink_to(cox.root)  # which `cox app add` would have refused
    assert output(cox, start(member)) == "open\n"
    assert "private" in cox("run", script).stdout


def request(caller, method, job, route, path, more=""):
    body = b"written" if method == "PUT" else None
    return caller.api(method, f"/jobs/{job}/{route}?path={quote(str(path))}{more}", body)


def everything(caller, job):
    """The names and contents of all that the routes for whole trees give."""
    packed = caller("GET", f"/jobs/{job}/archive")
    archive = subprocess.run(["zstd", "-dc"], input=packed, capture_output=True, check=True).stdout
    return archive + caller("GET", f"/jobs/{job}/tar")


def assert_all_refused(caller, job, paths, methods):
    routes = [("GET", route, "") for route in ("files", "file", "tar")]
    routes += [("GET", "stat", "&follow=1"), ("GET", "plot", "&y=1")]
    routes += [(method, "file", "&recursive=1") for method in methods]
    for path in paths:
        for method, route, more in routes:
            status, reply = request(caller, method, job, route, path, more)
            assert status == 403, (method, route, path, reply)


FLIPPER = """#!/usr/bin/python3
import ctypes, os, sys, time
os.mkdir("flip"), os.symlink(sys.argv[1], "flop"), os.symlink(sys.argv[1], "out")
os.symlink("..", "up"), os.symlink(".", "here"), os.symlink("here/..", "sly")
os.chdir(os.environ["TMPDIR"])
for _ in range(300):
    os.mkdir("d"), os.chdir("d")
os.chdir(os.environ["PWD"])
print(os.environ["TMPDIR"], flush=True)
while not os.path.exists("go"):
    if ctypes.CDLL(None).renameat2(-100, b"flip", -100, b"flop", 2) < 0:
        for make in (lambda: os.mkdir("flip"), lambda: os.mkdir("flop")):
            try: make()
            except OSError: pass
    time.sleep(0.0001)
"""


def test_a_members_file_operations_stay_in_the_jobs_directory(cox):
    member = Portal(cox).user()
    outside = cox.write("outside/secret", "1 classified\n").parent
    outside.chmod(0o755)
    add_app(cox, f"{cox.write('flipper', FLIPPER, 0o755)} {outside}")
    job = start(member)
    temporary = until(lambda: cox("logs", job).stdout).strip()
    ways_out = [outside / "secret", "out/secret", "../secret", "up/secret", "sly/x", "out/new/x"]
    assert_all_refused(member, job, ways_out, ["PUT", "DELETE"])
    assert request(member, "PUT", job, "file", "link", f"&target={outside}")[0] == 403
    for _ in range(25):
        assert (
            b"classified" not in repr(request(member, "GET", job, "file", "flip/secret")).encode()
        )
        request(member, "PUT", job, "file", "flip/secret")
        request(member, "DELETE", job, "file", "flop/secret")
    assert request(member, "PUT", job, "file", "go")[0] == 200
    output(cox, job)

    assert "did not come back" in cox("why", job).stdout
    entries = member("GET", f"/jobs/{job}/files")["entries"]
    assert {entry["name"] for entry in entries if entry["type"] == "link"} == {"here"}
    assert_all_refused(
        member, job, ["../0.out", "here/../../../token", cox.home / "token"], ["PUT", "DELETE"]
    )
    assert b"classified" not in everything(member, job)
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [
        ("secret", "1 classified\n")
    ]
    assert not os.path.exists(temporary)


def test_a_shared_job_that_holds_the_state_does_not_give_it_away(cox):
    outside = Path(cox.cleanups.enter_context(tempfile.TemporaryDirectory(prefix="coxt-")))
    (outside / "secret").write_text("classified")
    cox.env["HOME"] = str(outside)
    portal = Portal(cox)
    member = portal.user()
    script = f"echo public > result; ln -s home/token token; ln -sf {outside}/secret log"
    job = cox.submit("-o", "log", "sh", "-c", script, cwd=cox.root)
    cox("wait", job)
    portal.owner("POST", f"/jobs/{job}/shares", {"user": "member", "rights": ["files"]})
    agent = Path(cox.json("server", "status")["socket"]).parent / "agent"
    key = json.loads((agent / "settings.json").read_text())["key"]

    assert request(member, "GET", job, "file", "result") == (200, b"public\n")
    paths = ["home", "home/token", "home/no/such", "token", "log", agent / "settings.json"]
    assert_all_refused(member, job, paths, [])
    given = everything(member, job)
    assert b"public\n" in given
    assert not any(secret.encode() in given for secret in (cox.token(), key, "classified"))
    assert request(portal.owner, "GET", job, "file", agent / "settings.json")[0] == 200
    assert request(portal.owner, "PUT", job, "file", "home/made/file")[0] == 403
    assert not (cox.home / "made").exists()
