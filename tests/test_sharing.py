"""Rights on a job, granted to a user or by a link."""

import contextlib
import http.client
import json
import re
import socket
import sqlite3

import pytest

from harness import BUILD, until
from portal import Portal

PUBLISHER = BUILD / "tests/steered_publisher"


def guest(portal, job, **terms):
    share = portal.owner("POST", f"/jobs/{job}/shares", terms)
    return portal.stranger.holding(share["secret"], f"link {share['id']}")


def members_job(portal, member):
    if not portal.owner("GET", "/apps"):
        portal.owner("POST", "/apps", {"text": "[app]\nname = nap\ncommand = sleep 600\n"})
    return member("POST", "/apps/nap/jobs", {})["id"]


def assert_broken_off(reply):
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        reply.read()


def test_a_link_is_printed_alone_and_outlives_the_server_but_not_its_job(cox):
    job, other = cox.submit("echo", "hello"), cox.submit("--hold", "true")
    cox("wait", job)
    done = cox("share", job, "--label", "supervisor")
    port, secret = re.fullmatch(r"http://127\.0\.0\.1:(\d+)/#link=(\w+)\n", done.stdout).groups()
    assert "only on the server's own machine" in done.stderr
    assert "warning" not in done.stderr
    assert "running commands as" in cox("share", job, "--rights", "files").stderr
    cox("share", job, "--revoke", 2)
    (share,) = cox.json("share", job, "--list")
    assert (share["rights"], share["user"], share["label"]) == (["view"], None, "supervisor")
    assert share["expires_at"] - share["created_at"] == pytest.approx(7 * 86400)
    assert re.search(r"1 +\(a link\) +view .* supervisor", cox("share", job, "--list").stdout)
    for words, complaint in (
        (("--expires", "never"), "must expire"),
        (("--expires", "400d"), "366 days"),
        (("--rights", "view,edit"), "'edit' is not a right"),
        (("--user", "nobody-here"), "there is no user"),
        (("--revoke", 2), "has no share 2"),
    ):
        assert complaint in cox("share", job, *words, code=1).stderr

    cox("server", "stop")
    assert not any(secret.encode() in p.read_bytes() for p in cox.home.rglob("*") if p.is_file())
    cox("server", "start")

    def ask(path):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", int(port))) as connection:
            connection.request("GET", f"/api/v1{path}", None, {"Authorization": f"Bearer {secret}"})
            reply = connection.getresponse()
            return reply.status, reply.read()

    assert ask(f"/jobs/{job}/logs") == (200, b"hello\n")
    me = json.loads(ask("/me")[1])
    assert (me["job"], me["rights"]) == (job, ["view"])
    paths = (f"/jobs/{job}/files", f"/jobs/{job}/shares", f"/jobs/{other}")
    assert [ask(path)[0] for path in paths] == [403, 403, 404]
    assert cox.json("share", job)["id"] == 3

    cox("gc", "--older-than", "0s")
    assert ask(f"/jobs/{job}")[0] == 401
    cox("server", "stop")
    with contextlib.closing(sqlite3.connect(cox.home / "cox.db")) as database:
        assert not database.execute("SELECT * FROM shares").fetchall()


def test_rights_are_separate_are_not_passed_on_and_die_with_whoever_gave_them(cox):
    portal = Portal(cox)
    member, other, developer = portal.user(), portal.user("other"), portal.user("dev", "developer")
    job = members_job(portal, member)
    path = f"/jobs/{job}"
    probes = {
        "view": ("GET", "/why"),
        "files": ("GET", "/files"),
        "steer": ("POST", "/steer"),
        "control": ("POST", "/hold"),
    }

    def rights_of(caller):
        found = {
            right: caller.api(method, path + end)[0] for right, (method, end) in probes.items()
        }
        return [right for right, status in found.items() if status not in (401, 403)]

    cox("cancel", job)
    other("GET", path, status=404)
    other("POST", f"{path}/shares", {}, status=404)
    for right in probes:
        share = member("POST", f"{path}/shares", {"user": "other", "rights": [right]})
        assert rights_of(other) == [right]
        assert not any("not confined" in warning for warning in share["warnings"])
    member("POST", f"{path}/shares", {"user": "other", "rights": list(probes)})
    assert [row["id"] for row in other("GET", "/jobs")] == [job]
    for method in ("GET", "POST", "DELETE"):
        other(method, f"{path}/shares?all=1", status=403)
    member("POST", f"{path}/shares", {"user": "dev"}, status=400)
    member("POST", f"{path}/shares", {"usr": "other"}, status=400)
    assert len(member("GET", f"{path}/shares")) == 1

    members_link, developers_link = (
        portal.stranger.holding(maker("POST", f"{path}/shares", {})["secret"])
        for maker in (member, developer)
    )
    owners_link = guest(portal, job)
    portal.owner("PATCH", "/users/dev", {"role": "member"})
    assert (rights_of(developers_link), rights_of(members_link)) == ([], ["view"])
    portal.owner("DELETE", "/users/member")
    assert (rights_of(members_link), rights_of(owners_link)) == ([], ["view"])
    other("GET", path, status=404)

    cox("share", job, "--user", "other", "--expires", "1h")
    cox("share", job, "--revoke", "other")
    other("GET", path, status=404)
    deeds = [(e["action"], e["detail"]) for e in portal.owner("GET", f"/audit?job={job}")]
    assert deeds[0][0] == "revoke"
    assert deeds[1] == ("grant", "granted share 9: view for other, for 1h00m")


