"""Programs are built against an installed copy, and run where it is missing."""

import re
import shutil
import subprocess
import sys

import pytest

import far
from harness import BUILD, ROOT

SOURCE = """
#include <cox.h>
#include <cox_ccs.h>
#include <stdio.h>
int main(void) { printf("%d\\n", cox_init()); cox_step(); cox_finish(); return 0; }
"""
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(user C Fortran)
find_package(cox 0.1 REQUIRED)
foreach(kind cox static)
  add_executable(with_${kind} prog.c)
  target_link_libraries(with_${kind} cox::${kind} cox::ccs)
endforeach()
add_executable(with_fortran prog.f90)
target_link_libraries(with_fortran cox::fortran)
"""


def shell(cox, script, **env):
    options = {"cwd": cox.dir, "env": cox.env | env, "capture_output": True, "text": True}
    done = subprocess.run(["sh", "-ec", script], check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def prefix(cox):
    """An installation that has been moved since."""
    subprocess.run([ROOT / "scripts/install.sh", BUILD / "cox", cox.root / "first"], check=True)
    cox.write("prog.c", SOURCE)
    return (cox.root / "first").rename(cox.root / "moved")


def test_the_library_needs_only_an_old_libc_and_shows_only_its_header(cox):
    library = BUILD / "lib/libcox.so"
    headers = shell(cox, f"objdump -p {library}")
    assert set(re.findall(r"NEEDED +(\S+)", headers)) == {"libc.so.6"}
    assert re.search(r"SONAME +libcox.so.1\n", headers)
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", headers)) <= 28
    code = re.sub(r"/\*.*?\*/|typedef[^;]*", "", (ROOT / "include/cox.h").read_text(), flags=re.S)
    for file in (f"-D {library}", f"-g {BUILD}/lib/libcox.a"):
        shown = re.findall(r"^\w+ \w (\S+)$", shell(cox, f"nm --defined-only {file}"), re.M)
        assert set(shown) == set(re.findall(r"\b(cox_\w+)\(", code))


@pytest.mark.slow
def test_pkg_config_cmake_and_python_find_an_installed_copy(cox, prefix):
    strict = "-Wall -Wextra -pedantic -Werror"
    cox.write("CMakeLists.txt", PROJECT)
    cox.write("prog.f90", "use cox\nprint '(i0)', cox_rank()\nend\n")
    script = f"""
        cc -std=c99 {strict} prog.c $(pkg-config --cflags --libs cox cox-ccs) -o c
        c++ -std=c++11 {strict} -x c++ prog.c $(pkg-config --cflags --libs cox-static) -o cxx
        cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH={prefix} >&2
        cmake --build build >&2
        for program in ./c ./cxx build/with_*; do $program; done
    """
    assert shell(cox, script, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig").split() == ["0"] * 5
    client = "import coxswain; print(coxswain.Client().submit('true').wait()['state'])"
    path = f"{prefix}/lib/coxswain/python"
    assert shell(cox, f'{sys.executable} -c "{client}"', PYTHONPATH=path) == "done\n"
    shutil.rmtree(prefix)
    assert shell(cox, "./cxx; build/with_static").split() == ["0", "0"]
    assert cox("run", "env", "./c").stdout == "1\n"


@pytest.mark.namespaces
def test_a_host_without_libcox_is_lent_it(cox, net, prefix):
    build = "cc prog.c $(pkg-config --cflags --libs cox) -o prog"
    shell(cox, build, PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    assert not net.add_host("node1").path(prefix).exists()
    far.join(net)
    there = ("run", "-w", "node1")
    assert cox(*there, "./prog").stdout == "1\n"
    assert cox(*there, "--in", "prog", "sh", "-c", "./prog").stdout == "1\n"
    python = (sys.executable, "-c", "import coxswain; print(coxswain.init())")
    assert cox(*there, *python).stdout == "True\n"

    lent = r"^(LD_LIBRARY_PATH|PYTHONPATH|COX_LIBRARY)="
    assert not re.search(lent, cox(*there, "env").stdout, re.M)
    assert not re.search(lent, cox("run", "-p", "local", "sh", "-c", "env").stdout, re.M)
