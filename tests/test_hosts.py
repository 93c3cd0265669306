"""Pools and their hosts: adding, labelling, draining, quarantine, checking and removing."""

import json
import os
import pty
import re
import signal

import pytest

from harness import alive, until
from volunteer import Volunteer, add_pool

WAIT_FOR_GO = "echo $$ >pid.$COX_HOST; until [ -e go ]; do sleep 0.02; done"


def names(cox, *hosts):
    return [host["name"] for host in cox.json("hosts", *hosts)]


def labels(cox):
    return {host["name"]: host["labels"] for host in cox.json("hosts", "lab")}


def host_events(cox, name):
    _, text = cox.api("GET", "/events")
    return [line for line in text.decode().splitlines() if f'"host":"{name}"' in line]


def read_terminal(master, wanted):
    seen = b""
    while wanted not in seen:
        seen += os.read(master, 4096)
    return seen


def left_on_hosts(cox, lab):
    homes = [path for name in lab.names for path in lab.home(name).rglob("*") if path.is_file()]
    return homes + list(cox.root.glob("cox-*/h-*"))


def test_a_bad_host_fails_by_name_and_joins_once_it_is_mended(cox, lab):
    lab.up(4)
    for name in ("node2", "node4"):
        lab.configure(name, "User nobody-at-all")
    added = lab.add_pool("--labels", "room=b12", "--json")
    assert "cox: node[2,4]: " in added.stderr
    assert "Permission denied" in added.stderr
    assert "pool lab: 2 of 4 hosts joined, with 4 CPUs" in added.stderr
    assert [host["state"] for host in cox.json("hosts", "lab")] == ["up", "down", "up", "down"]
    assert "Permission denied" in cox.host("node2")["reason"]
    assert re.search(r"lab +ssh +2 of 4 up +2 .* --labels room=b12", cox("pool", "list").stdout)

    checked = cox("doctor", "lab", code=1).stdout
    assert "node[1,3]: the agent answers" in checked
    assert "node[2,4]: " in checked

    lab.configure("node2")
    cox("hosts", "resume", "node2")
    assert cox.await_host("node2", "up")["labels"] == {"room": "b12"}

    cox("hosts", "remove", "node4")
    where = ("--hosts", "node4", "--ssh-config", lab.ssh_config)
    assert "no host has joined" in cox("pool", "add", "other", "ssh", *where, code=1).stderr
    assert cox("pool", "remove", "other").stderr == ""
    assert names(cox)[1:] == ["node1", "node2", "node3"]


def test_a_terminal_shows_progress(cox, lab):
    master, terminal = pty.openpty()
    lab.up(2).add_pool(stderr=terminal)
    shown = read_terminal(master, b"joined")
    os.close(master)
    os.close(terminal)
    assert b"\rlab: 2 of 2 up" in shown


