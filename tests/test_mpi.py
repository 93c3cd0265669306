"""Programs built with stock MPICH and Open MPI, started with no flag."""

import os
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Cox, alive, until

MPICH = BUILD / "tests/mpi-actor-mpich"
OPEN_MPI = BUILD / "tests/mpi-actor-openmpi"
NO_LIBPMIX = {"COX_LIBPMIX": "/nonexistent/libpmix.so.2"}

both_mpis = pytest.mark.parametrize("actor", [MPICH, OPEN_MPI], ids=["mpich", "openmpi"])


def greetings(*apps):
    """What the ranks print, given the number of each one's program."""
    size = len(apps)
    return [
        f"rank {rank} of {size} app {app} sum {sum(range(size))} near {size}"
        for rank, app in enumerate(apps)
    ]


def lines(text):
    return sorted(text.splitlines())


def run(cox, *args, **options):
    return cox("run", "--oversubscribe", *args, **options)


def wrapper(cox, body):
    return cox.write("wrapper.sh", f"#!/bin/sh\n{body}\n", 0o755)


def environment(pid):
    entries = Path(f"/proc/{pid}/environ").read_text().split("\0")
    return dict(entry.split("=", 1) for entry in entries if entry)


def start_waiting(cox, actor):
    """A job of two ranks that are past MPI_Init, and the pid of the one that waits for `go`."""
    job = cox.submit("--oversubscribe", "-n", 2, actor, "wait", 1)
    return job, int(cox.await_file("started"))


def private_dirs(pid):
    env = environment(pid)
    return [
        Path(env[f"OMPI_MCA_{name}"])
        for name in ("btl_vader_backing_directory", "orte_tmpdir_base")
    ]


@both_mpis
@pytest.mark.parametrize("ranks", [1, 3])
def test_ranks_form_one_world(cox, actor, ranks):
    done = run(cox, "-n", ranks, actor)
    assert (lines(done.stdout), done.stderr) == (greetings(*[0] * ranks), "")


@both_mpis
def test_programs_of_one_job_know_their_numbers(cox, actor):
    done = run(cox, "-n", 1, actor, ":", "-n", 2, actor)
    assert lines(done.stdout) == greetings(0, 1, 1)


@both_mpis
def test_a_wrapper_script_sees_its_rank_under_every_name(cox, actor):
    names = (
        "$PMI_RANK $PMIX_RANK $OMPI_COMM_WORLD_LOCAL_RANK $MPI_LOCALRANKID $OMPI_COMM_WORLD_SIZE"
    )
    done = run(cox, "-n", 2, wrapper(cox, f"{actor} && echo {names}"))
    assert lines(done.stdout) == ["0 0 0 0 2", "1 1 1 1 2", *greetings(0, 0)]


def test_a_wrapper_script_may_run_two_open_mpi_programs_in_turn(cox):
    done = run(cox, "-n", 2, wrapper(cox, f"{OPEN_MPI} && {OPEN_MPI}"))
    assert lines(done.stdout) == sorted(greetings(0, 0) * 2)


def test_mpi4py(cox):
    code = """import os
from mpi4py.MPI import COMM_WORLD as w
os.write(1, b'%r\\n' % w.allgather(w.rank))"""
    done = run(cox, "-n", 3, "/usr/bin/python3", "-c", code)
    assert done.stdout == "[0, 1, 2]\n" * 3


@both_mpis
@pytest.mark.parametrize(
    ("act", "code", "reason"),
    [
        (("abort", 1, 7), 7, "rank 1 called MPI_Abort with code 7"),
        (("abort", 0, 0), 1, "rank 0 called MPI_Abort with code 0"),
        (("exit", 1, 0), 1, "rank 1 exited without calling MPI_Finalize"),
        (("exit", 1, 3), 3, "rank 1 "),
        (("crash", 1, int(signal.SIGSEGV)), 139, "rank 1 "),
        (("misuse", 1), 6, "rank 1 "),
    ],
    ids=["abort", "abort-0", "no-finalize", "exit", "crash", "mpi-error"],
)
def test_one_failed_rank_ends_the_job_and_is_named(cox, actor, act, code, reason):
    done = run(cox, "-n", 2, actor, *act, code=code)
    job = cox.show("last")
    assert job["state"] == "failed"
    assert reason in job["reason"]
    assert reason in done.stderr


