"""Serving others by HTTPS, directly and behind nginx, and `cox login` from another home."""

import hashlib
import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from harness import ROOT, TIMEOUT, Cox, until
from network import DESK_ADDRESS
from nginx import Nginx
from portal import PASSWORD, Portal

STEERED = """#!/bin/sh
echo "$GREETING ${SECRET-unseen}"
until [ -e go ]; do sleep 0.05; done
x=$(cox param x 1); echo after
while [ "$x" = 1 ]; do cox step; x=$(cox param x); done
cox series x "$x"; cox step; exec sleep 600
"""


@pytest.fixture
def laptop(cox):
    with Cox() as instance:
        yield instance
        assert not (instance.home / "cox.db").exists(), "it has started a server of its own"


def issue(cox, name, issuer=None, extension="basicConstraints=critical,CA:TRUE"):
    """A certificate and its key."""
    pair = (cox.root / f"{name}.pem", cox.root / f"{name}.key")
    argv = ["openssl", "req", "-x509", "-config", "/dev/null", "-noenc", "-subj", f"/CN={name}"]
    argv += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-addext", extension]
    argv += ["-CA", issuer[0], "-CAkey", issuer[1]] if issuer else []
    subprocess.run([*argv, "-out", pair[0], "-keyout", pair[1]], check=True, capture_output=True)
    return pair


def issue_leaf(cox, name, issuer):
    return issue(cox, name, issuer, "subjectAltName=DNS:lab.example.org,IP:127.0.0.1")


def fingerprint_of(path):
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(path.read_text())).digest().hex(":").upper()


def connect(port, ca_file):
    context = ssl.create_default_context(cafile=ca_file)
    return http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=TIMEOUT)


def ask(connection, path, token=None, body=None, **headers):
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    connection.request("POST" if body else "GET", f"/api/v1{path}", body, headers)
    reply = connection.getresponse()
    return reply.status, json.loads(reply.read()), reply.headers


def python(laptop, code):
    env = laptop.env | {"PYTHONPATH": str(ROOT / "bindings/python"), "SECRET": "seen"}
    script = f"import coxswain\nclient = coxswain.Client(program={laptop.path!r})\n{code}"
    argv = [sys.executable, "-B", "-c", script]
    done = subprocess.run(
        argv, env=env, capture_output=True, text=True, timeout=TIMEOUT, check=False
    )
    return done.stdout + done.stderr


def work_from_afar(cox, laptop, while_attached):
    """The server shares the laptop's directory, but runs the job in its own."""
    laptop.write("job.sh", STEERED)
    env = {"GREETING": "hello", "SECRET": "seen"}
    job = laptop.submit("--export", "GREETING", "-D", cox.dir, "./job.sh", env=env)
    with laptop.start("logs", "-f", job) as follower:
        try:
            assert follower.stdout.readline() == "hello unseen\n"
            data = laptop.write("up", os.urandom(3 << 20)).read_bytes()
            laptop("put", "up", f"{job}:big")
            assert (cox.dir / "big").read_bytes() == data
            assert laptop("get", f"{job}:big", "-", text=False).stdout == data
            while_attached()
            laptop("put", "-", f"{job}:go", input="now")
            assert follower.stdout.readline() == "after\n"
            laptop("steer", job, "x=7")
            watch = ("watch", job, "x", "--once")
            assert "7" in until(lambda: laptop(*watch, code=None).stdout, "the series").split()
            with laptop.start("shell", job, stdin=subprocess.PIPE) as shell:
                for word in ("one", "two"):
                    print("echo", word, file=shell.stdin, flush=True)
                    assert shell.stdout.readline() == f"{word}\n"
            laptop("cancel", job)
            follower.wait(TIMEOUT)
        finally:
            follower.kill()
    assert [(each["id"], each["state"]) for each in laptop.json("jobs")] == [(job, "cancelled")]
    assert laptop("run", "cat", input="typed").stdout == "typed"
    return job


