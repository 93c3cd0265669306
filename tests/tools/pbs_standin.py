"""Stand-ins for the commands of OpenPBS and Torque, which really run jobs, on this machine.

They take the options and answer in the forms of each one's source: OpenPBS at cd7ab5ed and Torque
at 34ff8454. They are no PBS: nothing is scheduled, and nodes n1 to n3 always have room.

    pbs_standin.py DIR DIALECT COMMAND [ARGUMENT...]

Jobs wait while DIR/closed exists, qstat and qselect fail while DIR/down does, and qsub loses its
answer while DIR/mute does. DIR/calls lists every command.
"""

import contextlib
import getopt
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

STATE, PRO, COMMAND = Path(sys.argv[1]), sys.argv[2] == "pro", sys.argv[3]
SERVER = "head" if PRO else "head.cluster.invalid"
NODES, NODE_CPUS = ["n1", "n2", "n3"], 4
QSUB_OPTIONS = (
    "a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:q:r:R:S:u:v:VW:XzP:"
    if PRO
    else "a:A:b:c:C:d:D:e:EfF:hi:Ij:J:k:K:l:L:m:M:nN:o:p:P:q:r:S:t:T:u:v:Vw:W:Xxz"
)
CHOSEN_START = 4102444800  # the estimate for a job that waits

Job = dict[str, Any]


def fail(text: str, status: int = 1) -> NoReturn:
    print(text, file=sys.stderr)
    sys.exit(status & 255)


def path_of(job_id: str, suffix: str = "job") -> Path:
    return STATE / f"{job_id.partition('.')[0]}.{suffix}"


def load(job_id: str) -> Job:
    return dict(json.loads(path_of(job_id).read_text())) if path_of(job_id).exists() else {}


def save(job: Job, **changes: object) -> None:
    job.update(changes)
    path_of(job["id"], "new").write_text(json.dumps(job))
    path_of(job["id"], "new").replace(path_of(job["id"]))


def print_record(title: str, fields: dict[str, object]) -> None:
    print(title)
    for key, value in fields.items():
        line = f"    {key} = {value}"
        print("\n\t".join([line[:78], *re.findall(".{1,70}", line[78:])]))
    print()


def place(resources: dict[str, str]) -> Job:
    if "select" in resources and (not PRO or {"nodes", "ncpus", "mem"} & set(resources)):
        fail('qsub: "-lresource=" cannot be used with "select" or "place"', 2)
    count, *parts = resources.get("select", resources.get("nodes", "1")).split(":")
    chunk = dict(part.split("=") for part in parts)
    cpus = int(chunk.get("ncpus" if "select" in resources else "ppn", 1))
    packed = "select" in resources and resources.get("place") != "scatter"
    hosts = [NODES[0]] * int(count) if packed else NODES[: int(count)]
    slots = int(chunk.get("mpiprocs", 1)) if PRO else cpus
    memory = f":mem={chunk['mem']}" if "mem" in chunk else ""
    return {
        "lines": [host for host in hosts for _ in range(slots)],
        "threads": cpus // slots,
        "vnodes": "+".join(f"({host}:ncpus={cpus}{memory})" for host in hosts),
    }


def walltime(job: Job) -> int:
    fields = job["resources"].get("walltime", "3600").split(":")
    return sum(int(field) * 60**power for power, field in enumerate(reversed(fields)))


def environment(job: Job, node: int) -> dict[str, str]:
    """Nothing of the submitter's gets there without -V or -v, and the node file stays on node 0."""
    env = {"PATH": f"{STATE}/bin:/usr/bin:/bin", "HOME": job["home"], **job["exported"]}
    env |= {"PBS_JOBID": job["id"], "PBS_ENVIRONMENT": "PBS_BATCH", "PBS_O_WORKDIR": job["dir"]}
    env |= {"PBS_NODENUM": str(node)}
    if node == 0:
        env["PBS_NODEFILE"] = str(path_of(job["id"], "nodes"))
    if PRO:
        return env | {"NCPUS": str(job["threads"])}
    return env | {"PBS_VERSION": "TORQUE-6.1.3", "PBS_WALLTIME": str(walltime(job))}


def signal_tasks(job: Job, script: int, number: int) -> None:
    """The script and what pbsdsh has started; what has left their groups is not followed."""
    marks = STATE.glob(path_of(job["id"], "task.*").name)
    for leader in (script, *(int(mark.suffix[1:]) for mark in marks)):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(leader, number)