@both_mpis
def test_a_rank_that_never_joins_fails_the_job(cox, actor):
    done = run(cox, "-n", 1, actor, ":", "-n", 1, "true", code=1)
    assert "rank 1 exited without calling MPI_Init, where rank 0 waits for it" in done.stderr


@both_mpis
def test_a_wrapper_cannot_hide_an_abort(cox, actor):
    done = run(cox, "-n", 2, wrapper(cox, f"{actor} abort 1 9; exit 0"), code=9)
    assert "rank 1 called MPI_Abort with code 9" in done.stderr


def test_two_kinds_of_mpi_in_one_job_are_named(cox):
    done = run(cox, "-n", 1, MPICH, ":", "-n", 1, OPEN_MPI, code=1)
    assert "rank 0 uses MPICH" in done.stderr
    assert "rank 1 uses Open MPI" in done.stderr


@both_mpis
def test_publishing_is_refused(cox, actor):
    done = run(cox, "-n", 2, actor, "publish", 0)
    assert lines(done.stdout) == sorted(["publish refused", *greetings(0, 0)])


def test_stray_bytes_on_the_pmi_socket_harm_no_plain_program(cox):
    done = run(cox, "-n", 2, "bash", "-c", "echo stray >&$PMI_FD; cat <&$PMI_FD; echo fine")
    assert done.stdout == "fine\n" * 2


@pytest.mark.parametrize("wrapped", [False, True])
def test_open_mpi_without_libpmix_fails_with_the_reason(cox, wrapped):
    program = wrapper(cox, f"exec {OPEN_MPI}") if wrapped else OPEN_MPI
    done = run(cox, "-n", 2, program, env=NO_LIBPMIX, code=125)
    assert done.stdout == ""
    assert "libpmix cannot be loaded (/nonexistent/libpmix.so.2" in done.stderr


def test_other_programs_need_no_libpmix(cox):
    assert run(cox, "-n", 2, "echo", "hi", env=NO_LIBPMIX).stdout == "hi\n" * 2
    done = run(cox, "-n", 2, wrapper(cox, f"exec {MPICH}"), env=NO_LIBPMIX)
    assert lines(done.stdout) == greetings(0, 0)


def test_a_plain_mpich_program_starts_no_helper(cox):
    run(cox, "-n", 2, MPICH)
    assert cox.processes_named("cox-pmix") == []


def test_the_libpmix_on_the_jobs_library_path_is_used(cox):
    system = next(Path("/usr/lib").glob("*/libpmix.so.2"))
    own = cox.write("mpi/lib/libpmix.so.2", system.read_bytes())
    done = run(cox, "-n", 2, OPEN_MPI, env={"LD_LIBRARY_PATH": str(own.parent)})
    assert lines(done.stdout) == greetings(0, 0)
    (helper,) = cox.processes_named("cox-pmix")
    assert str(own) in Path(f"/proc/{helper}/maps").read_text()


def test_one_helper_serves_step_after_step(cox):
    script = wrapper(cox, f"srun -O -n 2 {OPEN_MPI} crash 1 9; srun -O -n 3 {OPEN_MPI}")
    assert lines(cox("run", script).stdout) == greetings(0, 0, 0)
    assert len(cox.processes_named("cox-pmix")) == 1


def test_open_mpi_yields_only_when_oversubscribed(cox):
    cox("pool", "set", "local", "--cpus", 2)
    show = ("printenv", "OMPI_MCA_mpi_oversubscribe")
    assert run(cox, "-n", 3, *show).stdout == "1\n" * 3
    if len(os.sched_getaffinity(0)) >= 2:
        assert cox("run", "-n", 2, *show).stdout == "0\n" * 2


def test_open_mpi_leaves_the_binding_alone(cox):
    code = """import os
before = os.sched_getaffinity(0)
from mpi4py import MPI
assert os.sched_getaffinity(0) == before"""
    run(
        cox,
        "-n",
        2,
        "/usr/bin/python3",
        "-c",
        code,
        env={"OMPI_MCA_hwloc_base_binding_policy": "core"},
    )


def test_killed_ranks_leave_no_files(cox):
    job, pid = start_waiting(cox, OPEN_MPI)
    dirs = private_dirs(pid)
    assert any(dirs[0].iterdir())
    assert all(path.stat().st_mode & 0o777 == 0o700 for path in dirs)
    cox("signal", job, "KILL")
    cox("wait", job, code=137)
    until(lambda: not any(path.exists() for path in dirs), "the directories to go")


