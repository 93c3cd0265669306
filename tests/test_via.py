"""Batch pools behind ssh: what happens on the cluster while the server cannot reach it."""

import contextlib
import json
import os
import re
import shutil
import signal
import stat
from pathlib import Path

import pytest

from cluster import Cluster
from harness import BUILD, until
from htcondor import HTCondor
from pbs import Pbs

pytestmark = [pytest.mark.namespaces, pytest.mark.slow]

PUBLIC = ("cmdline", "environ")


def await_left(cox, job):
    until(lambda: "may sleep" in cox("why", job).stdout, f"job {job} to be left on the cluster")


def install(lab, engine, config=None):
    """Put an engine's commands on node1, and return the options that reach them."""
    for command in (engine.dir / "bin").iterdir():
        (lab.dir / "bin" / command.name).symlink_to(command)
    return ("--via", "node1", "--ssh-config", config or lab.ssh_config, "--listen", "127.0.0.1")


def test_pilots_start_work_and_end_while_the_link_is_cut(cox, net):
    cluster = Cluster(net, nodes=3)
    cluster.occupy(3)
    cluster.add_pool("--idle", "1s", "--linger", "1s", "--", "-t", "10")
    shutil.copy(BUILD / "tests/mpi-actor-mpich", cox.dir / "actor")
    cox.write("input", "given\n")
    cox.write(
        "mpi.sh", "#!/bin/sh\nmpirun ./actor | sort\nsrun -n 1 cat input\necho made >result\n"
    )
    cox.write("point.sh", "#!/bin/sh\necho $COX_TASK | tee -a /home/user/ran >point.$COX_TASK\n")
    mpi = cox.submit("-p", "hpc", "-N", 2, "-n", 4, "--in", "actor", "--in", "input", "mpi.sh")
    await_left(cox, mpi)
    sweep = cox.submit("-p", "hpc", "--array", "1-12%1", "point.sh")
    await_left(cox, sweep)
    assert {cox.show(job)["state"] for job in (mpi, sweep)} == {"queued"}
    assert {host["state"] for host in cox.json("hosts") if host["pool"] == "hpc"} == {"down"}
    assert cluster.pilots() == ["PENDING", "PENDING"]

    (top,) = cluster.login.path().glob(".cox-relay-*")
    assert stat.S_IMODE(top.stat().st_mode) == 0o700

    cluster.unplug()
    assert "may have started" in cox("why", mpi).stdout
    cox("server", "stop")
    cluster.vacate()
    cluster.await_no_pilots()
    until(lambda: not cluster.files("pilots/exe-*"), "the relay to clear up")
    until(lambda: not cluster.login.processes(), "the relay to end")

    cluster.plug_in()
    cox("wait", mpi, sweep)
    ranks = [f"rank {rank} of 4 app 0 sum 6 near 2" for rank in range(4)]
    assert cox("logs", mpi).stdout.splitlines() == [*ranks, "given"]
    assert (cox.dir / "result").read_text() == "made\n"
    points = [f"{point}\n" for point in range(1, 13)]
    assert [(cox.dir / f"point.{point.strip()}").read_text() for point in points] == points
    assert cluster.login.path("ran").read_text() == "".join(points)
    until(lambda: all(host["pool"] != "hpc" for host in cox.json("hosts")), "its hosts to go")
    assert [(pilot["state"], pilot["failed"]) for pilot in cox.json("pilots", "--all")] == [
        ("ended", False)
    ] * 2
    until(lambda: not cluster.files("books/*") + cluster.files("scratch/[0-9]*"), "a tidy cluster")

    # A task that loses one of its hosts meanwhile does not hold its pilot, and is retried.
    script = "echo $COX_ATTEMPT; test $COX_ATTEMPT = 2 || exec sleep 600"
    job = cox.submit("-p", "hpc", "-N", 2, "--retries", 1, "--each-rank", "sh", "-c", script)
    until(lambda: cox("logs", job).stdout == "1\n1\n", "both ranks to start")
    cluster.unplug()
    (sleeper,) = (
        pid
        for pid in cluster.processes_named("sleep")
        if b"COX_RANK=1\0" in Path(f"/proc/{pid}/environ").read_bytes()
    )
    keeper = int(Path(f"/proc/{sleeper}/stat").read_text().split()[3])
    os.kill(keeper, signal.SIGKILL)
    cluster.await_no_pilots()
    cluster.plug_in()
    cox("wait", job)
    assert cox("logs", job).stdout == "1\n1\n2\n2\n"
    assert re.search(r"lost.*on hpc-3\.1", cox("events", job).stdout)