def test_a_wrong_request_changes_nothing(cox, lab):
    lab.up(1).add_pool()
    before = cox.json("pool", "list")
    this_machine = cox.host()["name"]
    add = ("pool", "add", "new", "ssh", "--ssh-config", lab.ssh_config)
    cox.write("bad", "# ours\nnode7\nnode8 port=22\n")
    for args, message in (
        ((*add, "--hosts", "node[1-999999999]"), "more than 100000 hosts"),
        ((*add, "--hosts", "node[2-1]"), "not a list of hosts"),
        ((*add, "--hosts", "node9,-oProxyCommand=x"), "cannot be the name of a host"),
        ((*add, "--hosts", "node9,node1"), "node1 is in the pool lab already"),
        ((*add, "--hosts", this_machine), "needs hosts other than this machine"),
        ((*add, "--hostfile", "bad"), "line 3: a host file has no setting 'port'"),
        ((*add, "--hostfile", "absent"), "No such file"),
        ((*add, "--hosts", "node9", "--listen", "127.0.0.1:0"), "no setting 'listen'"),
        (add, "needs hosts"),
        (("pool", "add", "lab", "ssh"), "there is a pool lab already"),
        (("pool", "add", "a/b", "ssh"), "cannot be the name of a pool"),
        (("pool", "add", "new", "local"), "the kinds are: ssh"),
        (("pool", "set", "lab", "--cpus", "7", "--hosts", "node9,.."), "cannot be the name"),
        (("pool", "set", "lab", "--cpus", "7", "--start-tree", "oak"), "oak"),
        (("pool", "set", "lab", "--scratch", "here"), "absolute path"),
        (("pool", "set", "lab", "--idle-after", "1m"), "add --when-idle"),
        (("pool", "set", "nope", "--cpus", "1"), "there is no pool 'nope'"),
        (("pool", "remove", "local"), "this machine cannot be removed"),
        (("hosts", "remove", f"node1,{this_machine}"), "this machine cannot be removed"),
        (("hosts", "drain", "node[1-3]"), "there is no host 'node[2-3]'"),
        (("hosts", "label", "node1", "a=1", "b|c"), "'b|c' is not a label"),
        (("hosts", "label", "--command", "echo node1 a=1; exit 3"), "failed with the code 3"),
        (("hosts", "label", "--command", "echo far a=1"), "none of its hosts"),
    ):
        assert message in cox(*args, code=1).stderr, args
    cox("server", "stop")
    host = cox.await_host("node1", "up")
    assert (host["labels"], host["cpus"]) == ({}, 2)
    assert cox.json("pool", "list") == before
    assert names(cox) == [this_machine, "node1"]


def test_host_files_labels_and_drains_outlive_the_server(cox, lab):
    lab.up(3)
    cox.write("hosts", f"\ufeff# lab\r\nnode1 slots=3\r\nnode2:1\r\n{cox.host()['name']}\r\n")
    added = cox("pool", "add", "lab", "ssh", "--hostfile", "hosts", "--ssh-config", lab.ssh_config)
    assert "is this machine, and stays in the pool local" in added.stderr
    assert "3 of 3 hosts joined" in cox("pool", "set", "lab", "--hosts", "node3").stderr

    cox.write("topology.conf", "SwitchName=s1 Nodes=node[1-2]\nSwitchName=s2 Nodes=node[3-5]\n")
    told = cox("hosts", "label", "--topology", "topology.conf").stderr
    assert "labelled 3 hosts, and passed over 2" in told
    cox("hosts", "label", "--command", "echo 'node[2-3] ssd,old'")
    cox("hosts", "label", "--file", "-", input="node1: room=attic\n")
    cox("hosts", "label", "node3", "old-")
    cox("pool", "set", "lab", "--labels", "room=b12")

    running = cox.submit("-w", "node2", "sh", "-c", WAIT_FOR_GO)
    cox.await_file("pid.node2")
    assert "node2 go on" in cox("hosts", "drain", "node[1-2]", "--reason", "new disks").stderr
    os.kill(cox.server_pid(), signal.SIGKILL)

    assert cox.await_host("node2", "draining")["reason"] == "drained by hand: new disks"
    cox.await_host("node1", "draining")
    cox.await_host("node3", "up")
    assert [host["cpus"] for host in cox.json("hosts", "node[1-2]")] == [3, 1]
    assert labels(cox) == {
        "node1": {"switch": "s1", "room": "attic"},
        "node2": {"switch": "s1", "room": "b12", "ssd": "", "old": ""},
        "node3": {"switch": "s2", "room": "b12", "ssd": ""},
    }
    first_group = cox("hosts", "lab", "--by", "switch").stdout.splitlines()[1].split()
    assert (first_group[:3], first_group[-1]) == (["s1", "2/2", "1/4"], "node[1-2]")

    waiting = cox.submit("-w", "node1", "true")
    ran_on = cox("run", "-p", "lab", "--array", "1-6", "printenv", "COX_HOST").stdout
    assert ran_on.count("node3") == 6
    assert cox.show(waiting)["state"] == "queued"
    cox.write("go", "")
    cox("hosts", "resume", "lab")
    cox("wait", running, waiting)


