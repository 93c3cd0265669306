"""Sampling, the `hosts` timeline, filters inside the tree, `cox top` and /metrics."""

import csv
import itertools
import os
import re
import signal
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import alive, until
from pcp import Pmcd
from screen import Screen
from volunteer import Volunteer, add_pool

WAIT_FOR_GO = ("sh", "-c", "until [ -e go ]; do sleep 0.05; done")


class Row(NamedTuple):
    container: str
    start: float
    end: float
    value: str
    fields: list[str]


def history(cox, kind):
    """The states or steps of one type in `hosts`, in order."""
    found = []
    for row in csv.reader(cox("trace", "dump", "-u", "hosts").stdout.splitlines()):
        what, container, name, *rest = (cell.strip() for cell in row)
        if what in ("State", "Variable") and name == kind:
            value, *fields = rest[4 if what == "State" else 3 :]
            found.append(Row(container, float(rest[0]), float(rest[1]), value, fields))
    return sorted(found, key=lambda row: row.start)


def top_hosts(cox):
    return {host["name"]: host for each in cox.json("top")["switches"] for host in each["hosts"]}


def troubles(cox):
    return {each["source"]: each["message"] for each in cox.json("monitor")["troubles"]}


def configure(cox, text):
    cox.home.mkdir(mode=0o700, exist_ok=True)
    (cox.home / "cox.ini").write_text(text)