def test_a_cancel_while_away_says_what_it_could_not_do(cox, net):
    cluster = Cluster(net, nodes=1, cpus=3)
    cluster.occupy(1)
    cluster.add_pool("--max-hosts", 1, "--", "-t", "10", "-c", "3")
    never, brief, endless, doomed = (
        cox.submit("-p", "hpc", "--wrap", f"echo {name} | tee -a /home/user/ran; {rest}")
        for name, rest in (
            ("never", ""),
            ("brief", ""),
            ("endless", "sleep 600"),
            ("doomed", "sleep 600"),
        )
    )
    await_left(cox, never)
    cox("cancel", never)
    assert cox.show(never)["state"] == "cancelled"
    for job in (brief, endless, doomed):
        await_left(cox, job)

    cluster.unplug()
    assert "not cancelled yet: it may start" in cox("cancel", "--no-wait", brief, endless).stderr
    assert cox.show(endless)["state"] == "queued"
    cluster.vacate()
    ran = cluster.login.path("ran")
    until(lambda: ran.exists() and len(ran.read_text().split()) == 3, "the tasks to start")
    until(lambda: len(cluster.processes_named("sleep")) == 2, "the brief one to end")
    cluster.plug_in()
    assert cox.await_state(endless, "cancelled")
    assert cox.await_state(brief, "done")
    assert cox("logs", endless).stdout == "endless\n"

    # The next relay knows what this one handed over, and the task does not notice.
    cox.await_state(doomed, "running")
    (relay,) = cluster.relays()
    os.kill(relay, signal.SIGKILL)
    until(lambda: cluster.relays() not in ([], [relay]), "another relay")
    assert cox("run", "-p", "hpc", "echo", "again").stdout == "again\n"

    (ticket,) = (json.loads(path.read_text()) for path in cluster.files("pilots/*/ticket"))
    settings = cluster.login.path(cox.root).glob("cox-*/*/settings.json")
    keys = [ticket["key"], *(json.loads(path.read_text())["key"] for path in settings)]
    assert len(keys) == 3
    public = cluster("scontrol", "show", "job") + json.dumps(cluster.pool())
    for pid in cluster.login.processes():
        with contextlib.suppress(OSError):
            public += "".join(Path(f"/proc/{pid}/{part}").read_text() for part in PUBLIC)
    assert not [key for key in keys if key in public]

    cluster.unplug()
    cluster("scancel", "--me")
    cluster.await_no_pilots()
    cluster.plug_in()
    reason = cox.await_state(doomed, "lost")["reason"]
    assert re.search(r"its pilot, Slurm job \d+, was cancel", reason)
    assert cox("logs", doomed).stdout == "doomed\n"
    assert sorted(ran.read_text().split()) == ["brief", "doomed", "endless"]


def test_no_task_is_lost_or_run_twice_when_links_relays_and_pilots_go(cox, net):
    cluster = Cluster(net, nodes=1, cpus=1)
    home = cluster.login.path()
    wait = "echo >>~/asked; until [ -e ~/answer ]; do sleep 0.1; done"
    (home / "sbatch").write_text(f'#!/bin/sh\n{wait}\nexec /usr/bin/sbatch "$@"\n')
    (home / "sbatch").chmod(0o755)
    with (home / ".bashrc").open("a") as file:
        file.write("PATH=$HOME:$PATH\n")
    cluster.add_pool("--max-hosts", 1, "--idle", "1s", "--linger", "1s", "--", "-t", "10")
    work = "cd /home/user; echo $COX_TASK >>ran; until [ -e go ]; do sleep 0.1; done; echo ended"
    job = cox.submit("-p", "hpc", "--array", "1-2", "--wrap", work)
    until((home / "asked").exists, "sbatch to be run")
    cluster.unplug()
    cluster.login.start_sshd()
    until(lambda: cluster.lock_holders("errand.lock")[1:], "a query to wait for the submit")
    (home / "answer").touch()
    until((home / "ran").exists, "the first task to start")
    assert (home / "asked").read_text() == "\n"

    cluster.unplug()
    os.kill(cluster.relays()[0], signal.SIGKILL)
    (home / "go").touch()
    cluster.await_no_pilots()
    cluster.plug_in()
    cox("wait", job)
    assert cox("logs", job).stdout == "ended\n" * 2
    assert (home / "ran").read_text() == "1\n2\n"

    # One that is left for a queued pilot takes a host that comes free sooner.
    cox("pool", "set", "hpc", "--max-hosts", 2)
    first = cox.submit("-p", "hpc", "--wrap", "until [ -e /home/user/on ]; do sleep 0.2; done")
    (host,) = cox.await_state(first, "running")["hosts"]
    second = cox.submit("-p", "hpc", "--wrap", "echo $COX_HOST >>/home/user/ran")
    await_left(cox, second)
    (home / "on").touch()
    cox("wait", first, second)
    assert (home / "ran").read_text() == f"1\n2\n{host}\n"
    cluster.await_no_pilots()

    # With its server gone for good, the relay stays only while a pilot may still start.
    cluster.occupy(1)
    third = cox.submit("-p", "hpc", "true")
    await_left(cox, third)
    cluster.unplug()
    (relay,) = cluster.relays()
    log = Path(f"/proc/{relay}/fd/2")
    until(lambda: "stays" in log.read_text(), "the relay to think of leaving")
    cluster("scancel", "--me", "-t", "PENDING")
    until(lambda: not cluster.relays(), "the relay to end")
    cluster.vacate()
    cluster.plug_in()
    cox("wait", third)


