"""ssh pools on hosts that really differ: their disks, and links that are cut or hang."""

import os
import signal

import pytest

from harness import until
from test_ssh import await_up, command_line, reason, ssh_to

pytestmark = pytest.mark.namespaces


def left_on(host):
    places = (host.net.cox.root, "/var/tmp", "/dev/shm", "/home/user")
    return [path for place in places for path in host.path(place).glob("*cox-*")]


def fill(host, place):
    host.run("sh", "-c", f"cat /dev/zero >{place}/filling", code=1)


def test_the_executable_goes_wherever_it_can_run_and_is_removed_again(cox, net):
    places = {
        net.add_host("plain", shell="/bin/tcsh", noexec=["/home"]): f"{cox.root}/cox-",
        net.add_host("notmp", noexec=["/tmp"]): "/var/tmp/cox-",
        net.add_host("onlyhome", noexec=["/tmp", "/var/tmp"]): "/home/user/.cox-",
        (full := net.add_host("full", disk="1m")): "/dev/shm/cox-",
    }
    squatted = net.add_host("squatted")
    squatted.path(f"{cox.root}/cox-{os.getuid()}").symlink_to("/home/user/.ssh")
    places[squatted] = "/var/tmp/cox-"
    fill(full, "/tmp")
    net.hosts["notmp"].space.admin("mount --bind /bin/false /usr/bin/zstd")
    net.hosts["onlyhome"].space.admin("mount --bind /dev/null /usr/bin/zstd")
    nowhere = net.add_host("nowhere", disk="1m", noexec=["/var/tmp", "/home"])
    nowhere.space.admin("mount -o remount,bind,noexec /dev/shm")
    net.add_pool(code=None)
    await_up(cox, [host.name for host in places])
    for host, place in places.items():
        assert os.readlink(f"/proc/{cox.agent_pid(host.name)}/exe").startswith(place)
    said = reason(cox, "nowhere", "no directory that can hold a program")
    assert "No space left on device" in said
    assert said.count("is mounted noexec") == 3
    cox("server", "stop", "--all")
    until(lambda: not cox.processes())
    assert [path.name for path in squatted.path(".ssh").iterdir()] == ["config"]
    left_on(squatted)[0].unlink()
    assert not [path for host in (*places, nowhere) for path in left_on(host)]


def test_a_copy_that_is_broken_off_is_redone_and_a_full_disk_keeps_no_link_from_opening(cox, net):
    host = net.add_host("node1", disk="64m", shell="/mnt/shell")
    # The first login gets only the start of the executable.
    (net.dir / "shell").write_text(
        "#!/bin/sh\n"
        'mkdir "$HOME/once" 2>/dev/null || exec /bin/sh "$@"\n'
        'stdbuf -o0 head -c 1000000 | /bin/sh "$@"\n'
    )
    (net.dir / "shell").chmod(0o755)
    net.add_pool(code=None)
    await_up(cox, ["node1"])
    assert "ended during deployment" in cox("events").stdout
    (store,) = left_on(host)
    assert sorted(path.name.partition("-")[0] for path in store.iterdir()) == ["exe", "h"]

    agent = cox.agent_pid("node1")
    fill(host, "/tmp")
    os.kill(ssh_to(cox, "node1"), signal.SIGKILL)
    until(lambda: host.sshd.logins() == 3)
    assert cox.agent_pid("node1") == agent


def test_removing_a_pool_while_it_is_deployed_leaves_nothing(cox, net):
    hosts = net.add_hosts(3)
    adding = cox.start(
        "pool", "add", "lab", "ssh", "--hosts", "node[1-3]", "--ssh-config", net.ssh_config
    )
    until(lambda: any(map(left_on, hosts)), "the first sign of a copy")
    cox("pool", "remove", "lab")
    adding.communicate()
    until(lambda: not any(host.processes() or left_on(host) for host in hosts))


@pytest.mark.slow
def test_tasks_outlive_a_cut_link_and_a_stopped_ssh_agent_or_relay(cox, net):
    hosts = net.add_hosts(5, shared=[cox.dir, cox.home])
    net.add_pool("--connect-timeout", "3s", "--start-tree", "4-ary")
    await_up(cox, net.hosts)
    script = "echo >/tmp/up; until [ -e /tmp/go ]; do sleep 0.1; done; exit 7"
    jobs = [cox.submit("-p", "lab", "-w", host.name, "sh", "-c", script) for host in hosts]
    until(lambda: all(host.path("/tmp/up").exists() for host in hosts))
    agents = {name: cox.agent_pid(name) for name in net.hosts}
    assert any("\0node5\0" in command_line(pid) for pid in hosts[0].processes())
    hung_ssh = ssh_to(cox, "node3")
    stopped = [agents["node1"], hung_ssh]
    hosts[1].cut()
    try:
        for pid in stopped:
            os.kill(pid, signal.SIGSTOP)
        reason(cox, "node1", "its agent does not answer")
        until(lambda: "agent.log" in (cox.host("node1")["hint"] or ""), "the bridge's verdict")
        cox.await_host("node2", "down")
        until(lambda: hung_ssh not in cox.processes(), "the hung ssh to be ended")
        await_up(cox, ["node3", "node4", "node5"])
        assert ssh_to(cox, "node5")
        assert {cox.show(job)["state"] for job in jobs} == {"running"}
    finally:
        os.kill(agents["node1"], signal.SIGCONT)
    hosts[1].restore()
    for host, job in zip(hosts, jobs, strict=True):
        host.path("/tmp/go").touch()
        cox("wait", job, code=7)
    assert {name: cox.agent_pid(name) for name in net.hosts} == agents
