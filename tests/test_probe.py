"""Reaching into a job: its files, archives, stacks and a shell."""

import hashlib
import io
import os
import random
import resource
import shutil
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from harness import TIMEOUT, alive, until
from screen import PROMPT, Screen

MIB = 1 << 20


@pytest.fixture
def here(cox):
    """The user's own directory, away from the job's."""
    path = cox.root / "here"
    path.mkdir()
    return path


@pytest.fixture
def job(cox):
    """A job that has finished."""
    number = cox.submit("true")
    cox("wait", number)
    return number


def running(cox, *args, **options):
    number = cox.submit(*args, **options)
    cox.await_state(number, "running")
    return number


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def contents(top):
    """Every name below `top`, with what it holds or points to."""
    found = {}
    for path in top.rglob("*"):
        name = str(path.relative_to(top))
        if path.is_symlink():
            found[name] = os.readlink(path)
        elif not path.is_fifo():
            found[name] = path.is_dir() or (path.read_bytes(), path.stat().st_mode & 0o111)
    return found


def make_tree(top):
    (top / "empty").mkdir(parents=True)
    deep = top / ("d" * 120) / os.fsdecode(b"caf\xe9 \n")
    deep.mkdir(parents=True)
    (deep / ("f" * 255)).write_text("deep")
    (top / "large").write_bytes(noise(9 * MIB))
    (top / "run.sh").write_text("true")
    (top / "run.sh").chmod(0o755)
    (top / "link").symlink_to("run.sh")
    (top / "away").symlink_to("/etc/hostname")
    os.mkfifo(top / "pipe")


def fetch(cox, route):
    connection = cox.connect()
    connection.request("GET", f"/api/v1{route}", None, {"Authorization": f"Bearer {cox.token()}"})
    reply = connection.getresponse()
    data = reply.read()
    connection.close()
    return reply.headers, data


