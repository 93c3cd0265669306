"""Word of a job's end, by command, by mail and by webhook."""

import http.server
import json
import os
import queue
import signal
import ssl
import subprocess
import threading

import pytest

from harness import TIMEOUT, until
from portal import Portal
from test_sharing import members_job

RECORDER = """#!/bin/sh
{ printf '[%s]' "$@"; printf '\\n%s\\n' "$COX_NOTICE_NAME"; cat; } > "$0.$$"
mv "$0.$$" "$(dirname "$0")/told/$COX_NOTICE_JOB-$COX_NOTICE_EVENT-$COX_NOTICE_ID"
"""


class Hook(http.server.ThreadingHTTPServer):
    """Gives each request the next of `statuses`, which it waits for."""

    def __init__(self, context=None):
        self.posts, self.statuses = queue.Queue(), queue.Queue()
        self.turn = threading.Lock()
        hook = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                with hook.turn:
                    hook.posts.put(body | {"path": self.path})
                    status = hook.statuses.get(timeout=TIMEOUT)
                if status:
                    self.send_response(status)
                    self.send_header("Location", "/elsewhere")
                    self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        if context:
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if context else ''}://127.0.0.1:{self.server_port}/SECRET?k=1"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)

    def next_post(self):
        return self.posts.get(timeout=TIMEOUT)

    def will_answer(self, *statuses):
        """Ahead of the requests, since the server does not wait long. None is no answer."""
        for status in statuses:
            self.statuses.put(status)


@pytest.fixture
def told(cox):
    """What `./record` has been told of a job, once the job's events have so many outcomes."""
    cox.write("record", RECORDER, 0o755)
    (cox.dir / "told").mkdir()

    def read(job, count=1):
        outcomes(cox, job, count)
        return [path.read_text() for path in sorted((cox.dir / "told").glob(f"{job}-*"))]

    return read


def outcomes(cox, job, count):
    def texts():
        lines = cox.api("GET", f"/events?job={job}")[1].splitlines()
        found = [event["text"] for event in map(json.loads, lines) if event["kind"] == "notice"]
        return len(found) >= count and found

    return until(texts, f"{count} notices of job {job}")


def test_a_command_is_told_once_of_a_sweep_and_gets_its_name_as_data(cox, told):
    name = "-$(touch owned)\n~!id"
    options = ("--notify", "./record {subject} {exit_code}", f"--job-name={name}")
    job = cox.submit(*options, "--array", "1-20", "sh", "-c", "exit $((COX_TASK == 7))")
    cox("wait", job, code=1)
    (message,) = told(job)
    assert message.startswith(f"[cox: job {job} has failed][1]\n{name}\n")
    assert "  name       -$(touch owned)\\n~!id\n" in message
    assert "20, 19 done, 1 failed" in message
    cox("retry", job)
    assert len(told(job, 2)) == 2

    cox("notify", "add", "--on", "start,fail", "./record {state}")
    cox("server", "stop")
    job = cox.submit("true")
    cox("wait", job)
    cox("notify", "add", "--job", job, "./record late")
    assert [message.split()[0] for message in told(job, 2)] == ["[late]", "[running]"]
    (standing,) = cox.json("notify", "list")
    cox("notify", "remove", standing["id"])

    job = cox.submit("--hold", "true")
    cox("notify", "add", "--job", job, "sh -c 'echo SECRET; exit 3'")
    (added,) = cox.json("notify", "list", job)
    assert "it said: SECRET" in cox("notify", "test", added["id"], code=1).stderr
    cox("cancel", job)
    assert outcomes(cox, job, 1) == ["gave up a notice by command: the command exited with 3"]
    assert "no program 'absent'" in cox("submit", "--notify", "absent", "true", code=None).stderr


