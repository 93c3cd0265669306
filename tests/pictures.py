"""Retakes the console's pictures in docs/images, from real jobs.

    /usr/bin/python3 tests/pictures.py [--fonts DIRECTORY] [panels|jobs|tree|hosts|portal]...

Use an idle machine. They are set in Inter: install Debian's fonts-inter, or name a
directory that has it.
"""

import argparse
import tempfile
import time
from pathlib import Path

from browser import Console, start_chromium
from harness import BUILD, ROOT, Cox, until
from lab import Lab
from portal import Portal

SOLVER = """#!/usr/bin/python3
import math, os, subprocess, time
with open("residual.log" if os.environ["COX_RANK"] == "0" else os.devnull, "w", 1) as log:
    print("step continuity momentum energy", file=log)
    for step in range(10, 50000, 10):
        print(step, *(math.exp(-step / r + math.sin(step / w) / 3)
                      for r, w in ((400, 40), (560, 50), (700, 60))), file=log)
        if step % 500 == 0:
            subprocess.run(["cox", "status", f"step {step} of 50000"])
        time.sleep(0.02)
"""


def save(console: Console, name: str, width: int, height: int, linger: float = 1) -> None:
    """`linger` lets histories grow and transitions end."""
    console.devtools("Emulation.setScrollbarsHidden", hidden=True)
    size = {"width": width, "height": height, "deviceScaleFactor": 1.5, "mobile": False}
    console.devtools("Emulation.setDeviceMetricsOverride", **size)
    console.js("scrollTo(0, 0)")
    time.sleep(linger)
    console.driver.save_screenshot(str(ROOT / f"docs/images/{name}.png"))


def panels(cox: Cox, console: Console) -> None:
    Lab(cox).up(2).add_pool()
    job = cox.submit("-p", "lab", "-n", 4, BUILD / "examples/jacobi")
    console.resize(1240, 960)
    console.open(f"jobs/{job}")
    time.sleep(8)
    console.point(".stage canvas", 0.14, 0.14, to=(0.36, 0.36))
    console.click("Refine")
    console.click("Clear 1 region")
    time.sleep(8)
    console.click("Load Balance")
    console.sees("moved", ".outcome")
    for x, y in ((0.3, 0.7), (0.44, 0.7), (0.3, 0.8), (0.44, 0.8)):
        console.point(".stage canvas", x, y, to=(x, y))
    save(console, "panel-jacobi", 1240, 900, linger=8)
    cox("cancel", job)

    job = cox.submit("-p", "lab", "-n", 4, BUILD / "examples/md")
    console.prefer("dark")
    console.resize(1240, 1100)
    console.go(f"jobs/{job}")
    time.sleep(8)
    with console.own_panel():
        console.click("Choose the middle")
        console.click("Push right")
    until(lambda: console.texts("[aria-label=Journal] td"), "the push")
    cox("steer", job, "step", 60)
    save(console, "panel-md", 1240, 1080)


def jobs(cox: Cox, console: Console) -> None:
    cox("pool", "set", "local", "--cpus", 6)
    cox.write("solver", SOLVER, 0o755)
    cox.write("polar.sh", '#!/bin/sh\nsleep 0.2\n[ "$2" != 0.9 ] || [ "$4" -lt 9 ]\n', 0o755)
    points = "".join(f"{mach / 10},{alpha}\n" for mach in range(9, -1, -1) for alpha in range(12))
    cox.write("points.csv", f"mach,alpha\n{points}")
    cox.submit("-J", "mesh", "sleep", 1)
    cox.submit("-J", "relax", "-t", "1s", "sleep", 9)
    hog = "import time; x = b'1' * 10**8; time.sleep(9)"
    cox.submit("-J", "wing-coarse", "--mem", "20M", "python3", "-c", hog)
    wing = cox.submit("-J", "wing", "-n", 4, "--each-rank", "-t", "2h", "./solver", "wing.cfg")
    polar = ("./polar.sh", "--mach", "{mach}", "--alpha", "{alpha}")
    cox.submit("-J", "polar", "--sweep", "points.csv", *polar)
    cox.submit("-J", "figures", "--dependency", f"afterok:{wing}", "python3", "-m", "figures")
    console.open("jobs")
    save(console, "console-jobs", 1085, 570, linger=8)
    console.prefer("dark")
    console.go(f"jobs/{wing}/plot?path=residual.log&x=1&y=2,3,4&log=1")
    save(console, "console-plot", 1085, 680)


