"""Which hosts a job gets, and why it waits, on hosts behind a real sshd."""

from collections import Counter

from harness import until
from volunteer import Volunteer, add_pool

WHERE = ["sh", "-c", "echo $COX_RANK $COX_HOST"]
GATED = ["sh", "-c", "until [ -e go$COX_JOB -o -e go$COX_JOB.$COX_TASK ]; do sleep 0.02; done"]


def layout(cox, *options):
    """The number of each rank's host, by rank."""
    lines = sorted(line.split() for line in cox("run", *options, *WHERE).stdout.splitlines())
    assert [int(rank) for rank, _ in lines] == list(range(len(lines)))
    return "".join(host[4:] if host.startswith("node") else "L" for _, host in lines)


def occupy(cox, *options):
    job = cox.submit(*options, *GATED)
    cox.await_state(job, "running")
    return job


def let_go(cox, job):
    cox.write(f"go{job}", "")
    cox("wait", job)


def tasks(cox, job):
    return cox.json("show", job, "--tasks")


def why(cox, job):
    return cox.json("why", job)["reason"]


def test_ranks_go_to_the_hosts_that_are_asked_for(cox, lab):
    cox("pool", "set", "local", "--cpus", 2)
    lab.up(4).add_pool(cpus=2)
    cox("hosts", "label", "node[1,3]", "switch=s1")
    cox("hosts", "label", "node[2,4]", "switch=s2")
    cox("hosts", "label", "node4", "ssd")
    for options, expected in [
        ("-n2", "LL"),
        ("-N1", "L"),
        ("-p lab", "1"),
        ("-N2 -n3 -x node1", "224"),
        ("-N3 -x node4", "123"),
        ("-N5", "L1234"),
        ("-p lab -n4 -C switch=s1", "1133"),
        ("-p lab -N2-8 -n5", "11234"),
        ("-n3 --ntasks-per-node 1 -w node[2-4]", "234"),
        ("-w node3,node2", "32"),
        ("-w node2,localhost -n4", "22LL"),
        ("-w node3 -N2", "31"),
        ("-C ssd", "4"),
        ("-p lab -C !ssd&switch!=s1 -n2", "22"),
        ("-w node[1-2] -n7 --oversubscribe", "1111222"),
    ]:
        assert layout(cox, *options.split()) == expected, options
    shown = cox.show("last")
    assert (shown["queue"], shown["hosts"]) == ("lab", ["node1", "node2"])
    assert shown["parts"][1] == {"host": "node2", "first_rank": 4, "ranks": 3}
    assert "node[1-2]" in cox("show", "last").stdout
    assert "node[1-2]" in cox("jobs").stdout


def test_what_no_hosts_could_run_is_refused_with_the_cause(cox, lab):
    cox("pool", "set", "local", "--cpus", 2)
    lab.up(2).add_pool("--mem", "1G", "--gpus", 1, cpus=2)
    for options, cause in [
        ("-n3", "add -p lab"),
        ("-p lab -n5", "5 ranks do not fit on the 2 hosts: the job needs 3 CPUs on a host"),
        ("-p lab -c3", "needs 3 CPUs, and node1 has 2"),
        ("-p lab -N3", "needs 3 hosts, and there are only 2"),
        ("-p lab -N2 --mem 2G", "needs 2 GiB of memory on a host"),
        ("-p lab -N2 --gres gpu:2", "cox pool set lab --gpus"),
        ("-p lab,lob", "no queue 'lob'"),
        ("-w node[2-3]", "no host 'node3'"),
        ("-x nod1", "no host 'nod1'"),
        ("-p local -w node1", "does not have 'node1'"),
        ("-w node1 -x node1", "-x leaves no host"),
        ("-p lab -C gpu", "has the labels 'gpu'"),
        ("-C a&&b", "not a choice of labels"),
        ("-w node[1-999999999]", "--nodelist"),
        ("--lost-after 0", "one second or more"),
    ]:
        assert cause in cox("run", *options.split(), "true", code=125).stderr, options
    assert cox.json("jobs", "--all") == []
    gpus = ("--gpus", 2, "--mem", "1G", "sh", "-c", "echo $COX_HOST:$CUDA_VISIBLE_DEVICES")
    assert sorted(cox("run", "-p", "lab", "-n2", *gpus).stdout.split()) == ["node1:0", "node2:0"]


def test_a_scripts_hosts_are_given_where_its_queue_has_them(cox, lab):
    cox("pool", "set", "local", "--cpus", 6)
    lab.up(2).add_pool(cpus=3)
    cox.write("slurm.sh", "#SBATCH -N2 --ntasks-per-node=2 -w far1\ntrue\n")
    cox.write("pbs.sh", "#PBS -l select=2:ncpus=1:mem=100mb\ntrue\n")
    cox.write("wide.sh", "#SBATCH -N6 --mem=100M\ntrue\n")
    for options, hosts, warning in [
        ("slurm.sh", 1, "slurm.sh:1: asks for 2 hosts; all their ranks run on one"),
        ("-p lab slurm.sh", 2, None),
        ("-p lab pbs.sh", 2, None),
        ("-w node2 pbs.sh", 1, "pbs.sh:1: asks for 2 hosts"),
        ("-p lab wide.sh", 2, "wide.sh:1: asks for 6 hosts; its queue cannot give those"),
    ]:
        said = cox("submit", *options.split()).stderr
        assert warning in said if warning else "asks for" not in said
        cox("wait", "last")
        assert len(cox.show("last")["hosts"]) == hosts, options
    assert cox.show("last")["resources"]["mem_bytes"] == 600 << 20


