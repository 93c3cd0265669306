"""Volunteer pools: joining and leaving, keys, and finding the server."""

import contextlib
import hmac
import json
import os
import re
import signal
import socket
import ssl
import struct
import subprocess
from pathlib import Path

import pytest

from harness import TIMEOUT, alive, until
from lab import free_port
from network import DESK_ADDRESS
from test_openapi import Checker
from volunteer import Volunteer, add_pool, words_of

HOLD = ("sh", "-c", "echo $$; exec sleep 600")


def pool(cox):
    return next(each for each in cox.json("pool", "list") if each["name"] == "home")


def volunteers(cox):
    return [host["name"] for host in cox.json("hosts") if host["pool"] == "home"]


def pid_of(cox, job):
    return int(until(lambda: cox("logs", job).stdout, "the task's pid").split()[-1])


def leftovers(cox):
    return list(cox.root.glob("cox-*/cox-v*"))


def endpoint(line):
    address, _, port = line[1].rpartition(":")
    return address, int(port)


def test_joining_working_and_leaving(cox):
    line = add_pool(cox, "--cpus", 4)
    ann, bob = Volunteer(cox, "ann"), Volunteer(cox, "bob")
    assert "serves the pool home as ann" in ann(*line, "--name", "ann", "--cpus", 3).stderr
    assert "called ann already" in bob(*line, "--name", "ann", code=1).stderr
    assert "cannot be the name" in bob(*line, "--name", "../x", code=1).stderr
    bob("join", line[1], "-", stdin=f"{line[2]}\r\n")
    numbered = f"{cox.host()['name']}-2"
    assert volunteers(cox) == ["ann", numbered]
    assert [cox.host(name)["cpus"] for name in volunteers(cox)] == [3, 4]
    assert ann.key() != bob.key()
    assert ann.membership().stat().st_mode & 0o077 == 0

    job = cox.submit("-p", "home", "-w", "ann", "--retries", 1, *HOLD)
    task = pid_of(cox, job)
    agent = ann.status()["agent_pid"]
    assert (agent, ann.status()["tasks"]) == (cox.agent_pid("ann"), 1)

    # The same line changes nothing, and other options replace the agent under its task.
    ann(*line, "--cpus", 3)
    assert ann.status()["agent_pid"] == agent
    ann(*line, "--cpus", 1)
    assert ann.status()["agent_pid"] != agent
    assert cox.host("ann")["cpus"] == 1
    assert "`cox leave` first" in ann(*line, "--name", "anne", code=1).stderr
    assert alive(task)
    assert cox.show(job)["state"] == "running"

    ann("leave", "--for-now")
    assert not alive(task)
    assert "owner has stopped it" in cox.await_host("ann", "down")["reason"]
    assert ann.status()["state"] == "stopped"
    cox.await_state(job, "queued")
    ann("join")
    cox.await_state(job, "running")
    assert cox.host("ann")["cpus"] == 1

    assert "no pool called other" in ann("leave", "other", code=1).stderr
    ann("leave", "home")
    assert "the owner of ann took it back" in cox.await_state(job, "lost")["reason"]
    until(lambda: volunteers(cox) == [numbered], "ann to be removed")
    assert ann.status() is None

    agent = bob.status()["agent_pid"]
    cox("pool", "remove", "home")
    until(lambda: not alive(agent), "the agent to leave")
    assert (bob.status(), leftovers(cox)) == (None, [])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(endpoint(line))