def test_a_developer_works_from_afar_on_a_pinned_certificate(cox, laptop):
    portal = Portal(cox)
    link, printed = cox("server", "start", "--listen", "127.0.0.1:0").stdout.splitlines()
    url = link.removesuffix(f"#token={cox.token()}")
    pin = fingerprint_of(cox.home / "certificate.pem")
    assert url.startswith("https://127.0.0.1:") and printed.endswith(pin)
    assert pin in cox("server", "status").stdout
    assert (cox.home / "certificate.key").stat().st_mode & 0o777 == 0o600
    assert cox("web", "--print").stdout.strip() == link.replace("https", "http")

    invitation = portal.owner("POST", "/users", {"name": "other", "role": "developer"})["link"]
    assert invitation.startswith(f"{url}#invite=")
    wrong = laptop("login", invitation, "--fingerprint", "0" * 64, input=PASSWORD, code=1)
    assert "nothing was sent" in wrong.stderr and laptop.json("login") is None
    assert pin in laptop("login", invitation, input=PASSWORD).stdout
    stored = laptop.home / "login.json"
    assert stored.stat().st_mode & 0o777 == 0o600

    def restart():
        cox("server", "stop")
        cox("server", "start")

    job = work_from_afar(cox, laptop, restart)
    assert cox.show(job)["user"] == "other"
    code = (
        "job = client.submit('sh', '-c', 'echo $A${SECRET-}; pwd', env={'A': 'a'}, cwd='/not/here')"
    )
    said = python(laptop, f"{code}\njob.wait()\nprint(job.output())")
    assert said.startswith(f"a\n{cox.root}\n") and "lacks your directory" in said
    for words in (["doctor"], ["server", "start"], ["trace", "view", "up"]):
        assert "only on the server's own machine" in laptop(*words, code=1).stderr

    (cox.home / "certificate.pem").unlink()
    restart()
    for words in (["jobs"], ["login", url, "--user", "other"]):
        assert "--fingerprint" in laptop(*words, input=PASSWORD, code=1).stderr
    assert "not the pinned one" in python(laptop, "client.jobs()")
    again = ("login", url, "--fingerprint", cox.json("server", "status")["fingerprint"])
    laptop(*again, "--user", "other", "--password-stdin", input="wrong password", code=1)
    laptop(*again, input=f"other\n{PASSWORD}\n")
    other = portal.stranger.holding(json.loads(stored.read_text())["token"])
    assert len(other("GET", "/tokens")) == 1, "the earlier login has been ended"
    laptop("logout")
    other("GET", "/me", status=401)
    assert not stored.exists()

    cox("server", "start", "--listen", "off")
    restart()
    assert cox.json("server", "status")["url"] is None


