"""What members and links learn of other people's jobs, and what they may do to their own."""

import http.client
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import quote, urlsplit

import pytest

from harness import BUILD, TIMEOUT, until
from portal import Portal

SCRIPT = "<script>alert(1)</script>"
MARKED_APP = """[app]
name = plate
command = ./plate.sh {word}
files = panel.js
read = steered_panel
[parameter word]
type = text
"""
MARKS = [f"MARK{kind}" for kind in ("user", "name", "word", "output", "file", "panel", "note")]
MARKS.append("wave")  # a series that the program publishes
QUERIES = {
    "/jobs": ("name=MARK", "user=MARKuser", "state=running", "state=active", "before=2"),
    "/events": ("brief=1", "last=99", "job=1", "job=last"),
    "/usage": ("by=user,job,host", "by=job&job=1", "by=job,user&format=csv", "user=MARKuser"),
    "/notices": ("job=1",),
    "/tokens": ("all=1",),
    "/timelines/entities": ("source=hosts&at=now&within=1000&rows=1-5",),
    "/timelines/stats": ("source=hosts&filter=" + quote("select value MARK*"),),
    "/timelines/export": ("source=hosts&as=csv", "source=hosts&as=chrome"),
    "/jobs/{job}/file": ("path=MARKfile.html",),
}


@pytest.fixture
def portal(cox):
    return Portal(cox, "[filter same]\ncommand = cat\n")


def add_app(cox, portal, name, script, more=""):
    cox.write(f"{name}.sh", f"#!/bin/sh\n{script}\n", 0o755)
    text = f"[app]\nname = {name}\ncommand = ./{name}.sh\n{more}"
    portal.owner("POST", "/apps", {"text": text, "dir": str(cox.dir)})


def link_to(portal, job, *rights):
    secret = portal.owner("POST", f"/jobs/{job}/shares", {"rights": rights})["secret"]
    return portal.stranger.holding(secret, "a link")