def test_a_host_that_fails_what_others_run_is_quarantined_and_a_bad_job_is_not(cox, lab):
    lab.up(3).add_pool(cpus=1)
    sweep = ("-p", "lab", "--array", "1-60")
    half_bad = ("--retries", "1", "sh", "-c", "exit $((COX_TASK > 20))")
    for bad_job in (("false",), half_bad, half_bad):
        cox("wait", cox.submit(*sweep, *bad_job), code=1)
        assert [host["state"] for host in cox.json("hosts", "lab")] == ["up"] * 3

    on_two_hosts = (*sweep, "sh", "-c", '[ "$COX_HOST" != node2 ] && sleep 0.02')
    cox("wait", cox.submit(*on_two_hosts), code=1)
    assert [host["state"] for host in cox.json("hosts", "lab")] == ["up", "draining", "up"]
    assert "quarantined" in cox("hosts", "node2").stdout.split()
    assert "that other hosts can run" in cox.host("node2")["reason"]

    cox("server", "stop")
    assert cox.await_host("node2", "draining")["quarantined_until"]
    waiting = cox.submit("-w", "node2", "true")
    assert cox.show(waiting)["state"] == "queued"
    cox("hosts", "resume", "node2")
    cox("wait", waiting)

    cox("pool", "set", "lab", "--quarantine", "1s")
    cox("wait", cox.submit(*on_two_hosts), code=1)
    until(lambda: any("its time is up" in line for line in host_events(cox, "node2")))
    assert sum("quarantined for 1s" in line for line in host_events(cox, "node2")) == 1


def test_last_tries_that_each_avoid_another_host_are_not_passed_around_for_ever(cox, lab):
    lab.up(3).add_pool(cpus=1)
    # Task 3 fails on the last host and task 4 on an earlier one, and both then wait together.
    script = """[ $COX_TASK -lt 3 ] && exit
        echo > at.$COX_TASK; until [ -e go ]; do sleep 0.01; done; exit 1"""
    job = cox.submit("-p", "lab", "--array", "1-4", "--retries", "1", "sh", "-c", script)
    cox.await_file("at.3")
    cox.await_file("at.4")
    cox("hosts", "drain", "lab")
    cox.write("go", "")
    until(lambda: cox.show(job)["tasks"]["queued"] == 2)
    cox("hosts", "resume", "lab")
    cox("wait", job, code=1)
    assert cox.show(job)["tasks"]["failed"] == 2


def test_removing_hosts_and_pools_leaves_nothing_behind(cox, lab):
    lab.up(3).add_pool(cpus=1)
    agents = [cox.agent_pid(name) for name in lab.names]
    cox("hosts", "drain", "node[2-3]")
    job = cox.submit("-p", "lab", "--retries", "1", "sh", "-c", WAIT_FOR_GO)
    first = int(cox.await_file("pid.node1"))
    cox("hosts", "resume", "node2")

    assert cox.api("POST", "/hosts/remove", {"hosts": "node1"})[0] == 409
    master, terminal = pty.openpty()
    asked = cox.start("hosts", "remove", "node1", stdin=terminal, stderr=terminal)
    assert b"would end tasks of job 1" in read_terminal(master, b"[y/N]")
    os.write(master, b"\n")
    asked.communicate()
    os.close(master)
    os.close(terminal)
    assert asked.returncode == 1
    assert alive(first)

    assert "ended tasks of job 1" in cox("hosts", "remove", "node1").stderr
    assert not alive(first)
    second = int(cox.await_file("pid.node2"))
    waiting = cox.submit("-p", "lab", "true")
    assert left_on_hosts(cox, lab)

    cox("server", "stop")
    removed = cox.json("pool", "remove", "lab")
    assert removed == {"hosts": ["node2", "node3"], "uncleared": [], "jobs": [job, waiting]}
    assert not alive(second)
    until(lambda: not any(map(alive, agents)), "the agents to end")
    assert not left_on_hosts(cox, lab)
    assert [cox.show(each)["state"] for each in (job, waiting)] == ["cancelled"] * 2
    assert "its pool lab was removed" in cox.show(waiting)["reason"]
    cox("server", "stop")
    assert [pool["name"] for pool in cox.json("pool", "list")] == ["local"]
    assert len(names(cox)) == 1


