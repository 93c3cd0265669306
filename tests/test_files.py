"""Files and output of tasks on hosts that do not see ours."""

import hashlib
import os
import shutil
import subprocess

import pytest

from far import cached, compile_c, join, leftovers, scratch_of
from harness import until
from network import HOME

pytestmark = pytest.mark.namespaces

AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"


def test_a_task_gets_its_files_and_brings_back_its_results(cox, net):
    host = net.add_host("apart")
    join(net)
    far = ("-w", "apart")
    cox.write("mesh/a b.dat", "mesh\n")
    cox.write("mesh/caf\udce9", "bytes\n")
    cox.write("../elsewhere", "outside\n")
    (cox.dir / "mesh/near").symlink_to("a b.dat")
    (cox.dir / "mesh/far").symlink_to(cox.root / "elsewhere")
    cox.write("question", "from stdin\n")
    script = """#!/bin/sh
        cat mesh/near mesh/far mesh/caf* -; echo "$HOME $MARK" >&2; pwd >where
        mkdir -p deep/er; echo new >deep/er/file; chmod 751 deep/er/file; echo more >>'mesh/a b.dat'
        ln -s er/file deep/link; ln -s $PWD/where deep/absolute; touch -d @1000.5 where"""
    cox.write("tool", script, 0o755)
    env = {"MARK": "passed", "HOME": str(cox.dir)}
    done = cox("run", *far, "--in", "mesh", "-i", "question", "./tool", env=env)
    assert done.stdout == "mesh\noutside\nbytes\nfrom stdin\n"
    assert done.stderr == f"{HOME} passed\n"
    assert "/scratch/1.0-" in (cox.dir / "where").read_text()
    assert (cox.dir / "where").stat().st_mtime == 1000.5
    assert (cox.dir / "deep/er/file").stat().st_mode & 0o777 == 0o751
    assert (cox.dir / "deep/link").read_text() == "new\n"
    assert (cox.dir / "deep/absolute").samefile(cox.dir / "where")
    assert (cox.dir / "mesh/a b.dat").read_text() == "mesh\nmore\n"
    assert (cox.dir / "mesh/far").is_symlink()
    assert f"apart does not share '{cox.dir}'" in cox("events", 1).stdout
    assert leftovers(host) == []

    # A program from outside the directory is sent if the host lacks it, and keeps its name.
    compile_c(cox, "../hello", "int puts(); int main(int c, char **v) { puts(v[0]); }")
    assert cox("run", *far, "../hello").stdout.endswith("/hello\n")
    before = cached(host)
    path = {"PATH": f"{cox.root}:/usr/bin"}
    assert cox("run", *far, "hello", env=path).stdout.endswith("/hello\n")
    assert cached(host) == before
    host.path("own").write_text("#!/bin/sh\necho installed there\n")
    host.path("own").chmod(0o755)
    assert cox("run", *far, f"{HOME}/own").stdout == "installed there\n"
    missing = cox("run", *far, "no-such-program", code=127).stderr
    assert "cannot run 'no-such-program' on apart: command not found" in missing

    failed = cox("run", *far, "cat", "question", code=1).stderr
    assert f"since apart does not share '{cox.dir}'; --in sends files there" in failed

    wrong = cox("run", *far, "--out", "*.vtk", "touch", "days-of-work", code=125).stderr
    assert "--out '*.vtk' matches no file; the task's files are kept in" in wrong
    assert [*scratch_of(host).glob("*/days-of-work")]


