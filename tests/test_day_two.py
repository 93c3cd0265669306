"""A long MPI run on Slurm, watched from a laptop that goes to sleep."""

import json
import os
import re
import shutil
import signal

import pytest

from cluster import Cluster
from harness import BUILD, until
from portal import Caller


@pytest.mark.slow
@pytest.mark.namespaces
def test_an_mpi_run_on_slurm_from_a_laptop_that_sleeps(cox, net):
    cluster = Cluster(net)
    cluster.occupy()
    cluster.add_pool("--max-hosts", 2, "--idle", "1s", "--", "-p", "debug", "-t", "3-00:00:00")
    shutil.copy(BUILD / "tests/mpi-solver", cox.dir / "solver")
    cox.write("wing.cfg", "1\n")
    options = "-p hpc -J wing -N 2 -n 4 -t 70:00:00 --in wing.cfg"
    job = cox.submit(*options.split(), "./solver", "wing.cfg")

    told = until(lambda: "Resources" in (text := cox("why", job).stdout) and text, "Slurm's reason")
    assert "queued" in told
    until(lambda: "expects it to start in 1h" in cox("why", job).stdout, "its estimate")
    assert re.match(r"http://127\.0\.0\.1:\d+/#token=", cox("web", "--print").stdout)
    assert cluster.pilots() == ["PENDING"]

    cluster.vacate()
    cox.await_state(job, "running")
    assert len(cox.show(job)["hosts"]) == 2
    plot = cox.start("plot", f"{job}:residual.log", "--x", 1, "--y", 4, "--log", "-f", "--json")
    points = []

    def follow(count):
        while len(points) < count:
            update = json.loads(plot.stdout.readline())
            points[:] = ([] if update["reset"] else points) + update["points"]
        assert [step for step, _ in points] == list(range(1, len(points) + 1))
        assert all(abs(residual * step - 1) < 1e-4 for step, residual in points)

    def steps_on_the_cluster():
        (log,) = cluster.files("scratch/*/residual.log")
        return len(log.read_text().splitlines()) - 3

    with plot:
        try:
            follow(5)
            # The lid closes: nothing here runs, and the cluster's packets vanish.
            server = cox.server_pid()
            cluster.login.cut()
            os.kill(server, signal.SIGSTOP)
            try:
                (log,) = cluster.login.path(cox.root).glob("cox-*/h-*/agent.log")
                until(lambda: "the server has gone" in log.read_text(), "the relay to notice")
                missed = steps_on_the_cluster()
                until(lambda: steps_on_the_cluster() > missed + 5, "the solver to go on")
            finally:
                cluster.login.restore()
                os.kill(server, signal.SIGCONT)
            follow(missed + 10)
        finally:
            plot.kill()

    shown = cox("show", job).stdout
    assert re.search(r"2d21h left.*last grew", shown, re.DOTALL), shown
    listing = cox("ls", f"{job}:").stdout
    assert {"residual.log", "slice_0004.vtk", "wing.cfg"} <= set(listing.split())
    cox("get", f"{job}:slice_0004.vtk")
    assert (cox.dir / "slice_0004.vtk").read_text() == "a slice\n"
    supervisor = Caller(cox.connect().path, cox("share", job).stdout.strip().split("#link=")[1])
    assert supervisor("GET", f"/jobs/{job}/logs").startswith(b"step 1\n")
    supervisor("POST", f"/jobs/{job}/cancel", status=403)
    assert cox.json("share", job, "--list")[0]["expires_at"]
    cox.write("wing.cfg", "0\n")
    cox("put", "wing.cfg", f"{job}:wing.cfg")
    cox("signal", job, "USR1")
    cox("wait", job)

    rows = [line.split() for line in (cox.dir / "residual.log").read_text().splitlines()[2:-1]]
    steps = list(range(1, len(rows) + 1))
    assert [row[:2] for row in rows] == [[str(step), "4"] for step in steps]
    assert rows[-1][2] == "0"
    assert cox("logs", job).stdout.splitlines() == [f"step {step}" for step in steps]
    cluster.await_no_pilots()
    cox("pool", "remove", "hpc")
    assert not list(cluster.login.path().glob(".cox-*"))
