"""Users, their logins and tokens, and the audit log."""

import csv
import http.client
import io
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness import BUILD, alive, until
from portal import PASSWORD, Portal


def secret_of(link):
    return re.fullmatch(r"https?://\S+/#invite=([0-9a-f]{32})\n?", link)[1]


def accept(portal, invitation, password=PASSWORD, status=200):
    body = {"invitation": invitation, "password": password}
    return portal.stranger("POST", "/invitations/accept", body, status)


def is_in(caller):
    return caller.api("GET", "/me")[0] == 200


def assert_cut(stream):
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        stream.read()


def stored(cox):
    return b"".join(path.read_bytes() for path in cox.home.glob("[cs]*.*"))


def policies_of(pid):
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(ProcessLookupError):
            yield os.sched_getscheduler(int(thread))


def crash(cox):
    pid = cox.server_pid()
    os.kill(pid, signal.SIGKILL)
    until(lambda: not alive(pid), "the server to die")
    cox("server", "start")


def test_an_invitation_works_once_and_all_survives_a_crash_with_no_secret_stored(cox):
    portal = Portal(cox)
    assert portal.owner("GET", "/me")["portal"] is False
    added = cox("user", "add", "student1", "bad name", "student2", code=1)
    assert "'bad name' cannot be a user's name" in added.stderr
    links = dict(line.split("\t") for line in added.stdout.splitlines())
    first, second = secret_of(links["student1"]), secret_of(links["student2"])
    assert "already" in cox("user", "add", "Student1", code=1).stderr
    assert not is_in(portal.stranger.holding(first))
    assert "8 characters" in accept(portal, first, "short", 400)["error"]["fields"]["password"]

    body = {"invitation": first, "password": PASSWORD}
    with ThreadPoolExecutor(4) as pool:
        race = [
            pool.submit(portal.stranger.api, "POST", "/invitations/accept", body) for _ in "1234"
        ]
    replies = sorted((future.result() for future in race), key=lambda reply: reply[0])
    assert [status for status, _ in replies] == [200, 404, 404, 404]
    student = portal.stranger.holding(replies[0][1]["token"])
    script = student.holding(student("POST", "/tokens", {"name": "script"})["token"])
    ended = portal.login("STUDENT1")
    ended("POST", "/logout")

    (cox.home / "cox.ini").write_text("[users]\npassword_cost = 11\nlogin_idle = soon\n")
    crash(cox)
    assert "line 3: login_idle is a time" in cox.json("server", "status")["problems"][0]
    assert (is_in(student), is_in(script), is_in(ended)) == (True, True, False)
    me = portal.login("student1")("GET", "/me")
    assert (me["name"], me["role"], me["portal"]) == ("student1", "member", True)
    assert me["quota"]["max_jobs"] == 1000
    assert os.SCHED_BATCH in policies_of(cox.server_pid())
    assert [user["state"] for user in cox.json("user", "list")] == ["active", "active", "invited"]
    assert b"scrypt$11$8$3$" in stored(cox)
    assert accept(portal, second)["name"] == "student2"
    for secret in (first, second, student.token, script.token, PASSWORD):
        assert secret.encode() not in stored(cox)


def test_wrong_passwords_are_throttled_and_tell_nothing_of_names(cox):
    portal = Portal(cox)
    cox("user", "add", "member", "other", "--password-stdin", input=f"{PASSWORD}\n" * 2)

    def attempt(name, password="not this one"):
        return portal.stranger.api("POST", "/login", {"name": name, "password": password})

    assert attempt("member") == attempt("hunter2-typed-as-a-name")
    with ThreadPoolExecutor(12) as pool:
        assert {status for status, _ in pool.map(attempt, ["other"] * 12, [PASSWORD] * 12)} == {200}
    for name in ("member", "nobody-at-all"):
        statuses = [attempt(name)[0] for _ in range(9)]
        assert (statuses[:4], set(statuses)) == ([401] * 4, {401, 429})
    body = {"name": "member", "password": "not this one"}

    def refusal():
        with portal.stranger.open("POST", "/login", body) as reply:
            return reply.status == 429 and (reply.getheader("Retry-After"), reply.read().decode())

    seconds, text = until(refusal)
    assert 0 < int(seconds) <= 30
    assert f"try again in {seconds} second" in text
    assert is_in(portal.login("other"))
    failures = [line for line in cox.json("audit") if line["outcome"] == "refused"]
    assert {(line["user"], line["detail"], line["address"]) for line in failures} == {
        ("member", "wrong password", "local"),
        (None, "unknown name", "local"),
    }


