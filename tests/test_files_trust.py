"""What a volunteer is sent, and may send back. tests/unit/test_collect.c has hosts that lie."""

from harness import until
from volunteer import Volunteer, add_pool


def test_a_volunteer_gets_little_and_reaches_less(cox):
    Volunteer(cox, "ann")(*add_pool(cox, "--cpus", 2), "--name", "ann")
    cox.await_host("ann", "up")
    there = ("-p", "home")
    env = {"SECRET": "s3cret", "WANTED": "yes"}
    for export, expected in (
        ((), set()),
        (("--export", "WANTED,SET=1"), {"WANTED=yes", "SET=1"}),
        (("--export", "ALL,WANTED"), {"WANTED=yes"}),
    ):
        lines = set(cox("run", *there, *export, "env", env=env).stdout.splitlines())
        assert lines & {"SECRET=s3cret", "WANTED=yes", "SET=1"} == expected
        assert f"COX_HOME={cox.home}" not in lines

    # Even on this very machine it runs in scratch, and only --out reaches the submit directory.
    cox.write("thesis.tex", "mine")
    script = """mkdir out; echo a >out/a; echo b >other; echo theirs >thesis.tex; chmod 6777 out/a
        ln -s ../thesis.tex out/link; ln -s /etc/passwd out/escape; pwd"""
    done = cox("run", *there, "--out", "out", "sh", "-c", script)
    assert "/scratch/" in done.stdout
    assert "the link 'out/escape' did not come back" in cox("why", "last").stdout
    assert sorted(path.name for path in cox.dir.glob("**/*")) == ["a", "out", "thesis.tex"]
    assert (cox.dir / "thesis.tex").read_text() == "mine"
    assert (cox.dir / "out/a").stat().st_mode & 0o7022 == 0
    assert cox("get", "last:other", "-").stdout == "b\n"
    assert cox("get", "last:out/a", "-").stdout == "a\n"
    cox("run", *there, "touch", "unasked")
    assert not (cox.dir / "unasked").exists()
    assert cox("ls", "--names", "last:").stdout == "unasked\n"

    # Nor does the probe pass it our environment.
    job = cox.submit(*there, "sleep", 600, env=env)
    cox.await_state(job, "running")
    shown = cox("shell", job, "env").stdout
    assert "COX_JOB=" in shown
    assert "s3cret" not in shown
    cox("cancel", job)

    cox("pool", "set", "home", "--max-return", "1M")
    for flood in ("yes", "head -c 2M /dev/zero >large", "touch $(seq 100)"):
        job = cox.submit(*there, "--wrap", flood)
        cox("wait", job, code=125)
        assert "over the limit of 1" in cox.show(job)["reason"]
        stored = (cox.home / f"jobs/{job}").glob("**/[!.]*")
        assert sum(path.stat().st_size for path in stored) <= 1 << 20
    until(lambda: not [*cox.root.glob("**/scratch/[0-9]*"), *cox.root.glob("**/spool/*")])
