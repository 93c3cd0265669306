"""`--trace` on programs built with stock MPICH and Open MPI."""

import os
import shutil
import signal
import subprocess
from collections import Counter, defaultdict

import pytest

from harness import BUILD, ROOT, until
from network import AS_USER
from volunteer import Volunteer, words_of

MPIS = ["mpich", "openmpi"]
SANITIZED = BUILD.name == "build-asan"  # whose `cox` is not static
both_mpis = pytest.mark.parametrize("mpi", MPIS)
# A message of the scene `messages` has a size that says in which call it arrives.
ARRIVALS = "Wait Waitall Waitany Waitsome Test Testall Testany Testsome Recv Mrecv".split()  # noqa: SIM905


def program(mpi):
    return BUILD / f"tests/mpi-traced-{mpi}"


class Trace:
    def __init__(self, cox, job=1, attempt=1):
        self.states, self.steps = defaultdict(list), defaultdict(list)
        self.links, self.containers = [], {}
        store = cox.home / f"jobs/{job}/0.trace-{attempt}.cox"
        text = cox("trace", "dump", "-u", "-l", 9, store, code=None).stdout
        for kind, where, what, start, end, _, *rest in (r.split(", ") for r in text.splitlines()):
            span = (float(start), float(end))
            if kind == "State":
                self.states[where].append((*span, *rest[1:]))
            elif kind == "Variable":
                self.steps[where, what].append((*span, float(rest[0])))
            elif kind == "Link":
                self.links.append((*span, rest[1], rest[2], int(rest[4]), int(rest[5])))
            else:
                self.containers[rest[0]] = (where, *rest[1:])
        self.links.sort()
        for entities in (*self.states.values(), *self.steps.values()):
            entities.sort()

    def calls(self, thread):
        return [state[2].removeprefix("MPI_") for state in self.states[thread]]

    def call_at(self, thread, time):
        """The call that was under way, or had just returned."""
        calls = [state[2] for state in self.states[thread] if state[0] <= time <= state[1]]
        return calls[0].removeprefix("MPI_")

    def messages(self):
        return Counter(link[2:] for link in self.links)


def run(cox, *args, **options):
    return cox("run", "--trace", "--oversubscribe", *args, **options)


def submit(cox, *args, **options):
    return cox.submit("--trace", "--oversubscribe", *args, **options)


def counts(text):
    return {name: int(count) for name, count in (word.split("=") for word in text.split())}


@both_mpis
def test_every_message_finds_the_call_that_received_it(cox, mpi):
    done = run(cox, "-n", 2, program(mpi), "messages")
    assert "cox:" not in done.stderr
    trace = Trace(cox)
    sizes = {1: [*range(1, 9)] * 2, 2: range(1, 6), 3: [10, 9], 4: [2] * 3}
    assert [link[2:] for link in trace.links] == [
        ("thread 0.0", "thread 1.0", size, tag) for tag in sizes for size in sizes[tag]
    ]
    for start, end, sender, receiver, size, tag in trace.links:
        assert start <= end
        assert trace.call_at(sender, start) == ("Start" if tag == 4 else "Send")
        assert trace.call_at(receiver, end) == ARRIVALS[size - 1]

    common = counts("""Init=1 Comm_dup=1 Comm_idup=1 Comm_split=2 Comm_create_group=1
        Intercomm_create=1 Comm_free=5 Start=3 Request_free=1 Win_allocate=1 Win_fence=2 Put=1
        Win_free=1 File_open=1 File_write_at_all=1 File_close=1 Finalize=1""")
    own = counts("Send=25 Send_init=1 Wait=1 Waitall=3")
    assert Counter(trace.calls("thread 0.0")) == common | own
    own = counts("""Irecv=22 Barrier=16 Wait=5 Waitall=6 Waitany=3 Waitsome=3 Recv=2 Cancel=1
        Mprobe=1 Mrecv=1 Recv_init=1""")
    assert Counter(call for call in trace.calls("thread 1.0") if call[:4] != "Test") == common | own

    assert sorted(trace.containers) == sorted(
        ["0", cox.host()["name"], "rank 0", "rank 1", "thread 0.0", "thread 1.0"]
    )
    assert [trace.containers[f"rank {rank}"][2:] for rank in (0, 1)] == [
        ("26", "0", "0"),
        ("0", "26", "0"),
    ]
    for start, end, pending in trace.steps["rank 1", "pending"]:
        middle = (start + end) / 2
        under_way = sum(link[0] <= middle < link[1] for link in trace.links)
        failed_send = trace.links[20][0] < start < trace.links[21][0]
        assert pending == under_way or failed_send or start == end