def file_size_limit(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_ls_and_stat(cox, job):
    cox.write("b.dat", "12345", 0o640)
    cox.write("a/\x1b[2Jx", "")
    (cox.dir / "c").symlink_to("b.dat")
    entries = cox.json("ls", f"{job}:")["entries"]
    assert [(e["name"], e["type"], e["target"]) for e in entries] == [
        ("a", "dir", None),
        ("b.dat", "file", None),
        ("c", "link", "b.dat"),
    ]
    assert cox("ls", "last:a", "--names").stdout == "\\x1b[2Jx\n"
    assert cox("ls", job).stdout.splitlines()[1].split()[:3] == ["-rw-r-----", "5", "B"]
    entry = cox.json("stat", f"{job}@0:b.dat")
    assert (entry["size"], entry["mode"], entry["path"]) == (5, 0o640, f"{cox.dir}/b.dat")
    assert entry["modified_at"] == pytest.approx((cox.dir / "b.dat").stat().st_mtime, abs=1e-3)
    assert "5 bytes" in cox("stat", f"{job}:b.dat").stdout
    assert "'none'" in cox("stat", f"{job}:none", code=1).stderr
    assert "JOB:PATH" in cox("stat", "b.dat", code=2).stderr


def test_a_large_directory_is_listed_in_pages(cox, job):
    names = [f"{number:05}" for number in range(10_050)]
    first = cox.write(names[0], "")
    for name in names[1:]:
        os.link(first, cox.dir / name)
    _, page = cox.api("GET", f"/jobs/{job}/files")
    assert page["truncated"]
    assert [entry["name"] for entry in page["entries"]] == names[:10_000]
    assert cox("ls", job, "--names").stdout.split() == names
    assert len(cox.json("ls", job)["entries"]) == len(names)


def test_paths_cannot_leave_the_working_directory(cox, job, here):
    secret = here / "secret"
    secret.write_text("mine")
    (cox.dir / "out").symlink_to(here)
    for path in ("../here/secret", secret, "out/secret"):
        for command in (["stat"], ["get"], ["ls"], ["rm"], ["plot"], ["put", "-"]):
            assert "leads outside" in cox(*command, f"{job}:{path}", code=1).stderr
    assert cox.api("GET", f"/jobs/{job}/tar?path=out")[0] == 403
    assert cox.api("GET", f"/jobs/{job}/stat?path=a%00b")[0] == 400
    cox("rm", "-r", f"{job}:out")
    assert secret.read_text() == "mine"

    inside = cox.write("inside", "fine")
    (cox.dir / "absolute").symlink_to(inside)
    for path in (inside, "absolute"):
        assert cox("get", f"{job}:{path}", "-").stdout == "fine"


def test_the_state_directory_is_out_of_reach(cox, here):
    cox("run", "true", cwd=cox.root)
    for command in (["get", "1:home/token", "-"], ["ls", "1:home"], ["rm", "-r", "1:home"]):
        assert "own state" in cox(*command, code=1).stderr
    for command in (["archive", "1", "-"], ["get", "1:", "-"]):
        (here / "all").write_bytes(cox(*command, text=False).stdout)
        names = subprocess.check_output(["tar", "-tf", here / "all"], text=True)
        assert "/here" in names
        assert "/home" not in names
        (here / "all").unlink()


def test_a_fifo_never_blocks(cox, job):
    os.mkfifo(cox.dir / "pipe")
    path = f"{job}:pipe"
    for command in (["get", path, "-"], ["plot", path], ["put", "-", path]):
        assert "not a regular file" in cox(*command, code=1).stderr
    assert cox.json("stat", path)["type"] == "other"


def test_put_keeps_modes_and_makes_directories(cox, job, here):
    old = cox.write("wing.cfg", "old", 0o600)
    (here / "wing.cfg").write_text("new")
    (here / "wing.cfg").chmod(0o755)
    cox("put", "wing.cfg", f"{job}:", cwd=here)
    cox("put", "wing.cfg", f"{job}:a/b/", cwd=here)
    cox("put", "-", f"{job}:a/typed", input="stop")
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("new", 0o600)
    assert (cox.dir / "a/b/wing.cfg").stat().st_mode & 0o777 == 0o755
    assert (cox.dir / "a/typed").read_text() == "stop"
    assert "file name" in cox("put", "-", f"{job}:a", code=1).stderr


def test_half_a_put_is_never_seen(cox, job):
    target = cox.write("input", "old")
    with cox.start("put", "-", f"{job}:input", stdin=subprocess.PIPE, text=False) as put:
        put.stdin.write(noise(16 * MIB))  # far more than all buffers hold
        put.stdin.flush()
        assert target.read_text() == "old"
        put.kill()
    cox("server", "stop", "--all")
    until(lambda: not cox.processes(), "the service to end")
    assert contents(cox.dir) == {"input": (b"old", 0)}


def test_a_put_that_does_not_fit_names_the_file(cox, job, here):
    target = cox.write("input", "old")
    (here / "input").write_bytes(noise(40 * MIB))
    resource.prlimit(cox.agent_pid(), resource.RLIMIT_FSIZE, (20 * MIB, 20 * MIB))
    failed = cox("put", "input", f"{job}:", cwd=here, code=1)
    assert f"'{target}': File too large" in failed.stderr
    assert contents(cox.dir) == {"input": (b"old", 0)}


def test_directories_go_both_ways(cox, job, here):
    make_tree(here / "tree")
    cox("put", "tree", f"{job}:", cwd=here)
    assert contents(cox.dir / "tree") == contents(here / "tree")
    os.mkfifo(cox.dir / "tree/pipe")
    cox("get", f"{job}:tree", "copy", cwd=here)
    assert contents(here / "copy") == contents(here / "tree")

    (here / "plain").mkdir()
    stream = cox("get", f"{job}:tree", "-", text=False).stdout
    subprocess.run(["tar", "-x"], input=stream, cwd=here / "plain", check=True)
    assert contents(here / "plain/tree") == contents(here / "tree")

    assert "rm -r" in cox("rm", f"{job}:tree", code=1).stderr
    cox("rm", "-r", f"{job}:tree")
    assert "never removed" in cox("rm", "-r", f"{job}:", code=1).stderr
    assert not list(cox.dir.iterdir())


def test_a_copy_never_replaces_the_jobs_own_file(cox, job):
    log = cox.write("out/log", "open in the job")
    inode = log.stat().st_ino
    for command in (
        ["get", f"{job}:out"],
        ["get", f"{job}:out/log", "out"],
        ["put", "out", f"{job}:"],
    ):
        assert "nothing to copy" in cox(*command).stderr
    assert log.stat().st_ino == inode


def test_ranges_and_proofs(cox, job):
    cox.write("log", "0123456789")
    route = f"/jobs/{job}/file?path=log"
    headers, data = fetch(cox, f"{route}&offset=2&length=3")
    assert (data, headers["Cox-Offset"], headers["Cox-Size"]) == (b"234", "2", "10")
    assert headers.get_all("Content-Disposition") == ["attachment; filename*=UTF-8''log"]
    resume = f"{route}&offset=4&sha256={hashlib.sha256(b'0123').hexdigest()}"
    cox.write("log", "0123456789ab")
    grown, data = fetch(cox, resume)
    assert (data, grown["Cox-Offset"]) == (b"456789ab", "4")
    assert grown["Cox-Version"] != headers["Cox-Version"]
    cox.write("log", "01x3456789ab")
    rewritten, data = fetch(cox, resume)
    assert (data, rewritten["Cox-Offset"]) == (b"01x3456789ab", "0")
    assert cox.api("GET", f"{route}&offset=-1")[0] == 400


@pytest.mark.parametrize("source", ["out/big", "out"])
def test_an_interrupted_get_goes_on(cox, job, here, source):
    data = bytes(8 * MIB) + noise(MIB)
    cox.write("out/big", data)
    command = ("get", f"{job}:{source}", "copy")
    assert cox(*command, cwd=here, code=None, preexec_fn=file_size_limit(8 * MIB)).returncode
    assert not (here / "copy").exists()

    # A hole in place of the zeros stays a hole only if they are not fetched again.
    (partial,) = (path for path in here.rglob("*.cox-part") if path.is_file())
    os.truncate(partial, 0)
    os.truncate(partial, 8 * MIB)
    cox.write("out/big", data + b"grown")
    cox(*command, cwd=here)
    copy = here / ("copy/big" if source == "out" else "copy")
    assert copy.read_bytes() == data + b"grown"
    assert copy.stat().st_blocks * 512 < 4 * MIB
    assert not list(here.rglob("*.cox-part"))


def test_a_part_of_another_version_is_dropped(cox, job, here):
    cox.write("data", "new and longer")
    (here / "data.cox-part").write_text("old")
    cox("get", f"{job}:data", cwd=here)
    assert contents(here) == {"data": (b"new and longer", 0)}


@pytest.mark.parametrize("victim", ["server_pid", "agent_pid"])
def test_get_outlives_a_crash(cox, job, victim):
    data = noise(24 * MIB)
    path = cox.write("big", data)
    with cox.start("get", f"{job}:big", "-", text=False) as get:
        first = get.stdout.read(MIB)
        with path.open("ab") as log:
            log.write(b"grown")
        os.kill(getattr(cox, victim)(), signal.SIGKILL)
        assert first + get.stdout.read() == data + b"grown", get.stderr.read()
        assert get.wait(TIMEOUT) == 0


def test_a_file_rewritten_under_get_is_fetched_again(cox, job, here):
    source = cox.write("big", bytes(48 * MIB))
    copy, partial = here / "big", here / "big.cox-part"

    def caught_midway():
        copy.unlink(missing_ok=True)
        with cox.start("get", f"{job}:big", cwd=here) as get:
            while get.poll() is None:
                get.send_signal(signal.SIGSTOP)
                until(lambda: not alive(get.pid) or process_state(get.pid) == "T")
                midway = partial.exists() and 0 < partial.stat().st_size < 40 * MIB
                if midway:
                    with source.open("r+b") as file:
                        file.write(b"new")
                get.send_signal(signal.SIGCONT)
                if midway:
                    return get.wait(TIMEOUT) == 0
                time.sleep(0.002)
        return False

    until(caught_midway)
    assert copy.read_bytes() == source.read_bytes()


def test_a_stream_never_joins_two_versions(cox, job):
    cox.write("big", noise(24 * MIB))
    with cox.start("get", f"{job}:big", "-", text=False) as get:
        get.stdout.read(MIB)
        cox.write("big", noise(24 * MIB, seed=2))
        os.kill(cox.server_pid(), signal.SIGKILL)
        assert b"rewritten" in get.communicate(timeout=TIMEOUT)[1]
        assert get.returncode == 1


def test_probe_keeps_the_order_and_stops_at_kill(cox, here):
    job = running(cox, "sleep", "600")
    cox.write("sub/result", "42")
    (here / "input").write_text("go")
    order = "--pwd --status --chdir sub --pwd --put input --stat input --get result --delete result"
    steps = cox("probe", job, *order.split(), "--list", "--host", cwd=here).stdout.splitlines()
    assert steps[:3] == [str(cox.dir), "running", f"{cox.dir}/sub"]
    assert steps[-2].endswith(" input")
    assert steps[-1] == cox.show(job)["hosts"][0]
    assert (here / "result").read_text() == "42"

    cox("probe", job, "--stat", "none", "--kill", code=1)
    results = cox.json(
        "probe", job, "--renice", "19", "--status", "--kill", "--delete", "sub/input"
    )
    assert [(step["operation"], step["result"]) for step in results] == [
        ("renice", None),
        ("status", "running"),
        ("kill", None),
    ]
    assert contents(cox.dir / "sub") == {"input": (b"go", 0)}


def test_kill_returns_once_the_job_has_ended(cox):
    job = cox.submit("--grace", 0.5, "sh", "-c", "trap '' TERM; echo $$ >pid; exec sleep 600")
    cox.await_file("pid")
    cox("probe", job, "--kill")
    assert cox.show(job)["state"] == "cancelled"


def test_disk_use(cox, job):
    os.link(cox.write("a/data", noise(2 * MIB)), cox.dir / "again")
    disk = until(lambda: not (d := cox.api("GET", f"/jobs/{job}/disk")[1])["partial"] and d)
    assert 2 * MIB <= disk["used_bytes"] < 3 * MIB
    assert disk["free_bytes"] > 0


def archived(cox, job):
    packed = cox("archive", job, "-", text=False).stdout
    assert packed[4] & 4, "the frame has a checksum"
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["unzstd"], input=packed))) as tar:
        return {
            member.name.removeprefix(f"job-{job}/"): tar.extractfile(member).read().decode()
            for member in tar
            if member.isfile() and not member.name.endswith(".cox")
        }


