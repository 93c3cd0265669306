"""`cox run` stands in for the same command typed at the shell."""

import os
import random
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, alive, until
from screen import PROMPT, Screen

SLEEPER = "echo $$ >pid; exec sleep 600"


def shell(cox, script, **options):
    """Run a bash script that finds cox on its PATH."""
    env = cox.env | {"PATH": f"{Path(cox.path).parent}:{cox.env['PATH']}"}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        ["env", "--default-signal", "bash", "-c", script],
        cwd=cox.dir,
        env=env,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        check=False,
        **options,
    )


def default_signals():
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def attach(cox, script, *options, **popen):
    return cox.start("run", *options, "sh", "-c", script, preexec_fn=default_signals, **popen)


def finish(process):
    out, err = process.communicate(timeout=TIMEOUT)
    return process.returncode, out, err


def process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def test_streams_stay_apart_and_a_plain_exit_code_is_passed_on_silently(cox):
    done = cox("run", "sh", "-c", "echo out; echo err >&2; exit 3", code=3)
    assert (done.stdout, done.stderr) == ("out\n", "err\n")


def test_streams_that_share_a_file_keep_their_order(cox):
    script = "for i in $(seq 200); do echo o$i; echo e$i >&2; done"
    done = cox("run", "sh", "-c", script, stderr=subprocess.STDOUT)
    assert done.stdout == "".join(f"o{i}\ne{i}\n" for i in range(1, 201))


def test_output_that_goes_to_a_file_is_not_shown(cox):
    script = "echo out; echo err >&2"
    done = cox("run", "-o", "both", "sh", "-c", script)
    assert (done.stdout, done.stderr, (cox.dir / "both").read_text()) == ("", "", "out\nerr\n")
    done = cox("run", "-e", "errors", "sh", "-c", script)
    assert (done.stdout, done.stderr, (cox.dir / "errors").read_text()) == ("out\n", "", "err\n")


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["sh", "-c", "kill -SEGV $$"], 139, "SIGSEGV"),
        (["-t", "1s", "sleep", "600"], 124, "time limit"),
        (["-n", "2", "--oversubscribe", "sh", "-c", "exit $((COX_RANK * 7))"], 7, "rank 1"),
        (["--array", "1-3", "sh", "-c", "exit $((COX_TASK == 2))"], 1, "failed"),
        (["no-such-program"], 127, "no-such-program"),
        (["./data.bin"], 126, "data.bin"),
        (["-c", "99999", "true"], 125, "CPUs"),
        (["--sweep", "missing.csv", "true"], 125, "missing.csv"),
        (["--no-such-option", "true"], 125, "--no-such-option"),
        ([], 125, "program"),
    ],
)
def test_every_other_failure_is_explained(cox, words, code, said):
    cox.write("data.bin", b"\0\1\2", 0o755)
    done = cox("run", *words, code=code)
    assert said in done.stderr
    assert done.stdout == ""


def test_the_job_inherits_the_state_of_the_shell(cox):
    (cox.dir / "real").mkdir()
    (cox.dir / "link").symlink_to("real")
    report = "bash -c 'umask; ulimit -Sn; nice; pwd; echo $ODD; trap -p INT USR1 USR2 PIPE'"
    setup = "cd link; umask 027; ulimit -Sn 300; trap '' USR2 INT; export ODD='a b'"
    direct = shell(cox, f"{setup}; nice -n 3 {report}")
    assert shell(cox, f"{setup}; nice -n 3 cox run {report}").stdout == direct.stdout
    assert "/link\n" in direct.stdout
    assert "SIGUSR2" in direct.stdout


def test_a_job_that_has_to_wait_says_why(cox):
    process = attach(cox, "echo ran", "--hold")
    assert "held" in process.stderr.readline()
    cox("release", "last")
    assert finish(process)[:2] == (0, "ran\n")


def test_output_is_whole_although_the_server_is_killed(cox):
    process = attach(cox, "while read n; do seq $n $((n + 19999)); done", stdin=subprocess.PIPE)
    for first in range(0, 100_000, 20_000):
        process.stdin.write(f"{first}\n")
        process.stdin.flush()
        for number in range(first, first + 20_000):
            assert process.stdout.readline() == f"{number}\n"
            if number == first + 10:
                os.kill(cox.server_pid(), signal.SIGKILL)
    assert finish(process) == (0, "", "")


