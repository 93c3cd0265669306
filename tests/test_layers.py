"""The layer check of `./dev lint`, on small source trees."""

import subprocess
import sys

import pytest

from harness import ROOT


@pytest.fixture
def check(tmp_path):
    """Check a tree of these files, and return the complaints."""

    def run(files):
        for name, text in files.items():
            path = tmp_path / "src" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        argv = [sys.executable, ROOT / "scripts/check_layers.py", "src"]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stderr) == (1 if done.stdout else 0, "")
        return done.stdout

    return run


def test_includes_may_point_up(check):
    assert not check(
        {
            "main.c": '#include "cli/cli.h"\n#include "server/server.h"\n',
            "server/api/a.c": '#include "server/server.h"\n#include "store/store.h"\n',
            "link/a.c": '#include "model/spec.h"\n#include <sched.h>\n#include <sys/un.h>\n',
            "pmix/a.c": '#include "keeper/pmix_message.h"\n',
        }
    )


@pytest.mark.parametrize(
    ("layer", "include", "target"),
    [
        ("base", '"model/spec.h"', "model"),
        ("sched", '"link/conn.h"', "link"),
        ("store", '"server/server.h"', "server"),
        ("cli", '"server/server.h"', "server"),
        ("agent", "<keeper/keeper.h>", "keeper"),
        ("cli", '"../server/server.h"', "server"),
        ("keeper", '"pmix/server.h"', "pmix"),
        ("pmix", '"agent/agent.h"', "agent"),
    ],
)
def test_an_include_that_points_down_or_across_is_named(check, layer, include, target):
    found = check({f"{layer}/a.h": f"\n#include {include}\n", "server/server.h": ""})
    assert found.startswith(f"src/{layer}/a.h:2: {layer} may not include {target} ")


def test_a_new_directory_must_be_given_a_place(check):
    assert "'extra' has no place" in check({"extra/a.c": ""})


@pytest.mark.parametrize("call", ["fopen", "printf", "getenv", "cox_wall_us", "cox_file_read"])
def test_only_the_pure_layers_are_kept_from_io_and_clocks(check, call):
    text = f"/* two\n   lines */\nint x = {call}(0);\n"
    assert check({"sched/a.c": text, "link/a.c": text}) == (
        f"src/sched/a.c:3: sched does no I/O and has no clock, but calls {call}\n"
    )


def test_what_only_looks_like_io_is_allowed(check):
    text = '/* open(x) */ f(\'"\', "read(x)"); snprintf(b); ops->read(x); parse_time(x);\n'
    assert not check({"model/a.c": text})
