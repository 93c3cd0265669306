"""`cox exec`, on hosts behind a real sshd."""

import collections
import json
import os
import random
import signal
import subprocess
import threading

import pytest

from harness import TIMEOUT, alive, until

# Leaves the ids of the shell and of a child that has left its session and ignores SIGTERM.
STUBBORN = (
    "setsid sh -c 'trap \"\" TERM; echo $$ >child; exec sleep 600' >/dev/null 2>&1 &"
    " echo started; echo $$ >shell; sleep 600"
)


def by_host(output):
    lines = collections.defaultdict(list)
    for line in output.splitlines():
        host, _, text = line.partition(": ")
        lines[host].append(text)
    return dict(lines)


def take_pids(lab, *names):
    """The ids that STUBBORN leaves on these hosts."""
    paths = [lab.home(name) / file for name in names for file in ("shell", "child")]
    pids = [int(until(lambda p=path: p.exists() and p.read_text(), str(path))) for path in paths]
    for path in paths:
        path.unlink()
    return pids


def await_gone(pids):
    until(lambda: not any(map(alive, pids)), "the command's processes to end")


def test_answers_are_prefixed_folded_and_judged(cox, lab):
    lab.up(5).add_pool()
    done = cox("exec", "-w", lab.hosts, "echo", "$COX_HOST", "$PWD;", "printf", "-- -b >&2")
    assert by_host(done.stdout) == {name: [f"{name} {lab.home(name)}"] for name in lab.names}
    assert by_host(done.stderr) == {name: ["-b"] for name in lab.names}

    odd = "if [ $COX_HOST = node3 ]; then echo odd; exit 3; fi; echo same; echo note >&2"
    rule = "-" * 15
    for tree in ("flat", "binomial", "1-ary"):
        done = cox("exec", "-p", "lab", "--tree", tree, "-b", odd, code=1)
        assert (
            done.stdout == f"{rule}\nnode[1-2,4-5] (4)\n{rule}\nsame\n{rule}\nnode3\n{rule}\nodd\n"
        )
        assert done.stderr == "node[1-2,4-5]: note\ncox: node3: exited with code 3\n"

    done = cox("exec", "-w", "node[1-2]", "-w", "node2,ghost", "-x", "node1", "echo hi", code=1)
    assert done.stdout == "node2: hi\n"
    assert done.stderr == "cox: ghost: no answer: no pool has such a host\n"
    cox("hosts", "label", "node[4-5]", "ssd")
    assert cox("exec", "-w", "lab", "-C", "ssd", "-x", "node5", "echo hi").stdout == "node4: hi\n"
    assert cox("exec", "-w", "localhost", "echo hi").stdout == f"{cox.host()['name']}: hi\n"
    assert "node1: killed by SIGSEGV" in cox("exec", "-wnode1", "kill -SEGV $$", code=1).stderr
    raw = cox("exec", "-wnode1", "--no-prefix", b"printf '\xff\\0a'", text=False)
    assert raw.stdout == b"\xff\0a"

    cox("pool", "set", "lab", "--gather-tree", "binomial")
    results = json.loads(cox("exec", "--all", "--json", odd, code=1).stdout)
    assert [each["via"] for each in results] == [None, None, None, "node2", None, "node4"]
    assert results[3] == {
        "host": "node3",
        "via": "node2",
        "state": "failed",
        "reason": "exited with code 3",
        "exit_code": 3,
        "stdout": "odd\n",
        "stderr": "",
    }
    folded = json.loads(cox("exec", "-p", "lab", "-b", "--json", odd, code=1).stdout)
    assert [(each["hosts"], each["count"]) for each in folded] == [
        ("node[1-2,4-5]", 4),
        ("node3", 1),
    ]


def test_bad_requests_are_refused(cox):
    assert "-w HOSTS" in cox("exec", "true", code=2).stderr
    assert "binomial" in cox("exec", "-a", "--tree", "oak", "true", code=2).stderr
    assert "--timeout" in cox("exec", "-a", "-t", "soon", "true", code=2).stderr
    assert "more than" in cox("exec", "-w", "node[1-999999999]", "true", code=1).stderr
    assert "no pool 'lab'" in cox("exec", "-p", "lab", "true", code=1).stderr
    assert "no host is selected" in cox("exec", "-w", "a", "-x", "a", "true", code=1).stderr
    assert "a||" in cox("exec", "-a", "-C", "a||", "true", code=1).stderr
    assert "60 KiB" in cox("exec", "-a", "x" * 70000, code=1).stderr
    assert cox.api("POST", "/exec?all=1")[0] == 400
    assert cox.api("POST", "/exec?all=1&command=true&tree=oak")[0] == 400


def test_equal_answers_reach_the_server_as_one(cox, lab):
    lab.up(4).add_pool()

    def folded():
        _, reply = cox.api("POST", "/exec?pool=lab&tree=1-ary&command=echo%20same")
        return [sorted(json.loads(line)["hosts"]) for line in reply.splitlines()[1:-1]]

    # A relay waits only briefly for a slow child, and then passes on what it has.
    until(lambda: folded() == [lab.names], "one answer for all")


def test_input_goes_to_all_and_only_if_it_is_read(cox, lab):
    lab.up(3).add_pool()
    text = "".join(f"{number:099}\n" for number in range(60_000))
    echo = "[ $COX_HOST = node1 ] || cat"  # a relay that reads nothing
    done = cox("exec", "-p", "lab", "--tree", "1-ary", echo, input=text)
    assert by_host(done.stdout) == {name: text.splitlines() for name in ("node2", "node3")}
    assert cox("exec", "-wnode1", "-n", "wc -c", input="unread").stdout == "node1: 0\n"
    assert cox("exec", "-wnode1", "wc -c", input="").stdout == "node1: 0\n"

    cox.write("hosts", "node1\nnode2\nnode3\n")
    loop = f"while read host; do {cox.path} exec -w $host echo hi; done"
    for script in (f"{loop} <hosts", f"cat hosts | {loop}"):
        output = subprocess.check_output(["sh", "-c", script], cwd=cox.dir, env=cox.env, text=True)
        assert output == "node1: hi\nnode2: hi\nnode3: hi\n"