def test_join_keys(cox):
    first = add_pool(cox)
    ann, bob = Volunteer(cox, "ann"), Volunteer(cox, "bob")
    ann(*first, "--name", "ann")
    brief = words_of(cox("pool", "invite", "home", "--expires", "0.01s"))
    lasting = words_of(cox("pool", "invite", "home", "--expires", "never"))
    keys = until(lambda: (now := cox.json("pool", "keys", "home"))[1]["expired"] and now)
    assert [key["hosts"] for key in keys] == [["ann"], [], []]
    assert keys[0]["expires_at"] - keys[0]["created_at"] == pytest.approx(7 * 86400)
    assert keys[2]["expires_at"] is None
    assert re.search(rf"{keys[1]['id']} .*\(expired\)", cox("pool", "keys", "home").stdout)
    assert "the join key expired" in bob(*brief, code=1).stderr

    shown = [cox(*words, "--json").stdout for words in (["pool", "list"], ["hosts"], ["events"])]
    shown.append((cox.home / "server.log").read_text())
    for secret in (ann.key(), *(line[2].split("-")[1] for line in (first, brief, lasting))):
        assert secret not in "".join(shown)

    cox("pool", "revoke", "home", keys[0]["id"])
    assert "no join key" in cox("pool", "revoke", "home", keys[0]["id"], code=1).stderr
    cox("server", "stop")
    cox("server", "start")
    assert "does not accept the key" in bob(*first, code=1).stderr
    ann(*first)  # it has a key of its own by now
    assert cox("run", "-p", "home", "sh", "-c", "echo $COX_HOST").stdout == "ann\n"

    # A host's key is not one to join with.
    stolen = f"{first[2].split('-')[0]}-{ann.key()}"
    assert "does not accept the key" in bob("join", first[1], stolen, code=1).stderr
    cox("pool", "revoke", "home", lasting[2])
    bob(*lasting, code=1)
    cox("pool", "revoke", "home", "all")
    assert (cox.json("pool", "keys", "home"), volunteers(cox)) == ([], ["ann"])
    Checker(cox)("PATCH", "/pools/{pool}", {"invite": True, "expires": "1h"}, pool="home")


def test_bad_input_is_refused_and_changes_nothing(cox):
    line = add_pool(cox)
    before = pool(cox)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, complaint in [
            (("--listen", f"127.0.0.1:{taken.getsockname()[1]}"), "already in use"),
            (("--listen", "lab.example.org:8751"), "--advertise"),
            (("--listen", "127.0.0.1:65536"), "listen must be"),
            (("--advertise", "a b"), "not an address"),
            (("--advertise", "0.0.0.0"), "not one to dial"),
            (("--expires", "soon"), "not a length of time"),
            (("--expires", "0"), "or never"),
            (("--scratch", "/tmp"), "owner chooses"),
        ]:
            assert complaint in cox("pool", "set", "home", *options, code=None).stderr
    assert cox.api("PATCH", "/pools/home", {"listen": 8751})[0] == 400
    assert pool(cox) == before
    assert "no volunteer pool" in cox("pool", "keys", "local", code=1).stderr
    cox("pool", "invite", "local", code=1)

    ann = Volunteer(cox, "ann")
    for words, complaint in [
        (line[:2], "key is missing"),
        ((*line[:2], line[2][:-1]), "not a whole join key"),
        (("join", "127.0.0.1", line[2]), "needs a port"),
        (("join", "--", "-oProxyCommand=x:1", line[2]), "not an address"),
        ((*line, "--cpus", 0), "--cpus must be"),
        (("join", "--cpus", 1), "goes with ADDRESSES and KEY"),
    ]:
        assert complaint in ann(*words, code=2).stderr
    assert "joined no pool" in ann("join", code=1).stderr
    assert volunteers(cox) == []

    ann(*line)
    good = ann.membership().read_text()
    for text, complaint in [(good[:20], "is damaged"), ('{"version": 2}', "newer cox")]:
        ann.membership().write_text(text)
        assert complaint in ann(*line, code=1).stderr
    ann.membership().write_text(good)


def test_strangers_get_nothing_and_keep_nobody_out(cox):
    line = add_pool(cox)
    server = cox.server_pid()
    with socket.create_connection(endpoint(line), TIMEOUT) as stranger:
        stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
        with contextlib.suppress(ConnectionResetError):
            assert stranger.recv(100) == b""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection(endpoint(line), TIMEOUT) as plain, pytest.raises(ssl.SSLError):
        context.wrap_socket(plain)

    with contextlib.ExitStack() as crowd:
        for _ in range(600):
            crowd.enter_context(socket.create_connection(endpoint(line), TIMEOUT))
        Volunteer(cox, "ann")(*line)
        assert len(list(Path(f"/proc/{server}/fd").iterdir())) < 320


def speak(line, purpose, key, kind, /, **fields):
    """Send one frame as the protocol's page says, by another TLS client. Returns the answer."""
    secret, fingerprint = (
        hmac.digest(key.encode(), word, "sha256").hex() for word in (b"tls", b"fingerprint")
    )
    argv = ["openssl", "s_client", "-quiet", "-tls1_3", "-connect", line[1], "-psk", secret]
    argv += ["-psk_identity", f"{purpose} {fingerprint[:16]}"]
    payload = json.dumps(fields).encode()
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdin.write(struct.pack("<IIq", len(payload), kind, 0) + payload)
        client.stdin.flush()
        header = client.stdout.read(16)
        answer = (
            json.loads(client.stdout.read(struct.unpack("<I12x", header)[0])) if header else None
        )
        client.kill()
    return answer


