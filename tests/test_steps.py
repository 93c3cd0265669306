"""Steps: `cox run`, srun and mpirun inside a job."""

import os
import signal
import subprocess

import pytest

from harness import alive, until
from test_mpi import both_mpis, greetings, lines

RANK = "sh -c 'echo $COX_RANK/$COX_RANKS'"
AWAIT = 'await() { until [ -e "$1" ]; do sleep 0.01; done; }\n'


@pytest.fixture
def job(cox):
    """Runs a shell script once in a job of four slots."""
    cox("pool", "set", "local", "--cpus", 4)

    def run(script, *options, **more):
        return cox("run", "--once", *(options or ("-n", 4)), "sh", "-c", script, **more)

    return run


def ranks(count):
    return [f"{rank}/{count}" for rank in range(count)]


@pytest.mark.parametrize(
    ("launcher", "count"),
    [
        ("srun", 4),
        ("srun -N1 -n2 --exclusive --exact --mpi=pmi2 --cpu-bind=cores -K -m block", 2),
        ("srun --ntasks-per-node 3 --nodes=1-2 --overl", 3),
        ("srun -n 2 -c 2", 2),
        ("srun -uOn5 --", 5),
        ("mpirun", 4),
        ("mpirun --allow-run-as-root -np 2 --bind-to none --mca btl self,vader", 2),
        ("mpiexec --map-by ppr:2:node:PE=2", 2),
        ("mpirun.openmpi --oversubscribe --np=5", 5),
        ("orterun --map-by :OVERSUBSCRIBE -n 5", 5),
        ("mpiexec.hydra -launcher fork -genvall -ppn 3", 3),
        ("mpiexec.mpich -n 5", 5),
        ("cox run", 4),
        ("cox run -n 3", 3),
    ],
)
def test_launchers_start_the_ranks_asked_for(job, launcher, count):
    done = job(f"{launcher} {RANK}")
    assert (lines(done.stdout), done.stderr) == (ranks(count), "")


def test_a_step_is_no_job(cox, job):
    job("cox run true")
    assert len(cox.json("jobs", "--all")) == 1


def test_ranks_share_out_the_cpus_of_one_wide_rank(job):
    assert lines(job(f"mpirun -np 4 {RANK}", "-c", 4).stdout) == ranks(4)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("srun --frobnicate true", "srun: unknown or ambiguous option '--frobnicate'"),
        ("srun -Yl true", "unknown option '-Y'"),
        ("srun -n", "-n needs a value"),
        ("srun -n many true", "-n must be a number from 1"),
        ("srun -N 2 true", "asks for 2 hosts, but the job has one"),
        ("srun -n 5 true", "5"),
        ("srun -l", "no program was named"),
        ("srun -o missing/out true", "missing/out': No such file"),
        ("srun --task-prolog=x true", "--task-prolog is not supported"),
        ("mpirun -frobnicate true", "mpirun: unknown option '-frobnicate'"),
        ("mpirun --mca btl", "--mca needs a name and a value"),
        ("mpirun -np 1 true :", "no program was named"),
        ("mpirun -np 5 true", "5"),
        ("cox run --array 1-3 true", "cox submit"),
    ],
)
def test_refusals_name_the_cause(job, command, message):
    assert message in job(command, code=125).stderr


def test_what_is_ignored_is_said(job):
    done = job("srun -n1 --mem=1G --cpu-bind=map_cpu:1 true && mpirun -n 1 -hostfile h true")
    for option in ("--mem 1G", "--cpu-bind map_cpu:1", "-hostfile h"):
        assert f"ignoring {option}" in done.stderr


def test_launchers_outside_a_job_answer_only_questions(cox):
    def call(*argv):
        return subprocess.run(
            argv, executable=cox.path, env=cox.env, capture_output=True, text=True, check=False
        )

    for name in ("srun", "mpirun"):
        assert call(name, "--version").stdout.startswith(f"{name} (Coxswain) ")
        assert f"example: {name}" in call(name, "--help").stdout
        refused = call(name, "true")
        assert refused.returncode == 125
        assert "only inside a job" in refused.stderr