def test_a_script_s_steps_are_traced_in_every_language(cox):
    for mpi in MPIS:
        source = ROOT / "tests/programs/mpi_traced.f90"
        subprocess.run([f"mpif90.{mpi}", "-o", mpi, source], cwd=cox.dir, check=True)
    cox.write(
        "hello.py",
        "from mpi4py.MPI import COMM_WORLD as w\n"
        "w.send(b'x', 1, tag=6) if w.rank == 0 else print(w.recv())\n",
    )
    cox.write("wrapper", '#!/bin/sh\necho "$COX_RANK" | sort >/dev/null; "$@"\n', 0o755)
    cox.write(
        "job.sh",
        "#!/bin/sh -e\nmpirun -n 2 ./mpich\nsrun ./wrapper ./openmpi\n"
        "LD_PRELOAD= mpirun /usr/bin/python3 hello.py\n"
        f"{cox.path} submit sh -c 'echo \"[$LD_PRELOAD]\" >nested' >/dev/null\n",
        0o755,
    )
    done = run(cox, "-n", 2, "--once", "./job.sh")
    assert (done.stdout, done.stderr) == ("b'x'\n", "")
    trace = Trace(cox)
    calls = "Init Irecv Send Wait Comm_dup Irecv Isend Waitall Irecv Send Wait Allreduce Finalize"
    expected = Counter()
    for launch in ("", " of launch 2"):
        for rank in (0, 1):
            ends = (f"thread {rank}.0{launch}", f"thread {1 - rank}.0{launch}")
            assert trace.calls(ends[0]) == calls.split()
            expected.update((*ends, 4 * tag, tag) for tag in (1, 2, 3))
    *_, pickled = trace.links
    assert pickled[2:4] == ("thread 0.0 of launch 3", "thread 1.0 of launch 3")
    assert trace.messages() == expected + Counter([pickled[2:]])
    assert trace.calls(pickled[3]) == ["Init_thread", "Mprobe", "Mrecv", "Finalize"]
    assert "tracer" not in cox.await_file("nested")


@both_mpis
def test_waits_show_while_they_last_and_outlive_a_crash(cox, mpi):
    job = submit(cox, "-n", 2, program(mpi), "waits", env={"OMPI_MCA_mpi_yield_when_idle": "1"})

    def await_ranks(*expected):
        def now():
            ranks = (cox.show(job)["usage"] or {}).get("traced", [])
            return [(rank["utilisation"], rank["pending_messages"]) for rank in ranks]

        until(lambda: now() == list(expected), f"the ranks to be {expected}")

    def await_call(thread, call):
        until(lambda: Trace(cox).calls(thread)[-1:] == [call], f"{thread} to be in {call}")

    await_ranks((100, 0), (100, 3))
    await_call("thread 0.1", "pthread_mutex_lock")
    polls = Trace(cox).states["thread 1.0"][1:]
    assert sum(int(poll[3]) if poll[3:] else 1 for poll in polls) == 1000
    assert len(polls) < 100
    cox.write("polled", "")
    cox.write("unlock", "")
    await_ranks((100, 0), (0, 3))
    shown = cox("show", job).stdout
    assert f"utilisation 50%, 3 messages pending; see `cox trace view {job}`" in shown
    await_call("thread 0.1", "sem_wait")
    cox.write("post", "")
    cox.write("crash", "")
    cox("wait", job, code=128 + signal.SIGKILL)

    trace = Trace(cox)
    assert trace.calls("thread 0.0") == ["Init_thread", *["Send"] * 4]
    assert trace.calls("thread 0.1") == ["pthread_mutex_lock", "sem_wait", "Send"]
    assert trace.states["thread 1.0"][1 : len(polls) + 1] == polls
    assert trace.calls("thread 1.0")[len(polls) + 1] == "Recv"
    assert set(trace.messages()) <= {("thread 0.1", "thread 1.0", 1, 9)}
    means = [float(trace.containers[f"rank {rank}"][1]) for rank in (0, 1)]
    assert means[1] < cox.show(job)["mean_utilisation"] < means[0]
    assert trace.steps["rank 1", "pending"][-1][2] == 5 - len(trace.links)


def test_a_job_that_cannot_be_traced_says_why(cox):
    assert "nothing was traced: no process called MPI" in run(cox, "true").stderr
    assert "nothing was traced: no process called MPI" in cox("show", 1).stdout
    assert "'cox' is linked statically" in run(cox, cox.path, "--version").stderr or SANITIZED
    assert "traced" not in run(cox, "./missing", code=127).stderr
    assert "from 64K to 1T" in run(cox, "--trace-limit", "1K", "true", code=125).stderr
    assert not list(cox.home.glob("jobs/*/*.cox"))


def test_the_library_needs_no_version_of_anything():
    dynamic = subprocess.check_output(["readelf", "-d", BUILD / "libcox_tracer.so"], text=True)
    needed = [line.split("[")[1] for line in dynamic.splitlines() if "(NEEDED)" in line]
    assert needed == ["libdl.so.2]", "libpthread.so.0]"]
    assert "VERNEED" not in dynamic


