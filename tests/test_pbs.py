"""PBS pools, on stand-ins for OpenPBS and Torque, and on Slurm's qsub wrapper."""

import shlex

import pytest

from harness import until
from pbs import Pbs
from slurm import Slurm

DIALECTS = ["pro", "torque"]
SHAPES = {"pro": "select=2:ncpus=2,place=scatter", "torque": "nodes=2:ppn=2"}
WHERE = ("sh", "-c", "echo $COX_HOST")


@pytest.mark.slow
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_pilot_waits_spans_nodes_and_is_deleted(cox, dialect):
    pbs = Pbs(cox, dialect)
    assert ("-l select=1:ncpus=1 " in pbs.add_pool("--dry-run").stdout) == (dialect == "pro")
    assert "Unknown queue nosuch" in pbs.add_pool("--", "-q", "nosuch", code=1).stderr
    cox("pool", "remove", "hpc")
    pbs.add_pool("--max-hosts", 2, "--", "-q", "workq", "-A", "wing tip")
    assert "12h" in cox("submit", "-p", "hpc", "-t", "13h", "true", code=1).stderr

    pbs.set(closed=True, mute=True)  # so that the pilot has to be found by its name
    job = cox.submit("-p", "hpc", "-N", 2, "-n", 4, "--each-rank", "sh", "-c", "echo; sleep 600")
    until(lambda: "Insufficient amount of resource" in cox("why", job).stdout, "PBS's reason")
    assert ("expects it to start" in cox("why", job).stdout) == (dialect == "pro")
    (qsub,) = pbs.calls("qsub")
    assert f"-q workq -A wing tip -l {SHAPES[dialect]}" in qsub

    pbs.set(closed=False, mute=False)
    until(lambda: cox("logs", job).stdout == "\n" * 4, "every rank to start")
    hosts = [host for host in cox.json("hosts") if host["pool"] == "hpc"]
    assert [host["cpus"] for host in hosts] == [2, 2]
    assert sorted((pbs.dir / "spawned").read_text().split()) == ["n1", "n2"]

    pbs("qdel", 1)
    cox("wait", job, code=None)
    shown = cox.show(job)
    assert (shown["state"], "PBS job 1.head" in shown["reason"]) == ("lost", True), shown["reason"]
    assert not pbs.unfinished()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_cox_run_inside_a_job_uses_its_nodes(cox, dialect):
    pbs = Pbs(cox, dialect)
    run = shlex.join([cox.path, "run", "-n", "4", *WHERE])
    cox.write("job.sh", f"cd $PBS_O_WORKDIR\n{run}\n")
    pbs("qsub", "-V", "-o", "out", "-l", SHAPES[dialect], "job.sh")
    until(lambda: not pbs.unfinished(), "the job to end")
    assert sorted((cox.dir / "out").read_text().split()) == ["n1", "n1", "n2", "n2"]
    assert pbs.jobs()[0]["status"] == 0


@pytest.mark.slow
def test_slurms_qsub_wrapper_serves_as_a_pbs(cox):
    slurm = Slurm(cox).up(2)
    cox("pool", "add", "hpc", "pbs", "--listen", "127.0.0.1:0", "--idle", "1s", env=slurm.env)
    assert len(set(cox("run", "-p", "hpc", "-N", 2, *WHERE).stdout.split())) == 2
    until(lambda: not slurm.jobs(), "the pilot to be given back")
    assert [job["nodes"] for job in slurm.jobs(ended=True)] == ["2"]