def test_mail_needs_a_mailer_and_is_all_that_a_member_may_name(cox, told):
    portal = Portal(cox)
    member, other, developer = portal.user(), portal.user("other"), portal.user("dev", "developer")
    cox.write("job.sh", "#!/bin/sh\n#SBATCH --mail-type=END --mail-user=a@example.org\ntrue\n")
    assert "cox notify mailer" in cox("submit", "job.sh").stderr
    assert "sends no mail" in cox("run", "--notify", "a@example.org", "true", code=125).stderr
    cox("notify", "mailer", "./record {address}")
    assert told(cox.submit("job.sh"))[0].startswith("[a@example.org]")

    address = {"target": "member@example.org"}
    member("POST", "/notices", address, status=400)
    cox("notify", "mailer", "--members", "./record {address}")
    theirs, owners = members_job(portal, member), cox.submit("--hold", "true")
    cox("share", owners, "--user", "member")
    for wish in (
        {"target": "/bin/true"},
        {"target": "http://127.0.0.1:1/"},
        address | {"everyone": True},
        address | {"job": owners},
    ):
        member("POST", "/notices", wish, status=403)
    other("POST", "/notices", address | {"job": theirs}, status=404)
    developer("PUT", "/notices/mailer", {"command": None}, status=403)
    added = member("POST", "/notices", address)
    assert other("GET", "/notices") == {"notices": [], "mail": True}
    other("DELETE", f"/notices?id={added['id']}", status=404)
    developer("POST", "/notices", {"target": f"{cox.dir}/record {{user}}", "everyone": True})

    cox("cancel", theirs)
    assert {text.split()[0] for text in told(theirs, 2)} == {"[member@example.org]", "[member]"}
    portal.owner("PATCH", "/users/dev", {"role": "member"})
    cox("notify", "add", "./record owner")
    cox("cancel", owners)
    assert [text.split()[0] for text in told(owners)] == ["[owner]"]
    portal.owner("DELETE", "/users/member")
    assert [notice["kind"] for notice in cox.json("notify", "list")] == ["command"]


def test_a_webhook_outlives_a_crash_is_retried_and_stays_secret(cox):
    with Hook() as hook:
        server = cox.server_pid()
        job = cox.submit("--notify", hook.url, "-J", "wing", "sh", "-c", "exit 3")
        first = hook.next_post()
        os.kill(server, signal.SIGKILL)
        hook.will_answer(None, 503, 204, 307)
        cox("wait", job, code=3)
        assert [hook.next_post(), hook.next_post()] == [first, first]
        assert (first["path"], first["event"], first["exit_code"]) == ("/SECRET?k=1", "fail", 3)
        assert first["text"] == f"cox: job {job} (wing) has failed"
        assert outcomes(cox, job, 2) == [
            "a notice by webhook has failed, and will be tried again in 2s: it answered 503",
            "sent a notice by webhook",
        ]

        cox("notify", "add", "-", input=hook.url)
        job = cox.submit("-J", "<!channel>", "true")
        assert hook.next_post()["text"] == f"cox: job {job} is done"
        assert "gave up" in outcomes(cox, job, 1)[0]
        assert "redirects are not followed" in (listed := cox("notify", "list").stdout)
        assert hook.posts.empty()

        cox.submit("true")
        interrupted = hook.next_post()
        cox("server", "stop")
        hook.will_answer(None, 200)
        cox("server", "start")
        assert hook.next_post() == interrupted

    shown = [cox.api("GET", path)[1] for path in ("/jobs", "/jobs/1", "/events", "/audit")]
    assert "SECRET" not in listed + repr(shown)
    for path in cox.home.rglob("*"):
        if path.is_file() and not path.name.startswith("cox.db"):
            assert b"SECRET" not in path.read_bytes(), path


def test_an_https_webhook_must_have_a_trusted_certificate_for_its_name(cox):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hook"
    names = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(f"{request} {names}".split(), cwd=cox.dir, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cox.dir / "cert.pem", cox.dir / "key.pem")

    def attempt(*words):
        added = cox.json("notify", "add", *words)
        return cox("notify", "test", added["id"], code=None).stderr

    with Hook(context) as hook:
        assert "certificate is not trusted" in attempt(hook.url)
        misnamed = hook.url.replace("127.0.0.1", "localhost")
        assert "hostname mismatch" in attempt(misnamed, "--ca-file", "cert.pem")
        assert hook.posts.empty()
        hook.will_answer(200)
        assert "cox: delivered" in attempt(hook.url, "--ca-file", "cert.pem")
        assert hook.posts.get_nowait()["event"] == "test"
