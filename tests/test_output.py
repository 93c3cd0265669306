"""A task's standard streams: nothing is lost, torn, delayed or eaten."""

import os
import random
import signal
import subprocess
from collections import Counter

import pytest

from harness import Cox, until

PYTHON = "/usr/bin/python3"


def test_bytes_pass_both_ways_unchanged(cox: Cox) -> None:
    data = random.Random(1).randbytes(3 << 20)
    assert cox("run", "cat", input=data, text=False).stdout == data
    assert cox.show("last")["stdin_bytes"] == len(data)


@pytest.mark.parametrize(
    ("command", "taken"),
    [("true", 0), ("exec <&-; sleep 0.1", 0), ("read line", 4), ("dd bs=1 count=5000", 5000)],
)
def test_only_what_the_program_reads_is_consumed(cox: Cox, command: str, taken: int) -> None:
    with cox.write("input", "one\n" * 5000).open("rb", buffering=0) as source:
        cox("run", "sh", "-c", command, stdin=source)
        assert source.tell() == taken
    assert cox.show("last")["stdin_bytes"] == taken


def test_input_is_whole_for_a_program_that_enlarges_its_pipe(cox: Cox) -> None:
    code = """import fcntl, sys
fcntl.fcntl(0, fcntl.F_SETPIPE_SZ, 1 << 16)
print(len(sys.stdin.read()))"""
    assert cox("run", PYTHON, "-c", code, input="x" * 300000).stdout == "300000\n"


def test_only_rank_0_has_input(cox: Cox) -> None:
    script = 'echo "$COX_RANK:$(cat)"'
    done = cox("run", "--oversubscribe", "-n2", "sh", "-c", script, input="hello")
    assert sorted(done.stdout.split()) == ["0:hello", "1:"]


def test_repeated_input_is_not_duplicated(cox: Cox) -> None:
    request = {"argv": ["cat"], "cwd": str(cox.dir), "stdin": True}
    job = cox.api("POST", "/jobs", request)[1]["id"]
    for query, body in (("0", b"abc"), ("0", b"abc"), ("1", b"bcde"), ("5&eof=1", b"")):
        connection = cox.connect()
        headers = {"Authorization": f"Bearer {cox.token()}"}
        connection.request("POST", f"/api/v1/jobs/{job}/stdin?offset={query}", body, headers)
        assert connection.getresponse().status == 200
        connection.close()
    cox("wait", job)
    assert cox("logs", job).stdout == "abcde"


def test_input_from_a_fifo_waits_for_its_writer(cox: Cox) -> None:
    os.mkfifo(cox.dir / "fifo")
    job = cox.submit("-i", "fifo", "cat")
    (cox.dir / "fifo").write_text("late\n")
    cox("wait", job)
    assert cox("logs", job).stdout == "late\n"


def test_a_terminal_controls_the_rank_and_passes_the_end_of_input(cox: Cox) -> None:
    script = "[ -t 0 ] && [ -t 2 ] && stty size < /dev/tty; wc -c"
    done = cox("run", "--pty", "sh", "-c", script, input="no newline")
    assert "24 80" in done.stdout
    assert done.stdout.rstrip().endswith("10")


def test_lines_of_several_ranks_stay_whole(cox: Cox) -> None:
    # Each line takes several writes, and the pipe often ends in the middle of one.
    code = """import os
line = os.environ["COX_RANK"].encode() * 9999 + b"\\n"
os.write(1, line * 200)"""
    lines = cox("run", "--oversubscribe", "-n3", PYTHON, "-c", code).stdout.splitlines()
    assert Counter(lines) == {str(rank) * 9999: 200 for rank in range(3)}


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_unfinished_line_shows(cox: Cox, ranks: int) -> None:
    job = cox.submit("--oversubscribe", "-n", ranks, "sh", "-c", "printf .; sleep 600")
    until(lambda: cox("logs", job).stdout == "." * ranks, "the dots")


def test_unbuffered_reaches_a_program_that_uses_stdio(cox: Cox) -> None:
    code = "import ctypes, time; ctypes.CDLL(None).printf(b'now'); time.sleep(600)"
    job = cox.submit("--unbuffered", PYTHON, "-E", "-c", code)
    until(lambda: cox("logs", job).stdout == "now", "the output")