def test_a_command_ends_with_its_timeout_its_client_or_its_agent(cox, lab):
    lab.up(2).add_pool()
    chain = ("exec", "-p", "lab", "--tree", "1-ary")
    done = cox(*chain, "-t", "1", f"[ $COX_HOST = node1 ] || {{ {STUBBORN}; }}", code=1)
    assert (done.stdout, done.stderr) == ("node2: started\n", "cox: node2: timed out after 1s\n")
    assert not any(map(alive, take_pids(lab, "node2")))

    for number in (signal.SIGINT, signal.SIGKILL):
        client = cox.start(*chain, STUBBORN)
        pids = take_pids(lab, *lab.names)
        assert "started" in client.stdout.readline()  # so it has heard which hosts there are
        client.send_signal(number)
        _, errors = client.communicate(timeout=TIMEOUT)
        assert client.returncode == -number
        assert number == signal.SIGKILL or "node[1-2]: no answer yet" in errors
        await_gone(pids)

    client = cox.start("exec", "-w", "node1", STUBBORN)
    pids = take_pids(lab, "node1")
    os.kill(cox.agent_pid("node1"), signal.SIGKILL)
    _, errors = client.communicate(timeout=TIMEOUT)
    assert client.returncode == 1 and "node1: no answer: its agent was restarted" in errors
    await_gone(pids)

    client = cox.start(*chain, STUBBORN)
    pids = take_pids(lab, *lab.names)
    os.kill(cox.server_pid(), signal.SIGKILL)
    _, errors = client.communicate(timeout=TIMEOUT)
    assert client.returncode == 1 and "not run again" in errors
    cox("exec", "-p", "lab", "true")
    await_gone(pids)
    assert not list(lab.dir.glob("homes/*/shell"))


def test_what_a_command_leaves_running_on_purpose_stays(cox):
    pid = int(cox("exec", "-a", "--no-prefix", "sleep 600 >/dev/null 2>&1 & echo $!").stdout)
    job = cox.submit("sh", "-c", "echo $PPID >keeper; sleep 600")
    os.kill(int(cox.await_file("keeper")), signal.SIGKILL)
    cox.await_state(job, "lost")
    assert alive(pid)
    os.kill(pid, signal.SIGKILL)


def ssh_of(cox, name):
    def logs_in(pid):
        with open(f"/proc/{pid}/cmdline") as words:
            return name in words.read().split("\0")

    return next(filter(logs_in, cox.processes_named("ssh")))


@pytest.mark.parametrize("fault", ["relay killed", "relay stopped", "ssh killed"])
def test_no_byte_is_lost_or_repeated(cox, lab, fault):
    lab.up(4).add_pool()
    seeded = random.Random(fault)
    lines = [seeded.randbytes(200).hex() for _ in range(20_000)]
    victim = ssh_of(cox, "node1") if fault == "ssh killed" else cox.agent_pid("node2")
    argv = ("exec", "-p", "lab", "--tree", "1-ary", "echo once >>runs; cat")
    with cox.start(*argv, stdin=subprocess.PIPE) as client:

        def feed():
            with client.stdin:
                client.stdin.write("\n".join(lines) + "\n")

        feeder = threading.Thread(target=feed)
        feeder.start()
        # Far more is on its way than the windows hold, so nothing can have finished.
        seen = [client.stdout.readline()]
        while not seen[-1].startswith("node4"):
            seen.append(client.stdout.readline())
            assert seen[-1]
        os.kill(victim, signal.SIGSTOP if fault == "relay stopped" else signal.SIGKILL)
        if fault == "relay stopped":
            try:  # the hosts below get as far as the input that the server can hold
                while seen[-1] != f"node4: {lines[8000]}\n":
                    seen.append(client.stdout.readline())
                    assert seen[-1]
            finally:
                os.kill(victim, signal.SIGCONT)
        output = by_host("".join(seen) + client.stdout.read())
        errors = client.stderr.read()
        feeder.join()
    if fault == "relay killed":
        assert client.returncode == 1 and errors.startswith("cox: node2: no answer")
        partial = "\n".join(output.pop("node2", []))
        assert "\n".join(lines).startswith(partial)
    else:
        assert (client.returncode, errors) == (0, "")
    assert all(each == lines for each in output.values())
    assert len(output) == (3 if fault == "relay killed" else 4)
    assert [(lab.home(name) / "runs").read_text() for name in lab.names] == ["once\n"] * 4


def test_a_stopped_relay_is_gone_around_and_runs_nothing_twice(cox, lab):
    lab.up(3).add_pool()
    chain = ("exec", "-p", "lab", "--tree", "1-ary")
    cox(*chain, "true")
    relay = cox.agent_pid("node1")
    os.kill(relay, signal.SIGSTOP)
    try:
        done = cox(*chain, "-t", "2", "echo once >>runs; echo hi", code=1)
    finally:
        os.kill(relay, signal.SIGCONT)
    assert by_host(done.stdout) == {"node2": ["hi"], "node3": ["hi"]}
    assert done.stderr == "cox: node1: no answer: its agent did not answer in time\n"
    cox(*chain, "true")  # behind the late order, on the same connections
    assert [(lab.home(name) / "runs").read_text() for name in lab.names[1:]] == ["once\n"] * 2