def test_a_sweep_spreads_its_inputs_and_gathers_its_output(cox, net):
    hosts = net.add_hosts(2)
    join(net)
    common = cox.write("common", os.urandom(2 << 20))
    for number in range(1, 41):
        cox.write(f"cases/{number}", f"case {number}\n")
    script = "cat cases/$COX_TASK; printf a >&2; echo b$COX_TASK >&2; echo $COX_TASK >result"
    files = ("--in", "common", "--in", "cases/%a", "-o", "out/%a.log", "-e", "all.err")
    job = cox.submit("-p", "lab", "--array", "1-40", *files, "--wrap", script)
    cox("wait", job)
    for number in range(1, 41):
        assert (cox.dir / f"out/{number}.log").read_text() == f"case {number}\n"
    lines = (cox.dir / "all.err").read_text().splitlines()
    assert sorted(lines) == sorted(f"ab{number}" for number in range(1, 41))
    assert sorted(int(path.read_text()) for path in cox.dir.glob("result*")) == [*range(1, 41)]
    assert cox("logs", f"{job}.7").stdout == "case 7\nab7\n"
    for host in hosts:
        assert hashlib.sha256(common.read_bytes()).hexdigest() in cached(host)
        assert leftovers(host) == []

    # Each host of one task has its own directory, and none overwrites what another brings.
    both = ("-p", "lab", "-N", 2, "-n", 2)
    done = cox("run", *both, "--in", "cases/1", "sh", "-c", "cat cases/1; echo $COX_HOST >name")
    assert done.stdout == "case 1\ncase 1\n"
    assert sorted(path.read_text() for path in cox.dir.glob("name*")) == ["node1\n", "node2\n"]
    cox("run", *both, "--out", "last", "sh", "-c", "[ $COX_RANK = 0 ] || touch last")
    assert (cox.dir / "last").exists()

    # A retry adds to the output of the first attempt.
    once = "echo try $COX_ATTEMPT; [ $COX_ATTEMPT = 2 ]"
    cox.write("log", "old\n")
    cox("wait", cox.submit("-p", "lab", "--retries", 1, "-o", "log", "--wrap", once))
    assert (cox.dir / "log").read_text() == "try 1\ntry 2\n"


def test_a_shared_directory_is_proved_and_not_guessed(cox, net):
    hosts = {
        "near": net.add_host("near", shared=[cox.dir]),
        "nfs": net.add_host("nfs", shared=[cox.dir]),
        "whole": net.add_host("whole", shared=[cox.dir, cox.home]),
        "twin": net.add_host("twin"),
    }
    for name in ("nfs", "twin"):  # as if they had kernels of their own
        hosts[name].path("boot").write_text("another-boot\n")
        hosts[name].space.admin(f"mount --bind {HOME}/boot /proc/sys/kernel/random/boot_id")
    hosts["twin"].path(cox.dir).mkdir()
    join(net)

    for name in ("near", "nfs", "whole"):
        assert cox("run", "-w", name, "pwd").stdout == f"{cox.dir}\n"
    assert "/scratch/" in cox("run", "-w", "twin", "pwd").stdout
    assert not [*cox.dir.iterdir()]

    # Only a host with our own kernel writes the output itself.
    script = "echo a; until ls -l /proc/$PPID/fd | grep '[.]out'; do sleep 0.01; done"
    for name, written in (("near", f"{cox.dir}/own.out"), ("nfs", "/spool/")):
        cox("run", "-w", name, "-o", "own.out", "-e", "own.out", "sh", "-c", script)
        assert written in (cox.dir / "own.out").read_text()
    assert "/spool/" in cox("run", "-w", "near", "sh", "-c", script).stdout
    assert f"{cox.home}/jobs/" in cox("run", "-w", "whole", "sh", "-c", script).stdout

    cox.write("../input", "not shared\n")
    assert cox("run", "-w", "nfs", "-i", "../input", "cat").stdout == "not shared\n"
    cox("run", "-w", "nfs", "--archive", "--out", "made", "touch", "made")
    (archive,) = cox.home.glob("jobs/*/0.tar.zst")
    assert "task-0/made" in subprocess.check_output(["tar", "-tf", archive], text=True)