def test_a_job_has_a_bounded_number_of_shares(cox):
    portal = Portal(cox)
    job = cox.submit("--hold", "true")
    guest(portal, job)
    cox("server", "stop")
    with contextlib.closing(sqlite3.connect(cox.home / "cox.db")) as database, database:
        copy = "INSERT INTO shares SELECT ?1, job, 0, NULL, ?1, 1, '', 0, 0, 0 FROM shares LIMIT 1"
        database.executemany(copy, ((number,) for number in range(2, 501)))
    assert "500 shares, which is the limit" in cox("share", job, code=1).stderr
    assert cox.json("share", job, "--revoke", "all") == {"revoked": 500}


def test_revoking_ends_all_that_is_open(cox):
    portal = Portal(cox)
    with (cox.dir / "large").open("wb") as large:
        large.truncate(1 << 30)
    job = cox.submit(PUBLISHER, 0, 20000)
    until(lambda: portal.owner("GET", f"/jobs/{job}/steering")["step"], "its first step")
    streams = {
        "view": [f"/jobs/{job}/logs?follow=1", f"/jobs/{job}/live?follow=1&field=u"],
        "steer": [f"/jobs/{job}/steering?follow=1"],
        "files": [f"/jobs/{job}/file?path=large", f"/jobs/{job}/tar"],
    }
    streams["view"].append(f"/events?job={job}&follow=1")
    link, member = guest(portal, job, rights=list(streams)), portal.user()
    cox("share", job, "--user", "member", "--rights", "view,steer,files")
    download = streams["files"][0]
    ticket = link("POST", "/tickets", {"path": download})["ticket"]

    with contextlib.ExitStack() as stack:

        def open_all(caller, paths):
            replies = [stack.enter_context(caller.open("GET", path)) for path in paths]
            assert {reply.status for reply in replies} == {200}
            return replies

        links = open_all(link, [*sum(streams.values(), []), "/events?follow=1"])
        links += open_all(portal.stranger, [f"{download}&ticket={ticket}"])
        members = {right: open_all(member, paths) for right, paths in streams.items()}

        cox("share", job, "--revoke", 1)
        for reply in links:
            assert_broken_off(reply)
        portal.stranger("GET", f"{download}&ticket={ticket}", status=401)

        cox("share", job, "--user", "member", "--rights", "steer")
        for reply in members["view"] + members["files"]:
            assert_broken_off(reply)
        cox("steer", job, "stop=true")
        assert json.loads(members["steer"][0].read().splitlines()[-1])["state"] == "ended"


def test_revoking_ends_an_upload_and_leaves_no_file(cox):
    portal = Portal(cox)
    member, other = portal.user(), portal.user("other")
    job = members_job(portal, member)
    cox.await_state(job, "running")
    member("POST", f"/jobs/{job}/shares", {"user": "other", "rights": ["files"]})
    with socket.socket(socket.AF_UNIX) as upload:
        upload.settimeout(60)
        upload.connect(other.socket)
        head = f"PUT /api/v1/jobs/{job}/file?path=late HTTP/1.1\r\nContent-Length: 8\r\n"
        head += f"Expect: 100-continue\r\nAuthorization: Bearer {other.token}\r\n\r\n"
        upload.sendall(head.encode())
        assert upload.recv(4096).startswith(b"HTTP/1.1 100")
        upload.sendall(b"half")
        member("DELETE", f"/jobs/{job}/shares?user=other")
        upload.sendall(b"more")
        assert upload.recv(4096).startswith((b"HTTP/1.1 403", b"HTTP/1.1 404"))
    member("GET", f"/jobs/{job}/stat?path=late", status=404)


def test_expiry_ends_what_is_open(cox):
    portal = Portal(cox)
    job = cox.submit("--hold", "true")

    def follows_to_its_end(link):
        with link.open("GET", f"/jobs/{job}/logs?follow=1") as reply:
            if reply.status == 200:
                assert_broken_off(reply)
            return reply.status == 200

    lives = (f"{2**power}s" for power in range(7))  # a slow machine may miss the shortest
    links = (guest(portal, job, expires=life) for life in lives)
    next(link for link in links if follows_to_its_end(link))("GET", f"/jobs/{job}", status=401)
    assert cox.json("share", job, "--list") == []
    assert "has expired" in cox("events", job).stdout
