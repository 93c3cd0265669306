"""The server behind the viewer: sources, windows, following, downloads, actions, `trace view`."""

import gzip
import io
import json
import os
import struct
import subprocess
import tarfile
from contextlib import closing, contextmanager
from urllib.parse import parse_qsl, urlencode

from harness import alive, until
from test_trace import NESTED, NEXT_LINE, START


class Timeline:
    def __init__(self, cox, source, **fixed):
        self.cox, self.fixed = cox, {"source": str(source)} | fixed
        self.connection = cox.connect()
        cox.cleanups.callback(self.connection.close)

    def send(self, connection, route, query, method="GET", body=None):
        path = f"/api/v1/timelines/{route}?{urlencode(self.fixed | query, doseq=True)}"
        connection.request(method, path, body, {"Authorization": f"Bearer {self.cox.token()}"})

    def __call__(self, route, status=200, method="GET", body=None, **query):
        self.send(self.connection, route, query, method, body)
        reply = self.connection.getresponse()
        data = reply.read()
        assert reply.status == status, data
        return json.loads(data) if "json" in reply.getheader("Content-Type") else data

    def refusal(self, route, status=400, **query):
        return self(route, status, **query)["error"]["message"]

    @contextmanager
    def stream(self, route, **query):
        with closing(self.cox.connect()) as connection:
            self.send(connection, route, query)
            with closing(connection.getresponse()) as reply:
                yield reply

    def act(self, offer, status=200, **changes):
        body = json.dumps({"name": offer["name"], "subject": offer["subject"]} | changes)
        return self("actions", status, "POST", body)

    def offers(self, **query):
        found = self("entities", **query)
        return {a["name"]: a for a in (found["entities"] or found["containers"])[0]["actions"]}


def states(window):
    """For each container and depth, its marks as (x0, x1, value)."""
    marks = {}
    for lane in range(struct.unpack_from("<I", window, 20)[0]):
        container, _, kind, depth, count, word = struct.unpack_from("<6I", window, 64 + lane * 24)
        if kind == 1:
            part = window[word * 4 : word * 4 + count * 20]
            marks[container, depth] = list(struct.iter_unpack("<ffI8x", part))
    return marks


def rows(cox, *words, **options):
    return sorted(cox("trace", "dump", "-u", *words, **options).stdout.splitlines())


def long_trace(count):
    return START + "".join(f"5 {i} S a x {i}\n6 {i}.5 S a p\n" for i in range(count))


def test_a_file_is_imported_drawn_searched_and_downloaded(cox):
    cox.home.mkdir()
    (cox.home / "cox.ini").write_text("[filter rename]\ncommand = sed s/Var$/Load/\n")
    path = cox.write("a b.paje.gz", gzip.compress(f"{NESTED}8 9 L 0 m a half\n".encode()))
    ask = Timeline(cox, path)
    catalog = ask("catalog")
    assert catalog["containers"]["name"] == ["0", "A", "B"]
    assert catalog["series"]["depths"] == [0, 3, 0, 1]
    assert catalog["finished"] and "1 link lacks" in catalog["warnings"][0]
    assert cox.api("GET", "/timelines")[1]["sources"][1]["source"] == str(path)

    y, w = (catalog["values"]["name"].index(name) for name in "yw")
    window = ask("window", to=10, pixels=100, rows=1)
    assert struct.unpack_from("<4sII", window) == (b"COXW", 1, catalog["revision"])
    assert states(window)[1, 1] == [(20, 40, y), (40, 50, w)]
    assert (2, 0) not in states(window)
    found = ask("entities", at=2.5, rows=1, types=2)["entities"]
    assert [(e["value"], e["start"], e["end"]) for e in found] == [("y", 2, 4), ("x", 1, 6)]
    assert found[1]["fields"] == [{"name": "Size", "text": "1 #2"}, {"name": "Note", "text": "s"}]
    counted = ask("stats", rows=2, to=7.5)["states"]
    assert [row["inclusive"] for row in counted if row["value"]] == [0.5]
    assert [len(ask("stats", rows=row)["links"]) for row in (1, 2)] == [1, 0]

    assert set(states(ask("window", filter="hide container A"))) == {(2, 0)}
    assert "Load" in [t["name"] for t in ask("catalog", filter="pipe rename")["types"]]
    for spec in ("pipe touch ran", "pipe rename -i"):
        assert "over the API" in ask.refusal("window", 403, filter=spec)
        assert "over the API" in ask.refusal("export", 403, filter=spec)
    assert ask("window", 400, filter=["hide type Var", "hyde"])["error"]["filter"] == 1
    assert "must end after" in ask.refusal("window", **{"from": 3, "to": 3})

    assert rows(cox, cox.write("whole.cox", ask("export", **{"as": "store"}))) == rows(cox, path)
    part = ask("export", to=4.5, filter="select container A").decode()
    assert rows(cox, input=part) == rows(cox, path, "--to", 4.5, "--filter", "select container A")

    (cached,) = cox.home.glob("timelines/*.cox")
    inode = cached.stat().st_ino
    cox("server", "stop")
    ask = Timeline(cox, path)
    assert ask("catalog") == catalog and cached.stat().st_ino == inode
    path.write_text(START + "5 1 S nowhere\n")
    assert f"a b.paje.gz:{NEXT_LINE}:" in ask.refusal("catalog")
    os.mkfifo(cox.dir / "fifo")
    assert "not a regular file" in ask.refusal("catalog", source=cox.dir / "fifo")
    assert "No such file" in ask.refusal("catalog", 404, source=cox.dir / "none")