def test_each_change_ends_the_credentials_and_streams_that_it_should(cox):
    portal = Portal(cox)
    first, other = portal.invite("member"), portal.user("other")
    second = portal.login("member")
    made = first("POST", "/tokens", {"name": "script", "expires": "1h"})
    script = first.holding(made["token"])
    child = script("POST", "/tokens", {"name": "child"})
    assert child["expires_at"] == pytest.approx(made["expires_at"], abs=30)
    listed = first("GET", "/tokens")
    assert [(one["kind"], one["current"], "token" in one) for one in listed] == [
        ("login", True, False),
        ("login", False, False),
        ("token", False, False),
        ("token", False, False),
    ]
    other("DELETE", f"/tokens/{made['id']}", status=404)
    other("DELETE", "/tokens/all?user=member", status=403)
    other("GET", "/tokens?all=1", status=403)
    other("POST", "/tokens", {"name": "theft", "user": "member"}, status=403)
    assert "not the token itself" in cox("token", "revoke", script.token, code=2).stderr
    with script.open("GET", "/events?follow=1") as stream:
        cox("token", "revoke", "script", "--user", "member")
        assert_cut(stream)

    change = {"old_password": "not this one", "password": "battery staple"}
    assert "old_password" in first("POST", "/me/password", change, 403)["error"]["fields"]
    with second.open("GET", "/events?follow=1") as stream:
        first("POST", "/me/password", change | {"old_password": PASSWORD})
        assert_cut(stream)
    assert (is_in(first), is_in(first.holding(child["token"]))) == (True, False)

    with first.open("GET", "/events?follow=1") as stream:
        assert "trusted as the owner" in cox("user", "set", "member", "--role", "developer").stderr
        assert_cut(stream)
    developer = portal.login("member", "battery staple")
    job = developer("POST", "/jobs", {"argv": ["true"], "cwd": str(cox.dir)})["id"]
    link = developer.holding(developer("POST", f"/jobs/{job}/shares", {})["secret"])
    assert is_in(link)
    cox("user", "set", "member", "--role", "member")
    assert not is_in(link)
    demoted = portal.login("member", "battery staple")
    demoted("GET", f"/jobs/{job}", status=404)

    invitation = secret_of(cox("user", "passwd", "member").stdout)
    portal.stranger("POST", "/login", {"name": "member", "password": "battery staple"}, 401)
    assert (is_in(developer), is_in(demoted), is_in(other)) == (False, False, True)
    assert accept(portal, invitation)["role"] == "member"

    cox("user", "passwd", input=f"{PASSWORD}\n")
    assert portal.login(portal.owner("GET", "/me")["name"])("GET", "/me")["role"] == "owner"


@pytest.mark.parametrize("setting", ["login_idle", "login_max"])
def test_credentials_expire_and_take_their_streams_along(cox, setting):
    portal = Portal(cox, f"{setting} = 1s\n")
    invitation = secret_of(cox("user", "add", "other", "--expires", "1s").stdout)
    member = portal.invite("member")
    token = cox("token", "add", "brief", "--user", "member", "--expires", "1s").stdout.strip()
    for caller in (member, member.holding(token)):
        with caller.open("GET", "/events?follow=1") as stream:
            if stream.status != 401:
                assert_cut(stream)
        assert not is_in(caller)
    accept(portal, invitation, status=404)
    until(lambda: not cox.json("token", "list", "--all"), "them to leave the list")


def test_the_audit_log_says_who_did_what_and_outlives_the_job_and_the_user(cox):
    portal = Portal(cox)
    developer, member = portal.user("assistant", "developer"), portal.user("member")
    job = cox.submit("--paused", BUILD / "tests/steered_counter")
    until(lambda: cox.json("steer", job)["params"], "the program to register")
    developer("POST", f"/jobs/{job}/steer", {"set": {"n": 7}})
    assert cox.json("steer", job, "--journal")[-1]["who"] == "assistant"
    developer("PUT", f"/jobs/{job}/file?path=a%1b[2J", b"text")
    developer("DELETE", f"/jobs/{job}/file?path=a%1b[2J")
    developer("POST", f"/jobs/{job}/signal", {"signal": "CONT"})
    developer("POST", f"/jobs/{job}/signal", {"signal": "NONSENSE"}, 400)
    developer("POST", f"/jobs/{job}/shell?rank=0&command=true%20secret-word", b"")
    member("POST", "/gc", {"keep": 0}, 403)
    member("GET", "/audit", status=403)
    developer("POST", f"/jobs/{job}/cancel")
    assert "cancelled by assistant" in cox.await_state(job, "cancelled")["reason"]
    crash(cox)
    cox("gc", "--older-than", "0")
    cox("show", job, code=1)
    kept_as = cox.json("user", "remove", "assistant")["kept_as"]

    lines = cox.json("audit", "--job", job)[::-1]
    assert {(line["user"], line["via"], line["outcome"]) for line in lines} == {
        (kept_as, "token 2", "done")
    }
    assert [(line["action"], line["detail"]) for line in lines] == [
        ("steer", 'set={"n":7}'),
        ("put", "path=a\x1b[2J"),
        ("rm", "path=a\x1b[2J"),
        ("signal", "signal=CONT"),
        ("shell", "rank=0"),
        ("cancel", ""),
    ]
    (refused,) = cox.json("audit", "--user", "member", "--since", "1h")
    assert (refused["action"], refused["outcome"]) == ("gc", "refused")
    assert cox.json("audit", "--until", "1h") == []
    changes = cox.json("audit", "--action", "user-add,user-remove", "-n", 2)
    assert [line["detail"] for line in changes] == ["assistant", "member role=member"]
    table, sheet = cox("audit").stdout, cox("audit", "--csv").stdout
    assert len(list(csv.DictReader(io.StringIO(sheet)))) == len(table.splitlines()) - 1
    assert "\x1b" not in table + sheet
