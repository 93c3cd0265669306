"""Holds the OpenAPI document against the server's routes, its replies and the manual."""

import json
import re
from contextlib import closing

import jsonschema

from harness import BUILD, ROOT, until
from portal import PASSWORD


def merge(whole, part):
    for key, value in part.items():
        if isinstance(value, dict):
            merge(whole.setdefault(key, {}), value)
        else:
            assert key not in whole, f"two parts of the document define {key}"
            whole[key] = value


DOCUMENT = {}
for part in sorted((ROOT / "src/server/openapi").glob("*.json")):
    merge(DOCUMENT, json.loads(part.read_text()))
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}


def strict(node):
    """Plain JSON Schema, with references followed and no field allowed that is not described."""
    if isinstance(node, list):
        return [strict(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return strict(DOCUMENT["components"][section][name])
    schema = {key: strict(value) for key, value in node.items()}
    if schema.pop("nullable", False):
        schema["type"] = [schema["type"], "null"]
    if "properties" in schema:
        schema["additionalProperties"] = False
    return schema


def validate(value, schema):
    jsonschema.Draft4Validator.check_schema(schema)
    jsonschema.Draft4Validator(schema).validate(value)


class Checker:
    """Makes requests, and checks both them and their replies against the document."""

    def __init__(self, cox):
        self.cox = cox
        self.answered = set()

    def __call__(self, method, route, body=None, job=1, pool="local", refused=False, **query):
        operation = strict(OPERATIONS[method, route])
        assert set(query) <= {parameter["name"] for parameter in operation.get("parameters", [])}
        if isinstance(body, dict):
            validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
            body = json.dumps(body)
        path = route.format(job=job, pool=pool, user="member", token="script", app="md")
        path += "?" + "&".join(f"{name}={value}" for name, value in query.items())
        with closing(self.cox.connect()) as connection:
            headers = {"Authorization": f"Bearer {self.cox.token()}"}
            connection.request(method, f"/api/v1{path}", body, headers)
            reply = connection.getresponse()
            data = reply.read()

        assert (reply.status >= 400) == refused, (path, data)
        described = operation["responses"]["default" if refused else str(reply.status)]
        assert all(reply.getheader(name) for name in described.get("headers", []))
        kind = reply.getheader("Content-Type").partition(";")[0]
        schema = described["content"][kind]["schema"]
        if "json" in kind:
            texts = [line for line in data.splitlines() if line] if "ndjson" in kind else [data]
            assert texts
            for text in texts:
                validate(json.loads(text), schema)
        if not refused:
            self.answered.add((method, route))
        return data


def test_the_document_and_the_route_table_agree():
    table = "".join(path.read_text() for path in (ROOT / "src/server/api").rglob("*.c"))
    assert set(re.findall(r'\{"([A-Z]+)", "(/[^"]*)"', table)) == set(OPERATIONS)


def test_the_document_has_every_route_and_parameter_of_the_manual():
    manual = (ROOT / "docs/api.md").read_text()
    routes = re.findall(r"^\| `([A-Z]+) (/[^`?]*)\??([^`]*)`", manual, re.MULTILINE)
    assert routes
    for method, path, query in routes:
        described = {p["name"] for p in strict(OPERATIONS[method, path]).get("parameters", [])}
        assert set(re.findall(r"(\w+)=", query)) <= described, path


def test_the_document_has_every_option_of_a_job():
    table = (ROOT / "src/model/options.c").read_text()
    options = {name.replace("-", "_") for name in re.findall(r'^    \{"([\w-]+)",', table, re.M)}
    assert options == set(DOCUMENT["components"]["schemas"]["Options"]["properties"])


def test_only_the_routes_described_as_open_answer_a_stranger(cox):
    for (method, route), operation in OPERATIONS.items():
        with closing(cox.connect()) as connection:
            connection.request(method, "/api/v1" + re.sub(r"{\w+}", "1", route))
            reply = connection.getresponse()
            expected = (
                {"GET": (200,), "POST": (400, 404)} if operation.get("security") == [] else {}
            )
            assert reply.status in expected.get(method, (401,)), route
            if route == "/openapi.json":
                served = json.load(reply)
                for verb, path in OPERATIONS:
                    assert served["paths"][path][verb.lower()].pop("x-cox-needs")
                assert served == DOCUMENT


def check_descriptions(check, job):
    for route in ("", "/tasks", "/tree", "/why"):
        check("GET", "/jobs/{job}" + route, job=job)
    check("GET", "/jobs", state="active")
    check("GET", "/events", job=job)


def check_running_job(check):
    check_descriptions(check, 1)
    check("PUT", "/jobs/{job}/file", b"t y\n1 2\n2 nan\n", path="a.dat", mode="644")
    for route in ("stat", "file", "plot"):
        check("GET", "/jobs/{job}/" + route, path="a.dat")
    for route in ("usage", "logs", "files", "tar", "archive", "disk", "stack"):
        check("GET", "/jobs/{job}/" + route)
    check("DELETE", "/jobs/{job}/file", path="a.dat")
    check("GET", "/jobs/{job}/stat", path="a.dat", refused=True)
    check("POST", "/jobs/{job}/shell", b"", rank=0, command="true")
    check("POST", "/jobs/{job}/stdin", b"hello\n", offset=0)
    check("POST", "/jobs/{job}/resize", {"rows": 30, "columns": 90})
    check("POST", "/jobs/{job}/signal", {"signal": "CONT", "rank": 0})
    check("POST", "/jobs/{job}/renice", {"nice": 19})


def check_timelines(check):
    check("GET", "/timelines")
    for route in ("catalog", "window", "stats", "export"):
        check("GET", f"/timelines/{route}", source=1)
    check("GET", "/timelines/catalog", source="hosts")
    check("GET", "/timelines/window", source=1, filter="nonsense", refused=True)
    found = check("GET", "/timelines/entities", source=1, at=0, rows="1-2")
    drain = json.loads(found)["containers"][0]["actions"][-1]
    check("POST", "/timelines/actions", {key: drain[key] for key in ("name", "subject")}, source=1)
    check("POST", "/hosts/resume", {"hosts": "local"})
    upload = check("PUT", "/timelines/files", b"no trace", name="a.paje")
    check("GET", "/timelines/follow", source=json.loads(upload)["source"])


def check_steering(check):
    panel = check.cox.write("panel.js", "export default () => {};")
    job = check.cox.submit("-n", 2, "--oversubscribe", BUILD / "tests/steered_panel", panel)
    until(lambda: json.loads(check("GET", "/jobs/{job}/steering", job=job))["lowest_step"])
    for steer in (
        {"control": "pause"},
        {"set": {"gain": 2}, "ranks": [1]},
        {"action": "pick", "args": {"which": [1], "force": -1}},
    ):
        check("POST", "/jobs/{job}/steer", steer, job=job)
    check("POST", "/jobs/{job}/steer", {"set": {"gain": 99}}, job=job, refused=True)
    for route in ("steering", "journal", "panel"):
        check("GET", f"/jobs/{{job}}/{route}", job=job)
    for change in ({}, {"expected": "other"}):
        check("POST", "/jobs/{job}/attribute", {"name": "a", "value": "1"} | change, job=job)
    check("GET", "/jobs/{job}/attributes", job=job)
    check("GET", "/jobs/{job}/attribute", job=job, name="a", wait=1)
    check("GET", "/jobs/{job}/attribute", job=job, name="b", refused=True)
    check.cox("cancel", job)


def check_pool(check, lab):
    pool = {"name": "lab", "kind": "ssh", "hosts": lab.hosts, "ssh_config": str(lab.ssh_config)}
    check("POST", "/pools", pool | {"when_idle": True, "quarantine": "1h", "labels": "a=1"})
    check("POST", "/pools", pool, refused=True)
    check("GET", "/pools/{pool}/progress", pool="lab")
    check("GET", "/hosts", hosts="lab")
    check("POST", "/hosts/remove", {"hosts": "node1"})
    check("DELETE", "/pools/{pool}", pool="lab", force=1)


def check_users(check):
    invited = check("POST", "/users", {"name": "member", "max_cpus": 2, "disk": "1G"})
    check("POST", "/invitations/check", {"invitation": json.loads(invited)["invitation"]})
    invited = json.loads(check("POST", "/invitations", {"user": "member", "expires": "1h"}))
    accepted = {"invitation": invited["invitation"], "password": PASSWORD}
    check("POST", "/invitations/accept", accepted)
    check("POST", "/login", {"name": "member", "password": PASSWORD, "label": "laptop"})
    check("POST", "/login", {"name": "member", "password": "wrong"}, refused=True)
    check("POST", "/me/password", {"password": PASSWORD})
    check("POST", "/tokens", {"name": "script", "expires": "1d"})
    check("GET", "/tokens", all=1)
    check("DELETE", "/tokens/{token}")
    check("PATCH", "/users/{user}", {"role": "developer", "cpu_hours": 1.5})
    for route in ("/users", "/me", "/audit"):
        check("GET", route)
    check("POST", "/logout")
    check("DELETE", "/users/{user}")


def check_catalogue(check):
    check("POST", "/apps", {"demo": "md"})
    check("GET", "/apps")
    check("GET", "/apps/{app}")
    check("POST", "/apps/{app}/jobs", {"values": {"atoms": 1}}, refused=True)
    check("POST", "/apps/{app}/jobs", {"values": {"atoms": 2}, "dry_run": True})
    check("DELETE", "/apps/{app}")


def check_shares_and_notices(check):
    check("POST", "/jobs/{job}/shares", {"rights": ["view"], "expires": "1h", "label": "guest"})
    check("GET", "/jobs/{job}/shares")
    check("DELETE", "/jobs/{job}/shares", all=1)
    check("PUT", "/notices/mailer", {"command": "true {address}", "members": True})
    notice = json.loads(check("POST", "/notices", {"target": "a@example.org", "on": ["fail"]}))
    check("POST", "/notices/test", {"id": notice["id"]})
    check("GET", "/notices")
    check("DELETE", "/notices", id=notice["id"])


def check_server(check):
    check("PATCH", "/pools/{pool}", {"cpus": 3, "mem": "auto"})
    check("POST", "/hosts/drain", {"hosts": "local", "reason": "dusting"})
    check("POST", "/hosts/resume", {"hosts": "local"})
    check("POST", "/hosts/label", {"hosts": "local", "labels": "rack=r1"})
    check("GET", "/pools/{pool}/checks", timeout="1m")
    check("POST", "/exec", b"input", all=1, hosts="nowhere", command="cat;ls%20/none")
    check("POST", "/copy", b"no parcel", all=1, destination="copy")
    check("POST", "/gather", all=1, source="/etc/hostname")
    check("POST", "/server/listen", {})
    check("PATCH", "/monitor", {"interval": 2})
    for route in ("/monitor", "/top", "/metrics"):
        check("GET", route)
    for by in ("day", "user,job,queue", "pool,host"):
        check("GET", "/usage", by=by, utc_offset=3600)
    check("POST", "/tickets", {"path": "/jobs/1/logs"})
    for route in ("/hosts", "/pools", "/pilots", "/server", "/health", "/openapi.json"):
        check("GET", route)
    check("GET", "/machines")
    check("POST", "/gc", {"older_than": "30d", "keep": 1, "dry_run": True})
    check("POST", "/server/stop", {"all": True})


def test_every_route_replies_as_described(cox, lab):
    check = Checker(cox)
    cox("pool", "set", "local", "--cpus", "1")
    cat = {"argv": ["cat"], "cwd": str(cox.dir), "stdin": True}
    check("POST", "/jobs", cat | {"options": {"dry_run": True}})
    check("POST", "/jobs", cat | {"options": {"ntasks": 99999}}, refused=True)
    check("POST", "/jobs", cat | {"options": {"pty": True, "mem": "1G", "time": "1h"}})
    cox.await_state(1, "running")
    check_running_job(check)
    check_timelines(check)
    check("GET", "/jobs/{job}/live", field="u", width=10)

    sweep = {"argv": ["test", "{n}", "=", "1"], "sweep_text": "n\n1\n2\n"}
    check("POST", "/jobs", sweep | {"cwd": str(cox.dir), "options": {"sweep": "n.csv"}})
    check("POST", "/jobs/{job}/hold", job=2)
    check_descriptions(check, 2)
    check("POST", "/jobs/{job}/release", job=2)
    (cox.home / "cox.ini").write_text("[queue local]\npolicy = fairshare\nmax_time = 1d\n")
    check("POST", "/queues/reload")
    check("POST", "/jobs/{job}/priority", {"priority": -3}, job=2)
    check("GET", "/queues", waiting=5)
    check("POST", "/jobs/{job}/cancel")
    check("GET", "/jobs/{job}/wait", job=2)
    check("POST", "/jobs/{job}/retry", {"options": {"mem": "1G"}}, job=2)
    until(lambda: cox.show(2)["state"] == "failed", "the retry to fail")
    for job in (1, 2, "2.2"):
        check_descriptions(check, job)

    check_steering(check)
    check_pool(check, lab.up(1))
    check_users(check)
    check_catalogue(check)
    check_shares_and_notices(check)
    check_server(check)
    assert check.answered == set(OPERATIONS)