def test_a_key_opens_only_what_it_is_for(cox):
    hello, join, leave = 1, 74, 75
    line = add_pool(cox)
    secret = line[2].split("-")[1]
    ann = speak(line, "join", secret, join, name="ann")
    assert (ann["host"], ann["addresses"]) == ("ann", [line[1]])
    for kind in (hello, leave):
        assert speak(line, "join", secret, kind, key=ann["key"])["error"]["code"] == "EPROTO"
    assert speak(line, "link", secret, hello, version=1, key=ann["key"]) is None
    assert speak(line, "link", ann["key"], hello, version=1, key=secret) is None
    assert speak(line, "host", ann["key"], join, name="bob")["host"] == "ann"
    assert volunteers(cox) == ["ann"]


def test_a_server_with_a_certificate_and_no_key_is_not_believed(cox):
    line = add_pool(cox)
    pem = cox.dir / "server.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost"
    subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with socket.create_server(("127.0.0.1", 0)) as impostor:
        impostor.settimeout(TIMEOUT)
        address = f"127.0.0.1:{impostor.getsockname()[1]}"
        joining = Volunteer(cox, "ann").start("join", address, line[2])
        with impostor.accept()[0] as caller, pytest.raises(ssl.SSLError):
            context.wrap_socket(caller, server_side=True)
    assert "not a cox that has the key" in joining.communicate(timeout=TIMEOUT)[1]


def test_it_finds_the_server_again(cox):
    line = add_pool(cox)
    ann = Volunteer(cox, "ann")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        addresses = f"127.0.0.1:{free_port()},127.0.0.1:{mute.getsockname()[1]},{line[1]}"
        ann("join", addresses, line[2], "--name", "ann")
    ann(*line)
    script = f"echo $$; until [ -e {cox.dir}/go ]; do sleep 0.01; done; echo end; exit 3"
    job = cox.submit("-p", "home", "sh", "-c", script)
    task = pid_of(cox, job)

    os.kill(ann.status()["agent_pid"], signal.SIGKILL)
    ann.await_state("up")
    os.kill(cox.server_pid(), signal.SIGKILL)
    ann.await_state("connecting")
    cox.write("go", "")
    until(lambda: not alive(task), "the task to end")

    # Its port is taken when the server comes back.
    with socket.create_server(endpoint(line)):
        assert "already in use" in pool(cox)["trouble"]
    assert cox("wait", job, code=3)
    assert cox("logs", job).stdout == f"{task}\nend\n"
    assert pool(cox)["trouble"] is None

    agent = ann.status()["agent_pid"]
    cox("server", "stop", "--all")
    until(lambda: not alive(agent), "the agent to leave")
    assert leftovers(cox) == []
    assert "goes on trying" in ann("join", code=1).stderr
    cox("server", "start")
    ann("join")
    assert volunteers(cox) == ["ann"]


def test_a_host_removed_while_away_clears_up_when_it_is_back(cox):
    line = add_pool(cox)
    ann = Volunteer(cox, "ann")
    ann(*line, "--name", "ann")
    task = pid_of(cox, cox.submit("-p", "home", *HOLD))
    agent, key = ann.status()["agent_pid"], ann.key()
    os.kill(agent, signal.SIGSTOP)
    try:
        cox("server", "stop")
        cox("hosts", "remove", "ann")
        until(lambda: volunteers(cox) == [], "ann to be removed")
    finally:
        os.kill(agent, signal.SIGCONT)
    until(lambda: not alive(agent) and not alive(task), "the agent to clear up")
    assert (ann.status(), leftovers(cox)) == (None, [])
    ann(*line, "--name", "ann")
    assert ann.key() != key


