"""The Fortran module and the Python package, steered by the Python client."""

import ctypes
import importlib
import operator
import os
import re
import signal
import subprocess
import sys

import pytest

from harness import BUILD, ROOT, TIMEOUT, until

PACKAGE = BUILD / "lib/coxswain/python"
PROGRAMS = ROOT / "tests/programs"
UNSTEERED = "1.00 0.10 3 0 sor [a b]\nrank 0 of 1: 4 25.0 0\n"
IN_PYTHON = {
    "cox_get_context": "context",
    "cox_get_task": "Task.info",
    "cox_spawn_on": "spawn",
    "cox_wait": "Task.wait",
    "cox_task_stdout": "Task.output",
    "cox_task_stderr": "Task.output",
    "cox_cancel": "Task.cancel",
    "cox_release": "Allocation.release",
    "cox_attr_set": "attrs.__setitem__",
    "cox_attr_get": "attrs.get",
    "cox_attr_wait": "attrs.wait",
    "cox_attr_test": "attrs.__contains__",
    "cox_attr_swap": "attrs.swap",
}


@pytest.fixture
def coxswain(cox, monkeypatch):
    """The package, in a process that has the test's home and no other variables."""
    monkeypatch.syspath_prepend(PACKAGE)
    monkeypatch.chdir(cox.dir)
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in cox.env.items():
        monkeypatch.setenv(name, value)
    return importlib.import_module("coxswain")


def output(*argv, **env):
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT, "check": False}
    done = subprocess.run(argv, env=os.environ | env, **options)  # noqa: PLW1510
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def steer_all_of_it(coxswain, job):
    until(lambda: job.offer()["state"] == "paused")
    offer = job.offer()
    assert offer["problems"] == []
    assert offer["panel"]
    first = {
        "x": 1,
        "tolerance": 0.1,
        "n": 3,
        "big": 0,
        "stop": False,
        "mode": "sor",
        "label": "a b",
    }
    assert job.params() == first
    assert [offer["params"][0]["help"], offer["actions"][0]["help"]] == ["how far", "Mark some."]
    assert [arg.get("of") for arg in offer["actions"][0]["args"][:2]] == ["gas", "u"]

    paused = job.field("u")
    assert paused.rows() == [[11, 12, 13], [21, 22, 23]] * 2
    assert (paused.bounds, [tile.rank for tile in paused.tiles]) == ((0, 0, 3, 4), [0, 1])
    assert job.step(2)["step"] == 3
    job.set(x=0.25, tolerance=0.7, big=2**53 + 1, mode="jacobi", label="12345678")
    job.set({"label": "é"}, n=7, ranks=1)
    marked = job.act("mark", ids=range(1, 4), cells=[(0, 0, 1, 1.5)], hard=True, ranks=[1])
    assert marked["replies"] == [{"rank": 1, "failed": False, "text": "6 1.5 1.0 up T jacobi"}]
    reversed_bytes = job.steer({"handler": "reverse", "data": "a\0\udcff"}, ranks=0)
    assert reversed_bytes["replies"][0]["text"] == "\udcff\0a"
    with pytest.raises(coxswain.Error, match="not today"):
        job.act("balk")
    with pytest.raises(coxswain.Error, match="all ranks together"):
        job.act("balk", ranks=0)
    with pytest.raises(coxswain.Error, match="from -5 to 5"):
        job.act("mark", ids=[1], cells=[(0, 0, 1, 1)], force=6)

    job.resume()
    assert [reply["text"] for reply in job.act("later")["replies"]] == ["at last"] * 2
    gas = job.particles("gas")
    assert sorted(zip(gas.id, gas.x, gas.y, gas.rank, strict=True)) == [
        (7, 0.5, 2, 0), (9, 1.5, 3, 0), (17, 0.5, 2, 1), (19, 1.5, 3, 1),
    ]  # fmt: skip
    gathered = until(job.messages, "the keeper to gather the greetings")
    assert [(sent.data, sent.sizes) for sent in gathered] == [(b"rank 0;rank 1;", [7, 7])]
    until(lambda: job.live().get("load", {}).get("now", {}).get("queue") == [5, 5])
    live = job.live()
    assert (live["progress"], live["status"], live["load"]["measure"]) == (
        0.5,
        "relaxing",
        "program",
    )
    assert job.balance()["moved"] == 2
    job.set(stop=True)
    *_, (watched,) = job.watch()
    assert watched.value[:4] == job.series("x").value[:4] == [2, 2, 2, 0.5]
    assert job.wait()["state"] == "done"

    lines = sorted(job.output().splitlines())
    assert lines[:2] == [
        f"0.25 0.70 {n} {2**53 + 1} jacobi [{s}]" for n, s in ((3, 12345678), (7, "é"))
    ]
    totals = [re.fullmatch(r"rank \d of 2: 2 ([\d.]+) 2", line)[1] for line in lines[2:]]
    assert sum(map(float, totals)) == 25
    journal = job.journal()
    assert sum("set" in entry for entry in journal) == 3
    assert [entry["action"] for entry in journal if "action" in entry] == ["mark", "balk"]
    assert not any("handler" in entry for entry in journal)


