"""Walks every route of the API's description with every kind of caller, against a table."""

import json
import re

from harness import until
from portal import Portal
from test_openapi import OPERATIONS

RIGHTS = ("view", "files", "steer", "control")

# What a request needs: a role, or some standing with its job. A new route must be added here.
TABLE = {
    "nothing": """
        GET /health  GET /openapi.json
        POST /login  POST /invitations/check  POST /invitations/accept""",
    "link": """
        GET /me  GET /jobs  GET /events  POST /tickets
        GET /timelines/catalog  GET /timelines/window  GET /timelines/entities
        GET /timelines/stats  GET /timelines/follow  GET /timelines/export""",
    "member": """
        POST /logout  POST /me/password  GET /tokens  POST /tokens  DELETE /tokens/{token}
        GET /apps  GET /apps/{app}  POST /apps/{app}/jobs
        GET /notices  POST /notices  DELETE /notices  POST /notices/test
        GET /machines  GET /hosts  GET /queues  GET /usage  GET /top  GET /metrics
        GET /timelines""",
    "developer": """
        POST /jobs  POST /exec  POST /copy  POST /gather
        POST /jobs/{job}/shell  GET /jobs/{job}/stack
        POST /apps  DELETE /apps/{app}  POST /timelines/actions  PUT /timelines/files
        GET /server  GET /monitor  GET /pilots
        GET /pools  GET /pools/{pool}/progress  GET /pools/{pool}/checks""",
    "owner": """
        GET /users  POST /users  PATCH /users/{user}  DELETE /users/{user}  POST /invitations
        GET /audit  PUT /notices/mailer
        POST /hosts/drain  POST /hosts/resume  POST /hosts/label  POST /hosts/remove
        POST /pools  PATCH /pools/{pool}  DELETE /pools/{pool}  POST /queues/reload
        PATCH /monitor  POST /gc  POST /server/listen  POST /server/stop""",
    "submitter": """
        GET /jobs/{job}/shares  POST /jobs/{job}/shares  DELETE /jobs/{job}/shares""",
    "view or any other right": """
        GET /jobs/{job}  GET /jobs/{job}/wait""",
    "view": """
        GET /jobs/{job}/tasks  GET /jobs/{job}/why  GET /jobs/{job}/usage  GET /jobs/{job}/logs
        GET /jobs/{job}/live  GET /jobs/{job}/panel  GET /jobs/{job}/journal
        GET /jobs/{job}/tree""",
    "view or steer": """
        GET /jobs/{job}/steering  GET /jobs/{job}/attribute  GET /jobs/{job}/attributes""",
    "steer": """
        POST /jobs/{job}/steer  POST /jobs/{job}/attribute""",
    "files": """
        GET /jobs/{job}/files  GET /jobs/{job}/stat  GET /jobs/{job}/file  GET /jobs/{job}/tar
        GET /jobs/{job}/archive  GET /jobs/{job}/disk  GET /jobs/{job}/plot""",
    "files of a confined job": """
        PUT /jobs/{job}/file  DELETE /jobs/{job}/file""",
    "control": """
        POST /jobs/{job}/cancel  POST /jobs/{job}/hold  POST /jobs/{job}/release
        POST /jobs/{job}/retry  POST /jobs/{job}/signal  POST /jobs/{job}/renice
        POST /jobs/{job}/priority""",
    "control of a confined job": """
        POST /jobs/{job}/stdin  POST /jobs/{job}/resize""",
}
NEEDS = {route: need for need, text in TABLE.items() for route in re.findall(r"(\w+) (/\S*)", text)}
ROLES = ("nothing", "link", "member", "developer", "owner")
# These name their job in the query.
ABOUT_A_JOB = ["/events?job={job}"] + [
    f"{path}?source={{job}}"
    for (_, path), need in NEEDS.items()
    if need == "link" and path.startswith("/timelines/")
]


def expected(need, role, rights, confined):
    """`rights` are on the job in question, and its own user has "submitter" among them."""
    if need != "nothing" and role == "nothing":
        return "unknown"
    if need in ROLES:
        return "let in" if ROLES.index(role) >= ROLES.index(need) else "refused"
    if role == "developer":
        return "let in"
    if not rights:
        return "hidden"
    enough = "any other" in need or set(need.split()) & set(rights)
    return "let in" if enough and (confined or "confined" not in need) else "refused"


def outcome(caller, method, path, job):
    """The request is empty and the job has ended, so one that is let in changes next to nothing."""
    path = re.sub(r"{\w+}", "absent", path.replace("{job}", str(job)))
    with caller.open(method, path) as reply:
        assert reply.status != 500, (method, path, reply.read())
        if reply.status == 404 and f"there is no job '{job}'" in reply.read().decode():
            return "hidden"
        return {401: "unknown", 403: "refused"}.get(reply.status, "let in")


def test_the_table_has_every_route():
    assert sum(text.count(" /") for text in TABLE.values()) == len(NEEDS), "a route is there twice"
    assert set(NEEDS) == set(OPERATIONS)


def test_each_caller_is_let_in_just_where_the_table_says(cox):
    portal = Portal(cox)
    paths = portal.stranger("GET", "/openapi.json")["paths"]
    assert {key: paths[key[1]][key[0].lower()]["x-cox-needs"] for key in OPERATIONS} == NEEDS

    member, other = portal.user(), portal.user("other")
    holders = {right: portal.user(f"has-{right}") for right in RIGHTS}
    portal.owner("POST", "/apps", {"text": "[app]\nname = brief\ncommand = true\n"})
    members_job, owners_job = member("POST", "/apps/brief/jobs", {})["id"], cox.submit("true")
    cox("wait", members_job, owners_job)
    bystander = cox.submit("sh", "-c", "echo $COX_KEY; exec sleep 600")
    task_key = until(lambda: cox("logs", bystander).stdout, "the task's key").strip()

    def link(job, *rights):
        share = portal.owner("POST", f"/jobs/{job}/shares", {"rights": rights})
        return portal.stranger.holding(share["secret"], f"a link to job {job} for {rights}")

    invitation = portal.owner("POST", "/users", {"name": "invited"})["invitation"]
    outsiders = [
        (portal.stranger, "nothing", ()),
        (portal.stranger.holding(task_key, "a task's key"), "nothing", ()),
        (portal.stranger.holding(invitation, "an invitation"), "nothing", ()),
        (link(bystander, *RIGHTS), "link", ()),
        (other, "member", ()),
        (portal.user("assistant", "developer"), "developer", ()),
        (member, "member", (*RIGHTS, "submitter")),
    ]
    walk = [(*route, need) for route, need in NEEDS.items()]
    walk += [("GET", path, "view") for path in ABOUT_A_JOB]
    wrong = []
    for job, confined in ((members_job, True), (owners_job, False)):
        callers = list(outsiders) if confined else [(member, "member", ())]
        for right, holder in holders.items():
            portal.owner("POST", f"/jobs/{job}/shares", {"user": holder.name, "rights": [right]})
            callers += [(holder, "member", [right]), (link(job, right), "link", [right])]
        for method, path, need in walk:
            for caller, role, rights in callers if confined or "{job}" in path else ():
                found = outcome(caller, method, path, job)
                if found != expected(need, role, rights, confined):
                    wrong.append(f"{method} {path} of job {job}: {caller.name} was {found}")
    assert not wrong, json.dumps(wrong, indent=1)