def tree(cox: Cox, console: Console) -> None:
    cox("pool", "set", "local", "--cpus", 4)
    job = cox.submit("-J", "quad", BUILD / "examples/quad", 1e-5, 2000)
    console.open(f"jobs/{job}/tasks")
    until(lambda: cox.show(job)["spawned"] >= 12, "the tree")
    save(console, "console-tree", 1085, 700, linger=1.5)


def hosts(cox: Cox, console: Console) -> None:
    lab = Lab(cox).up(40, prefix="lab", width=2)
    lab.configure("lab07", "User guest")
    lab.add_pool(cpus=4, code=None)
    cox("hosts", "label", "lab[01-20]", "switch=s1")
    cox("hosts", "drain", "lab03", "--reason", "new disks")
    cox.submit("-p", "lab", "-n", 12, "sleep", 600)
    job = cox.submit("-p", "lab", "-N", 17, "-n", 51, "sleep", 600)
    cox.await_state(job, "running")
    console.open("hosts")
    save(console, "console-hosts", 1240, 860, linger=3)


def portal(cox: Cox, console: Console) -> None:
    users = Portal(cox)
    cox("pool", "set", "local", "--cpus", 8)
    Lab(cox).up(2).add_pool(cpus=8)
    for app in ("jacobi", "md"):
        text = (ROOT / f"examples/{app}.ini").read_text()
        entry = cox.write(f"{app}.ini", text.replace("[app]", "[app]\nqueues = lab, local"))
        cox("app", "add", entry, "--dir", BUILD / "examples")
    students = [users.invite(f"student{number}") for number in (1, 2)]
    users.invite("assistant", "developer")
    for name in ("student1", "student2"):
        quotas = {"max_cpus": 8, "max_jobs": 3, "cpu_hours": 50, "disk": "2G"}
        users.owner("PATCH", f"/users/{name}", quotas)
    users.owner("POST", "/users", {"name": "student3"} | quotas)
    for student, app, queue, ranks in (
        (0, "jacobi", "lab", 4),
        (1, "jacobi", "lab", 2),
        (0, "md", "local", 2),
    ):
        students[student]("POST", f"/apps/{app}/jobs", {"values": {"ranks": ranks, "queue": queue}})
    cox.submit("-p", "lab", "-c", 6, "sleep", 600)
    students[0]("POST", "/jobs/1/shares", {"user": "student2", "rights": ["view", "steer"]})
    console.open("account/users")
    save(console, "console-users", 1240, 550, linger=10)
    console.visit(f"{console.base}#token={students[0].token}")
    console.go("catalogue/jacobi")
    console.fill("Ranks", "12")
    console.click("Start")
    console.find("[aria-invalid]")
    save(console, "console-form", 1085, 1000)
    console.go("machines")
    save(console, "console-machines", 1085, 480, linger=3)
    console.go("jobs/1")
    console.click("Share")
    console.fill("Label", "supervisor")
    console.click("Make a link")
    save(console, "console-share", 1085, 760, linger=3)


def main() -> None:
    scenes = {scene.__name__: scene for scene in (panels, jobs, tree, hosts, portal)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--fonts", type=Path)
    parser.add_argument("scenes", nargs="*", default=list(scenes))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        if options.fonts:
            Path(home, ".fonts").symlink_to(options.fonts.resolve())
        with start_chromium(Path(home)) as driver:
            for name in options.scenes:
                with Cox() as cox:
                    scenes[name](cox, Console(driver, cox))


if __name__ == "__main__":
    main()
