"""The server's side of a task on several hosts, and of hosts that go away."""

import json
import os
import random
import signal
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import alive, named, signal_all, until

GATED = """echo $$ >pid$COX_RANK; echo $COX_RANK >>starts
trap 'echo $COX_RANK >>signals' USR1
until [ -e go ]; do sleep 0.02; done; echo end $COX_RANK"""


def start(cox, *options, ranks=2):
    for name in ("go", "starts", *(f"pid{rank}" for rank in range(ranks))):
        (cox.dir / name).unlink(missing_ok=True)
    job = cox.submit("-n", ranks, *options, "--each-rank", "sh", "-c", GATED)
    pids = [int(cox.await_file(f"pid{rank}")) for rank in range(ranks)]
    cox.await_state(job, "running")
    return job, pids


def lines(cox, name):
    path = cox.dir / name
    return sorted(path.read_text().split()) if path.exists() else []


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid))


def agent_dir(cox, name, reach=Path):
    words = Path(f"/proc/{cox.agent_pid(name)}/cmdline").read_text().split("\0")
    return next(Path(word) for word in words if reach(Path(word, "settings.json")).exists())


def test_orders_and_questions_reach_every_host(cox, lab):
    lab.up(2).add_pool(cpus=2)
    job, pids = start(cox, "-N2", ranks=4)
    shown = cox.show(job)
    assert [(rank["pid"], rank["host"]) for rank in shown["usage"]["ranks"]] == list(
        zip(pids, ["node1", "node1", "node2", "node2"], strict=True)
    )
    assert shown["tasks"]["running"] == 1

    assert cox.api("POST", f"/jobs/{job}/signal", {"signal": "USR1", "rank": 3})[0] == 200
    until(lambda: lines(cox, "signals") == ["3"])
    assert cox.api("POST", f"/jobs/{job}/signal", {"signal": "USR1", "rank": 4})[0] == 404
    cox("signal", job, "USR1")
    until(lambda: lines(cox, "signals") == ["0", "1", "2", "3", "3"])
    cox("renice", job, 19)
    assert [os.getpriority(os.PRIO_PROCESS, pid) for pid in pids] == [19] * 4

    where = ("sh", "-c", "echo $COX_HOST $COX_RANK")
    assert cox("shell", job, "--rank", 3, "--", *where).stdout == "node2 3\n"
    assert "ranks 0 to 3" in cox("shell", job, "--rank", 4, "true", code=1).stderr

    cox("cancel", job)
    cox("wait", job, code=143)
    assert cox.show(job)["state"] == "cancelled"
    assert not any(map(alive, pids))
    cox("run", "-N2", "-n4", "true")  # every slot is free again


def test_stacks_are_folded_over_hosts_and_a_steps_ranks_are_found(cox, lab):
    lab.up(2).add_pool(cpus=2)
    rank = "echo $$ >pid$COX_RANK; exec sleep 600"
    job = cox.submit("-N2", "-n4", "--wrap", f"srun -N2 -n2 sh -c '{rank}'")
    pids = [cox.await_file(f"pid{rank}").strip() for rank in range(2)]
    until(lambda: all("(sleep) S" in Path(f"/proc/{pid}/stat").read_text() for pid in pids))
    (group,) = cox.json("stack", job)["groups"]
    assert (group["ranks"], group["step"] > 0, bool(group["frames"])) == ("0-1", True, True)
    assert cox("shell", job, "--rank", 1, "printenv", "COX_HOST").stdout == "node2\n"


def test_usage_is_summed_and_memory_is_limited_on_each_host(cox, lab):
    lab.up(2).add_pool(cpus=2)
    work = "import os, time\nwhile time.process_time() < 0.1: pass\n"
    hold = "a = b'x' * ((40 << 20) + (200 << 20) * (os.environ['COX_RANK'] == '{}'))\n"
    cox("run", "-N2", "--mem", "80M", "python3", "-c", work + hold.format(9))
    shown = cox.show("last")
    assert shown["cpu_time"] >= 0.2
    assert shown["peak_mem_bytes"] >= 80 << 20
    greedy = work + hold.format(1) + "time.sleep(600)"
    said = cox("run", "-N2", "--mem", "80M", "python3", "-c", greedy, code=137).stderr
    assert "out of memory" in said
    assert "node2" in said