def test_an_archive_holds_files_output_and_the_record(cox, here):
    make_tree(cox.dir / "tree")
    cox("run", "echo", "said")
    for _ in range(2):
        cox("archive", "1", "all.tar.zst")
    subprocess.run(["tar", "-xf", cox.dir / "all.tar.zst"], cwd=here, check=True)
    assert contents(here / "job-1/work/tree") == contents(cox.dir / "tree")
    assert [path.name for path in (here / "job-1/work").iterdir()] == ["tree"]
    runs = here / "job-1/runs.cox"
    assert ", done" in cox("trace", "dump", "-u", runs).stdout
    runs.unlink()
    record = {path.name: path.read_text() for path in (here / "job-1").iterdir() if path.is_file()}
    assert "said\n" in record.values()
    assert '"done"' in record["job.json"]
    assert cox.show(1)["hosts"][0] in record["tasks.csv"]


def test_an_archive_has_only_the_out_files_and_all_output(cox, here):
    cox.write("points.csv", "p\na\nb\n")
    script = "echo {p} > r_{p}.dat; echo junk > junk; echo out; echo err >&2"
    files = ("--out", "r_{p}.dat", "-o", "log.%a", "-e", f"{here}/err.%a")
    cox("wait", cox.submit("--sweep", "points.csv", *files, "sh", "-c", script))
    found = archived(cox, 1)
    assert {name: text for name, text in found.items() if name.startswith(("work", "output"))} == {
        "work/r_a.dat": "a\n",
        "work/r_b.dat": "b\n",
        "work/log.1": "out\n",
        "work/log.2": "out\n",
        f"output{here}/err.1": "err\n",
        f"output{here}/err.2": "err\n",
    }


