"""--scratch, --in, --out and --archive."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import until


def in_scratch(cox, *args, script, **options):
    return cox("run", "--scratch", *args, "sh", "-c", script, **options)


def files(cox):
    paths = (path for path in cox.dir.rglob("*") if not path.is_dir())
    return {str(path.relative_to(cox.dir)): path.read_text() for path in paths}


def kept_directory(cox, failure):
    """The scratch directory that an error names, moved to where it goes with the test."""
    path = re.search("kept in '(.*?)'", failure.stderr)[1]
    subprocess.run(["mv", path, cox.root / "kept"], check=True)
    Path(f"{path}.staged").unlink()
    return cox.root / "kept"


def test_inputs_and_the_program_go_in(cox):
    cox.write("bin/solve", "#!/bin/sh\npwd; cat mesh/a/cells mesh/far table; ls\n", 0o755)
    cox.write("mesh/a/cells", "cells\n")
    cox.write("unasked", "far\n")
    (cox.dir / "mesh/far").symlink_to("../unasked")
    (cox.root / "table").write_text("table\n")
    before = files(cox)
    inputs = ("--in", "mesh/", "--in", "../table")
    where, *seen = cox("run", "--scratch", *inputs, "bin/solve").stdout.split()
    assert seen[:3] == ["cells", "far", "table"]
    assert "unasked" not in seen
    assert not list(Path(where).parent.glob(Path(where).name + "*"))
    assert files(cox) == before


def test_a_binary_is_staged(cox):
    cox.write("bin/echo", Path("/bin/echo").read_bytes(), 0o755)
    assert cox("run", "--scratch", "./bin/echo", "hello").stdout == "hello\n"


@pytest.fixture(params=["/tmp", "/dev/shm"])
def either_disk(request, cox):
    """Results are moved to scratch's own file system, and copied to another."""
    usual = cox.dir
    with tempfile.TemporaryDirectory(dir=request.param) as name:
        cox.dir = Path(name)
        yield
    cox.dir = usual


@pytest.mark.usefixtures("either_disk")
def test_what_is_new_or_changed_comes_back(cox):
    cox.write("same", "old")
    cox.write("changed", "old")
    script = (
        f"printf new > changed; printf edited > {cox.dir}/same; mkdir -p a/b empty;"
        'printf made > a/b/tool; chmod 750 a/b/tool; ln -s "$PWD/changed" link; mkfifo pipe'
    )
    in_scratch(cox, "--in", "same", "--in", "changed", script=script)
    assert files(cox) == {"same": "edited", "changed": "new", "a/b/tool": "made", "link": "new"}
    assert (cox.dir / "a/b/tool").stat().st_mode & 0o777 == 0o750
    assert (cox.dir / "empty").is_dir()


def test_only_the_out_files_come_back_even_from_a_failure(cox):
    script = "mkdir -p out x/y; touch a.dat a.tmp out/.b x/y/c.vtk x/y/d.dat; exit 3"
    in_scratch(cox, "--out", "*.dat", "--out", "out", "--out", "**/*.vtk", script=script, code=3)
    assert sorted(files(cox)) == ["a.dat", "out/.b", "x/y/c.vtk"]


def test_a_mistyped_out_loses_nothing(cox):
    outputs = ("--out", "reslt", "--out", "log")
    failure = in_scratch(cox, *outputs, script="echo 42 > result; touch log", code=125)
    assert "--out 'reslt' matches no file" in failure.stderr
    assert (kept_directory(cox, failure) / "result").read_text() == "42\n"
    assert files(cox) == {"log": ""}


def test_results_never_go_through_a_link_to_outside(cox):
    outside = cox.root / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    (cox.dir / "dir").symlink_to(outside)
    (cox.dir / "file").symlink_to(outside / "file")
    failure = in_scratch(cox, script="mkdir dir; echo 1 > dir/file; echo 2 > file", code=125)
    assert "symbolic link" in failure.stderr
    assert (kept_directory(cox, failure) / "dir/file").read_text() == "1\n"
    assert (outside / "file").read_text() == "mine"
    assert (cox.dir / "file").read_text() == "2\n"


def test_two_inputs_with_one_name_are_refused(cox):
    cox.write("data", "")
    (cox.root / "data").touch()
    failure = in_scratch(cox, "--in", "data", "--in", "../data", script="true", code=125)
    assert "would both be 'data'" in failure.stderr


def test_tasks_of_a_sweep_keep_each_others_results(cox):
    cox.write("cases.csv", "case\na\nb\nc\n")
    for case in "abc":
        cox.write(f"in/{case}", case)
    staging = ("--sweep", "cases.csv", "--scratch", "--in", "in/{case}", "--out", "result.dat")
    job = cox.submit(*staging, "sh", "-c", "cat in/* > result.dat")
    cox("wait", job)
    results = {text: name for name, text in files(cox).items() if name.startswith("result")}
    assert sorted(results) == ["a", "b", "c"]
    for task, case in enumerate("abc", 1):
        if results[case] != "result.dat":
            assert results[case] == f"result.task{task}.dat"
            assert results[case] in cox.show(f"{job}.{task}")["reason"]
    cox("archive", job, "all.tar.zst")
    listed = subprocess.check_output(["tar", "-tf", "all.tar.zst"], cwd=cox.dir, text=True)
    assert listed.count("/work/result") == 3
    assert ".claims" not in listed


def test_the_probe_follows_a_task_into_scratch_and_back(cox):
    script = "echo early > result; until [ -e stop ]; do sleep 0.05; done"
    job = cox.submit("--scratch", "sh", "-c", script)
    until(lambda: cox("get", f"{job}:result", "-", code=None).stdout == "early\n")
    assert not files(cox)
    cox("put", "-", f"{job}:stop")
    cox("wait", job)
    assert cox("get", f"{job}:result", "-").stdout == "early\n"


@pytest.mark.parametrize("where", [[], ["--scratch"]], ids=["in place", "scratch"])
def test_archive_keeps_the_results_as_they_were(cox, where):
    script = "echo 42 > result; touch junk"
    cox("run", *where, "--archive", "--out", "result", "sh", "-c", script)
    os.unlink(cox.dir / "result")
    cox("archive", "1")
    unpack = "tar -xf job-1.tar.zst && tar -xvf job-1/0.tar.zst"
    listed = subprocess.check_output(unpack, shell=True, cwd=cox.dir, text=True)
    assert listed.split() == ["task-0", "task-0/result"]
    assert (cox.dir / "task-0/result").read_text() == "42\n"