def test_a_windows_size_is_set_by_pixels_and_stalled_downloads_hold_nothing_up(cox):
    ask = Timeline(cox, "")
    source = ask("files", method="PUT", body=long_trace(100_000), name="long.paje")["source"]
    ask = Timeline(cox, source)
    assert ask("catalog")["name"] == "long.paje"
    assert 64 < len(ask("window", pixels=200)) < 64 + 24 + 202 * 2 * 20
    assert ask("entities", at=99_998.25)["entities"][0]["fields"][0]["text"] == "99998"
    with cox.cleanups:
        for _ in range(5):
            assert cox.cleanups.enter_context(ask.stream("export")).read(1)
        assert cox("run", "echo", "well").stdout == "well\n"
        assert states(Timeline(cox, source)("window", to=1, pixels=2))[1, 0][0][:2] == (0, 1)
        cox("server", "stop")


def page_of(link):
    token, _, page = link.strip().partition("#token=")[2].partition("&")
    assert token and page.startswith("/timeline?")
    return parse_qsl(page.partition("?")[2])


def test_view_names_its_sources_and_shows_a_pipe_as_it_comes(cox):
    path = cox.write("a&b.paje", NESTED)
    cox("run", "true")
    words = ("a&b.paje", "last", "hosts", "--filter", "hide type Var", "--to", "1500ms")
    assert page_of(cox("trace", "view", *words).stdout) == [
        *(("source", source) for source in (str(path), "1", "hosts")),
        ("filter", "hide type Var"),
        ("to", "1.5"),
    ]
    with path.open() as file:
        assert page_of(cox("trace", "view", "-", stdin=file).stdout) == [("source", str(path))]
    assert "no file, job or task 'typo'" in cox("trace", "view", "typo", code=1).stderr
    failed = cox("trace", "view", "-", input=START + "5 1\n5 1\n", code=1)
    assert f":{NEXT_LINE}:" in failed.stderr and not failed.stdout

    with cox.start("trace", "view", "-", stdin=subprocess.PIPE) as viewing:
        print(START + "5 1 S a x 1", file=viewing.stdin, flush=True)
        ask = Timeline(cox, page_of(viewing.stdout.readline())[0][1])
        with ask.stream("follow") as reply:
            news = (json.loads(line) for line in reply if line.strip())
            assert not next(news)["finished"]
            print("4 2 c P 0 C\n5 3 S c x 1\n6 4 S c p", file=viewing.stdin, flush=True)
            assert any(line["end"] == 4 for line in news)
            assert states(ask("window", pixels=4))[3, 0][0][:2] == (3, 4)
            viewing.stdin.close()
            assert list(news)[-1]["finished"]
    assert viewing.returncode == 0