def test_in_the_foreground(cox):
    line = add_pool(cox)
    ann = Volunteer(cox, "ann")
    scratch = cox.root / "chosen"
    serving = ann.start(*line, "--name", "ann", "--foreground", "--scratch", scratch)
    assert "serving the pool home as ann" in serving.stderr.readline()
    assert line[2] not in Path(f"/proc/{serving.pid}/cmdline").read_text()
    assert cox("run", "-p", "home", "--scratch", "pwd").stdout.startswith(f"{scratch}/")

    os.kill(ann.status()["agent_pid"], signal.SIGKILL)
    assert "serving" in serving.stderr.readline()
    job = cox.submit("-p", "home", *HOLD)
    task = pid_of(cox, job)
    serving.send_signal(signal.SIGINT)
    assert "no longer serving" in serving.communicate(timeout=TIMEOUT)[1]
    assert (serving.returncode, alive(task), list(scratch.iterdir())) == (0, False, [])
    cox.await_state(job, "lost")

    serving = ann.start("join", "--foreground")
    assert "serving" in serving.stderr.readline()
    cox("hosts", "remove", "ann")
    assert "no longer in the pool" in serving.communicate(timeout=TIMEOUT)[1]


def test_a_server_kept_to_loopback_keeps_its_pool_there(cox):
    cox("server", "start", "--listen", "127.0.0.1:0")
    done = cox("pool", "add", "home", "volunteer")
    assert endpoint(words_of(done))[0] == "127.0.0.1"
    assert "--via" in done.stderr


@pytest.mark.namespaces
def test_from_behind_nat_to_a_server_that_moves(cox, net):
    ann = Volunteer(cox, net.add_host("ann", nat=True, sshd_config=None))
    line = words_of(cox("pool", "add", "home", "volunteer"))
    assert line[1].startswith(f"{DESK_ADDRESS}:8751,")
    ann(*line)
    cox.write("big", data := os.urandom(5 << 20))
    cox("run", "-p", "home", "--in", "big", "--out", "copy", "cp", "big", "copy")
    assert (cox.dir / "copy").read_bytes() == data

    # On the server's own machine it goes by loopback.
    Volunteer(cox, "desk")(*line, "--name", "desk")
    events = cox("events").stdout
    assert "joined from 127.0.0.1" in events
    assert f"joined from {ann.host.address}" in events

    # It hears of a name and a port while connected, and finds them after a restart.
    names = ann.host.dir / "hosts"
    names.write_text("127.0.1.1 own.test\n10.77.0.2 lab.test\n")
    net.desk.admin("ip address add 10.77.0.2/24 dev switch")
    cox("pool", "set", "home", "--listen", "10.77.0.2:9000", "--advertise", "lab.test,127.0.0.1")
    learnt = until(
        lambda: "lab.test" in (text := ann.membership().read_text()) and json.loads(text)["learnt"]
    )
    assert learnt == {"addresses": ["lab.test:9000"]}
    cox("server", "stop")
    assert cox("run", "-p", "home", "-w", "ann", "hostname").stdout == "ann\n"

    ann("leave")
    complaint = ann("join", "own.test:9000,none.test:9000", line[2], code=1).stderr
    assert "own.test:9000: here that name means this machine itself" in complaint
    assert "none.test:9000: unknown name" in complaint
    assert ann.host.processes() == []


@pytest.mark.namespaces
def test_through_an_ssh_tunnel(cox, net):
    net.add_host("login")
    ann = Volunteer(cox, net.add_host("ann", sshd_config=None))
    line = words_of(cox("pool", "add", "home", "volunteer", "--listen", f"{DESK_ADDRESS}:0"))
    ann.host.space.admin(f"ip route add prohibit {DESK_ADDRESS}")
    assert "--via HOST" in ann(*line, code=1).stderr
    assert "via stranger: no such test host" in ann(*line, "--via", "stranger", code=1).stderr
    ann(*line, "--via", "login")
    assert cox("run", "-p", "home", "hostname").stdout == "ann\n"
    cox("server", "stop")
    assert cox("run", "-p", "home", "hostname").stdout == "ann\n"


@pytest.mark.slow
@pytest.mark.namespaces
def test_a_volunteer_that_changes_its_address(cox, net):
    host = net.add_host("ann", sshd_config=None)
    ann = Volunteer(cox, host)
    ann(*words_of(cox("pool", "add", "home", "volunteer", "--listen", f"{DESK_ADDRESS}:0")))
    script = "echo $$; until [ -e /tmp/go ]; do sleep 0.1; done; echo end"
    job = cox.submit("-p", "home", "sh", "-c", script)
    task = pid_of(cox, job)
    host.space.admin("ip address flush dev eth0; ip address add 10.77.0.99/24 dev eth0")
    host.path("/tmp/go").touch()
    cox("wait", job)
    assert cox("logs", job).stdout == f"{task}\nend\n"