def test_a_step_ends_with_its_ranks_code(job):
    done = job("""srun -n 2 sh -c '[ $COX_RANK = 0 ] && exec sleep 600; exit 7'; echo $?
                  srun -n 1 no-such-program; echo $?
                  mpirun --timeout 1 -n 1 sleep 600; echo $?""")
    assert done.stdout.split() == ["7", "127", "124"]
    assert "rank 1" in done.stderr
    assert "no-such-program" in done.stderr


def test_variables_and_directories(cox, job):
    (cox.dir / "sub").mkdir()
    show = "sh -c 'echo $COX_RANK $A $B $OMPI_MCA_pml ${PWD##*/}'"
    done = job(f"""export A=outer
        srun -n 1 --export=ALL,B=b -D sub {show}
        srun -n 1 --export=B=alone {show}
        mpirun -x B=x --mca pml ob1 -n 1 {show} : -n 1 -env A own -wdir sub {show} | sort
        mpiexec -genv B 'two words' -n 1 {show}""")
    assert done.stdout.splitlines() == [
        "0 outer b sub",
        "0 alone work",
        "0 outer x ob1 work",
        "1 own x ob1 sub",
        "0 outer two words work",
    ]


def test_a_step_inherits_as_a_child_would(job):
    done = job("umask 027; ulimit -n 99; echo text | srun -n 1 sh -c 'umask; ulimit -n; cat'")
    assert done.stdout.split() == ["0027", "99", "text"]


def test_a_step_runs_with_its_input_closed(job):
    assert job("srun -n 1 sh -c 'cat; echo end' <&-").stdout == "end\n"


def test_a_step_sheds_the_enclosing_launch(job):
    done = job("export OMPI_MCA_btl=self; srun -n 2 srun --overlap -n 1 -o env.%s env; cat env.*")
    seen = [line for line in lines(done.stdout) if line.startswith(("PMI", "OMPI_", "COX_RANK"))]
    assert seen == sorted(["COX_RANK=0", "COX_RANKS=1", "OMPI_MCA_btl=self"] * 2)


def test_labels_and_files(cox, job):
    both = "sh -c 'echo out$COX_RANK; echo err$COX_RANK >&2'"
    done = job(f"""srun -l -n 2 echo hi
        srun -n 2 -o all.%3j {both}
        srun -n 2 -o "it's \\$x.%2t" -e err.%t {both}
        srun -n 1 -i err.1 -o err.0 --open-mode=append cat""")
    assert lines(done.stdout) == ["0: hi", "1: hi"]
    assert lines((cox.dir / "all.001").read_text()) == ["err0", "err1", "out0", "out1"]
    assert (cox.dir / "it's $x.01").read_text() == "out1\n"
    assert (cox.dir / "err.0").read_text() == "err0\nerr1\n"


def test_multi_prog(cox, job):
    cox.write("roles", "# roles\r\n0 echo 'the lead'\r\n\r\n* echo worker %t %o\r\n")
    cox.write("short", "0-2 true\n")
    assert lines(job("srun -n 3 --multi-prog roles !").stdout) == [
        "the lead !",
        "worker 1 0 !",
        "worker 2 1 !",
    ]
    assert "no line names rank 3" in job("srun --multi-prog short", code=125).stderr
    assert "'short': line 1" in job("srun -n 2 --multi-prog short", code=125).stderr


def test_steps_that_fit_run_together(job):
    meet = f"sh -c '{AWAIT} touch $0; await $1; echo met'"
    done = job(f"srun -n 2 {meet} a b & srun -n 2 {meet} b a; wait")
    assert done.stdout == "met\n" * 4


def test_a_step_waits_for_slots_unless_it_overlaps(job):
    done = job(f"""{AWAIT}
        srun -n 1 -c 4 sh -c '{AWAIT} touch held; await go; echo first' &
        await held
        srun -n 1 echo second 2>note &
        until [ -s note ]; do sleep 0.01; done
        srun --overlap -n 1 echo beside
        touch go; wait; cat note >&2""")
    assert done.stdout.split() == ["beside", "first", "second"]
    assert "wait" in done.stderr