def test_the_helper_and_its_files_go_when_the_keeper_dies(cox):
    job, pid = start_waiting(cox, OPEN_MPI)
    dirs = private_dirs(pid)
    (helper,) = cox.processes_named("cox-pmix")
    keeper = int(Path(f"/proc/{helper}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(keeper, signal.SIGKILL)
    cox.await_state(job, "lost")
    until(lambda: not alive(helper) and not alive(pid), "the helper and the rank to end")
    assert not any(path.exists() for path in dirs)


def test_a_new_helper_removes_only_abandoned_shared_memory(cox):
    _, pid = start_waiting(cox, OPEN_MPI)
    in_use = private_dirs(pid)[0]
    abandoned = Path(f"{in_use}-abandoned")
    (abandoned / "segments").mkdir(parents=True)
    for path in (in_use, abandoned):
        os.utime(path, (0, 0))
    with Cox() as other:
        run(other, "-n", 2, "true")
    assert (in_use.exists(), abandoned.exists()) == (True, False)


def test_the_helpers_death_is_named_and_the_next_job_runs(cox):
    job, pid = start_waiting(cox, OPEN_MPI)
    dirs = private_dirs(pid)
    os.kill(cox.processes_named("cox-pmix")[0], signal.SIGKILL)
    assert "the PMIx helper has died" in cox.await_state(job, "failed")["reason"]
    until(lambda: not any(path.exists() for path in dirs), "the directories to go")
    assert lines(run(cox, "-n", 2, OPEN_MPI).stdout) == greetings(0, 0)


@both_mpis
def test_a_job_outlives_the_agent_and_the_server(cox, actor):
    job, _ = start_waiting(cox, actor)
    for victim in (cox.agent_pid(), cox.server_pid()):
        os.kill(victim, signal.SIGKILL)
        until(lambda victim=victim: not alive(victim), "it to die")
    cox.write("go", "")
    cox("wait", job)
    assert lines(cox("logs", job).stdout) == greetings(0, 0)


@both_mpis
def test_a_job_submitted_by_a_rank_is_a_world_of_its_own(cox, actor):
    run(cox, "-n", 2, wrapper(cox, f'[ "$COX_RANK" = 1 ] || cox submit -J inner {actor}'))
    cox("wait", "inner")
    assert lines(cox("logs", "inner").stdout) == greetings(0)


def test_debians_own_mpi_programs(cox):
    tool = ROOT / "tests/tools/real-mpi-programs"
    done = subprocess.run(
        [tool, "run", cox.path, "run", "--oversubscribe"],
        env=cox.env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.stdout.endswith("3 passed, 0 failed\n"), done.stdout + done.stderr


def test_the_heat_example_gives_one_answer_on_any_number_of_ranks(cox):
    results = []
    for ranks in (1, 3):
        run(cox, "-n", ranks, BUILD / "examples/heat", 31, 12)
        rows = [line.split()[:2] for line in (cox.dir / "residual.log").read_text().splitlines()]
        results.append((rows, (cox.dir / "heat.bmp").read_bytes()))
    assert results[0] == results[1]
    rows, picture = results[0]
    assert rows[0] == ["step", "residual"]
    assert rows[-1][0] == "12"
    assert 0 < float(rows[-1][1]) < float(rows[1][1])
    assert struct.unpack_from("<2sI12xii", picture) == (b"BM", len(picture), 31, 31)


def test_the_heat_example_rereads_its_settings(cox):
    job = cox.submit("--oversubscribe", "-n", 2, BUILD / "examples/heat", 20, 10**8, 10)
    cox.await_file("residual.log")
    until((cox.dir / "heat.bmp").exists, "the first step")
    cox.write("heat.cfg", "# enough\r\nsteps = 1\r\n")
    cox("signal", job, "USR1")
    cox("wait", job)
    assert cox("logs", job).stdout.endswith("heat.cfg: steps = 1\nheat: finished\n")


def test_the_sweep_example(cox):
    examples = ROOT / "examples"
    output = cox("run", "--sweep", examples / "sweep.csv", examples / "sweep.sh").stdout
    assert len(output.splitlines()) == 12
    assert "45 degrees at 40 m/s: 103.3 m in 5.03 s" in output
