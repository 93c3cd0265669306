"""`cox ccs`, spoken to byte by byte, by its own command and by the C client."""

import contextlib
import os
import re
import signal
import socket
import struct
import subprocess

import pytest

from harness import BUILD, TIMEOUT, until

PROGRAM = BUILD / "tests/steered_ccs"


def request(handler, data=b"", pe=0):
    pes = pe if isinstance(pe, list) else []
    head = struct.pack(">ii32s", len(data), -len(pes) if pes else pe, handler.encode())
    return head + struct.pack(f">{len(pes)}i", *pes) + data


def reply(connection):
    with connection, connection.makefile("rb") as stream:
        data = stream.read()
    assert struct.unpack(">i", data[:4]) == (len(data) - 4,)
    return data[4:]


class Server:
    def __init__(self, cox, *options, ranks=3):
        self.job = cox.submit("-n", ranks, "--oversubscribe", *options, PROGRAM)
        until(lambda: len(cox.json("steer", self.job)["handlers"]) == 6, "the handlers")
        self.start(cox)

    def start(self, cox):
        self.process = cox.start("ccs", self.job)
        assert self.process.stdout.readline() == "ccs: 2\n"
        line = self.process.stdout.readline()
        self.port = int(
            re.fullmatch(r"ccs: Server IP = 127.0.0.1, Server port = (\d+) \$\n", line)[1]
        )

    def send(self, data):
        connection = socket.create_connection(("127.0.0.1", self.port), TIMEOUT)
        connection.sendall(data)
        return connection

    def ask(self, *args, **options):
        return reply(self.send(request(*args, **options)))

    def quit(self):
        """Returns what it has said on standard error."""
        last = self.ask("quit", b".", pe=-1)
        notes = self.process.communicate(timeout=TIMEOUT)[1]
        assert (set(last), self.process.returncode) == (set(b"."), 0), notes
        return notes


def test_requests_to_one_several_and_all(cox):
    server = Server(cox)
    assert server.ask("ccs_getinfo") == struct.pack(">ii", 1, 3)
    assert server.ask("who are you", b";", pe=1) == b"1;"
    assert server.ask("who are you", b";", pe=[2, 0]) == b"0;2;"
    assert server.ask("who are you", b";", pe=-1) == b"0;1;2;"
    assert server.ask("count", b"12345", pe=-1) == struct.pack("=ii", 0 + 1 + 2, 3 * 5)
    every_byte = bytes(range(256)) * 4096
    assert server.ask("echo", every_byte) == every_byte
    assert re.fullmatch(rb"perf( \d+ \d+){3}\0", server.ask("perf_monitor"))

    half_closed = server.send(request("echo", b"still here"))
    half_closed.shutdown(socket.SHUT_WR)
    assert reply(half_closed) == b"still here"

    assert server.ask("nobody") == b""
    assert server.ask("echo", b"x", pe=3) == b""
    assert server.ask("who are you", b"!", pe=-1) == b""
    assert server.ask("echo", every_byte + b"x") == b""
    assert reply(server.send(b"POST / HTTP/1.1\r\n\r\n")) == b""
    notes = server.quit()
    for said in ("'nobody'", "no rank 3", "rank 1: not today", "limit of 1 MiB", "has ended"):
        assert said in notes
    assert "has ended" in cox("ccs", server.job, code=1).stderr


def test_a_late_reply_outlasts_silent_clients_and_the_servers_death(cox):
    server = Server(cox)
    waiting = server.send(request("later", pe=-1))
    until(lambda: [e for e in cox.api("GET", "/jobs/last/journal")[1] if e["state"] == "applied"])
    with contextlib.ExitStack() as crowd:
        crowd.enter_context(server.send(request("echo", b"x" * (1 << 20))))  # and never reads
        for i in range(300):
            crowd.enter_context(server.send(request("echo", b"unfinished")[: i % 50]))
        assert server.ask("echo", b"served") == b"served"
        os.kill(cox.server_pid(), signal.SIGKILL)
        assert server.ask("pay", b"$", pe=-1) == struct.pack("=i", 3), "each ran `later` once"
        assert reply(waiting) == b"$$$"
    server.quit()


def test_the_c_client_and_the_command(cox):
    server = Server(cox)
    argv = [BUILD / "tests/ccs-client", str(server.port)]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT, check=True)
    expected = ["1 3 3", "0;2;", "Connection timed out", "paid", "20", "Invalid argument"]
    assert done.stdout.splitlines() == expected

    def send(*words, **options):
        return cox("ccs", "send", *words, **options)

    assert send(server.port, "ccs_getinfo", "--hex").stdout == "0000000100000003\n"
    assert send(f"localhost:{server.port}", "who are you", ",", "--pe", "1-2").stdout == "1,2,"
    assert send(server.port, "echo", "-", input=b"\0\xff", text=False).stdout == b"\0\xff"
    assert cox.json("ccs", "send", server.port, "who are you", "--pe", "all")["text"] == "012"
    assert "from 0 to 2" in send(server.port, "echo", "--pe", 3, code=1).stderr
    assert "timed out" in send(server.port, "later", "--timeout", 0.2, code=1).stderr
    assert "not a port" in send("x", "echo", code=2).stderr
    assert str(server.port) in cox("ccs", "--port", server.port, code=1).stderr
    server.quit()


@pytest.mark.namespaces
def test_a_user_who_is_not_known_to_be_the_owner_is_refused(cox):
    """No ordinary account can be two users, but in a namespace that maps none it is nobody's."""
    server = Server(cox, ranks=1)
    owners, owners_port = server.process, server.port
    cox.prefix = ["unshare", "--user"]
    if os.geteuid() != 65534:  # it looks for the server under the number that it sees itself as
        runtime = f"mkdir -m 700 {cox.root}/cox-65534; cp -al {cox.root}/cox-{os.geteuid()}/* $_"
        subprocess.run(["bash", "-c", runtime], check=True)
    server.start(cox)
    cox.prefix = []
    assert "Permission denied" in cox("ccs", "send", server.port, "quit", code=1).stderr
    assert "a connection is refused" in server.process.stderr.readline()
    strangers, server.process, server.port = server.process, owners, owners_port
    server.quit()
    strangers.communicate(timeout=TIMEOUT)


def test_a_node_is_a_host(cox, lab):
    lab.up(2).add_pool()
    for name in ("node1", "node2"):
        cox.await_host(name, "up")
    server = Server(cox, "-p", "lab", "-N", 2)
    assert server.ask("ccs_getinfo") == struct.pack(">iii", 2, 2, 1)
    assert server.ask("who are you", pe=-1) == b"012"
    server.quit()