def look_after(job: Job) -> None:
    deleted = path_of(job["id"], "deleted")
    while (STATE / "closed").exists() and not deleted.exists():
        time.sleep(0.1)
    if deleted.exists():
        save(job, state="F" if PRO else "C", ended=time.time())
        return
    path_of(job["id"], "nodes").write_text("".join(f"{line}\n" for line in job["lines"]))
    save(job, state="R", started=time.time())
    with Path(job["dir"], job["output"]).open("w") as output:
        process = subprocess.Popen(
            ["/bin/sh", path_of(job["id"], "script")],
            cwd=job["home"],
            env=environment(job, 0),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    deadline = time.time() + walltime(job)
    while process.poll() is None and not deleted.exists() and time.time() < deadline:
        time.sleep(0.1)
    status = process.poll()
    if status is None:
        status = 256 + signal.SIGTERM if deleted.exists() else -29 if PRO else -11
        signal_tasks(job, process.pid, signal.SIGTERM)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(10)
    signal_tasks(job, process.pid, signal.SIGKILL)
    save(job, state="F" if PRO else "C", ended=time.time(), status=status)


def new_id() -> str:
    number = 1
    while True:
        with contextlib.suppress(FileExistsError):
            path_of(str(number), "script").touch(exist_ok=False)
            return f"{number}.{SERVER}"
        number += 1


def qsub(words: list[str]) -> None:
    pairs, (script,) = getopt.getopt(words, QSUB_OPTIONS)
    options = dict(pairs)
    items = [item for flag, value in pairs if flag == "-l" for item in value.split(",")]
    resources = dict(item.split("=", 1) for item in items)
    name = options.get("-N", Path(script).name)
    if not PRO and not re.fullmatch(r"[a-zA-Z]\S{0,14}", name):
        fail("qsub: illegal -N value", 2)
    if options.get("-q", "workq") != "workq":
        fail("qsub: Unknown queue", 15020)
    job: Job = {"id": new_id(), "name": name, "resources": resources, **place(resources)}
    job |= {"dir": str(Path.cwd()), "home": os.environ["HOME"]}
    job["output"] = options.get("-o", f"{name}.o{job['id'].partition('.')[0]}")
    job["exported"] = dict(os.environ) if "-V" in options else {}
    path_of(job["id"], "script").write_bytes(Path(script).read_bytes())
    save(job, state="Q")
    subprocess.Popen(
        [sys.executable, "-SE", *sys.argv[:3], "mom", job["id"]],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    if (STATE / "mute").exists():
        fail("qsub: cannot connect to server head (errno=15010)", 15010)
    print(job["id"])


def describe(job: Job) -> dict[str, object]:
    fields: dict[str, object] = {"Job_Name": job["name"], "job_state": job["state"]}
    fields |= {f"Resource_List.{key}": value for key, value in job["resources"].items()}
    fields["Variable_List"] = f"PBS_O_HOME={job['home']},PBS_O_WORKDIR={job['dir']}," * 2
    if job["state"] == "Q":
        fields["comment"] = (
            "Not Running: Insufficient amount of resource: ncpus (R: 4 A: 0 T: 12) on all nodes"
        )
    if job["state"] == "Q" and PRO:
        fields["estimated.start_time"] = time.ctime(CHOSEN_START)
    if "started" in job:
        fields["stime" if PRO else "start_time"] = time.ctime(job["started"])
        fields |= {"exec_vnode": job["vnodes"]} if PRO else {}
    if "ended" in job:
        fields["obittime" if PRO else "comp_time"] = time.ctime(job["ended"])
    if "status" in job:
        fields["Exit_status" if PRO else "exit_status"] = job["status"]
    return fields


def check_server() -> None:
    if (STATE / "down").exists():
        fail(f"Connection refused\n{COMMAND}: cannot connect to server head (errno=15010)", 255)


def qstat(words: list[str]) -> None:
    if words == ["--version"] and PRO:
        print("pbs_version = 23.06.06")
        return
    if words == ["--version"]:
        fail("Version: 6.1.3\nCommit: 34ff8454", 0)
    check_server()
    pairs, operands = getopt.getopt(words, "fQx" if PRO else "fQ")
    if "-Q" in dict(pairs):
        if operands not in ([], ["workq"]):
            fail(f"qstat: Unknown queue {operands[0]}", 15020)
        print_record("Queue: workq", {"resources_max.walltime": "12:00:00"})
        return
    status = 0
    for job_id in operands:
        job = load(job_id)
        if not job:
            print(f"qstat: Unknown Job Id {'' if PRO else 'Error '}{job_id}", file=sys.stderr)
            status = 15001
        elif job["state"] == "F" and "-x" not in dict(pairs):
            advice = "use -x or -H to obtain historical job information"
            print(f"qstat: {job_id} Job has finished, {advice}", file=sys.stderr)
            status = 15139
        else:
            print_record(f"Job Id: {job['id']}", describe(job))
    sys.exit(status & 255)


def qselect(words: list[str]) -> None:
    check_server()
    name = dict(getopt.getopt(words, "N:")[0])["-N"]
    for job in (load(path.stem) for path in STATE.glob("*.job")):
        if job["name"] == name and job["state"] != "F":
            print(job["id"])


def qdel(words: list[str]) -> None:
    for job_id in words:
        path_of(job_id, "deleted").touch()


def pbsnodes(_: list[str]) -> None:
    for node in NODES:
        pro = {"resources_available.host": node, "resources_available.ncpus": NODE_CPUS}
        sizes = pro | {"resources_available.mem": "8388608kb"} if PRO else {"np": NODE_CPUS}
        print(node, *(f"     {key} = {value}" for key, value in sizes.items()), "", sep="\n")


def pbsdsh(words: list[str]) -> None:
    """It counts the lines of the node file, and passes on none of its own environment."""
    pairs, argv = getopt.getopt(words, "n:")
    job, line = load(os.environ["PBS_JOBID"]), int(dict(pairs)["-n"])
    with (STATE / "spawned").open("a") as spawned:
        print(job["lines"][line], file=spawned)
    env = environment(job, line)
    with subprocess.Popen(argv, cwd=job["home"], env=env, start_new_session=True) as task:
        mark = path_of(job["id"], f"task.{task.pid}")
        mark.touch()
    mark.unlink()


def main() -> None:
    words = sys.argv[4:]
    if COMMAND == "mom":
        look_after(load(words[0]))
        return
    with (STATE / "calls").open("a") as calls:
        print(COMMAND, *words, file=calls)
    commands = {each.__name__: each for each in (qsub, qstat, qselect, qdel, pbsnodes, pbsdsh)}
    try:
        commands[COMMAND](words)
    except getopt.GetoptError as error:
        fail(f"{COMMAND}: {error}", 2)


main()