def test_stopping_all_clears_the_hosts_it_can_reach_and_names_the_rest(cox, lab):
    lab.up(2).add_pool()
    job = cox.submit("-w", "node1", "sh", "-c", WAIT_FOR_GO)
    task = int(cox.await_file("pid.node1"))
    cox("server", "stop")
    assert cox("server", "stop", "--all").stderr == ""
    assert not alive(task)
    until(lambda: not cox.processes(), "every process to end")
    assert not left_on_hosts(cox, lab)
    assert cox.show(job)["state"] == "cancelled"

    cox.await_host("node1", "up")
    cox.await_host("node2", "up")
    job = cox.submit("-w", "node2", "sh", "-c", WAIT_FOR_GO)
    task = int(cox.await_file("pid.node2"))
    cox("server", "stop")
    lab.configure("node2", "User nobody-at-all")
    assert "node2 could not be reached" in cox("server", "stop", "--all").stderr
    assert alive(task)

    lab.configure("node2")
    assert cox.show(job)["state"] == "cancelled"
    until(lambda: not alive(task), "the task to be ended once its host is back")


@pytest.mark.namespaces
def test_the_doctor_checks_each_hosts_scratch_space_and_answer(cox, net):
    net.add_host("node1")
    net.add_host("node2", disk="64m")
    net.add_host("node3")
    net.add_pool()
    agent = cox.agent_pid("node3")
    os.kill(agent, signal.SIGSTOP)
    try:
        report = cox("doctor", "--timeout", "2s", "--json", code=1).stdout
    finally:
        os.kill(agent, signal.SIGCONT)
    checks = [check for check in json.loads(report) if check.get("pool") == "lab"]
    found = {(check["name"], check["verdict"]): check for check in checks}
    assert found["reach", "failure"]["hosts"] == "node3"
    assert found["reach", "failure"]["detail"] == "no answer within 2s"
    assert found["scratch", "warning"]["hosts"] == "node2"
    assert found["scratch", "ok"]["hosts"] == "node1"
    for name in ("reach", "clock", "MPICH", "Open MPI", "libpmix"):
        assert found[name, "ok"]["hosts"] == "node[1-2]"
    assert "node[1-3]: the agent answers" in cox("doctor", "lab").stdout


def test_a_new_server_waits_for_a_volunteer_before_removing_it(cox):
    Volunteer(cox, "ann")(*add_pool(cox), "--name", "ann")
    agent = cox.agent_pid("ann")
    cox("server", "stop")
    assert cox.json("pool", "remove", "home")["uncleared"] == []
    until(lambda: not alive(agent), "the volunteer's agent to leave")


@pytest.mark.parametrize("death", ["stop", "kill"])
def test_stopping_all_needs_no_running_server(cox, lab, death):
    lab.up(2).add_pool()
    if death == "kill":
        cox.await_state(cox.submit("-p", "lab", "-N", 2, "sleep", 600), "running")
        os.kill(server := cox.server_pid(), signal.SIGKILL)
        until(lambda: not alive(server))
    else:
        agent = cox.agent_pid()
        cox("server", "stop")
        until(lambda: not alive(agent))
    assert cox("server", "stop", "--all").stderr.count("node") == 0
    until(lambda: not cox.processes(), "every process to end", timeout=10)