def test_steps_are_bound_within_the_jobs_share(cox):
    cpus = min(2, len(os.sched_getaffinity(0)))
    show = (
        "/usr/bin/python3 -c 'import os; os.write(1, b\"%r\\n\" % sorted(os.sched_getaffinity(0)))'"
    )

    def sets(count, script):
        output = cox("run", "--once", "-n", count, "sh", "-c", script).stdout
        return [set(line.strip("[]").split(", ")) for line in output.splitlines()]

    share, *own = sets(cpus, f"{show}; srun {show}")
    assert [len(each) for each in own] == [1] * cpus
    assert set.union(*own) == share
    share, *unbound = sets(1, f"{show}; mpirun --oversubscribe --bind-to none -n 2 {show}")
    assert len(share) == 1
    assert unbound == [share, share]


def start_step(cox, body):
    """A job whose step runs `body`, with the pids of the launcher and of the rank."""
    cox.write("rank.sh", f"{body}\necho $$ >rank\nwhile :; do sleep 0.01; done\n")
    script = "srun sh rank.sh & echo $! >launcher; wait $!; echo ended $?; exec sleep 600"
    job = cox.submit("--once", "sh", "-c", script)
    return job, int(cox.await_file("launcher")), int(cox.await_file("rank"))


def test_signals_to_the_launcher_reach_the_ranks(cox):
    job, launcher, _ = start_step(cox, "trap 'exit 42' USR1")
    os.kill(launcher, signal.SIGUSR1)
    until(lambda: "ended 42" in cox("logs", job).stdout, "the step to end")


def test_a_launcher_that_has_replaced_the_script_passes_on_its_warning(cox):
    cox("run", "--once", "-t", "1h", "--signal", "B:USR1@3598", "srun", "sleep", 600, code=138)


def test_a_step_dies_with_its_launcher(cox):
    job, launcher, rank = start_step(cox, "")
    os.kill(launcher, signal.SIGKILL)
    until(lambda: not alive(rank), "the rank to end")
    assert cox.show(job)["state"] == "running"


def test_cancel_ends_a_step(cox):
    job, launcher, rank = start_step(cox, "")
    cox("cancel", job)
    cox.await_state(job, "cancelled")
    assert not alive(rank)
    assert not alive(launcher)


def test_status(cox):
    cox("run", "cox", "status", "half way")
    assert cox.show("last")["status"] == "half way"
    assert "inside a job" in cox("status", "lost", code=1).stderr


def test_another_jobs_key_starts_no_step(job):
    done = job("COX_KEY=0123 srun echo ran", code=125)
    assert done.stdout == ""


@both_mpis
@pytest.mark.parametrize(
    ("header", "launchers"),
    [
        ("#SBATCH --nodes=1 --ntasks=2", ["srun", "mpirun -np $SLURM_NTASKS"]),
        ("#PBS -l select=1:ncpus=2:mpiprocs=2", ["mpiexec -machinefile $PBS_NODEFILE"]),
    ],
    ids=["slurm", "pbs"],
)
def test_batch_scripts_run_mpi_unchanged(cox, actor, header, launchers):
    """The last two lines start a single process, with and without a launcher."""
    cox("pool", "set", "local", "--cpus", 2)
    commands = [f"{launcher} {actor}" for launcher in [*launchers, "srun -n 1", ""]]
    script = cox.write("job.sh", "\n".join(["#!/bin/sh", header, "set -e", *commands, ""]))
    job = cox.submit(script)
    cox("wait", job)
    expected = greetings(0, 0) * len(launchers) + greetings(0) * 2
    assert lines(cox("logs", job).stdout) == sorted(expected)


@both_mpis
def test_concurrent_mpi_steps_are_separate_worlds(job, actor):
    done = job(f"""{AWAIT}
        srun -n 2 {actor} wait 0 &
        await started
        mpirun -n 2 {actor} abort 1 5 2>aborted; echo $?
        mpirun -n 1 {actor} : -n 1 {actor}
        touch go; wait $! && cat aborted >&2""")
    assert lines(done.stdout) == sorted(["5", *greetings(0, 0), *greetings(0, 1)])
    assert "rank 1 called MPI_Abort with code 5" in done.stderr
