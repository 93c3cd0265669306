"""Quotas, fair share and usage for each user."""

from harness import until
from portal import Portal

QUEUES = "[queue a]\npools = local\n[queue b]\npools = local\n"


def request(cox, *argv, **options):
    env = ["USER=somebody-else", "PATH=/usr/bin:/bin"]
    return {"argv": argv, "cwd": str(cox.dir), "env": env, "options": options}


def submit(cox, user, *argv, **options):
    return user("POST", "/jobs", request(cox, *argv, **options))["id"]


def refusal(cox, user, **options):
    return user("POST", "/jobs", request(cox, "true", **options), 400)["error"]["message"]


def use(user):
    return user("GET", "/me")["use"]


def test_cpus_and_jobs_are_counted_over_all_queues(cox):
    portal = Portal(cox, "max_cpus = 2\nmax_jobs = 3\n" + QUEUES)
    cox("pool", "set", "local", "--cpus", 8)
    first, other = portal.user("student1", "developer"), portal.user("other", "developer")
    assert "asks for 3 CPUs, and student1 has a quota of 2" in refusal(cox, first, ntasks=3)
    jobs = [submit(cox, first, "sleep", "600", partition=queue) for queue in "aba"]
    assert "3 unfinished jobs, and a quota of 3" in refusal(cox, first)
    for job in (*jobs[:2], submit(cox, other, "sleep", "600", ntasks=2)):
        cox.await_state(job, "running")
    assert "student1 has a quota of 2 CPUs at once" in cox.show(jobs[2])["reason"]
    assert "3 of 3  2 of 2" in cox("user", "list").stdout

    assert cox.show(cox.submit("true", env={"USER": "student1"}))["user"] != "student1"
    assert (
        "max_cpus is a whole number" in cox("user", "set", "other", "--max-cpus=0", code=1).stderr
    )
    quota = cox.json("user", "set", "student1", "--max-cpus", "none", "--max-jobs", 9)["quota"]
    assert (quota["max_cpus"], quota["max_jobs"]) == (None, 9)
    cox.await_state(jobs[2], "running")


def test_hours_end_jobs_and_outlive_the_server_but_not_the_user(cox):
    portal = Portal(cox)
    student = portal.user("student1", "developer", cpu_hours=0.2 / 3600)
    job = submit(cox, student, "sleep", "600", job_name="private", output="%u.out")
    assert "core-hours are used up" in cox.await_state(job, "cancelled")["reason"]
    hours = use(student)["cpu_hours"]
    cox("server", "stop")
    cox("server", "start")
    assert abs(use(student)["cpu_hours"] - hours) * 3600 < 0.01
    assert "used up this month's quota" in refusal(cox, student)

    cox("user", "set", "student1", "--cpu-hours", "default")
    running = submit(cox, student, "sh", "-c", "echo hello; exec sleep 600", output="%u.out")
    cox.await_file("student1.out")
    kept_as = cox.json("user", "remove", "student1")["kept_as"]
    newcomer = portal.user("student1")
    assert "its user was removed" in cox.await_state(running, "cancelled")["reason"]
    student("GET", "/me", status=401)
    assert (cox.show(job)["user"], cox("logs", running).stdout) == (kept_as, "hello\n")
    assert [row["user"] for row in cox.json("usage")["rows"]] == [kept_as]
    cox("server", "stop")
    cox("server", "start")
    assert use(newcomer) == {"cpus": 0, "jobs": 0, "cpu_hours": 0, "disk_bytes": None}
    assert newcomer("GET", "/jobs") == newcomer("GET", "/usage?by=job&user=student1")["rows"] == []


def test_disk_refuses_at_the_quota_and_cancels_at_twice_that(cox):
    student = Portal(cox).user("student1", "developer", disk="10K")
    cox("wait", submit(cox, student, "head", "-c", "15K", "/dev/zero"))
    until(lambda: use(student)["disk_bytes"] >= 15 << 10, "the output to be measured")
    assert "and the quota is 10 KiB" in refusal(cox, student)
    cox("gc", "--older-than", "0")
    until(lambda: use(student)["disk_bytes"] == 0, "the space to be free")
    upload = f"/jobs/{submit(cox, student, 'true')}/file?path=big"
    assert (
        "11 KiB more do not fit" in student("PUT", upload, bytes(11 << 10), 400)["error"]["message"]
    )
    student("PUT", upload, bytes(9 << 10))
    job = submit(cox, student, "sh", "-c", "head -c 25K /dev/zero; exec sleep 600")
    assert "twice their quota of disk" in cox.await_state(job, "cancelled")["reason"]


def test_with_users_a_queue_is_shared_fairly_unless_it_is_told_otherwise(cox):
    portal = Portal(cox, "[queue strict]\npools = local\npolicy = fcfs\n" + QUEUES)
    cox("pool", "set", "local", "--cpus", 1)

    def policies():
        return {queue["name"]: queue["policy"] for queue in cox.json("queues")}

    assert policies() == {"local": "priority", "strict": "fcfs", "a": "priority", "b": "priority"}
    eager, other = portal.user("student1", "developer"), portal.user("other", "developer")
    assert policies() == dict.fromkeys(("local", "a", "b"), "fairshare") | {"strict": "fcfs"}
    first, second, late = (submit(cox, user, "sleep", "600") for user in (eager, eager, other))
    cox.await_state(first, "running")
    cox("cancel", first)
    cox.await_state(late, "running")
    assert cox.show(second)["state"] == "queued"