def scrape(cox, token):
    with closing(cox.connect()) as connection:
        connection.request("GET", "/metrics", headers={"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def test_settings_are_checked_and_last(cox):
    configure(cox, "[monitor]\ninterval = 10s\ncollect = cpu load\nbudget = lots\n")
    assert "line 4: 'lots' is not a size" in cox("server", "start").stderr
    assert cox.json("monitor")["settings"]["collect"] == ["cpu", "load"]
    for options, said in {
        ("--interval", "2h"): "from 0.1 to 3600",
        ("--collect", "cpu,gpu"): "'gpu' is not one of",
        ("--pcp", "-h"): "not the name of a PCP metric",
        ("--probes", "heat"): "no probe 'heat'",
        ("--filter", "pipe touch made"): "not one sum",
        ("--filter", "sum load by rank"): "by switch, pool or grid",
        ("--interval", "1", "--filter", "sum network.out"): "hosts do not collect",
    }.items():
        assert said in cox("monitor", "set", *options, code=1).stderr
    assert cox.json("monitor")["settings"]["interval"] == 10
    assert cox.api("PATCH", "/monitor", {"collect": "cpu"})[0] == 400

    cox("monitor", "set", "--interval", "0.2", "--collect", "processors")
    cox("server", "stop")
    assert re.search(r"interval +0.2s\ncollect +processors\n", cox("monitor").stdout)
    steps = until(lambda: history(cox, "processor.busy"))
    assert re.fullmatch(rf"{re.escape(cox.host()['name'])}\.cpu\d+", steps[0].container)
    assert cox.json("monitor", "reset")["settings"]["interval"] == 10


def test_a_crash_of_the_server_loses_no_sample_and_no_job(cox):
    cox("pool", "set", "local", "--cpus", 3)
    cox("monitor", "set", "--interval", "0.1", "--collect", "memory")
    lasting = cox.submit("-J", "lasting", "sleep", 600)
    ending = cox.submit("-J", "ending", "sh", "-c", f"{WAIT_FOR_GO[2]}; date +%s.%N >ended")
    until(lambda: len(history(cox, "job")) == 2 and history(cox, "memory.used"))
    cox("run", "-J", "unwritten", "true")
    server = cox.server_pid()
    os.kill(server, signal.SIGKILL)
    killed = time.time()
    cox.write("go", "")
    ended = float(cox.await_file("ended"))
    until(lambda: time.time() > ended + 0.5 and not alive(server))
    cox("wait", ending)
    back = time.time()
    cox("cancel", lasting)
    cox("wait", lasting, code=None)
    cox("run", "-J", "removed", "true")
    shown = {job["name"]: job for job in cox.json("jobs", "--all")}
    cox("gc", "--keep", 0)
    assert cox.json("jobs", "--all") == []

    held = history(cox, "job")
    assert sorted(row.value for row in held) == sorted(shown)
    for row in held:
        job = shown[row.value]
        assert row.fields[0] == str(job["id"])
        assert (row.start, row.end) == pytest.approx((job["started_at"], job["ended_at"]), abs=0.01)
    steps = until(lambda: (rows := history(cox, "memory.used"))[-1].end > back and rows)
    steps = [step for step in steps if step.end > killed - 0.1 and step.start < back]
    assert steps[0].start < killed
    assert all(a.end == b.start for a, b in itertools.pairwise(steps))


@pytest.mark.namespaces
def test_the_timeline_leaves_the_last_of_a_disk_and_then_catches_up(cox):
    cox.home.mkdir()
    mount = f"mount -t tmpfs -o size=24m,mode=700 none {cox.home} && echo ready && exec cat"
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount]
    holder = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    cox.cleanups.callback(holder.communicate)
    assert holder.stdout.readline() == b"ready\n"
    enter = f"nsenter -t {holder.pid} --user --mount --preserve-credentials"
    cox.prefix = [*enter.split(), "env", "-C", str(cox.dir)]
    filler = Path(f"/proc/{holder.pid}/root{cox.home}/filler")

    across = cox.submit("-J", "across", *WAIT_FOR_GO)
    until(lambda: history(cox, "job"))
    filler.write_bytes(bytes(12 << 20))
    cox.write("go", "")
    cox("wait", across)
    cox("run", "-J", "during", "true")
    assert [row.value for row in history(cox, "job")] == ["across"]
    assert "hosts.cox' is not written while its disk has under 16 MiB" in cox("monitor").stdout
    filler.unlink()
    held = history(cox, "job")
    assert [row.value for row in held] == ["across", "during"]
    assert held[0].end == pytest.approx(cox.show(across)["ended_at"], abs=0.01)
    assert cox.json("monitor")["timeline"]["trouble"] is None


def test_probes_are_bounded_and_reach_a_volunteer_only_by_name(cox):
    configure(
        cox,
        f"""[monitor]
interval = 0.3
[probe heat]
command = printf 'a\\\\b 41.5\\n'
unit = degC
pools = local, home
[probe private]
command = echo $COX_HOST >>{cox.dir}/ran && echo 1
[probe stuck]
command = sleep 600 & echo $! >{cox.dir}/child && wait
timeout = 0.3
every = 1h
[probe flood]
command = yes 1
every = 1h
[probe broken]
command = echo no sensor >&2 && exit 3
every = 1h
""",
    )
    Volunteer(cox, "guest")(*add_pool(cox), "--name", "guest")
    local = cox.host()["name"]
    until(lambda: len(troubles(cox)) == 3)
    assert troubles(cox) == {
        "stuck": "took longer than 300ms",
        "flood": "wrote more than 16 KiB",
        "broken": "exited with 3: no sensor",
    }
    until(lambda: not alive(int(cox.await_file("child"))))
    until(lambda: {row.container for row in history(cox, "heat.a\\b")} == {local, "guest"})
    assert set(cox.await_file("ran").split()) == {local}

    name = 'a"b\\c\nd\udcff'
    job = cox.submit("-J", os.fsencode(name), "sleep", 600)
    assert scrape(cox, "wrong")[0] == 401
    text = until(lambda: "cox_job_memory_bytes" in (got := scrape(cox, cox.token())[1]) and got)
    families = {family.name: family.samples for family in text_string_to_metric_families(text)}
    (memory,) = families["cox_job_memory_bytes"]
    assert (memory.labels["job_id"], memory.labels["job_name"]) == (str(job), 'a"b\\c\nd\ufffd')
    assert 1e5 < memory.value < 1e8
    labels = {"host": "guest", "pool": "home", "name": "heat.a\\b", "unit": "degC"}
    assert [each.value for each in families["cox_host_reading"] if each.labels == labels] == [41.5]
    assert [each.value for each in families["cox_host_up"]] == [1, 1]
    assert 'a"b\\c\\nd' in cox("top").stdout

    cox("monitor", "set", "--probes", "heat")
    until(lambda: not troubles(cox) and "private" not in top_hosts(cox)[local]["readings"])


@pytest.mark.namespaces
@pytest.mark.parametrize("daemon", [False, True], ids=["local", "pmcd"])
def test_pcp_metrics_with_and_without_pmcd(cox, daemon):
    configure(cox, f"[monitor]\npcp_source = {Pmcd(cox).socket if daemon else 'local'}\n")
    metrics = "mem.physmem,kernel.all.load,kernel.all.pswitch,no.such"
    cox("monitor", "set", "--interval", "0.3", "--collect", "none", "--pcp", metrics)
    readings = until(
        lambda: "kernel.all.pswitch" in (got := [*top_hosts(cox).values()][0]["readings"]) and got
    )
    assert readings["mem.physmem"] * 1024 == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert "kernel.all.load-5 minute" in readings
    assert troubles(cox) == {"pcp": "has no number called no.such"}
    assert 'name="kernel.all.pswitch",unit="count/s"' in scrape(cox, cox.token())[1]


def test_the_tree_sends_sums_and_outlives_its_relays(cox, lab):
    configure(
        cox,
        "[monitor]\ninterval = 0.25\ncollect = none\n"
        "[probe watts]\ncommand = echo $((1 << ${COX_HOST##node}))\npools = lab\n",
    )
    lab.up(6).add_pool()
    cox("hosts", "label", "node[1-5]", "switch=s1")
    cox("hosts", "label", "node6", "switch=s2")

    def messages_for_each_step(container, variable):
        def received():
            return cox.json("monitor")["received"]["messages"]

        start, before = time.time(), received()
        count = until(lambda: (count := received() - before) >= 36 and count)
        end = time.time()
        steps = [row for row in history(cox, variable) if row.container == container]
        return count / sum(start < row.end < end for row in steps)

    def await_sums(s1, many):
        wanted = {("load", "s1"): s1, ("load", "s2"): 64, ("many", None): many, ("peak", None): 65}
        until(
            lambda: (
                wanted == {(s["name"], s["switch"]): s["value"] for s in cox.json("top")["sums"]}
            )
        )

    until(lambda: len({row.container for row in history(cox, "watts")}) == 6)
    assert messages_for_each_step("node6", "watts") > 4.5
    specs = ("sum watts by switch as load", "count where watts > 3 as many")
    specs += ("max watts + 1 by pool as peak",)
    cox("monitor", "set", *(f"--filter={spec}" for spec in specs))
    await_sums(62, 5)
    whole = time.time()
    assert {each["switch"] for each in cox.json("top", "--switch", "s2")["sums"]} == {"s2", None}
    assert messages_for_each_step("s2", "load") < 4  # two switches and the local host

    # A leaf that hangs, a relay that hangs, and one that dies. Each host is one bit of the sum.
    leaf = cox.agent_pid("node5")
    os.kill(leaf, signal.SIGSTOP)
    try:
        await_sums(30, 4)
    finally:
        os.kill(leaf, signal.SIGCONT)
    await_sums(62, 5)
    hung = cox.agent_pid("node1")
    os.kill(hung, signal.SIGSTOP)
    try:
        await_sums(60, 5)
        os.kill(cox.agent_pid("node2"), signal.SIGKILL)
        killed = time.time()
        until(lambda: history(cox, "load")[-1].start > killed)
        await_sums(60, 5)
    finally:
        os.kill(hung, signal.SIGCONT)
    await_sums(62, 5)
    sums = [
        int(float(row.value))
        for row in history(cox, "load")
        if row.container == "s1" and row.start > whole
    ]
    assert 60 in sums
    assert all(value | 2 | 4 == 62 or value == 30 for value in sums), sums
    assert not [
        row for row in history(cox, "watts") if row.container == "node6" and row.start > whole
    ]


@pytest.mark.slow
@pytest.mark.namespaces
def test_day_three_which_switch_is_busy_and_who_had_a_host(cox, net):
    hosts = net.add_hosts(3)
    net.add_pool()
    cox("hosts", "label", "node1", "switch=s1")
    cox("hosts", "label", "node[2-3]", "switch=s2")
    cox("monitor", "set", "--interval", "0.5")
    assert "node[1-3]" in cox("exec", "-w", "node[1-3]", "-b", "uname", "-r").stdout

    # A job on two hosts, with 2 MB/s from one to the other and a third of a CPU on each.
    sender = (
        "import socket, time\n"
        "out = socket.socket(type=socket.SOCK_DGRAM)\n"
        "while True:\n"
        "    until = time.process_time() + 0.02\n"
        f"    out.sendto(bytes(60000), ('{hosts[2].address}', 9))\n"
        "    while time.process_time() < until: pass\n"
        "    time.sleep(0.04)\n"
    )
    where = ("-p", "lab", "-w", "node[2-3]", "-N", 2, "-n", 2)
    owner = "user7"
    job = cox.submit(*where, "-J", "chatter", "python3", "-c", sender, env={"USER": owner})

    def busy():
        first = cox.json("top")["switches"][0]
        shares = [each["cpu"] or 0 for host in first["hosts"] for each in host["jobs"]]
        return (
            first["readings"].get("network.out", 0) > 1e5
            and min(shares, default=0) > 0.03
            and first
        )

    first = until(busy)
    assert first["name"] == "s2"
    assert first["readings"]["network.out"] == sum(
        h["readings"]["network.out"] for h in first["hosts"]
    )
    with Screen(cox) as screen:
        screen.start("cox top")
        screen.expect(">s2")
        screen.type("\r")
        opened = screen.expect("Backspace").rpartition("SWITCH")[2]
        assert re.search(rf"node2.*\n.*job {job} .*chatter \({owner}\)", opened), opened
        assert "node1" not in opened
        screen.type("\x7fq")
        assert screen.exit_code() == 0
        assert not screen.is_raw()
    cox("cancel", job)
    cox("wait", job, code=None)

    stranger = hosts[0].start("sh", "-c", "while :; do :; done")
    try:
        until(lambda: re.search(r"node1 .*load not from cox", cox("top").stdout))
    finally:
        stranger.kill()
        stranger.communicate()

    # What a host measures while it is cut off comes when it is back.
    hosts[0].cut()
    cut = time.time()
    until(lambda: re.search(r"node1 .*read \d+s ago", cox("top").stdout))
    assert [each["readings"] for each in cox.json("top", "node1")["switches"]] == [{}]
    hosts[0].restore()
    back = time.time()
    until(lambda: not top_hosts(cox)["node1"]["old"])
    steps = until(
        lambda: (
            (rows := [row for row in history(cox, "load") if row.container == "node1"])[-1].end
            > back
            and [row for row in rows if row.end > cut]
        )
    )
    assert all(a.end == b.start for a, b in itertools.pairwise(steps))

    cox("hosts", "remove", "node3")
    cox("server", "stop")
    had = [(row.container, row.value, row.fields[0]) for row in history(cox, "user")]
    assert sorted(had) == [("node2", owner, str(job)), ("node3", owner, str(job))]