def test_an_archive_of_a_sweep_has_every_tasks_files(cox):
    cox.write("points.csv", "p\na\nb\n")
    for point in "ab":
        cox.write(f"runs/{point}/junk", "")
    places = ("--sweep", "points.csv", "-D", "runs/{p}", "--out", "r%a")
    cox("wait", cox.submit(*places, "sh", "-c", "touch r$COX_TASK"))
    found = [name for name in archived(cox, 1) if name.startswith("work")]
    assert sorted(found) == ["work/runs/a/r1", "work/runs/b/r2"]


def test_an_archive_of_a_sweep_that_ran_outside_the_submit_directory(cox):
    cox.write("here/points.csv", "p\na\nb\n")
    for point in "ab":
        cox.write(f"runs/{point}/input", "")
    places = ("--sweep", "points.csv", "-D", f"{cox.dir}/runs/{{p}}")
    cox("wait", cox.submit(*places, "touch", "result", cwd=cox.dir / "here"))
    assert {"work/a/result", "work/b/result"} <= set(archived(cox, 1))


WAITER = """
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
void in_solver(void) { pause(); }
void in_output(void) { pause(); }
int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    dprintf(1, "%d\\n", getpid());
    atoi(getenv("COX_RANK")) == 2 ? in_output() : in_solver();
}
"""


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().split()[2]


