"""Programs that grow: libcox's calls for contexts in each language, and the examples."""

import math
import re
import subprocess
import sys

import pytest

from harness import BUILD, ROOT, TIMEOUT, until
from test_languages import coxswain, output  # noqa: F401 (a fixture)

PROGRAMS = ROOT / "tests/programs"
PEAKS = ((0.2, 1e-2), (0.55, 1e-3), (0.9, 1e-4))
EXACT = sum(math.atan(at / width) + math.atan((1 - at) / width) for at, width in PEAKS)


def test_every_call_in_every_language(cox, coxswain):  # noqa: F811
    flags = output(
        "pkg-config", "--cflags", "--libs", "cox", PKG_CONFIG_PATH=f"{BUILD}/lib/pkgconfig"
    ).split()
    output("c++", "-Wall", "-Werror", "-x", "c++", PROGRAMS / "grower.c", *flags, "-o", "cxx")
    output("gfortran", "-std=f2018", PROGRAMS / "grower.f90", *flags, "-o", "fortran")
    cox("pool", "set", "local", "--cpus", 2)
    python = (sys.executable, PROGRAMS / "grower.py")
    for argv in ([BUILD / "tests/grower"], ["./cxx"], ["./fortran"], python):
        assert cox("run", *argv).stdout == "ok\n"

    assert "runs outside Coxswain" in output("./cxx")
    outside = subprocess.run("./fortran", capture_output=True, timeout=TIMEOUT, check=False)
    assert outside.returncode and b"runs outside Coxswain" in outside.stderr
    with pytest.raises(coxswain.Error, match="runs outside Coxswain"):
        coxswain.spawn("true")
    assert coxswain.Client(program=cox.path).job(3).attrs() == {"word": b"x" * 5000}


def leaves(tasks):
    return [leaf for task in tasks for leaf in leaves(task["children"]) or [task["name"]]]


def test_the_quadrature_is_steered_and_grows_under_its_peaks(cox, coxswain):  # noqa: F811
    cox("pool", "set", "local", "--cpus", 1)
    client = coxswain.Client(program=cox.path)
    job = client.submit(BUILD / "examples/quad", 1e-2, paused=True)
    until(lambda: job.offer()["state"] == "paused")
    job.set(tolerance=1e-5)
    job.set_attr("note", b"\xff\0")
    with pytest.raises(TimeoutError):
        job.attr("integral", wait=True, timeout=0.01)
    job.resume()
    assert float(job.attr("integral", wait=True, timeout=TIMEOUT)) == pytest.approx(EXACT, abs=1e-5)
    assert job.wait(TIMEOUT)["state"] == "done"
    assert re.fullmatch(r"integral \S+ from 23 tasks: .* tolerance 1e-05\n", job.output())
    assert float(job.attr("error")) < 1e-5
    assert job.attrs()["note"] == b"\xff\0"
    starts, ends = zip(
        *(map(float, name.split(" to ")) for name in leaves(job.tree())), strict=True
    )
    assert (0, *ends) == (*starts, 1), "the leaves tile the interval"
    assert ends[0] == 0.5 and sum(0.875 <= start < 0.9375 for start in starts) > 3
    assert leaves(client.job("1.2").tree()) == leaves(job.tree())[1:]


def test_the_mesh_is_refined_from_the_shell(cox):
    cox("pool", "set", "local", "--cpus", 1)
    assert cox("run", ROOT / "examples/refine.sh").stdout.startswith("area 0.666")
    assert float(cox("attr", "get", "--job", 1, "error").stdout) < 1e-3
    assert cox.show(1)["spawned"] > 2