@pytest.mark.parametrize("kind", ["pipe", "file", "socket"])
def test_input_arrives_byte_for_byte(cox, kind):
    data = random.Random(1).randbytes(100_000 if kind == "socket" else 5_000_000)
    if kind == "pipe":
        assert cox("run", "cat", input=data, text=False).stdout == data
    elif kind == "file":
        with cox.write("data", data).open("rb") as file:
            assert cox("run", "cat", stdin=file, text=False).stdout == data
    else:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall(data)
            ours.shutdown(socket.SHUT_WR)
            assert cox("run", "cat", stdin=theirs, text=False).stdout == data


@pytest.mark.parametrize("form", ["{} <list", "cat list | {}"])
def test_only_what_the_program_reads_is_taken(cox, form):
    cox.write("list", "a\nb\nc\nd\n")
    loop = "while read x; do cox run echo $x; done"
    assert shell(cox, form.format(loop)).stdout == "a\nb\nc\nd\n"
    partly = "{ read x; cox run sh -c 'read y; echo job $y'; cat; }"
    assert shell(cox, form.format(partly)).stdout == "job b\nc\nd\n"


@pytest.mark.parametrize("text", ["", "once\n"])
def test_input_that_one_attempt_leaves_goes_to_the_next(cox, text):
    script = "test $COX_ATTEMPT = 2 && cat"
    assert cox("run", "--retries", "1", "sh", "-c", script, input=text).stdout == text


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_descriptors_do_no_harm(cox, closed):
    done = shell(cox, f"cox run sh -c 'cat; echo out; echo err >&2; exit 4' {closed}")
    assert done.returncode == 4
    assert sorted(cox("logs", "last").stdout.split()) == ["err", "out"]


def test_a_reader_that_leaves_ends_the_job(cox):
    done = shell(cox, "cox run yes | head -1; echo ${PIPESTATUS[0]}")
    assert (done.stdout, done.stderr) == ("y\n141\n", "")
    assert cox.show("last")["exit_code"] == 141


def test_a_reader_that_leaves_ends_a_job_that_ignores_sigpipe(cox):
    job = "trap '' PIPE; while echo y; do sleep 0.01; done"
    done = shell(cox, f'cox run sh -c "{job}" | head -1; echo ${{PIPESTATUS[0]}}')
    assert done.stdout == "y\n141\n"
    assert cox.show("last")["state"] == "cancelled"


def test_output_that_cannot_be_written_is_a_failure_but_is_kept(cox):
    with open("/dev/full", "w") as full:
        assert "No space left" in cox("run", "echo", "kept", stdout=full, code=125).stderr
    assert cox("logs", "last").stdout == "kept\n"


def test_output_sent_to_our_own_streams_is_shown_there(cox):
    done = cox("run", "-o", "/dev/stderr", "echo", "hello")
    assert (done.stdout, done.stderr) == ("", "hello\n")


def test_descriptors_that_cannot_reach_the_job_are_pointed_out(cox):
    for option, name in (("-o", "/dev/fd/4"), ("-e", "/proc/self/fd/3"), ("-i", "/dev/stdin")):
        assert "a job cannot open" in cox("run", option, name, "true", code=125).stderr
    assert "works inside --wrap" in shell(cox, "cox run cat <(echo a)").stderr
    assert cox("run", "--wrap", "cat <(echo a)").stdout == "a\n"


def test_a_full_disk_that_holds_the_job_up_is_named(cox):
    process = attach(cox, "echo result", "-o", "/dev/full")
    assert "'/dev/full': No space left" in process.stderr.readline()
    cox("cancel", "last")
    assert finish(process)[0] == 143


def test_a_program_may_catch_the_interrupt(cox):
    process = attach(cox, "trap 'echo caught; exit 0' INT; echo up; while :; do sleep 0.05; done")
    assert process.stdout.readline() == "up\n"
    process.send_signal(signal.SIGINT)
    assert finish(process)[:2] == (0, "caught\n")


