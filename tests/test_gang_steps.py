"""Steps of a job that has several hosts."""

import os
import signal

import pytest

from harness import alive, until
from test_gang import AWAIT, WIDE, hosts, lines, signed_in  # noqa: F401
from test_mpi import both_mpis

on_pretend_hosts = pytest.mark.usefixtures("hosts")
WHERE = "sh -c 'echo $COX_RANK ${COX_HOST#node}'"


def job(cox, script, *options, **more):
    return cox("run", "--once", *WIDE, *options, "bash", "-c", AWAIT + script, **more)


@on_pretend_hosts
def test_launchers_choose_hosts(cox):
    cox.write("hydra", "node3:2\r\n# a remark\r\nnode1:1\r\n")
    cox.write("ompi", "node2 slots=1 max_slots=9\nnode3.lab.example slots=2")
    hosts_of_ranks = {
        "srun": "112233",
        "srun -n 3": "123",
        "srun -n 4": "1123",
        "srun -N 1": "11",
        "srun -N 2 -n 3": "112",
        "srun --ntasks-per-node 1": "123",
        "srun --ntasks-per-node 2 -n 3": "112",
        "srun -n 3 -c 2": "123",
        "srun -w node[2-3] -n 2": "23",
        "srun -w node3 -n 1": "3",
        "srun -x node1": "2233",
        "srun -r 1 -N 1 -n 1": "2",
        "srun -O -n 8": "11122233",
        "mpirun": "112233",
        "mpirun -np 3": "112",
        "mpirun -np 3 --map-by node": "123",
        "mpirun -ppn 1": "123",
        "mpirun -pernode": "123",
        "mpirun --host node3,node2 -np 2": "32",
        "mpirun --host node2:2,localhost:1": "221",
        "mpirun -f hydra": "331",
        "mpirun --hostfile ompi": "233",
        "mpirun -machinefile $COX_HOST_FILE -np 4": "1122",
        f"mpirun -host node3 -n 1 {WHERE} : -host node2 -n 2": "322",
        "cox run -n 2": "11",
        "cox run -N 2 -n 2 -x node2": "13",
    }
    script = "".join(
        f"{each} {WHERE} | sort | cut -c3 | tr -d '\\n'; echo\n" for each in hosts_of_ranks
    )
    done = job(cox, script)
    assert dict(zip(hosts_of_ranks, done.stdout.split(), strict=True)) == hosts_of_ranks
    assert done.stderr == ""

    cox.write("bad", "node1\nnode2:many\n")
    messages = {
        "srun -N 4": "asks for 4 hosts, but the job has 3",
        "srun -w node9": "'node9' is not one of the job's hosts, which are node[1-3]",
        "srun -x node[1-3]": "rule out all of the job's hosts",
        "srun -n 7": "needs 7 CPUs, but the job has 6",
        "srun -n 1 -c 3": "1 rank of 3 CPUs cannot be laid",
        "srun -N 1 -n 3": "3 ranks of 1 CPU cannot be laid",
        "srun -n 4 --ntasks-per-node 1": "4 ranks, but allows 1 on each of 3 hosts",
        "mpirun -f bad": "'bad': line 2: 'many' is not a number of ranks",
    }
    script = "".join(f"{each} true 2>&1 | head -1; echo ${{PIPESTATUS[0]}}\n" for each in messages)
    said = job(cox, script).stdout.splitlines()
    assert said[1::2] == ["125"] * len(messages)
    for line, message in zip(said[::2], messages.values(), strict=True):
        assert message in line

    done = job(cox, f"mpirun -H old1,old2 -np 1 {WHERE}; srun -m cyclic true")
    assert done.stdout == "0 1\n"
    assert "ignoring the list of hosts: 'old1' is not one" in done.stderr
    assert "numbered in blocks" in done.stderr


@on_pretend_hosts
def test_steps_share_out_the_slots(cox):
    done = job(
        cox,
        """export -f await
        for i in 1 2 3; do
            srun -N 1 -n 2 bash -c 'touch on.$COX_HOST; await go.$COX_HOST' &
        done
        await on.node1; await on.node2; await on.node3
        srun -n 1 printenv COX_HOST 2>note & last=$!
        until [ -s note ]; do sleep 0.01; done
        touch go.node3; wait $last
        touch go.node1 go.node2; wait""",
    )
    assert done.stdout == "node3\n"
    assert "waits for 1 CPU: other steps hold 6 of the job's 6" in (cox.dir / "note").read_text()

    # Asked of a member, with ranks on the lead and on another member.
    inner = f"srun -w node1,node3 -n 3 {WHERE} | sort"
    cox.write("inner.sh", f"{inner}\necho text | srun -w node3 -n 1 cat\n")
    expected = "0 1\n1 1\n2 3\ntext\n"
    assert job(cox, "srun -w node2 -n 1 sh inner.sh").stdout == expected
    assert cox("run", *WIDE, "sh", "-c", "[ $COX_RANK != 2 ] || . ./inner.sh").stdout == expected


