"""The package's calls for contexts, as the first task of a job with one more CPU free."""

import array
import os
import signal
import sys
import threading

import coxswain as cox


def code_of(call, *args, **options):
    try:
        call(*args, **options)
    except cox.Error as error:
        return error.code
    return None


def child():
    parent = cox.context().parent
    numbers = array.array("d", parent.recv(tag=7))
    parent.send(array.array("d", [sum(numbers)]), tag=8)
    cox.attrs["word"] = sys.argv[1]
    print(os.environ["GROWER"], os.getcwd())


def allocate():
    room = cox.available(ntasks=1)
    assert (room.cpus, room.wait_seconds) == (1, 0)
    with cox.allocate(ntasks=1) as held:
        assert (held.cpus, cox.available().cpus) == (1, 0)
        assert code_of(cox.allocate, ntasks=1, timeout=0) == "EAGAIN"
        assert cox.spawn("echo", 17, on=held, capture=True).result() == b"17\n"
    cox.allocate(ntasks=1).release()


def talk_to_a_child():
    argv = (sys.executable, __file__, b"caf\xe9")
    with cox.spawn(*argv, cwd="/", env={"GROWER": "hi"}, job_name="a b", capture=True) as task:
        assert task.info().exit_code is None
        assert (cox.probe(), cox.attrs.get("word")) == (None, None)
        try:
            task.wait(0.01)
        except TimeoutError:
            task.send(array.array("d", [1, 2]), tag=7)
        assert cox.probe(timeout=None) == (task.number, 8, 8)
        assert cox.recv() == (task.number, 8, array.array("d", [3]).tobytes())
        assert cox.attrs.wait("word") == b"caf\xe9"
    assert (task.info().state, task.info().parent) == ("done", cox.Task(0))
    assert task.result() == b"hi /\n"
    assert code_of(task.recv) == "ESRCH"
    assert [cox.attrs.swap("word", old, "é") for old in (None, "", b"caf\xe9")] == [0, 0, 1]
    assert dict(cox.attrs) == {"word": "é".encode()}


def wait_for_several():
    failing = cox.spawn("sh", "-c", "echo oh >&2; exit 3", capture=True)
    try:
        with cox.spawn("sleep", 600) as sleeper:
            failing.result()
    except cox.TaskFailed as failure:
        assert (failure.info.exit_code, failing.output("stderr")) == (3, b"oh\n")
    assert (cox.wait_all([failing, sleeper]), sleeper.info().state) == (2, "cancelled")
    tasks = [cox.spawn("true"), cox.spawn("true")]
    assert sorted(info.task for info in cox.as_completed()) == tasks
    assert sorted(info.task for info in cox.as_completed(tasks)) == tasks
    assert code_of(cox.wait_any) == "ECHILD"
    assert code_of(cox.spawn, "true", no_such=1) == "EINVAL"


def be_interrupted():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        cox.attrs.wait("end")
    except KeyboardInterrupt:
        pass
    waiter = threading.Thread(target=cox.attrs.wait, args=("end", 600))
    if os.fork() == 0:
        cox.send(0, "from a fork")
        cox.attrs["end"] = b""
        os._exit(0)
    waiter.start()
    assert cox.recv(0, timeout=600).data == b"from a fork"
    waiter.join()
    os.wait()


if len(sys.argv) > 1:
    child()
else:
    assert cox.context()[1:] == (cox.Task(0), None, 0, 1)
    allocate()
    talk_to_a_child()
    wait_for_several()
    be_interrupted()
    print("ok")