def start(cox, coxswain, *argv, **options):
    client = coxswain.Client(program=cox.path)
    return client.submit(*argv, ntasks=2, oversubscribe=True, **options)


def test_fortran(cox, coxswain):
    flags = output(
        "pkg-config", "--cflags", "--libs", "cox", PKG_CONFIG_PATH=f"{BUILD}/lib/pkgconfig"
    )
    output("gfortran", "-std=f2018", PROGRAMS / "steered.f90", *flags.split(), "-o", "steered")
    assert output("./steered") == UNSTEERED
    steer_all_of_it(coxswain, start(cox, coxswain, "./steered", paused=True))


def test_python_with_no_set_up_in_the_job(cox, coxswain):
    program = (sys.executable, PROGRAMS / "steered.py")
    assert output(*program, PYTHONPATH=str(PACKAGE)) == UNSTEERED
    steer_all_of_it(coxswain, start(cox, coxswain, *program, "numpy", paused=True))


def test_exceptions_become_failed_replies_and_the_client_outlasts_the_server(cox, coxswain):
    cox.write("wrapper", f"#!/bin/sh\nexec {sys.executable} {PROGRAMS}/steered.py\n", 0o755)
    job = start(cox, coxswain, "./wrapper", job_name="a/b c").ready()
    with pytest.raises(coxswain.Error, match="ZeroDivisionError: division by zero"):
        job.act("crash")
    os.kill(cox.server_pid(), signal.SIGKILL)
    assert job.field("u", region=(1, 0, 3, 1)).rows() == [[12, 13]]
    with pytest.raises(TimeoutError):
        job.wait(0.01)
    with pytest.raises(coxswain.Error, match="it has: u"):
        job.field("v")

    url = cox.api("POST", "/server/listen", {})[1]["url"].partition("#")[0]
    with pytest.raises(coxswain.Error) as refused:
        coxswain.Client(url, "wrong").jobs()
    assert refused.value.code == "EACCES"
    same = coxswain.Client(url, cox.token()).job("a/b c")
    with pytest.raises(coxswain.Error, match="SystemExit: 7|ended"):
        same.act("crash", hard=True)
    assert job.wait()["exit_code"] == 7
    assert "in crash" in job.output(), "the traceback"


def test_arrays_are_read_in_place_where_they_can_be(coxswain):
    import numpy

    arrays = importlib.import_module("coxswain._arrays")
    grid = numpy.arange(20.0).reshape(4, 5)
    in_place = [grid, grid[1:-1, 1:-1], grid[::2], grid.astype("f4"), grid[:1], grid[:, :1]]
    copied = [grid.T, grid[::-1], grid[:, ::2], grid.astype(">f8"), grid.astype(int), grid > 3]
    copied += [numpy.broadcast_to(grid[0], (3, 5)), grid.tolist(), memoryview(grid)]
    for values in in_place + copied:
        memory = arrays.memory_of(values, "df", 2)
        items = ctypes.cast(
            memory.address, ctypes.POINTER(numpy.ctypeslib.as_ctypes_type(memory.code))
        )
        ny, nx = memory.shape
        read = [[items[y * (memory.row_stride or nx) + x] for x in range(nx)] for y in range(ny)]
        assert read == numpy.asarray(values).tolist()
        assert (memory.owner is values) == any(values is each for each in in_place)


def test_mistakes_show_outside_a_job_too(coxswain):
    for mistake, said in [
        (lambda: coxswain.param("a b", 1), "is no name"),
        (lambda: coxswain.param("a", 3, 0, 2), "not from 0 to 2"),
        (lambda: coxswain.param("a", "c", choices=["a", "b"]), "not among"),
        (lambda: coxswain.series("a", 1, "median"), "no reduction"),
        (lambda: coxswain.particles("a", [1, 2], [1]), "one length"),
        (lambda: coxswain.action(lambda what: None, name="a"), "argument 'what'"),
    ]:
        with pytest.raises((ValueError, TypeError), match=said):
            mistake()


def test_no_binding_lacks_a_function_of_the_header(coxswain):
    header = re.sub(r"/\*.*?\*/|typedef[^;]*", "", (ROOT / "include/cox.h").read_text(), flags=re.S)
    declared = set(re.findall(r"\b(cox_\w+)\(", header))
    fortran = (BUILD / "include/cox.f90").read_text()
    assert set(re.findall(r"name='(cox_\w+)'", fortran)) == declared
    python = set(importlib.import_module("coxswain._library").PROTOTYPES)
    contexts = set(re.findall(r"\b(cox_\w+)\(", header.partition("COX_FOREVER")[2]))
    assert declared - python - contexts == {"cox_param_int", "cox_reply"}, "which others cover"
    for name in contexts:
        operator.attrgetter(IN_PYTHON.get(name, name.removeprefix("cox_")))(coxswain)
