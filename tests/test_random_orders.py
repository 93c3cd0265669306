"""Orders in a seeded random sequence leave every job with a true account of itself."""

import os
import random
import signal
from collections import Counter

import pytest

from harness import alive, until

ENDED = ("done", "failed", "cancelled")
SCRIPT = """
echo $COX_JOB.$COX_TASK.$COX_ATTEMPT >> ran
[ $((COX_TASK % 4)) != 1 ] || sleep 0.05
[ $(((COX_TASK + COX_ATTEMPT) % 5)) -gt 1 ] || exit $COX_TASK
"""


class User:
    def __init__(self, cox, seed):
        self.cox, self.random = cox, random.Random(seed)
        self.sizes = {}

    def job(self):
        return self.random.choice(list(self.sizes)[-4:])

    def job_or_task(self):
        job = self.job()
        return self.random.choice([job, f"{job}.{self.random.randint(1, self.sizes[job])}"])

    def post(self, subject, order, body=None):
        status, reply = self.cox.api("POST", f"/jobs/{subject}/{order}", body)
        assert status in (200, 409), reply

    def submit(self):
        size = self.random.choice([1, 3, 8, 20])
        choices = [["--hold"], ["--retries", 1], ["--max-failures", 2], ["-c", 2]]
        if self.sizes:
            kind = self.random.choice(["after", "afterany", "afterok", "afternotok"])
            choices.append(["--dependency", f"{kind}:{self.job()},singleton"])
        options = [word for choice in choices if self.random.random() < 0.3 for word in choice]
        array = f"1-{size}{self.random.choice(['', '', '%1', '%2'])}"
        self.sizes[self.cox.submit("--array", array, *options, "sh", "-c", SCRIPT)] = size

    def hold(self):
        self.post(self.job(), "hold")

    def release(self):
        self.post(self.job(), "release")

    def cancel(self):
        self.post(self.job_or_task(), "cancel")

    def retry(self):
        options = self.random.choice([{}, {}, {"cpus_per_task": self.random.randint(1, 2)}])
        self.post(self.job_or_task(), "retry", {"options": options})

    def resize_pool(self):
        self.cox("pool", "set", "local", "--cpus", self.random.randint(2, 5))

    def restart(self):
        pid = self.random.choice([self.cox.server_pid, self.cox.agent_pid])()
        os.kill(pid, self.random.choice([signal.SIGKILL, signal.SIGTERM]))
        until(lambda: not alive(pid), f"process {pid} to end")

    def act(self):
        usual = [self.submit, self.hold, self.release, self.cancel, self.retry, self.retry]
        self.random.choice([*usual, *usual, self.resize_pool, self.restart])()


def account(cox, job):
    shown = cox.show(job)
    tasks = cox.json("show", job, "--tasks")
    counts = Counter(task["state"] for task in tasks) + Counter(total=len(tasks))
    assert counts == +Counter(shown["tasks"])
    assert set(counts) <= {*ENDED, "total"}
    assert counts[shown["state"]]
    assert (shown["state"] == "done") == (counts["done"] == len(tasks))
    if shown["state"] == "failed":
        assert shown["exit_code"] == min(t["task"] for t in tasks if t["state"] == "failed")
    return shown["state"], shown["exit_code"], tasks


def check_attempts(cox, job, task, ran):
    name = f"{job}.{task['task']}"
    attempts = cox.api("GET", f"/jobs/{name}/why")[1]["attempts"]
    assert [attempt["attempt"] for attempt in attempts] == list(range(1, task["attempt"] + 1))
    assert "done" not in [attempt["state"] for attempt in attempts[:-1]]
    for attempt in attempts:
        times = ran.pop(f"{name}.{attempt['attempt']}", 0)
        assert times == 1 or (times == 0 and attempt["state"] == "cancelled"), attempt


@pytest.mark.parametrize("seed", range(4))
def test_every_job_ends_and_adds_up_after_random_orders(cox, seed):
    user = User(cox, seed)
    cox.write("ran", "")
    user.resize_pool()
    user.submit()
    for _ in range(80):
        user.act()
    for job in user.sizes:
        user.post(job, "release")
    for job in user.sizes:
        cox("wait", job, code=None)
    (host,) = cox.json("hosts")
    assert (host["cpus_used"], host["jobs"]) == (0, [])

    accounts = {job: account(cox, job) for job in user.sizes}
    cox("server", "stop")
    ran = Counter((cox.dir / "ran").read_text().split())
    for job, before in accounts.items():
        # Even a refused retry has the server count the job again from its stored runs.
        assert cox.api("POST", f"/jobs/{job}/retry", {"options": {"mem": "900T"}})[0] != 200
        assert account(cox, job) == before
        for task in before[2]:
            check_attempts(cox, job, task, ran)
    assert not ran
