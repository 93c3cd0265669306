"""A Slurm that refuses, hangs, or answers too late: no pilot is leaked, nor other job touched."""

import os
import signal

import pytest

from harness import until
from slurm import Slurm

LATER = ("--", "--begin", "now+1hour")


def why(cox, job, text):
    return until(
        lambda: text in (said := cox("why", job).stdout) and said, f"`cox why` to say {text}"
    )


def test_a_queued_pilot_is_explained_and_outlasts_failed_queries(cox, slurm):
    slurm.up(2, 1)
    theirs = slurm(
        "sbatch", "--parsable", "--hold", "-J", "cox-00000000000", "--wrap", "true"
    ).strip()
    slurm.wrap("squeue", f'date +%s.%N >>{cox.dir}/queries; . {cox.dir}/mood; exec $REAL "$@"')
    mood = cox.write("mood", "")
    slurm.add_pool("--poll", "1s", "--idle", "0", *LATER)
    cox.submit("-p", "hpc", "--array", "1-2", "true")
    assert "Slurm expects it to start in 59m" in why(cox, 1, "queued (BeginTime)")
    until(lambda: [pilot["state"] for pilot in cox.json("pilots")] == ["waiting"] * 2, "two pilots")

    mood.write_text("echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2; exit 1")
    why(cox, 1, "Unable to contact slurm controller")
    mood.write_text("echo Down for maintenance; exit 0")
    why(cox, 1, "Down for maintenance")
    mood.write_text("")
    why(cox, 1, "expects it to start")
    assert len(slurm.jobs(ended=True)) == 3
    times = [float(line) for line in cox.await_file("queries").split()]
    assert times[-1] - times[0] > 0.9 * (
        len(times) - 1
    )  # one for both, and no more than one a second

    cox("cancel", 1)
    until(lambda: not cox.json("pilots"), "the pilots to be given back")
    assert [job["id"] for job in slurm.jobs()] == [theirs]

    cox.submit("-p", "hpc", "true")
    why(cox, 2, "BeginTime")
    mood.write_text(f"echo >{cox.dir}/hung; : >{cox.dir}/mood; exec sleep 600")
    cox.await_file("hung")
    cox("run", "true")
    assert "confirmed" not in cox("pool", "remove", "hpc").stderr
    assert [job["id"] for job in slurm.jobs()] == [theirs]
    assert not (cox.home / "pilots/hpc").exists()


def test_a_submit_with_no_answer_is_found_again(cox, slurm):
    slurm.up(1, 1).wrap("sbatch", f'$REAL "$@"; echo >{cox.dir}/submitted; exec sleep 600')
    slurm.add_pool("--poll", "1s", *LATER)
    cox.submit("-p", "hpc", "true")
    cox.await_file("submitted")
    os.kill(cox.server_pid(), signal.SIGKILL)
    why(cox, 1, "Slurm job 1, which is queued")

    timed_out = "echo 'sbatch: error: Socket timed out on send/recv operation' >&2; exit 1"
    slurm.wrap("sbatch", f'$REAL "$@" >/dev/null; {timed_out}')
    slurm("scancel", 1)
    why(cox, 1, "Slurm job 2, which is queued")
    assert len(slurm.jobs(ended=True)) == 2

    # This one takes effect only when a query has failed to find it.
    slurm.wrap("sbatch", f'cp -r "$PWD" {cox.dir}/late; echo "$@" >{cox.dir}/words; {timed_out}')
    slurm("scancel", 2)
    until(
        lambda: "not submitted" in cox("pilots", "--all").stdout and not cox.json("pilots"),
        "it to be given up",
    )
    cox("hold", 1)
    slurm("sbatch", *cox.await_file("words").split()[:-1], cox.dir / "late/job")
    until(lambda: not slurm.jobs(), "the stray to be cancelled")
    assert [job["state"] for job in slurm.jobs(ended=True)] == ["CANCELLED"] * 3


def test_an_id_from_one_cluster_cancels_nothing_on_another(cox, slurm):
    other = Slurm(cox, "other").up(1, 1)
    other("sbatch", "--hold", "--wrap", "true")
    slurm.up(1, 1).add_pool(*LATER)
    cox.submit("-p", "hpc", "true")
    why(cox, 1, "Slurm job 1, which is queued (BeginTime)")
    cox("pool", "set", "hpc", "--idle", "1m", env=other.env)
    cox("pool", "remove", "hpc", "--force")
    assert (other.jobs(ended=True)[0]["id"], other.jobs(ended=True)[0]["state"]) == ("1", "PENDING")


@pytest.mark.slow
def test_refusals_back_off_and_failed_pilots_stop_the_pool(cox, slurm):
    slurm.up(1, 1).wrap("sbatch", f'date +%s >>{cox.dir}/asked; exec $REAL "$@"')
    assert "no node in the partition 'nowhere'" in slurm.add_pool("--", "-p", "nowhere").stderr
    cox.submit("-p", "hpc", "true")
    assert "asked again in" in why(cox, 1, "invalid partition specified: nowhere")
    until(lambda: len(cox.await_file("asked").split()) > 1, "a second try")
    first, second = map(int, cox.await_file("asked").split()[:2])
    assert second - first >= 4

    until(
        lambda: cox("pool", "set", "hpc", "--dir", "/proc/no", code=None).returncode == 0, "--dir"
    )
    why(cox, 1, "cannot be submitted: cannot create the directory '/proc/no'")
    until(lambda: cox("pool", "set", "hpc", "--dir", "auto", code=None).returncode == 0, "--dir")

    cox("pool", "set", "hpc", "--scratch", "/proc/none", "--", "-p", "debug")
    assert "/proc/none" in why(cox, 1, "3 in a row have failed")
    assert cox("pilots", "--log").stdout.count("/proc/none") == 3
    assert cox.json("pool", "list")[1]["trouble"]
    cox("doctor", "hpc", code=1)
    cox("server", "stop")
    why(cox, 1, "3 in a row have failed")
    assert len(slurm.jobs(ended=True)) == 3

    cox("pool", "set", "hpc", "--scratch", "auto", "--")
    assert cox.json("pool", "list")[1]["batch"]["options"] == []
    cox("wait", 1)


def test_a_pool_that_could_not_work_is_named(cox):
    def refusal(*words, **options):
        return cox("pool", "add", "hpc", *words, code=1, **options).stderr

    assert "cannot have sbatch's --job-name" in refusal("slurm", "--", "-J", "mine")
    assert "'job.sh' is not an option" in refusal("slurm", "--", "-t", 5, "job.sh")
    assert "--account needs a value" in refusal("slurm", "--", "-t", 5, "-A")
    assert "--max-hosts is 2" in refusal("slurm", "--max-hosts", 2, "--", "-N", 3)
    assert "max-hosts must be" in refusal("slurm", "--max-hosts", 0)
    assert "idle must be a time" in refusal("slurm", "--idle", "soon")
    assert "no setting 'options'" in refusal("volunteer", "--", "-p", "long")
    assert "no dry run" in refusal("volunteer", "--dry-run")
    assert "no sinfo on the PATH '/nowhere'" in refusal(
        "slurm", "--listen", "127.0.0.1:0", env={"PATH": "/nowhere"}
    )
