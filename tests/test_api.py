"""The HTTP API as a stranger, a browser and a careless client meet it."""

import http.client
import json
import re
import socket
import struct
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from harness import TIMEOUT, until

OPEN_ROUTES = {"/health", "/openapi.json"}
WAYS_IN = {"/login", "/invitations/check", "/invitations/accept"}


@pytest.fixture
def port(cox):
    return urlsplit(cox("web", "--print").stdout.strip()).port


def ask(port, method, path, headers=None, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
    try:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read(), reply.headers
    finally:
        connection.close()


def owner(cox, **headers):
    return {"Authorization": f"Bearer {cox.token()}", **headers}


def raw(port, data):
    """Send bytes, and return all that comes back until the server closes or has answered."""
    with socket.create_connection(("127.0.0.1", port), timeout=TIMEOUT) as connection:
        connection.sendall(data)
        return connection.makefile("rb").readline()


def test_every_route_but_the_open_ones_answers_a_stranger_401(cox, port):
    cox("run", "true")
    paths = json.loads(ask(port, "GET", "/api/v1/openapi.json")[1])["paths"]
    asked = 0
    for template in paths.keys() - WAYS_IN:
        path = "/api/v1" + re.sub(r"\{\w+\}", "1", template)
        for method in {"get", "post", "put", "patch", "delete"} & set(paths[template]):
            expected = 200 if template in OPEN_ROUTES else 401
            for headers in ({}, {"Authorization": "Bearer " + "0" * 32}):
                assert ask(port, method.upper(), path, headers)[0] == expected, (method, path)
            connection = cox.connect()
            connection.request(method.upper(), path)
            assert connection.getresponse().status == expected
            connection.close()
            asked += 1
    assert asked > 30
    for path in ("/api/v1/nothing", "/api/v1/jobs/999", "/token", "/api/v1/jobs/%zz"):
        assert ask(port, "GET", path)[0] == 401
    assert ask(port, "GET", f"/api/v1/jobs?token={cox.token()}")[0] == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "Hub.example.org"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Origin": "https://hub.example.org"}, 200),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_and_other_names_are_refused(cox, headers, status):
    cox.home.mkdir()
    (cox.home / "cox.ini").write_text("[server]\nallow_hosts = a.example, hub.example.org\n")
    port = urlsplit(cox("web", "--print").stdout.strip()).port
    assert ask(port, "GET", "/api/v1/jobs", owner(cox, **headers))[0] == status
    assert ask(port, "GET", "/", headers)[0] == status


def test_a_proxy_need_not_strip_its_prefix(cox, port):
    assert b"<html" in ask(port, "GET", "/user/ada/proxy/")[1]
    assert ask(port, "GET", "/user/ada/proxy/app.js")[2]["Content-Type"].startswith(
        "text/javascript"
    )
    assert ask(port, "GET", "/user/ada/proxy/api/v1/jobs", owner(cox))[:2] == (200, b"[]\n")


def test_it_listens_on_the_same_port_again_and_needs_no_certificate(cox, port):
    assert not list(cox.home.glob("certificate*"))
    cox("server", "stop")
    cox("server", "start")
    assert ask(port, "GET", "/api/v1/health")[0] == 200


def test_a_ticket_opens_one_download_and_nothing_else(cox, port):
    cox.write("it's.html", "<script>1</script>")
    cox.write("other", "secret")
    cox("run", "true")
    ticket = cox.api("POST", "/tickets", {"path": "/jobs/1/file?path=it's.html"})[1]["ticket"]
    path = f"/api/v1/jobs/1/file?path=it%27s.html&ticket={ticket}"
    status, body, headers = ask(port, "GET", path)
    assert (status, body) == (200, b"<script>1</script>")
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"].startswith("attachment")
    assert ask(port, "DELETE", path)[0] == 401
    assert ask(port, "GET", f"/api/v1/jobs/1/file?path=other&ticket={ticket}")[0] == 401
    assert ask(port, "GET", f"{path}&path=other")[0] == 401


@pytest.mark.parametrize(
    ("head", "status"),
    [
        (b"X: a\r\n folded\r\n", 400),
        (b"Content-Length: 1\r\n 0\r\n", 400),
        (b"X:\rTransfer-Encoding: chunked\r\n", 400),
        (b"X: a\nY: b\r\n", 400),
        (b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n", 400),
        (b"X: " + b"a" * 70000 + b"\r\n", 431),
        (b"Content-Length: 99999999999\r\n", 413),
        (b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}garbage\r\n0\r\n", 400),
        (b"Content-Length: 4\r\n\r\n[1]\n", 400),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_malformed_request_is_refused(cox, port, head, status):
    start = (
        f"POST /api/v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {cox.token()}\r\n"
    )
    assert raw(port, start.encode() + head + b"\r\n").split()[1] == str(status).encode()
    assert cox.json("jobs") == []


def test_requests_may_be_pipelined_and_cut_anywhere(cox, port):
    body = json.dumps({"argv": ["true"]})
    head = f"HTTP/1.1\r\nHost: localhost\r\nEmpty:\r\nAuthorization: Bearer {cox.token()}\r\n"
    requests = (
        f"POST /api/v1/jobs {head}Content-Length: {len(body)}\r\n\r\n{body}"
        f"POST /api/v1/jobs {head}Transfer-Encoding: chunked\r\n\r\n"
        f"{len(body):x}\r\n{body}\r\n0\r\n\r\n"
        f"GET /api/v1/jobs/2/wait {head}Connection: close\r\n\r\n"
    ).encode()
    with socket.create_connection(("127.0.0.1", port), timeout=TIMEOUT) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for at in range(0, len(requests), 7):
            connection.sendall(requests[at : at + 7])
        replies = connection.makefile("rb").read()
    assert replies.count(b"HTTP/1.1 200") == 3
    assert json.loads(replies.splitlines()[-1])["state"] == "done"


def test_a_repeated_submission_is_one_job_even_after_a_restart(cox):
    request = {"argv": ["true"], "request_id": "abc"}
    assert cox.api("POST", "/jobs", request)[1]["id"] == 1
    cox("server", "stop")
    assert cox.api("POST", "/jobs", request)[1]["id"] == 1
    assert cox.api("POST", "/jobs", request | {"request_id": "abd"})[1]["id"] == 2


def test_a_job_is_found_by_id_name_or_last(cox):
    cox("run", "-J", "python3.11", "true")
    cox("run", "-J", "a/b c", "--array", "4-5", "true")
    for reference, found in {
        "python3.11": (1, None),
        "last": (2, None),
        "last.5": (2, 5),
        "a/b c.4": (2, 4),
        "1.0": (1, 0),
    }.items():
        job = cox.api("GET", "/jobs/" + quote(reference, safe=""))[1]
        assert (job["id"], job.get("task")) == found
    for reference in ("3", "0", "-1", "2.3", "2.", "python3", "99999999999999999999"):
        assert cox.api("GET", f"/jobs/{reference}")[0] == 404


def test_lists_are_filtered_and_paged(cox):
    cox("run", "-J", "Wing", "true")
    cox("run", "-J", "tail", "false", code=1)
    cox.submit("-J", "wingtip", "--hold", "--array", "2-20:2", "true")

    def ids(query):
        return [job["id"] for job in cox.api("GET", f"/jobs?{query}")[1]]

    assert ids("name=wing") == [3, 1]
    assert ids("state=ended") == [2, 1]
    assert ids("state=active") == ids("state=held") == [3]
    assert ids("before=3&limit=1") == [2]
    assert [task["task"] for task in cox.api("GET", "/jobs/3/tasks?after=5&limit=3")[1]] == [
        6,
        8,
        10,
    ]
    for query in ("limit=0", "limit=1001", "state=odd", "before=x"):
        assert cox.api("GET", f"/jobs?{query}")[0] == 400


def frames(data):
    while data:
        line, _, data = data.partition(b"\n")
        kind, _, size, cursor = line.decode().split()
        yield kind, data[: int(size)], cursor
        data = data[int(size) :]


def test_output_resumes_from_any_cursor_with_no_gap_or_repeat(cox):
    cox("run", "--array", "1-3", "sh", "-c", "seq 60000; echo $COX_TASK >&2")
    whole = list(frames(cox.api("GET", "/jobs/1/logs?format=frames")[1]))
    assert len(whole) > 6
    for index, (_, _, cursor) in enumerate(whole[:-1]):
        rest = frames(cox.api("GET", f"/jobs/1/logs?format=frames&cursor={cursor}")[1])
        assert [frame[:2] for frame in rest] == [frame[:2] for frame in whole[index + 1 :]]


def test_only_a_job_that_ended_well_has_a_brief_end(cox):
    def end(job, query):
        shown = cox.api("GET", f"/jobs/{job}/logs?format=frames{query}")[1]
        return json.loads(list(frames(shown))[-1][1])

    cox("run", "true")
    cox("run", "false", code=1)
    assert end(1, "&brief=1") == {"id": 1, "state": "done", "exit_code": 0, "stdin_bytes": 0}
    assert end(1, "&brief=1").items() < end(1, "").items()
    assert end(2, "&brief=1") == end(2, "")


def test_a_cursor_cannot_reach_another_jobs_output(cox):
    cox("run", "echo", "first")
    cox("run", "true")
    assert cox.api("GET", "/jobs/2/logs?cursor=0_1.0.0") == (200, b"")


def test_deleted_output_is_named(cox):
    cox("run", "echo", "gone")
    path = cox.show(1)["stdout"]
    Path(path).unlink()
    assert path in cox("logs", 1, code=None).stderr


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096


@pytest.mark.slow
def test_readers_that_have_stopped_cost_no_memory_and_stop_nobody(cox):
    job = cox.submit("sh", "-c", "head -c 200M /dev/zero; truncate -s 1G big; exec sleep 600")
    until((cox.dir / "big").exists)
    before = resident_bytes(cox.server_pid()) + resident_bytes(cox.agent_pid())
    stopped = []
    for path in ("logs?follow=1", "file?path=big") * 2:
        connection = cox.connect()
        connection.request("GET", f"/api/v1/jobs/{job}/{path}", headers=owner(cox))
        reply = connection.getresponse()
        assert reply.read(1 << 20) == bytes(1 << 20)
        stopped.append((connection, reply))
    assert "big" in cox("ls", f"{job}:").stdout
    cox("cancel", job)
    assert resident_bytes(cox.server_pid()) + resident_bytes(cox.agent_pid()) < before + (40 << 20)
    assert len(stopped[0][1].read()) == 199 << 20
    for connection, _ in stopped:
        connection.close()


def test_the_link_gives_nothing_without_a_hosts_key(cox):
    cox.submit("--hold", "true")
    agent = cox.agent_pid()
    link = Path(cox.json("server", "status")["socket"]).with_name("link")
    hello = json.dumps({"version": 1, "key": cox.token(), "cpus": 99}).encode()
    for frame in (
        struct.pack("<IIq", len(hello), 1, 0) + hello,
        struct.pack("<IIq", 1 << 30, 1, 0),
    ):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT)
            connection.connect(str(link))
            connection.sendall(frame)
            assert connection.recv(1) == b""
    assert cox.agent_pid() == agent