def test_results_outlast_a_slot_of_htcondor_that_shares_no_disk(cox, lab):
    lab.up(1)
    condor = HTCondor(cox).up(1, hide=True)
    hidden = cox.dir / "login"
    lab.home("node1").rename(hidden)
    lab.home("node1").symlink_to(hidden)
    where = install(lab, condor)
    terms = ("--max-hosts", 1, "--idle", "1s", "--", "hold=true")
    cox("pool", "add", "grid", "htcondor", *where, *terms)
    cox.write("form", "point N\n")
    cox.write("point.sh", '#!/bin/sh\nmkdir d\nsed "s/N/$COX_TASK/" form | tee "d/$COX_TASK"\n')
    options = ("--array", "1-3", "--in", "form", "--lost-after", "2s")  # our absence is not its
    job = cox.submit("-p", "grid", *options, "point.sh")
    await_left(cox, job)
    until(condor.jobs, "the pilot to be submitted")

    lab.sshd.stop()
    cox.write("form", "changed meanwhile\n")
    condor("condor_release", "-all")
    until(lambda: not condor.jobs(), "the pilot to come and go")
    assert lab.start_sshd()
    cox("pool", "set", "grid")
    cox("wait", job)
    for point in (1, 2, 3):
        assert (cox.dir / f"d/{point}").read_text() == f"point {point}\n"
        assert cox("logs", f"{job}.{point}").stdout == f"point {point}\n"
    assert sorted(path.name for path in cox.dir.iterdir()) == ["d", "form", "login", "point.sh"]
    assert (cox.dir / "form").read_text() == "changed meanwhile\n"


def test_pbs_by_one_shared_connection_on_a_disk_that_we_share(cox, lab):
    lab.up(1).ssh("node1", "true", warm=True)
    cox("pool", "add", "hpc", "pbs", *install(lab, Pbs(cox, "pro"), lab.ssh_config_warm))
    assert cox("run", "-p", "hpc", "-N", 2, "pwd").stdout == f"{cox.dir}\n" * 2
    talk = "if [ $COX_RANK = 1 ]; then cox send 0 relayed; else cox recv; fi"
    assert cox("run", "-p", "hpc", "-N", 2, "sh", "-c", talk).stdout == "relayed"
    assert lab.sshd.logins() == 1


def test_mistakes_are_named(cox, lab):
    lab.up(1)
    for command in ("sinfo", "scontrol", "squeue", "sbatch"):
        cox.write(f"../lab/bin/{command}", "#!/bin/sh\necho load the module >&2; exit 1\n", 0o755)

    def add(*options, login="node1", **more):
        where = ("--via", login, "--ssh-config", lab.ssh_config, "--listen", "127.0.0.1")
        done = cox("pool", "add", "hpc", *options[:1], *where, *options[1:], code=None, **more)
        cox("pool", "remove", "hpc", code=None)
        return done.returncode, done.stdout + done.stderr

    for args, more, words in (
        (["slurm"], {"login": "-oProxyCommand=x"}, "cannot be the name of a host"),
        (["slurm"], {"login": "nowhere"}, "cannot use nowhere: .*no such test host"),
        (["slurm", "--scratch", "/proc/x"], {}, "cannot use node1: .*/proc/x.*--scratch"),
        (["slurm", "--dir", "/x"], {}, "with --via has no setting 'dir'"),
        (["slurm"], {}, "Slurm does not answer: .*load the module"),
        (["ssh"], {}, "via"),
    ):
        code, said = add(*args, **more)
        assert code and re.search(words, said, re.DOTALL), said
    assert "sbatch" in add("slurm", "--dry-run", "--", "-p", "long")[1]
    assert not list(lab.home("node1").iterdir())