def test_a_wide_job_keeps_its_turn_and_every_wait_has_a_reason(cox, lab):
    lab.up(3).add_pool(cpus=2)
    holder = occupy(cox, "-w", "node1")
    wide = cox.submit("-p", "lab", "-N3", "-n6", "sh", "-c", "touch wide")
    small = cox.submit("-p", "lab", "test", "-e", "wide")
    assert why(cox, wide) == (
        "waiting for room for 6 ranks on 3 hosts: there is room for 5, on 3 of 3 hosts;"
        f" in use by job {holder}"
    )
    assert f"kept for job {wide}" in why(cox, small)
    cox("run", "true")  # another pool's queue is not held up

    cox("hosts", "drain", "node[2-3]", "--reason", "new disks")
    assert "node[2-3]: drained by hand: new disks" in why(cox, wide)
    cox("wait", cox.submit("-p", "lab", "true"))  # nothing is kept for what cannot start
    cox("hosts", "resume", "node[2-3]")
    let_go(cox, holder)
    cox("wait", wide)


def test_a_sweep_is_spread_and_leaves_nothing_waiting_behind_a_long_task(cox, lab):
    lab.up(3).add_pool(cpus=2)
    job = cox.submit("-p", "lab", "--array", "1-3", *GATED)
    until(lambda: cox.show(job)["tasks"]["running"] == 3)
    assert Counter(task["host"] for task in tasks(cox, job)) == dict.fromkeys(lab.names, 1)
    let_go(cox, job)

    # Brief tasks are sent ahead, also to the host whose lanes are then held for good.
    stall = '[ $COX_HOST != node1 -o $COX_TASK -lt 30 ] || eval "$0"'
    job = cox.submit("-p", "lab", "--array", "1-150", "sh", "-c", stall, GATED[2])
    until(lambda: cox.show(job)["tasks"]["done"] >= 148, "the others to be taken back")
    let_go(cox, job)

    job = cox.submit("-w", "node[1-2]", "--array", "1-150", "sh", "-c", stall, GATED[2])
    until(lambda: cox.show(job)["tasks"]["done"] >= 40)
    cox("hosts", "drain", "node1")
    until(lambda: cox.show(job)["tasks"]["done"] >= 148, "a drained host to give its tasks back")
    let_go(cox, job)
    cox("hosts", "resume", "node1")

    job = cox.submit("-p", "lab", "-N2", "--array", "1-12", *WHERE)
    cox("wait", job)
    assert all(len(set(task["hosts"])) == 2 for task in tasks(cox, job))
    assert len(cox("logs", job).stdout.splitlines()) == 24


def test_a_retry_goes_to_another_host(cox, lab):
    lab.up(3).add_pool(cpus=2)
    picky = ("--retries", 1, "sh", "-c", "test $COX_HOST != node1")
    cox("run", "-p", "lab", *picky)
    assert [each["host"] for each in cox.json("why", "last")["attempts"]] == ["node1", "node2"]
    cox("run", "-p", "lab", "-N2", *picky)
    assert cox.show("last")["hosts"] == ["node2", "node3"]
    cox("run", "-w", "node2", "--retries", 1, "sh", "-c", "test $COX_ATTEMPT = 2")

    # The broken host is the only one with a free lane, and must not use up the retries.
    broken = ("sh", "-c", f"test $COX_HOST != node3 || exit; {GATED[2]}")
    job = cox.submit("-w", "node[2-3]", "--array", "1-8", "--retries", 1, *broken)
    until(lambda: all(task["attempt"] for task in tasks(cox, job)))
    until(lambda: "keeps off node3" in why(cox, job))
    let_go(cox, job)


def test_volunteers_get_nothing_unasked_and_share_no_task_with_other_pools(cox):
    cox("pool", "set", "local", "--cpus", 1)
    line = add_pool(cox)
    early = cox.submit("-p", "home", "true")
    assert why(cox, early) == "waiting for a host to join 'home'"
    guest = Volunteer(cox, "guest")
    guest(*line, "--name", "guest")
    cox("wait", early)
    assert "needs 2 hosts" in cox("run", "-N2", "true", code=125).stderr
    for options in (["-w", "localhost,guest"], ["-p", "local,home", "-N2"]):
        assert "cannot span a volunteer" in cox("run", *options, "true", code=125).stderr
    assert cox("run", "-w", "guest", *WHERE).stdout == "0 guest\n"
