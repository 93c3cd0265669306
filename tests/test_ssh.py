"""ssh pools on pretend hosts: logging in, deployment, and what is said of a bad host."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import alive, until
from lab import free_port


def await_up(cox, names):
    until(lambda: {h["name"] for h in cox.json("hosts") if h["agent_pid"]} >= set(names), "hosts")


def reason(cox, name, words):
    return until(lambda: words in (said := cox.host(name)["reason"] or "") and said, words)


def left_on_hosts(cox):
    return [path for kind in ("h-*", "exe-*", "part-*") for path in cox.root.glob(f"cox-*/{kind}")]


def command_line(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text()
    return ""


def ssh_to(cox, name):
    (pid,) = [pid for pid in cox.processes_named("ssh") if f"\0{name}\0" in command_line(pid)]
    return pid


def agent_dir(cox, name):
    return Path(command_line(cox.agent_pid(name)).split("\0")[2])


def hold(cox, name):
    """A job on that host which ends, with code 7, once the file `go` is there."""
    script = f"echo up >{name}; until [ -e go ]; do sleep 0.02; done; cox --version; exit 7"
    job = cox.submit("-p", "lab", "-w", name, "sh", "-c", script)
    cox.await_file(name)
    return job


def test_hosts_come_up_by_one_login_each_and_removal_leaves_nothing(cox, lab):
    lab.up(3).add_pool()
    await_up(cox, lab.names)
    assert lab.sshd.logins() == 3
    assert cox("run", "-p", "lab", "sh", "-c", "echo $COX_HOST").stdout.strip() in lab.names
    (executable,) = cox.root.glob("cox-*/exe-*")
    assert executable.stat().st_nlink == 4
    settings = (agent_dir(cox, "node1") / "settings.json").read_text()
    key = re.search('"key":"(.*?)"', settings)[1]
    assert not [pid for pid in cox.processes() if key in command_line(pid)]
    assert "COX_RUNTIME_DIR" not in cox("pool", "list", "--json").stdout

    agent = cox.agent_pid("node1")
    for greeting in (b'{"key":"0123","settings":""}', b"{}", b"\xff"):
        with socket.socket(socket.AF_UNIX) as stranger:
            stranger.connect(str(agent_dir(cox, "node1") / "link"))
            stranger.sendall(bytes([len(greeting), 0, 0, 0, 60, *[0] * 11]) + greeting)
            assert stranger.recv(1) == b""
    assert cox.agent_pid("node1") == agent

    cox("pool", "remove", "lab")
    assert not left_on_hosts(cox)
    assert not [path for name in lab.names for path in lab.home(name).iterdir()]
    until(lambda: len(cox.processes()) == 2, "only the server and its own agent to be left")


def test_banners_rc_files_odd_shells_and_jump_hosts_do_no_harm(cox, lab):
    banner = cox.write("banner", "Authorised users only\nPermission denied (to others)\n")
    lab.up(6, config=f"Banner {banner}")
    noise = r"printf 'no newline \0\377'; head -c 200000 /dev/zero; echo oops >&2; printf x"
    shells = {
        "node1": f'{noise}; read -r answer; umask 0; PATH=/nowhere; exec /bin/sh "$@"',
        "node2": "exec /bin/bash",  # as a .cshrc does for somebody who cannot change their shell
    }
    for name, text in shells.items():
        lab.set_shell(name, cox.write(f"shell-{name}", f"#!/bin/sh\n{text}\n", 0o755))
    lab.set_shell("node3", "/bin/tcsh")
    (lab.home("node3") / ".cshrc").write_text("echo Welcome\nset noclobber\nstty erase x\n")
    lab.configure("node4", "ProxyJump node3")
    lab.configure("node5", "RequestTTY force\nRemoteCommand tmux attach\nLogLevel DEBUG3")
    forward = f"LocalForward 127.0.0.1:{lab.port} 127.0.0.1:{lab.port}\nExitOnForwardFailure yes"
    lab.configure("node6", f"{forward}\nPermitLocalCommand yes\nLocalCommand echo hello")
    lab.add_pool()
    await_up(cox, lab.names)
    assert lab.sshd.logins() == 7
    assert {path.stat().st_mode & 0o777 for path in left_on_hosts(cox)} == {0o700}


def test_a_bad_host_fails_by_name_with_the_reason_and_is_tried_again(cox, lab):
    lab.up(9)
    subprocess.run(["ssh-keygen", "-q", "-ted25519", "-N", "", "-f", cox.dir / "other"], check=True)
    cox.write("changed", f"tested {(cox.dir / 'other.pub').read_text()}")
    lab.configure("node2", f"Port {free_port()}")
    lab.configure("node3", f"UserKnownHostsFile {cox.dir}/unknown\nStrictHostKeyChecking ask")
    lab.configure("node4", f"UserKnownHostsFile {cox.dir}/changed")
    lab.configure("node5", "PubkeyAuthentication no")
    lab.set_shell("node6", "/usr/sbin/nologin")
    foreign = 'sed -u "s/uname -sm/echo Linux riscv64/; s/exe-/other-/" | /bin/sh'
    lab.set_shell("node7", cox.write("foreign", f"#!/bin/sh\n{foreign}\n", 0o755))
    lab.set_shell("node8", cox.write("hangs", "#!/bin/sh\necho Token:\ncat >/dev/null\n", 0o755))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        lab.configure("node9", f"Port {mute.getsockname()[1]}")
        lab.add_pool("--connect-timeout", "2s", code=None)
        await_up(cox, ["node1"])
        reason(cox, "node2", "Connection refused")
        reason(cox, "node3", "Host key verification failed")
        reason(cox, "node4", "has changed")
        reason(cox, "node5", "Permission denied (publickey)")
        reason(cox, "node6", "account is currently not available")
        reason(cox, "node7", "it is Linux riscv64")
        reason(cox, "node8", "last said: Token:")
        reason(cox, "node9", "did not log in within 2s")
    assert not (cox.dir / "unknown").exists()
    lab.configure("node2")
    await_up(cox, ["node2"])


def test_an_open_shared_connection_is_used_and_left_open(cox, lab):
    lab.up(2)
    lab.ssh("node1", "true", warm=True)
    for name in lab.names:
        lab.configure(name, "PubkeyAuthentication no")  # as if each login needed a second factor
    cox("pool", "add", "lab", "ssh", "--hosts", lab.hosts, "--ssh-config", lab.ssh_config_warm,
        code=None)  # fmt: skip
    await_up(cox, ["node1"])
    assert lab.sshd.logins() == 1

    reason(cox, "node2", "Permission denied")
    advice = re.search("`(ssh .*)`", cox.host("node2")["hint"])[1]
    by_hand = advice.replace("ssh ", "ssh -oPubkeyAuthentication=yes ", 1)
    subprocess.run(by_hand, shell=True, check=True, stdin=subprocess.DEVNULL)
    cox("pool", "set", "lab")
    await_up(cox, ["node2"])
    assert lab.sshd.logins() == 2
    cox("pool", "remove", "lab")
    assert not left_on_hosts(cox)
    lab.ssh("node1", "true", warm=True)


def test_an_sshd_that_takes_few_logins_at_once_is_not_a_failure(cox, lab):
    lab.up(12).sshd.stop()
    with (lab.dir / "sshd_config").open("a") as config:
        config.write("MaxStartups 3\n")  # of this keyword, the last one counts
    assert lab.start_sshd()
    lab.add_pool()
    await_up(cox, lab.names)
    assert "MaxStartups" in lab.sshd.log.read_text()
    assert "cannot be reached" not in cox("events").stdout


def test_a_task_outlives_its_ssh_its_bridge_its_agent_and_the_server(cox, lab):
    lab.up(1).add_pool()
    job = hold(cox, "node1")
    agent = cox.agent_pid("node1")
    victims = (
        lambda: ssh_to(cox, "node1"),
        lambda: until(lambda: len(found := cox.processes_named("cox-bridge")) == 1 and found[0]),
        cox.server_pid,
        lambda: agent,
    )
    for victim in victims:
        assert cox.agent_pid("node1") == agent
        before = ssh_to(cox, "node1")
        os.kill(victim(), signal.SIGKILL)
        until(lambda: not alive(before), "the old ssh to end")  # noqa: B023
        until(lambda: cox.host("node1") and cox.processes_named("ssh"), "a new ssh")
        await_up(cox, ["node1"])
    assert cox.agent_pid("node1") != agent
    cox.write("go", "")
    cox("wait", job, code=7)


def test_another_version_replaces_the_agent_under_a_running_task(cox, lab):
    notes = subprocess.check_output(["readelf", "-n", cox.path], text=True)
    build = bytes.fromhex(re.search("Build ID: (.*)", notes)[1])
    older = cox.write("old/cox", Path(cox.path).read_bytes().replace(build, bytes(20)), 0o755)
    current, cox.path = cox.path, str(older)
    lab.up(1).add_pool()
    job = hold(cox, "node1")
    old_agent = cox.agent_pid("node1")
    assert [path.name for path in cox.root.glob("cox-*/exe-*")] == [f"exe-{'0' * 20}"]
    cox("server", "stop")

    cox.path = current
    for _ in range(2):  # the second time, it is the old keeper that restarts the agent
        agent = until(lambda: (pid := cox.agent_pid("node1")) != old_agent and pid)
        assert not alive(old_agent)
        (executable,) = cox.root.glob("cox-*/exe-*")
        assert executable.name == f"exe-{build.hex()[:20]}"
        assert executable.samefile(f"/proc/{agent}/exe")
        os.kill(old_agent := agent, signal.SIGKILL)
    cox.write("go", "")
    cox("wait", job, code=7)
    assert "cox" in cox("logs", job).stdout


def test_a_damaged_executable_or_a_lost_directory_is_made_again(cox, lab):
    lab.up(1).add_pool()
    for damage in (b"", b"\x7fELF torn", None):
        agent, directory = cox.agent_pid("node1"), agent_dir(cox, "node1")
        (executable,) = cox.root.glob("cox-*/exe-*")
        executable.unlink()
        if damage is None:
            shutil.rmtree(directory)
        else:
            executable.write_bytes(damage)
            executable.chmod(0o700)
        os.kill(ssh := ssh_to(cox, "node1"), signal.SIGKILL)
        until(lambda: not Path(f"/proc/{ssh}").exists(), "ssh to be reaped")
        await_up(cox, ["node1"])
        assert executable.stat().st_nlink == 2
    cox("run", "-p", "lab", "true")
    until(lambda: not alive(agent), "the agent that lost its directory to leave")
    assert "cannot be reached" not in cox("events").stdout


@pytest.mark.slow
def test_an_agent_leaves_without_a_server_but_not_while_it_has_work(cox, lab):
    lab.up(2).add_pool("--linger", "1s")
    job = hold(cox, "node2")
    idle, busy = cox.agent_pid("node1"), cox.agent_pid("node2")
    directory = agent_dir(cox, "node1")
    cox("server", "stop")
    until(lambda: not alive(idle), "the idle agent to leave")
    assert alive(busy)
    assert not (directory / "cox").exists()
    cox.write("go", "")
    until(lambda: not alive(busy), "the other to leave once its task has ended")
    cox("wait", job, code=7)


def test_scratch_moves_under_a_running_task_and_is_cleared_even_from_a_host_that_was_failing(
    cox, lab
):
    lab.up(1).add_pool()
    job = hold(cox, "node1")
    cox("pool", "set", "lab", "--scratch", cox.write("file", "") / "scratch", code=None)
    reason(cox, "node1", "Not a directory")
    cox("pool", "set", "lab", "--scratch", lab.home("node1") / "my scratch")
    agent = cox.agent_pid("node1")
    where = cox("run", "-p", "lab", "--scratch", "pwd").stdout
    assert where.startswith(f"{lab.home('node1')}/my scratch/cox-h-")
    cox.write("go", "")
    cox("wait", job, code=7)

    lab.configure("node1", "PubkeyAuthentication no")
    os.kill(ssh_to(cox, "node1"), signal.SIGKILL)
    reason(cox, "node1", "Permission denied")
    lab.configure("node1")
    cox("server", "stop", "--all")
    assert not left_on_hosts(cox)
    assert not list((lab.home("node1") / "my scratch").iterdir())
    until(lambda: not alive(agent))


def test_bad_settings_are_refused_and_add_no_pool(cox, lab):
    lab.up(1)
    for options, words in (
        (("--ssh-config", "missing"), "missing': No such file"),
        (("--ssh-config", "."), "not a regular file"),
        (("--user=-oProxyCommand=x",), "cannot be the name of a user"),
        (("--connect-timeout", "0"), "from 1s"),
        (("--linger", "soon"), "soon"),
        (("--hosts=-oProxyCommand=x",), "-oProxyCommand"),
    ):
        refused = lab.add_pool(*options, code=None)
        assert refused.returncode and words in refused.stderr
    assert [pool["name"] for pool in cox.json("pool", "list")] == ["local"]
    assert lab.sshd.logins() == 0
    lab.add_pool(env={"PATH": "/nowhere"}, code=None)
    reason(cox, "node1", "no ssh on the PATH")
    cox("pool", "set", "lab", "--user", "nosuchuser", code=None)
    reason(cox, "node1", "nosuchuser@127.0.0.1: Permission denied")


def relays(cox):
    return next(pool for pool in cox.json("pool", "list") if pool["name"] == "lab")["relays"]


def test_agents_start_agents_and_orphans_attach_elsewhere(cox, lab):
    lab.up(7).add_pool("--start-tree", "binomial")
    await_up(cox, lab.names)
    assert relays(cox) == {"node3": "node2", "node5": "node4", "node6": "node4", "node7": "node6"}
    assert lab.sshd.logins() == 7
    job = hold(cox, "node7")
    data = os.urandom(5 << 20)  # several windows, through two relays
    cox.write("data", data)
    assert cox("get", f"{job}:data", "-", text=False).stdout == data

    agents = {name: cox.agent_pid(name) for name in lab.names}
    lab.configure("node4", f"Port {free_port()}")
    os.kill(agents["node4"], signal.SIGKILL)
    reason(cox, "node4", "Connection refused")
    await_up(cox, ["node5", "node6", "node7"])
    assert "node4" not in relays(cox).values()
    assert cox.agent_pid("node7") == agents["node7"]
    cox.write("go", "")
    cox("wait", job, code=7)
    lab.configure("node4")
    cox("server", "stop", "--all")
    assert not left_on_hosts(cox)


def test_a_relay_that_cannot_log_in_or_be_reached_is_passed_over(cox, lab):
    lab.up(4)
    lab.configure("node1", f"Port {free_port()}")
    cox.write("node2/ssh", "#!/bin/sh\necho 'Permission denied (publickey).' >&2\n", 0o755)
    shell = f'#!/bin/sh\nPATH={cox.dir}/node2:$PATH exec /bin/sh "$@"\n'
    lab.set_shell("node2", cox.write("shell", shell, 0o755))
    lab.add_pool("--start-tree", "1-ary", code=None)
    await_up(cox, lab.names[1:])
    assert relays(cox) == {"node4": "node3"}
    assert "cannot be started by node2: ssh: Permission denied" in cox("events").stdout