def fetch(port, path, token=None, **headers):
    """As a browser would, on TCP. Whatever the reply is, it cannot become a page."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)) as connection:
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        connection.request("GET", "/api/v1" + path, None, headers)
        reply = connection.getresponse()
        body = reply.read()
    assert not re.search("html|xml|script", reply.headers["Content-Type"]), path
    assert re.fullmatch(
        "default-src 'none';.* sandbox allow-downloads", reply.headers["Content-Security-Policy"]
    )
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    assert reply.headers["Referrer-Policy"] == "no-referrer"
    return reply, body


def crawl(port, caller, jobs):
    """Every reply that the routes give this caller, by its path. Each ends by itself."""
    replies = {}
    for route, item in caller("GET", "/openapi.json")["paths"].items():
        if "get" not in item or route.endswith(("/wait", "/follow", "/stack", "/openapi.json")):
            continue
        sources = [f"source={source}" for source in ("hosts", *jobs) if "/timelines/" in route]
        for job in jobs if "{job}" in route else jobs[:1]:
            for query in ("", *sources, *QUERIES.get(route, ())):
                path = re.sub(r"\{\w+\}", "x", route.replace("{job}", str(job))) + "?" + query
                reply, body = fetch(port, path, caller.token)
                replies[path] = f"{reply.headers}{body.decode(errors='replace')}"
    return replies


def found_in(replies, *marks):
    """A mark that the request itself held may come back."""
    return {
        (mark, path)
        for path, text in replies.items()
        for mark in marks
        if mark in text and mark not in path
    }


def start_marked_job(cox, portal):
    shutil.copy(BUILD / "tests/steered_panel", cox.dir)
    cox.write("panel.js", "export default () => 'MARKpanel';")
    script = (
        f"echo MARKoutput; echo '{SCRIPT}' > MARKfile.html; exec {cox.dir}/steered_panel panel.js"
    )
    cox.write("plate.sh", f"#!/bin/sh\n{script}\n", 0o755)
    portal.owner("POST", "/apps", {"text": MARKED_APP, "dir": str(cox.dir)})
    member = portal.user("MARKuser")
    member("POST", "/apps/plate/jobs", {"values": {"word": "MARKword", "name": "MARKname"}})
    until(lambda: member("GET", "/jobs/1/steering")["lowest_step"], "the program")
    member("POST", "/jobs/1/steer", {"set": {"note": "MARKnote"}})
    until(lambda: "MARKnote" in (member("GET", "/jobs/1")["status"] or ""), "its status")
    return member


def test_nothing_of_one_members_job_reaches_another_or_a_link(cox, portal):
    cox("pool", "set", "local", "--cpus", "1")
    member = start_marked_job(cox, portal)
    other = portal.user("other")
    add_app(cox, portal, "idle", "true")
    other("POST", "/apps/idle/jobs", {})
    member("POST", "/apps/plate/jobs", {"values": {"word": "MARKword", "name": "MARKname"}})
    cox.submit("-d", "afterok:1", "true", env={"PRIVATE": "MARKvariable"})
    link = link_to(portal, 4, "view")
    port = urlsplit(cox("web", "--print").stdout.strip()).port
    until(lambda: b"MARKname" in portal.owner("GET", "/metrics"), "a reading of the job")
    jobs = (1, 2, 3, 4, "last", "MARKname")

    # What the owner is shown proves that the marks are there to be found.
    shown = found_in(crawl(port, portal.owner, (1, 2)), *MARKS, "job 1")
    assert {mark for mark, _ in shown} == {*MARKS, "job 1"}
    assert {("MARKname", "/timelines/export?source=hosts"), ("job 1", "/jobs/2/why?")} <= shown
    assert {("MARKname", f"/{route}?") for route in ("machines", "top", "queues")} <= shown

    secrets = (cox.token(), member.token, other.token, link.token)
    for caller in (other, link):
        replies = crawl(port, caller, jobs)
        assert not found_in(
            replies, *MARKS, "MARKvariable", "job 1", "job 3", str(cox.root), *secrets
        )
        numbered = re.compile(r'"job":[13]\b|"id":[13],"(name|task)"|"jobs":\[[13]|job_id="[13]')
        assert not [path for path, text in replies.items() if numbered.search(text)]
    assert not found_in(crawl(port, member, (1,)), str(cox.root), *secrets)

    assert [job["id"] for job in other("GET", "/jobs")] == [other("GET", "/jobs/last")["id"]] == [2]
    assert "in use by other jobs" in other("GET", "/jobs/2/why")["reason"]
    (machine,) = other("GET", "/machines")
    assert (machine["cpus_used"], machine["other_cpus"], machine["jobs"]) == (1, 1, [])
    assert [job["id"] for job in member("GET", "/machines")[0]["jobs"]] == [1]
    assert [row["user"] for row in other("GET", "/usage")["rows"]] == ["(others)"]
    assert b",busy," in other("GET", "/timelines/export?source=hosts&as=csv")
    store = cox.write("veiled.cox", other("GET", "/timelines/export?source=hosts&as=store"))
    dump = cox("trace", "dump", store).stdout
    assert "busy" in dump
    assert "MARK" not in dump

    cox("hosts", "drain", "local", "--reason", "MARKreason")
    assert "MARKreason" in cox("why", 2).stdout
    for path in ("/hosts", "/machines", "/events", "/jobs/2/why"):
        assert "MARK" not in str(other("GET", path))

    assert re.search(r"USER.*\n.*\n.*MARKuser.*\n.*other", cox("jobs").stdout)
    assert "USER" not in cox("jobs", "--user", "MARKuser").stdout
    assert [job["id"] for job in cox.json("jobs", "--user", "MARKuser")] == [3, 1]

    path = "/jobs/1/file?path=MARKfile.html"
    ticket = member("POST", "/tickets", {"path": path})["ticket"]
    for _ in range(300):  # nobody else can use up the room for tickets
        stolen = other("POST", "/tickets", {"path": path})["ticket"]
    assert fetch(port, f"{path}&ticket={stolen}")[0].status == 404
    reply, body = fetch(port, f"{path}&ticket={ticket}")
    assert (body.decode().strip(), reply.headers["Content-Disposition"][:10]) == (
        SCRIPT,
        "attachment",
    )
    assert fetch(port, f"{path}&ticket={ticket}")[0].status == 401
    # A download resumes by its offset. Range is not offered, and gets the whole file.
    for query, headers, rest in (
        ("&offset=8", {}, SCRIPT[8:]),
        ("", {"Range": "bytes=8-"}, SCRIPT),
    ):
        ticket = member("POST", "/tickets", {"path": path + query})["ticket"]
        reply, body = fetch(port, f"{path}{query}&ticket={ticket}", **headers)
        assert (reply.status, body.decode().strip()) == (200, rest)
        assert "Accept-Ranges" not in reply.headers
    cox("server", "stop")
    for file in cox.home.rglob("*"):
        if file.is_file() and file.name != "token":
            assert not [
                secret for secret in (*secrets, ticket) if secret.encode() in file.read_bytes()
            ], file


def test_a_right_other_than_view_shows_a_jobs_name_and_state_until_it_is_revoked(cox, portal):
    other = portal.user("other")
    cox("run", "-J", "first", "sh", "-c", "cox status MARK; exit 3", code=3)
    assert cox.show("first")["status"] == "MARK"
    cox("run", "-J", "second", "true")
    with other.open("GET", "/events?brief=1&follow=1") as stream:
        portal.owner("POST", "/jobs/1/shares", {"user": "other", "rights": ["control"]})
        lines = (json.loads(line) for line in stream if line.strip())
        assert next(line for line in lines if line["kind"] == "access")["job"] == 1
        (job,) = other("GET", "/jobs?state=ended")
        assert (job["name"], job["state"], job["rights"]) == ("first", "failed", ["control"])
        events = other("GET", "/events?last=99").decode()
        assert '"failed"' in events
        assert "MARK" not in json.dumps(job) + events
        other("GET", "/jobs/first", status=404)
        portal.owner("DELETE", "/jobs/1/shares?all=1")
        assert next(line for line in lines if line["kind"] == "access")["job"] == 1
    assert other("GET", "/jobs") == []


def test_last_names_and_singletons_go_by_ones_own_jobs(cox, portal):
    developer = portal.user("developer", "developer")
    cox.submit("--hold", "-J", "same", "true")
    job = {"argv": ["true"], "options": {"job_name": "same", "dependency": "singleton"}}
    developer("POST", "/jobs", job)
    assert developer("GET", "/jobs/same/wait")["id"] == 2
    assert [cox.show(name)["id"] for name in ("last", "same")] == [1, 1]


def test_members_and_links_stay_within_bounds(cox, portal):
    member = portal.user("member", max_jobs=1)
    add_app(cox, portal, "fail", "echo 1 2 > table; exit 1")
    add_app(cox, portal, "rest", "exec sleep 600")
    member("POST", "/apps/fail/jobs", {})
    member("GET", "/jobs/1/wait")
    member("POST", "/apps/rest/jobs", {})
    assert "quota of 1" in member("POST", "/jobs/1/retry", {}, 400)["error"]["message"]
    cox.await_state(2, "running")
    for change, value, status in (
        ("priority", 1, 403),
        ("priority", -2, 200),
        ("priority", -1, 403),
    ):
        member("POST", f"/jobs/2/{change}", {"priority": value}, status)
    member("POST", "/jobs/2/renice", {"nice": 19})
    member("POST", "/jobs/2/renice", {"nice": 18}, 403)
    link_to(portal, 2, "control")("POST", "/jobs/2/cancel")
    assert "cancelled by link" in member("GET", "/jobs/2/wait")["reason"]
    member("POST", "/jobs/1/retry", {"options": {"mem": "1G"}}, 403)
    assert member("POST", "/jobs/1/retry", {})["retried"] == 1
    member("GET", "/jobs/1/wait")
    portal.owner("DELETE", "/apps/fail")
    assert member.api("POST", "/jobs/1/retry", {})[0] in range(400, 500)

    for route in ("catalog", "export"):
        piped = f"/timelines/{route}?source=1&filter=pipe%20same"
        portal.owner("GET", piped)
        assert "developers" in member("GET", piped, status=403)["error"]["message"]
        member("GET", f"/timelines/{route}?source={cox.home}/hosts.cox", status=403)
    link_to(portal, 1, "view")("GET", "/timelines/catalog?source=hosts", status=403)
    found = "/timelines/entities?source=1&at=0&rows=1-2"
    assert portal.owner("GET", found)["containers"][0]["actions"]
    assert not member("GET", found)["containers"][0]["actions"]

    cox("run", "true", cwd=cox.root)
    refusal = link_to(portal, 3, "files")("GET", "/jobs/3/files", status=403)
    assert "home directory" in refusal["error"]["message"]

    with ThreadPoolExecutor(8) as pool:  # they take turns, and none is forgotten
        assert all(pool.map(member, ["GET"] * 16, ["/timelines/stats?source=1"] * 16))
    with ExitStack() as streams:
        for _ in range(32):
            plot = streams.enter_context(member.open("GET", "/jobs/1/plot?path=table&follow=1"))
            assert plot.status == 200
        assert "at once" in member("GET", "/jobs/1/files", status=503)["error"]["message"]
        link_to(portal, 1, "files")("GET", "/jobs/1/files")