def test_files_are_made_under_the_umask_and_default_ones_only_at_need(cox: Cox) -> None:
    cox("run", "-o", "a/b/out", "-e", "err", "sh", "-c", "echo 1; echo 2 >&2", umask=0o027)
    assert (cox.dir / "a/b/out").read_text() == "1\n"
    assert (cox.dir / "err").read_text() == "2\n"
    assert (cox.dir / "a/b/out").stat().st_mode & 0o777 == 0o640
    assert (cox.dir / "a/b").stat().st_mode & 0o777 == 0o750
    cox("run", "true")
    assert not list(cox.home.glob("jobs/*/*.out"))
    cox("run", "echo")
    assert [path.stat().st_mode & 0o777 for path in cox.home.glob("jobs/*/*.out")] == [0o600]


def test_a_task_does_not_inherit_the_last_ones_pipe_settings(cox: Cox) -> None:
    script = "grep flags /proc/$$/fdinfo/2; dd oflag=nonblock count=0 status=none >&2"
    lines = cox("run", "--array", "1-20%1", "sh", "-c", script).stdout.splitlines()
    assert [int(line.split()[-1], 8) & os.O_NONBLOCK for line in lines] == [0] * 20


def test_a_file_that_cannot_be_opened_fails_the_task(cox: Cox) -> None:
    job = cox.submit("--hold", "-o", "out", "touch", "ran")
    (cox.dir / "out").unlink(missing_ok=True)
    (cox.dir / "out").mkdir()
    cox("release", job)
    cox("wait", job, code=125)
    assert f"'{cox.dir}/out': Is a directory" in cox.show(job)["reason"]
    assert not (cox.dir / "ran").exists()


@pytest.mark.parametrize("command", ["yes", "echo"])
def test_a_full_disk_is_named_and_cancel_still_works(cox: Cox, command: str) -> None:
    job = cox.submit("-o", "/dev/full", command)
    until(lambda: "'/dev/full': No space left" in cox("why", job).stdout, "the trouble")
    cox("cancel", job)
    cox("wait", job, code=143)


def test_a_fifo_gets_everything_once_it_has_a_reader(cox: Cox) -> None:
    os.mkfifo(cox.dir / "fifo")
    job = cox.submit("-o", "fifo", "seq", "200000")
    until(lambda: "waits for a reader" in cox("why", job).stdout, "the trouble")
    assert (cox.dir / "fifo").read_bytes() == subprocess.check_output(["seq", "200000"])
    cox("wait", job)


def test_a_steps_reader_can_stop_and_leave(cox: Cox) -> None:
    os.mkfifo(cox.dir / "fifo")
    script = "srun -n2 -l yes > fifo; echo $? > code"
    job = cox.submit("--oversubscribe", "sh", "-c", script)
    with (cox.dir / "fifo").open() as reader:
        assert reader.readline() in ("0: y\n", "1: y\n")
        assert len(cox.api("GET", f"/jobs/{job}/usage")[1]["ranks"]) == 3
    assert cox.await_file("code") == "141\n"


def test_steps_that_share_the_tasks_pipe_tear_no_line(cox: Cox) -> None:
    script = "for word in a b; do srun -n2 seq -f $word%g 30000 & done; wait"
    lines = cox("run", "--once", "--oversubscribe", "-n4", "sh", "-c", script).stdout.splitlines()
    assert Counter(lines) == {f"{word}{n + 1}": 2 for word in "ab" for n in range(30000)}


def test_a_task_writes_on_while_its_agent_is_stopped(cox: Cox) -> None:
    script = "until [ -e go ]; do sleep 0.02; done; seq 1000000; echo x > written"
    job = cox.submit("sh", "-c", script)
    cox.await_state(job, "running")
    agent = cox.agent_pid()
    os.kill(agent, signal.SIGSTOP)
    try:
        cox.write("go", "")
        cox.await_file("written")
    finally:
        os.kill(agent, signal.SIGCONT)
    cox("wait", job)
    assert cox("logs", job, text=False).stdout == subprocess.check_output(["seq", "1000000"])


def test_a_terminal_is_resized(cox: Cox) -> None:
    script = "trap 'stty size; exit' WINCH; echo x > up; while :; do sleep 0.02; done"
    job = cox.submit("--pty", "sh", "-c", script)
    cox.await_file("up")
    cox.await_state(job, "running")
    assert cox.api("POST", f"/jobs/{job}/resize", {"rows": 50, "columns": 132})[0] == 200
    cox("wait", job)
    assert cox("logs", job).stdout.split() == ["50", "132"]