@on_pretend_hosts
def test_a_steps_surroundings_and_streams(cox):
    cox.write("sub/list", "one\ntwo\nthree\n")
    done = job(
        cox,
        """cd sub; export MINE=changed; unset GONE; umask 027
        far="srun -w node2 -n 1"
        $far sh -c 'echo ${PWD##*/} $MINE ${GONE-gone} $(umask) $SLURMD_NODENAME; cox status hello'
        reader='read line; echo far $line'
        { $far sh -c "$reader"; $far true; cat; } <list
        cat list | { $far sh -c "$reader"; $far true; cat; }
        seq 300000 >many; cat many | $far cat | cmp - many; $far cat <many | cmp - many
        srun -l -n 3 sh -c 'echo out; echo err >&2' 2>err | sort; sort err
        srun -x node1 yes 2>/dev/null | head -1
        srun -o %N.txt printenv COX_RANK; sort node3.txt
        srun -o %n-%t.txt printenv COX_HOST; cat 1-3.txt""",
        env={"MINE": "first", "GONE": "here"},
    )
    assert done.stdout.splitlines() == [
        "sub changed gone 0027 node2",
        *["far one", "two", "three"] * 2,
        *(f"{rank}: {word}" for word in ("out", "err") for rank in range(3)),
        *["y", "4", "5", "node2"],
    ]


@on_pretend_hosts
def test_how_steps_end(cox):
    done = job(
        cox,
        """srun sh -c '[ $COX_RANK = 5 ] && exit 9; sleep 600'; echo $?
        srun -w node2 -n 1 ./missing; echo $?
        srun -x node1 -t 1s sleep 600; echo $?""",
    )
    assert done.stdout.split() == ["9", "127", "124"]
    assert "rank 5 on node3 exited with code 9" in done.stderr
    assert "cannot start './missing'" in done.stderr and "(on node2)" in done.stderr

    cox.write(
        "rank.sh",
        """trap 'echo usr1 $COX_RANK' USR1; trap 'echo usr2 $COX_RANK' USR2
        echo $$ $PPID >new.$COX_RANK; mv new.$COX_RANK pids.$COX_RANK
        while :; do sleep 0.02 & wait; done""",
    )
    script = AWAIT + "srun -x node1 sh rank.sh & echo $! >client; wait; await go"
    number = cox.submit("--once", *WIDE, "bash", "-c", script)
    ranks, _ = signed_in(cox, 4)
    client = int(cox.await_file("client"))
    # The script has no handler, and so is spared although no rank of the step is on its host.
    cox("signal", number, "USR1")
    os.kill(client, signal.SIGUSR2)
    expected = [f"usr{which} {rank}" for which in (1, 2) for rank in range(4)]
    until(lambda: lines(cox("logs", number).stdout) == expected, "both signals")
    os.kill(client, signal.SIGKILL)
    until(lambda: not any(map(alive, ranks)), "the step to end with its client")
    cox.write("go", "")
    cox("wait", number)

    # A step that the script leaves behind goes with the job.
    for stale in cox.dir.glob("pids.*"):
        stale.unlink()
    job(cox, "srun sh rank.sh & for rank in 0 1 2 3 4 5; do await pids.$rank; done")
    ranks, _ = signed_in(cox)
    assert not any(map(alive, ranks))


@both_mpis
@on_pretend_hosts
def test_mpi_steps(cox, actor):
    cox.write("nested.sh", f"mpirun --host node3,node1 -np 2 {actor}")
    launchers = [f"srun {actor}", f"mpirun --host node3:1,node2:2 {actor}"]
    launchers += [f"srun -w node2 {actor}", "srun -w node2 -n 1 sh nested.sh"]
    done = job(cox, "".join(f"{each} | sort\n" for each in launchers))
    assert done.stdout.splitlines() == [
        f"rank {rank} of {len(near)} app 0 sum {sum(range(len(near)))} near {count}"
        for near in ("222222", "122", "22", "11")
        for rank, count in enumerate(near)
    ]
    done = job(cox, f"srun -x node1 {actor} abort 3 7", code=7)
    assert "rank 3 called MPI_Abort with code 7 (on node3)" in done.stderr


@pytest.mark.namespaces
def test_steps_follow_the_job_to_hosts_that_share_no_files(cox, net):
    net.add_hosts(3)
    net.add_pool()
    tool = '#!/bin/sh\necho "$(hostname) $(cat "$1") ${PWD##*/}"; touch made.$COX_HOST\n'
    cox.write("tool", tool, 0o755)
    cox.write("input", "text")
    script = """srun hostname | sort -r >names; mpirun -f names printenv COX_HOST | sort -u | wc -l
        mkdir deeper; top=$PWD; cd deeper; PATH=$top:$PATH
        srun -n 3 tool "$top/input" | sort
        srun -n 3 -o %N.txt printenv COX_RANK"""
    done = job(cox, script, "--in", "tool", "--in", "input")
    assert done.stdout.splitlines() == ["3", *(f"node{n} text deeper" for n in (1, 2, 3))]
    assert len(list((cox.dir / "deeper").glob("made.*"))) == 3
    assert (cox.dir / "deeper/node3.txt").read_text() == "2\n"

    # A program that was staged from outside the directory has another path on each host.
    again = cox.root / "again"
    again.write_text(
        '#!/bin/sh\n[ "$1" ] && exec hostname\n[ $COX_RANK != 0 ] || srun -w node3 -n 1 "$0" x\n'
    )
    again.chmod(0o755)
    assert cox("run", "--each-rank", *WIDE, again).stdout == "node3\n"