def test_a_stopped_keeper_costs_a_marked_gap_and_no_wrong_link(cox):
    """The rank stops its keeper. One message is sent in the gap and received after it."""
    job = submit(cox, program("mpich"), "flood", 40000)
    until(lambda: "lost" in Trace(cox).calls("rank 0"), "the loss")
    cox.write("recover", "")
    cox("wait", job)
    assert "the trace has gaps, marked 'lost'" in cox.show(job)["reason"]
    trace = Trace(cox)
    assert trace.calls("rank 0") == ["stalled", "lost"]
    *before, (_, end, _, _, size, tag) = trace.links
    assert 30000 < len(before) < 40000
    assert [link[4] for link in before] == [step % 64 for step in range(len(before))]
    assert (size, tag, trace.call_at("thread 0.0", end)) == (3, 8, "Waitany")
    assert trace.containers["rank 0"][2:] == ("40067", "40067", "0")


def test_each_attempt_has_a_store_within_the_limit(cox):
    steps = "$((COX_ATTEMPT == 1 ? 3 : 150000))"
    script = f"{program('mpich')} ring {steps}; [ $COX_ATTEMPT = 2 ]"
    done = run(cox, "--retries", 1, "--trace-limit", "64K", "sh", "-c", script)
    assert "the trace reached its limit of 64 KiB" in done.stderr
    assert Trace(cox).calls("thread 0.0") == ["Init", *["Sendrecv"] * 3, "Finalize"]
    rows = cox("trace", "dump", cox.home / "jobs/1/0.trace-2.cox").stdout
    assert 0 < rows.count("MPI_Sendrecv") < 150000
    assert rows.count(", lost\n") == 1


def test_a_step_on_two_hosts_is_cancelled_and_keeps_its_trace(cox, lab):
    lab.up(2).add_pool()
    cox.write("job.sh", f"#!/bin/sh\nGO=never srun {program('mpich')} ring -20\n", 0o755)
    job = cox.submit("--trace", "-p", "lab", "-N", 2, "-n", 2, "--once", "./job.sh")
    until(lambda: cox("logs", job).stdout == "half\nhalf\n", "the ranks to pause")
    cox("cancel", job)
    cox.await_state(job, "cancelled")
    trace = Trace(cox)
    assert len({trace.containers[f"rank {rank}"][0] for rank in (0, 1)}) == 2
    for rank in (0, 1):
        assert trace.calls(f"thread {rank}.0") == ["Init", *["Sendrecv"] * 10]
        assert [link[4] for link in trace.links if link[3] == f"thread {rank}.0"] == [*range(10)]


@pytest.mark.namespaces
def test_a_trace_comes_home_from_volunteers_whose_clocks_differ(cox, net):
    """They share no files with us. The server and both agents die half way."""
    words = words_of(cox("pool", "add", "home", "volunteer", "--listen", "10.77.0.1:7000"))
    hosts = net.add_hosts(2, sshd_config=None)
    hosts[1].prefix[-len(AS_USER) : -len(AS_USER)] = ["unshare", "--time", "--monotonic=86400"]
    for host in hosts:
        Volunteer(cox, host)(*words, "--name", host.name, "--cpus", 1)
        cox.await_host(host.name, "up")
    read_clock = ("/usr/bin/python3", "-c", "import time; print(time.monotonic())")
    clocks = [float(host.run(*read_clock).stdout) for host in hosts]
    assert clocks[1] - clocks[0] > 86000

    shutil.copy(program("openmpi"), cox.dir / "solver")
    export = "GO=/home/user/go,OMPI_MCA_mpi_yield_when_idle=1"
    job = cox.submit("--trace", "-p", "home", "-N", 2, "--export", export, "./solver", "ring", -128)
    until(lambda: len(Trace(cox).links) == 128, "the first half to come home")
    for pid in (*(cox.agent_pid(host.name) for host in hosts), cox.server_pid()):
        os.kill(pid, signal.SIGKILL)
    for host in hosts:
        host.path("go").touch()
    cox("wait", job)

    trace = Trace(cox)
    assert {trace.containers[f"rank {rank}"][0] for rank in (0, 1)} == {"node1", "node2"}
    for rank in (0, 1):
        thread = f"thread {rank}.0"
        assert trace.calls(thread) == ["Init", *["Sendrecv"] * 128, "Finalize"]
        links = [link for link in trace.links if link[3] == thread]
        assert [link[4] for link in links] == [*range(64)] * 2
        assert all(start <= end for start, end, *_ in links)
        # An arrow that had to be turned forward would end after the call that received it.
        calls = trace.states[thread][1:-1]
        assert sum(link[1] > call[1] + 1e-4 for link, call in zip(links, calls, strict=True)) < 16
    assert not [path for host in hosts for path in host.path().glob("**/spool/*")]