@pytest.mark.parametrize("tool", ["eu-stack", "gdb"])
def test_stacks_of_the_real_program_are_folded(cox, here, tool):
    subprocess.run(["cc", "-g", cox.write("waiter.c", WAITER)], cwd=cox.dir, check=True)
    (here / tool).symlink_to(shutil.which(tool))
    wrapper = ("/bin/sh", "-c", "./a.out >> pids; true")
    job = running(cox, "--oversubscribe", "-n", "4", *wrapper, env={"PATH": str(here)})
    until(lambda: len(cox.await_file("pids").split()) == 4)
    pids = cox.await_file("pids").split()
    until(lambda: all(process_state(pid) == "S" for pid in pids))

    stacks = cox.json("stack", job)
    assert stacks["tool"] == tool
    assert [group["ranks"] for group in stacks["groups"]] == ["0-1,3", "2"]
    assert "in_solver at waiter.c:6" in stacks["groups"][0]["frames"]
    assert "in_output at waiter.c:7" in stacks["groups"][1]["frames"]
    until(lambda: all(process_state(pid) == "S" for pid in pids), "no rank to be stopped")


def test_stack_says_what_it_lacks(cox, job, here):
    assert "running" in cox("stack", job, code=1).stderr
    waiting = running(cox, "/bin/sleep", "600", env={"PATH": str(here)})
    assert "elfutils" in cox("stack", waiting, code=1).stderr


def test_a_command_runs_beside_a_rank(cox):
    script = "mkdir $COX_RANK; cd $COX_RANK; echo $$ > pid; exec sleep 600"
    job = running(cox, "--oversubscribe", "-n", "2", "sh", "-c", script, env={"MINE": "a b"})
    pid = int(cox.await_file("1/pid"))
    cpu = max(os.sched_getaffinity(pid))
    os.sched_setaffinity(pid, {cpu})
    look = 'pwd -P; echo "$COX_RANK $MINE $1"; env | grep ^PMI; taskset -cp $$ >&2; exit 7'
    done = cox("shell", job, "--rank", "1", "--", "sh", "-c", look, "sh", "it's $x", code=7)
    assert done.stdout == f"{cox.dir}/1\n1 a b it's $x\n"
    assert done.stderr.endswith(f": {cpu}\n")
    assert "rank 5" in cox("shell", job, "--rank", "5", code=1).stderr


def test_a_shell_in_a_finished_job(cox, job, here):
    assert cox("shell", job, input="pwd; exit 3", cwd=here, code=3).stdout == f"{cox.dir}\n"
    data = noise(4 * MIB)
    assert cox("shell", job, "cat", input=data, text=False).stdout == data
    assert "none" in cox("shell", job, "none", code=127).stderr


def test_nothing_outlives_the_shells_client(cox, job):
    script = "setsid sh -c 'trap \"\" HUP TERM; echo $$; exec sleep 600' & wait"
    with cox.start("shell", job, "--", "sh", "-c", script) as shell:
        pid = int(shell.stdout.readline())
        shell.kill()
    until(lambda: not alive(pid), "the shell's processes to end")


def test_a_shell_on_a_terminal(cox, job):
    with Screen(cox, rows=30, columns=100) as screen:
        screen.start(f"cox shell {job}")
        until(screen.is_raw)
        screen.type("stty size\r")
        screen.expect("30 100")
        screen.resize(40, 90)
        screen.type("until stty size | grep '4. 9.'; do :; done; sh -c 'echo $((6*7)); exec cat'\r")
        screen.expect("40 90\r\n42")
        screen.type("\x03")
        screen.expect("^C")
        screen.type("exit 5\r")
        screen.expect(PROMPT)
        assert not screen.is_raw()
        assert screen.run("echo $?") == "5\n"


def test_rm_goes_on_past_a_file_that_is_missing(cox):
    job = running(cox, "sleep", "600")
    cox.write("core.1", "")
    assert "match nothing here" in cox("rm", f"{job}:core.*", f"{job}:core.1", code=1).stderr
    assert not (cox.dir / "core.1").exists()


def test_an_archive_under_the_name_of_another_format_is_pointed_out(cox):
    cox("run", "true")
    assert "despite its name" in cox("archive", "last", "all.tar.gz").stderr
    assert not cox("archive", "last", "all.tar.zst").stderr
