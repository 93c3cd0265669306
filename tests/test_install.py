"""An installed copy works by itself, away from the checkout."""

import shutil
import subprocess

import pytest

from harness import BUILD, ROOT


def install(prefix):
    subprocess.run([ROOT / "scripts/install.sh", BUILD / "cox", prefix], check=True)


@pytest.fixture
def prefix(cox):
    """Where the executable that the `cox` fixture now runs was installed."""
    path = cox.root / "my prefix"
    install(path)
    cox.path = str(path / "bin/cox")
    return path


def test_the_manual_completions_and_examples_are_installed(prefix):
    share = prefix / "share"
    assert ".TH " in (share / "man/man1/cox.1").read_text()
    for name in (
        "bash-completion/completions/cox",
        "zsh/site-functions/_cox",
        "fish/vendor_completions.d/cox.fish",
    ):
        assert "cox" in (share / name).read_text()
    for name in ("README.md", "LICENSE", "docs/api.md"):
        assert (share / "doc/coxswain" / name).read_bytes() == (ROOT / name).read_bytes()
    assert list((share / "doc/coxswain/examples").rglob("*.c"))


@pytest.mark.slow
def test_the_executable_alone_runs_the_demo(cox, prefix):
    shutil.rmtree(prefix / "share")
    done = cox("demo", timeout=300)
    assert "http://" in done.stdout + done.stderr
    assert any(job["resources"]["ranks"] > 1 for job in cox.json("jobs") if job["state"] == "done")


def test_installing_again_does_not_disturb_a_running_job(cox, prefix):
    job = cox.submit("sh", "-c", "until [ -e go ]; do sleep 0.05; done")
    cox.await_state(job, "running")
    install(prefix)
    cox.write("go", "")
    cox("wait", job)
    assert cox("run", "echo", "again").stdout == "again\n"