def test_a_terminal_is_asked_about_the_fingerprint_and_shown_no_password(cox, laptop):
    Portal(cox).invite("member")
    served = cox.json("server", "start", "--listen", "127.0.0.1:0")

    def converse(*exchanges):
        ours, theirs = os.openpty()
        process = laptop.start("login", served["url"], stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        shown = ""
        with process, open(ours, "r+b", buffering=0) as terminal:
            for prompt, answer in exchanges:
                while prompt not in shown:
                    shown += terminal.read(4096).decode()
                terminal.write(answer.encode())
            return process.wait(TIMEOUT), shown

    code, shown = converse(("[y/N]", "\n"), ("nothing was sent", ""))
    assert code == 1 and served["fingerprint"] in shown and laptop.json("login") is None
    typed = (("[y/N]", "y\n"), ("Name:", "member\n"), ("Password:", f"{PASSWORD}\n"))
    code, shown = converse(*typed, ("as member (member)", ""))
    assert code == 0 and PASSWORD not in shown
    assert "`cox app run`" in laptop("run", "true", code=125).stderr

    entry = "[app]\ncommand = cat {one} {two}\n[input one]\nmax_size = 1K\n[input two]\n"
    cox("app", "add", cox.write("both.ini", entry))
    code = f"""
inputs = dict(two="{laptop.write("two", "2")}", one=b"1")
job = client.start(client.apps()[0]["name"], name="mine", inputs=inputs)
print(job.wait()["name"], job.output())
try: client.start("both", inputs=dict(one=bytes(1 << 22)))
except coxswain.Error as error: print(sorted(error.fields))"""
    assert python(laptop, code) == "mine 12\n['one', 'two']\n"

    (laptop.home / "login.json").write_text('{"version": 2}')
    assert "a newer cox" in laptop("jobs", code=1).stderr
    laptop("logout")


def test_the_owners_certificate_has_a_chain_and_is_renewed(cox, laptop):
    root = issue(cox, "root")
    middle = issue(cox, "middle", root)
    first, second = issue_leaf(cox, "first", middle), issue_leaf(cox, "second", middle)
    chain = cox.write("chain.pem", first[0].read_text() + middle[0].read_text())
    key = cox.write("key.pem", first[1].read_text())
    start = ("server", "start", "--listen", "127.0.0.1:0", "--cert")
    for words, complaint in (
        ((chain, "--key", second[1]), "is not the key"),
        ((chain,), "no private key"),
        ((key,), "not a whole certificate"),
        (("absent",), "No such file"),
        ((chain, "--key", key, "--public-url", "ftp://lab"), "is not a URL"),
    ):
        assert complaint in cox(*start, *words, code=1).stderr
    served = cox.json(*start, "chain.pem", "--key", "key.pem")
    assert served["fingerprint"] == fingerprint_of(first[0])
    with closing(connect(served["port"], root[0])) as connection:
        for host in ("lab.example.org", socket.gethostname()):
            assert ask(connection, "/jobs", cox.token(), Host=host)[0] == 200
        assert ask(connection, "/jobs", cox.token(), Host="rebound.example")[0] == 403

    login = ("login", served["url"], "--token-file", cox.home / "token")
    assert "cannot be trusted" in laptop(*login, "--ca", second[0], code=1).stderr
    assert laptop.json(*login, "--ca", root[0])["fingerprint"] is None

    def status():
        return laptop.json("server", "status")

    chain.write_text(second[0].read_text() + middle[0].read_text())
    until(lambda: "is not the key" in str(status()["problems"]), "half a renewal to be noticed")
    key.write_text(second[1].read_text())
    until(lambda: status()["fingerprint"] == fingerprint_of(second[0]), "the renewal")
    assert status()["problems"] == []
    assert python(laptop, "print(client.jobs())") == "[]\n"
    assert not list(cox.home.glob("certificate*"))


def test_it_works_behind_nginx_under_a_prefix(cox, laptop):
    root = issue(cox, "root")
    proxy = Nginx(cox, issue_leaf(cox, "nginx", root))
    portal = Portal(cox, f"[server]\npublic_url = {proxy.url}\nproxy = 127.0.0.1\n")
    proxy.serve(cox.json("server", "start", "--listen", "127.0.0.1:0")["port"])
    laptop.env["SSL_CERT_FILE"] = str(root[0])
    link = portal.owner("POST", "/users", {"name": "other", "role": "developer"})["link"]
    assert "is the URL right" in laptop("login", link.replace("/cox/", "/"), code=1).stderr
    laptop("login", "-", input=f"{link}\n{PASSWORD}\n")
    assert laptop.json("login")["url"] == proxy.url
    job = work_from_afar(cox, laptop, lambda: None)
    assert python(laptop, f"print(client.job({job}).output())") == "hello unseen\nafter\n\n"

    shared = portal.owner("POST", f"/jobs/{job}/shares", {"rights": ["view"]})["link"]
    assert shared.startswith(f"{proxy.url}#link=")
    laptop("login", shared)
    assert laptop.show(job)["id"] == job
    assert laptop("web", "--print").stdout.strip() == shared
    laptop("get", f"{job}:big", code=1)


def test_each_caller_meets_its_limits_and_the_others_carry_on(cox):
    portal = Portal(cox)
    member, other = portal.user("member"), portal.user("other")
    port = cox.json("server", "start", "--listen", "127.0.0.1:0", "--proxy", "127.0.0.1")["port"]
    with ExitStack() as stack:

        def plain():
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
            return stack.enter_context(closing(connection))

        def forwarded(address):
            return {"X-Forwarded-For": f"192.0.2.66, {address}"}

        assert ask(plain(), "/login", body=" " * 17000)[0] == 413
        attempt = json.dumps({"name": "member", "password": "wrong password"})
        assert ask(plain(), "/login", body=attempt, **forwarded("192.0.2.1"))[0] == 401
        assert "192.0.2.1" in [line["address"] for line in portal.owner("GET", "/audit")]

        for _ in range(200):
            viewer = plain()
            viewer.request(
                "GET", "/api/v1/events?follow=1", None, {"Authorization": f"Bearer {member.token}"}
            )
            assert viewer.getresponse().status == 200

        old = stack.enter_context(socket.create_connection(("127.0.0.1", port), TIMEOUT))
        head = f"HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {other.token}\r\n\r\n"
        old.sendall(f"GET /api/v1/events?follow=1 {head}".encode())
        assert b"X-Accel-Buffering: no" in old.recv(4096), "for an nginx that is left as it comes"

        flood = stack.enter_context(socket.create_connection(("127.0.0.1", port), TIMEOUT))
        replies = stack.enter_context(flood.makefile("rb"))
        health = b"GET /api/v1/health HTTP/1.1\r\nHost: localhost\r\n"
        health += b"X-Forwarded-For: 192.0.2.1\r\n\r\n"
        heard = []
        while b"Retry-After: 1\r\n" not in heard:
            flood.sendall(health * 200)
            for _ in range(200):
                while (line := replies.readline()) and not line.startswith(b"{"):
                    heard.append(line)
        assert heard.count(b"HTTP/1.1 200 OK\r\n") >= 1499
        assert b"HTTP/1.1 429 Refused\r\n" in heard
        assert ask(plain(), "/health", **forwarded("192.0.2.2"))[0] == 200
        assert ask(plain(), "/jobs", other.token, **forwarded("192.0.2.1"))[0] == 200


@pytest.mark.namespaces
def test_another_machine_gets_https_alone_and_keeps_its_own_files(cox, net):
    host = net.add_host("laptop", sshd_config=None)
    far_cox = host.install_cox()
    served = cox.json("server", "start", "--listen", "0.0.0.0:0")
    assert served["url"] == f"https://{DESK_ADDRESS}:{served['port']}/"

    def in_the_clear(head):
        script = 'exec 3<>"/dev/tcp/$0/$1"; printf %s "$2" >&3; cat <&3'
        request = f"{head}\r\nX-Forwarded-For: 127.0.0.1\r\nHost: localhost\r\n\r\n"
        return host.run("bash", "-c", script, DESK_ADDRESS, served["port"], request).stdout

    assert f"Location: {served['url']}" in in_the_clear("GET / HTTP/1.1")
    refused = in_the_clear(f"GET /api/v1/jobs HTTP/1.1\r\nAuthorization: Bearer {cox.token()}")
    assert refused.startswith("HTTP/1.1 400") and served["url"] in refused
    assert (
        "only for loopback"
        in host.run(far_cox, "login", served["link"].replace("https", "http"), code=2).stderr
    )

    with (host.dir / "hosts").open("a") as hosts:
        hosts.write(f"{DESK_ADDRESS} {socket.gethostname()}.local\n")
    host.run(
        far_cox, "login", served["link"].replace(DESK_ADDRESS, f"{socket.gethostname()}.local")
    )
    host.path("only-here.sh").write_text("#!/bin/sh\npwd; cox jobs --json\n")
    ran = host.run(far_cox, "run", "./only-here.sh")
    assert ran.stdout.startswith(f"{cox.root}\n") and '"running"' in ran.stdout
    assert "lacks your directory" in ran.stderr
    assert host.processes() == []