def test_what_a_host_cannot_run_is_named_before_it_starts(cox, net):
    net.add_hosts(2)
    net.add_host("near", shared=[cox.dir])
    join(net)
    (cox.root / "libs").mkdir()
    compile_c(cox, "../libs/libanswer.so", "int answer() { return 0; }", "-shared")
    linking = (f"-L{cox.root}/libs", "-lanswer", f"-Wl,-rpath,{cox.root}/libs:$ORIGIN/lib")
    program = compile_c(cox, "solver", "int answer(); int main() { return answer(); }", *linking)
    cox("run", "./solver")
    for host in ("node1", "near"):
        said = cox("run", "-w", host, "./solver", code=126).stderr
        assert f"cannot run './solver' on {host}: its libraries there lack libanswer.so" in said
    assert "running" not in cox("events", "last").stdout
    said = cox("submit", "--dry-run", "-p", "lab", "./solver", code=None)
    assert said.returncode
    assert "on node[1-2],near: its libraries there lack libanswer.so" in said.stderr

    cox.write("lib/libanswer.so", (cox.root / "libs/libanswer.so").read_bytes())
    cox("run", "-w", "node1", "--in", "lib", "./solver")
    said = cox("submit", "--dry-run", "-p", "lab", "./solver").stderr
    assert "on node[1-2]: its libraries" in said
    said = cox("submit", "--dry-run", "-p", "lab", "--in", "lib", "./solver").stderr
    assert "on node[1-2] it would run in a scratch directory" in said

    # A host that lacks it is passed over while another has it, and fails no task of a sweep.
    net.hosts["node2"].path(cox.root / "libs").mkdir()
    shutil.copy(cox.dir / "lib/libanswer.so", net.hosts["node2"].path(cox.root / "libs"))
    job = cox.submit("-p", "lab", "--array", "1-30", "./solver")
    cox("wait", job)
    said = cox("events", job).stdout
    assert said.count("on node1: its libraries there lack libanswer.so; the job goes to") == 1
    cox("run", "-p", "lab", "-N", 2, "-n", 2, "./solver")
    assert {"near", "node2"} <= set(cox.show("last")["hosts"])

    foreign = bytearray(program.read_bytes())
    foreign[18:20] = (243).to_bytes(2, "little")  # e_machine
    cox.write("foreign", bytes(foreign), 0o755)
    said = cox("run", "-p", "lab", "-N", 2, "-n", 2, "./foreign", code=126).stderr
    assert "it is built for riscv" in said


def test_the_probe_reaches_a_scratch_directory_and_then_what_came_back(cox, net):
    net.add_hosts(2)
    join(net)
    script = f"printf '1 10\\n2 20\\n' | tee series; printf partial; {AWAIT_GO}"
    job = cox.submit("-w", "node1", "-o", "log", "--wrap", script)
    until(lambda: cox("logs", job).stdout == "1 10\n2 20\npartial", "the output")
    assert not (cox.dir / "series").exists()
    assert "series" in cox("ls", f"{job}:").stdout
    assert cox("get", f"{job}:series", "-").stdout == "1 10\n2 20\n"
    assert cox("get", f"{job}:log", "-").stdout.endswith("partial")
    assert "20" in cox("plot", f"{job}:series", "--y", 2).stdout
    cox("archive", job, cox.root / "live.tar.zst")
    names = subprocess.check_output(["tar", "-tf", cox.root / "live.tar.zst"], text=True).split()
    assert {"job-1/job.json", "job-1/work/series", f"job-1/output{cox.dir}/log"} <= set(names)
    cox("put", cox.write("../go", "go"), f"{job}:go")
    cox("wait", job)
    assert cox("get", f"{job}:series", "-").stdout == (cox.dir / "series").read_text()

    script = f"echo $COX_HOST >name; {AWAIT_GO}"
    job = cox.submit("-w", "node[1-2]", "-n", 2, "--each-rank", "sh", "-c", script)
    until(lambda: cox("get", f"{job}@1:name", "-", code=None).stdout == "node2\n", "rank 1's file")
    cox("cancel", job)
    cox.await_state(job, "cancelled")
    assert len([*cox.dir.glob("name*")]) >= 1