def test_a_task_outlives_the_server_and_its_agents_and_runs_once(cox, lab):
    lab.up(2).add_pool(cpus=1)
    job, _ = start(cox, "-N2")
    behind = cox.submit("-w", "node2", "test", "-e", "go")
    kill(cox.agent_pid("node2"))
    kill(cox.server_pid())
    assert cox.show(job)["hosts"] == ["node1", "node2"]
    until(lambda: len((cox.show(job)["usage"] or {}).get("ranks", [])) == 2, "both to be back")
    assert cox.show(behind)["state"] == "queued"
    kill(cox.server_pid())
    cox.write("go", "")
    cox("wait", job, behind)
    assert sorted(cox("logs", job).stdout.splitlines()) == ["end 0", "end 1"]
    assert lines(cox, "starts") == ["0", "1"]


def test_a_part_that_is_lost_ends_the_task_and_names_its_host(cox, lab):
    lab.up(3).add_pool(cpus=1)
    for rank, host in enumerate(["node1", "node2"]):
        job, pids = start(cox, "-N2")
        kill(parent_of(pids[rank]))
        assert host in cox.await_state(job, "lost")["reason"]
        assert not any(map(alive, pids))

    job, pids = start(cox, "-N2", "--retries", 1)
    cox("hosts", "remove", "node2")
    until(lambda: len(lines(cox, "starts")) == 4, "the second attempt")
    cox.write("go", "")
    cox("wait", job)
    first, second = cox.json("why", job)["attempts"]
    assert (first["state"], first["reason"]) == ("lost", "its host node2 was removed")
    assert second["hosts"] == ["node1", "node3"]
    until(lambda: not any(map(alive, pids)))


def frame(kind, about, payload):
    return struct.pack("<IIq", len(payload), kind, about) + payload


def test_a_host_cannot_speak_for_the_run_of_another(cox, lab):
    lab.up(2).add_pool(cpus=1)
    job, _ = start(cox, "-w", "node1", ranks=1)
    key = json.loads((agent_dir(cox, "node2") / "settings.json").read_text())["key"]
    hello = {"version": 1, "key": key, "instance": "other", "cpus": 1, "runs": [1]}
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(60)
        link.connect(str(Path(cox.json("server", "status")["socket"]).with_name("link")))
        reports = [(22, b'{"status":"forged"}'), (24, b""), (23, b"unreadable, and so lost")]
        link.sendall(
            frame(1, 0, json.dumps(hello).encode())
            + b"".join(frame(kind, 1, payload) for kind, payload in reports)
            + frame(23, 999, b"")
        )
        heard = b""
        while frame(15, 999, b"") not in heard:  # STORED, for a run that nobody has
            more = link.recv(4096)
            assert more
            heard += more
    shown = cox.show(job)
    assert (shown["state"], shown["status"]) == ("running", None)
    cox.write("go", "")
    cox("wait", job)


def processes_of_ssh(cox, name):
    """The ssh clients by which the server reaches a host."""
    return [
        pid
        for pid in cox.processes_named("ssh")
        if name in Path(f"/proc/{pid}/cmdline").read_text().split("\0")
    ]


@pytest.mark.slow
def test_an_absent_hosts_task_is_lost_after_its_time_and_our_own_sleep_is_not_counted(cox, lab):
    lab.up(2).add_pool(cpus=2)
    patient = cox.submit("-w", "node1", "sh", "-c", "until [ -e done ]; do sleep 0.02; done")
    cox.await_state(patient, "running")
    job, (pid,) = start(cox, "-p", "lab", "-w", "node1", "--lost-after", "3s", ranks=1)
    server = cox.server_pid()
    lab.configure("node1", "ProxyCommand false")
    for ssh in processes_of_ssh(cox, "node1"):
        os.kill(ssh, signal.SIGKILL)
    until(lambda: not cox.host("node1")["agent_pid"])
    os.kill(server, signal.SIGSTOP)
    time.sleep(4)  # the sleep is what is tested
    os.kill(server, signal.SIGCONT)
    assert cox.show(job)["state"] == "running"
    assert "its host node1 was silent for 3" in cox.await_state(job, "lost")["reason"]
    assert alive(pid)
    cox.await_host("node1", "down")
    assert "--lost-after" in cox.json("why", patient)["hint"]

    lab.configure("node1")
    until(lambda: not alive(pid), "what was given up to be ended when its host is back")
    cox.write("done", "")
    cox("wait", patient)