def test_a_second_interrupt_cancels(cox):
    process = attach(cox, "trap 'echo caught' INT; echo up; while :; do sleep 0.05; done")
    for line in ("up\n", "caught\n"):
        assert process.stdout.readline() == line
        process.send_signal(signal.SIGINT)
    assert finish(process)[0] == -signal.SIGINT
    assert cox.show("last")["state"] == "cancelled"


def test_an_interrupt_cancels_a_job_that_waits(cox):
    process = attach(cox, "true", "--hold")
    process.stderr.readline()
    process.send_signal(signal.SIGINT)
    assert finish(process)[0] == -signal.SIGINT
    assert cox.show("last")["state"] == "cancelled"


def test_an_interrupt_works_although_the_reader_has_stopped(cox):
    with attach(cox, f"seq 1000000; {SLEEPER}") as process:
        pid = int(cox.await_file("pid"))
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT) == -signal.SIGINT
    assert not alive(pid)


def test_sigterm_cancels(cox):
    process = attach(cox, SLEEPER)
    pid = int(cox.await_file("pid"))
    process.terminate()
    code, _, err = finish(process)
    assert (code, "cancelled" in err, alive(pid)) == (143, True, False)


@pytest.mark.parametrize("name", ["USR1", "USR2", "QUIT"])
def test_other_signals_are_forwarded(cox, name):
    process = attach(cox, f"ulimit -c 0; trap 'exit 9' {name}; echo up; while :; do sleep 1; done")
    process.stdout.readline()
    process.send_signal(signal.Signals[f"SIG{name}"])
    assert finish(process)[0] == 9


def test_an_ignored_signal_stays_ignored(cox):
    process = cox.start(
        "run",
        "cat",
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    for line in ("one\n", "two\n"):
        process.stdin.write(line)
        process.stdin.flush()
        assert process.stdout.readline() == line
        process.send_signal(signal.SIGHUP)
    assert finish(process)[0] == 0


def test_the_job_outlives_its_terminal(cox):
    with Screen(cox) as screen:
        screen.start("cox run sh -c 'cat; echo input ended'")
        screen.type("hello\n")
        screen.expect("hello\r\nhello\r\n")
    cox("wait", "last")
    assert cox("logs", "last").stdout == "hello\ninput ended\n"


def test_ctrl_c_ends_the_job_and_the_loop_around_it(cox):
    with Screen(cox) as screen:
        screen.start(f"for i in 1 2; do cox run sh -c '{SLEEPER}'; done")
        pid = int(cox.await_file("pid"))
        screen.type("\x03")
        assert screen.exit_code() == 130
    assert not alive(pid)
    assert len(cox.json("jobs")) == 1


def test_ctrl_z_stops_the_job_until_it_is_continued(cox):
    with Screen(cox) as screen:
        screen.start("cox run sh -c 'echo $$ >pid; exec cat'")
        pid = int(cox.await_file("pid"))
        screen.type("\x1a")
        assert "Stopped" in screen.expect(PROMPT)
        until(lambda: process_state(pid) == "T", "the job to stop")
        screen.run("bg")
        until(lambda: process_state(pid) != "T", "the job to go on")
        assert screen.run("echo for the shell") == "for the shell\n"
        screen.start("fg")
        screen.expect("cox run")
        screen.type("for the job\n\x04")
        assert screen.exit_code() == 0
    assert cox("logs", "last").stdout == "for the job\n"


def test_a_pty_job_gets_our_terminal_and_gives_it_back(cox):
    cox.write("job.sh", "trap 'stty size' WINCH; stty size; while :; do sleep 0.05; done\n")
    with Screen(cox, rows=30, columns=90) as screen:
        screen.start("cox run --pty sh job.sh")
        screen.expect("30 90")
        until(screen.is_raw, "raw mode")
        screen.resize(40, 120)
        screen.expect("40 120")
        screen.type("\x03")
        assert screen.exit_code() == 130
        assert not screen.is_raw()


def test_ctrl_c_cancels_a_pty_job_that_waits(cox):
    with Screen(cox) as screen:
        screen.start("cox run --pty --hold true")
        screen.expect("held")
        screen.type("\x03")
        assert screen.exit_code() == 130
    assert cox.show("last")["state"] == "cancelled"