def test_every_job_has_a_timeline_of_its_runs(cox):
    cox("pool", "set", "local", "--cpus", 2)
    wait = "until [ -e go ]; do sleep 0.01; done"
    script = f"case $COX_TASK in 1) exec sleep 600;; 2) {wait}; exit 3;; esac"
    job = cox.submit("--array", "1-4", "--retries", 1, "sh", "-c", script)
    until(lambda: cox.show(job)["tasks"]["running"] == 2, "two tasks to overlap")
    cox.write("go", "")
    until(lambda: cox.show(job)["tasks"]["done"] == 2 and cox.show(job)["tasks"]["failed"])
    ask = Timeline(cox, job)
    catalog = ask("catalog")
    host = cox.host()["name"]
    assert catalog["containers"]["name"] == ["0", host, "slot 0", "slot 1"]
    assert catalog["job"] == {"id": job, "task": None, "hosts": [host], "traced": False}
    assert abs(catalog["origin"] - cox.show(job)["started_at"]) < 1 and not catalog["finished"]

    def runs(**query):
        found = ask("entities", at=0, within=1e6, **query)["entities"]
        return sorted((*(f["text"] for f in e["fields"][1:]), e["value"]) for e in found)

    ended = [("2", "1", "3", "failed"), ("2", "2", "3", "failed")]
    ended += [("3", "1", "0", "done"), ("4", "1", "0", "done")]
    assert runs() == [("1", "1", "running"), *ended]
    assert runs(source=f"{job}.2") == ended[:2]

    hosts = Timeline(cox, "hosts")
    catalog = hosts("catalog")
    user = [kind["name"] for kind in catalog["types"]].index("user")
    held = hosts.offers(at=repr(catalog["end"]), types=user)
    assert held["cancel-job"]["confirm"] == f"Cancel job {job} (sh)?" and "drain-host" in held
    offers = ask.offers(rows=1)
    with ask.stream("follow") as reply:
        assert ask.act(offers["drain-host"])["ok"] and cox.host()["state"] == "draining"
        assert hosts.act(held["cancel-job"])["text"] == f"cancelled job {job}"
        assert json.loads(reply.read().splitlines()[-1])["finished"]
    assert runs() == [("1", "1", "143", "cancelled"), *ended]
    assert not ask.offers(rows=1) and ask.act(offers["cancel-job"], 409)

    cox("archive", job, "a.tar.zst")
    tar = subprocess.check_output(["zstd", "-dc", cox.dir / "a.tar.zst"])
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        kept = cox.write("runs.cox", archive.extractfile(f"job-{job}/runs.cox").read())
    assert runs(source=kept) == runs()
    assert not Timeline(cox, kept).offers(rows=1)
    cox.api("POST", "/gc", {"older_than": "0s", "keep": 0})
    assert "no job" in ask.refusal("catalog", 404)


ACTIONS = """
[action show]
on = St
label = Show {value}
confirm = On {container}?
command = sh -c 'printf "[%s]" "$@" "$COX_ENTITY_IN_PROC" "$COX_ENTITY_FIELD_SIZE"' sh
[action flood]
on = Proc
value = A
timeout = 1s
command = sh -c 'sleep 600 & echo $!; head -c 999999 /dev/zero; wait'
[action missing]
on = Proc
command = no-such-program
[action wrong]
on = Proc
command = sh -c 'echo {value}'
"""


def test_an_action_gets_its_subject_as_arguments_and_is_bounded(cox):
    cox.home.mkdir()
    (cox.home / "cox.ini").write_text(ACTIONS)
    value = "$(echo x); 'y' *"
    path = cox.write("a.paje", START + f'5 1 S a "{value}" 8\n5 1 S b --help 8\n')
    assert "cox.ini, line 17: a shell would run" in cox.api("GET", "/server")[1]["problems"][0]
    ask = Timeline(cox, path)

    show = ask.offers(at=1, rows=1)["show"]
    assert (show["label"], show["confirm"]) == (f"Show {value}", "On A?")
    assert ask.act(show)["output"] == f"[{value}][A][A][8]"
    assert "taken for an option" in str(ask.act(ask.offers(at=1, rows=2)["show"], 400))
    assert "is not for this state" in str(ask.act(show, 400, name="flood"))
    assert ask.act(show, 404, name="wrong") and ask.act(show, 409, name="cancel-job")
    assert ask.act(show, 409, subject=show["subject"] | {"container": 2})

    assert set(ask.offers(rows=2)) == {"missing"}
    assert ask.act(ask.offers(rows=2)["missing"])["exit_code"] == 127
    flooded = ask.act(ask.offers(rows=1)["flood"])
    assert (flooded["exit_code"], len(flooded["output"])) == (124, 65536)
    until(lambda: not alive(int(flooded["output"].split()[0])), "its child to end")
    assert f"flood on Proc 'A' of {path} was killed at its timeout" in cox("events").stdout

    path.write_text(START + "5 1 S a other 8\n")
    assert ask.act(show, 409)