@pytest.mark.slow
@pytest.mark.namespaces
def test_tasks_outlive_a_cut_link_and_a_stopped_host(cox, net):
    hosts = net.add_hosts(3, shared=[cox.dir])
    net.add_pool(cpus=2)
    job, _ = start(cox, "-w", "node[1-3]", ranks=3)
    gated = "echo $COX_HOST >>where; until [ -e go -o $COX_ATTEMPT = 2 ]; do sleep 0.02; done"
    moved = cox.submit(
        "-w", "node2,node1", "-N1", "--retries=1", "--lost-after=5s", "--wrap", gated
    )
    assert cox.await_file("where") == "node2\n"
    hosts[1].cut()
    stopped = hosts[2].processes()
    try:
        signal_all(stopped, signal.SIGSTOP)
        until(lambda: "node[2-3] are unreachable" in cox.show(job)["reason"])
        cox("wait", moved)
        assert lines(cox, "where") == ["node1", "node2"]
        assert "node[2-3] did not answer" in cox("signal", job, "USR1", code=1).stderr
        assert cox.show(job)["state"] == "running"
    finally:
        signal_all(stopped, signal.SIGCONT)
    cox.write("go", "")
    hosts[1].restore()
    cox("wait", job, timeout=120)
    assert sorted(cox("logs", job).stdout.splitlines()) == ["end 0", "end 1", "end 2"]
    assert lines(cox, "starts") == ["0", "1", "2"]


@pytest.mark.namespaces
def test_a_reboot_of_one_host_loses_the_task_at_once(cox, net):
    hosts = net.add_hosts(2, shared=[cox.dir])
    net.add_pool(cpus=1)
    job, pids = start(cox, "-N2")
    ledger = hosts[1].path(agent_dir(cox, "node2", hosts[1].path) / "ledger")
    server = cox.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        doomed = set(hosts[1].processes()) - set(named(hosts[1].processes(), "sshd"))
        for number in (signal.SIGSTOP, signal.SIGKILL):
            signal_all(doomed, number)
        until(lambda: not alive(pids[1]))
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
        ledger.write_bytes(ledger.read_bytes().replace(boot_id, b"0" * len(boot_id)))
    finally:
        os.kill(server, signal.SIGCONT)
    assert "node2 was restarted" in cox.await_state(job, "lost")["reason"]
    assert not alive(pids[0])
    cox("run", "-N2", "true")


@pytest.mark.parametrize("seed", [1, 2])
def test_random_kills_and_orders_lose_no_task_and_repeat_none(cox, lab, seed):
    rng = random.Random(seed)
    lab.up(3).add_pool(cpus=2)
    note = ("--each-rank", "sh", "-c", "echo $COX_JOB.$COX_TASK.$COX_RANK >>starts; sleep 0.05")
    shapes = [("-N2", "-n3"), ("-N1-3", "-n3"), ("-n3",), ("-N1", "-n1")]
    jobs = [cox.submit("-p", "lab", "--array", "1-10", *shape, *note) for shape in shapes]
    while any(job["state"] != "done" for job in cox.json("jobs", "--all")):
        assert not any(cox.show(job)["tasks"][bad] for job in jobs for bad in ("failed", "lost"))
        host, job = rng.choice(lab.names), rng.choice(jobs)
        action = rng.randrange(5)
        if action == 0:
            kill(cox.server_pid())
            cox("server", "start")
        elif action == 1:
            kill(cox.agent_pid(host))
        elif action == 2:
            cox("hosts", "drain", host)
            cox("hosts", "resume", host)
        else:
            cox("hold", job, code=None)
            cox("release", job, code=None)
        begun = len(lines(cox, "starts"))
        until(lambda: len(lines(cox, "starts")) >= min(begun + 6, 100), "more to start")  # noqa: B023
        if begun == 100:
            cox("wait", *jobs)
    assert lines(cox, "starts") == sorted(
        f"{job}.{task}.{rank}"
        for job, ranks in zip(jobs, [3, 3, 3, 1], strict=True)
        for task in range(1, 11)
        for rank in range(ranks)
    )
    cox("run", "-N3", "-n6", "true")  # no slot is still counted as taken


@pytest.mark.slow
def test_a_sweep_on_other_hosts_finishes_with_nobody_to_restart_its_server(cox, lab):
    lab.up(1).add_pool(cpus=1)
    script = "touch started; until [ -e go ]; do sleep 0.02; done; echo $COX_TASK >>ran"
    cox.submit("-p", "lab", "--array", "1-20", "sh", "-c", script)
    until((cox.dir / "started").exists)
    kill(cox.server_pid())
    cox.write("go", "")
    until(lambda: len(lines(cox, "ran")) == 20, "the whole sweep")
