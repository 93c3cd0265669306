"""cox plot, on files that are finished and files that grow."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import TIMEOUT, until
from screen import Screen

LOG = "solver 2.1\n# step time residual\n1 0.1 1.0D-1\n2 0.2 1.0D-2\n3 0.3 NaN\n4 0.4 1.0D-4\n"


@pytest.fixture
def job(cox):
    number = cox.submit("sleep", "600")
    cox.await_state(number, "running")
    return number


class Follower:
    def __init__(self, process):
        self.process = process
        self.update = {}
        self.points = None

    def await_points(self, expected):
        while self.points != expected:
            self.update = json.loads(self.process.stdout.readline())
            self.points = ([] if self.update["reset"] else self.points) + self.update["points"]


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def test_columns_by_name_and_number(cox, job):
    cox.write("log", LOG + "5 0.5 1.0")
    plot = cox.json("plot", f"{job}:log", "--x", "time", "--y", "3,step", "--y", "2")
    assert plot["columns"] == ["step", "time", "residual"]
    assert (plot["x"], plot["y"], plot["rows"]) == ("time", ["residual", "step", "time"], 4)
    assert plot["points"][2:] == [[0.3, None, 3, 0.3], [0.4, 1e-4, 4, 0.4]]
    assert "half written" in cox("plot", f"{job}:log").stderr


def test_what_cannot_be_plotted_is_explained(cox, job):
    cox.write("log", LOG)
    cox.write("words", "nothing here\n")
    assert "step, time, residual" in cox("plot", f"{job}:log", "--y", "error", code=1).stderr
    assert "no whole line with a number" in cox("plot", f"{job}:words", code=1).stderr
    assert "No such file" in cox("plot", f"{job}:none", code=1).stderr
    assert "no output to plot" in cox("plot", job, code=1).stderr
    assert "at most 16" in cox("plot", f"{job}:log", "--y", "1," * 17, code=1).stderr


def test_a_long_file_is_thinned_but_keeps_its_spike(cox, job):
    cox.write("log", "".join(f"{i} {99 if i == 54321 else i % 7}\n" for i in range(100_000)))
    plot = cox.json("plot", f"{job}:log")
    assert plot["rows"] == 100_000
    assert len(plot["points"]) <= 4096
    assert [54321, 99] in plot["points"]


def test_following_a_file_through_its_life(cox, job):
    log = cox.dir / "log"
    with cox.start("plot", f"{job}:log", "--follow", "--json") as process:
        try:
            follower = Follower(process)
            follower.await_points([])
            assert "not there yet" in follower.update["note"]
            append(log, "a b\n1 2\n3 4")
            follower.await_points([[1, 2]])
            append(log, "5\n")
            follower.await_points([[1, 2], [3, 45]])
            assert not follower.update["reset"]

            with log.open("r+") as file:
                file.write("a b\n5 6\n7 88\n9 9\n")
            follower.await_points([[5, 6], [7, 88], [9, 9]])
            log.write_text("a b\n1 1\n")
            follower.await_points([[1, 1]])
            cox.write("next", "a b\n2 2\n").replace(log)
            follower.await_points([[2, 2]])

            os.kill(cox.server_pid(), signal.SIGKILL)
            append(log, "3 3\n")
            follower.await_points([[2, 2], [3, 3]])
        finally:
            cox("cancel", job)
        assert process.wait(TIMEOUT) == 0


def test_the_service_ends_with_its_client(cox, job):
    agent = cox.agent_pid()

    def children():
        return set(Path(f"/proc/{agent}/task/{agent}/children").read_text().split())

    before = children()
    with cox.start("plot", f"{job}:none", "-f") as process:
        process.stdout.readline()
        assert children() - before
        process.kill()
    until(lambda: children() <= before, "the service to end")


def test_the_chart_is_plain_in_a_pipe_and_braille_on_a_terminal(cox, job):
    cox.write("log", LOG)
    command = f"plot {job}:log --y residual --log"
    plain = cox(*command.split()).stdout
    assert plain.isascii()
    assert "\x1b" not in plain
    assert "1e-4 +" in plain
    assert "* residual = 0.0001" in plain
    with Screen(cox) as screen:
        drawn = screen.run(f"cox {command}")
    assert any("\u2801" <= character <= "\u28ff" for character in drawn)
    assert "\x1b[36m" in drawn


@pytest.mark.parametrize("options", [[], ["-o", "logs/%j.txt"]])
def test_what_a_job_prints_is_plotted_as_it_comes(cox, options):
    script = "echo 1 5; until [ -e go ]; do sleep 0.02; done; echo 2 6"
    job = cox.submit("--hold", *options, "sh", "-c", script)
    with cox.start("plot", job, "-f", "--json") as process:
        follower = Follower(process)
        follower.await_points([])
        cox("release", job)
        follower.await_points([[1, 5]])
        cox.write("go", "")
        follower.await_points([[1, 5], [2, 6]])
        process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0


def test_output_is_plotted_for_one_task_and_only_through_its_own_job(cox, job):
    sweep = cox.submit("--oversubscribe", "--array", "1-2", "sh", "-c", "echo 1 $COX_TASK")
    cox("cancel", job)
    cox("wait", sweep)
    assert cox.json("plot", f"{sweep}.2")["points"] == [[1, 2]]
    assert "name a task" in cox("plot", sweep, code=1).stderr
    other = cox.show(f"{sweep}.2")["stdout"]
    assert "outside" in cox("plot", f"{job}:{other}", code=1).stderr
