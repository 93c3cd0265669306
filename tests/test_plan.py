"""`cox plan`. The model itself is tested in unit/test_graph.c and unit/test_plan.c."""

import re
import sqlite3
import time
from contextlib import closing
from xml.etree import ElementTree

from harness import ROOT, until
from screen import Screen

EXAMPLE = ROOT / "examples/graph.ini"
PRICES = ("--theta", "2s", "--pi", "0.5")
SVG = "{http://www.w3.org/2000/svg}"


def test_the_example_has_its_costs_and_needs_no_server(cox):
    plan = cox.json("plan", EXAMPLE, *PRICES)
    assert [(s["name"], s["time"], s["cpu_time"], s["cost"]) for s in plan["scenarios"]] == [
        ("1", 115, 920, 575),
        ("2", 75, 600, 375),
        ("3", 125, 220, 235),
        ("4", 79, 380, 269),
        ("5min", 79, 220, 189),
        ("5max", 125, 220, 235),
    ]
    assert plan["layers"] == [["mesh", "forcing"], ["solve"], ["stats", "movie", "check"]]
    assert (plan["recommended"], plan["theta"], plan["theta_source"]) == ("5", 2, None)

    late = cox.json("plan", EXAMPLE, *PRICES, "--tau", "deadline:76s")
    assert [s["cost"] for s in late["scenarios"]] == [None, 300, None, None, None, None]
    assert late["recommended"] == "2"

    manual = (ROOT / "docs/planning.md").read_text()
    brief = cox("plan", "-", *PRICES, "--no-pictures", input=EXAMPLE.read_text()).stdout
    whole = cox("plan", EXAMPLE, *PRICES).stdout
    assert brief in manual
    assert whole.endswith(brief)
    assert re.search(r"4: a job.*?\n\n5min.*? s\n", whole, re.DOTALL)[0] in manual
    assert not cox.home.exists()


def test_mistakes_are_explained_before_any_server_is_asked(cox):
    cox.write("bad.ini", EXAMPLE.read_text().replace("solve, mesh", "solve, mseh"))
    for words, code, said in [
        (["bad.ini", "--pi", "1"], 1, "bad.ini, line 30: 'movie' is after 'mseh'"),
        (["missing.ini", *PRICES], 1, "cannot read 'missing.ini'"),
        ([EXAMPLE, *PRICES, "--svg", "/dev/full"], 1, "No space left"),
        ([EXAMPLE], 2, "--pi is missing"),
        ([EXAMPLE, "--pi", "0,5"], 2, "decimal point"),
        ([EXAMPLE, "--pi", "1", "--theta", "-1"], 2, "--theta: '-1' is not a length of time"),
        ([EXAMPLE, *PRICES, "--tau", "cubic"], 2, "power:EXPONENT"),
    ]:
        done = cox("plan", *words, code=code)
        assert said in done.stderr
        assert done.stdout == ""
    assert not cox.home.exists()


def test_names_stay_text_in_both_pictures_and_the_terminal_is_fitted(cox):
    name = "<b>&\x1bc界\uffff"
    cox.write("g.ini", f"[{name}]\nrun = x\ncpus = 2\ntime = 9\n[b]\nrun = x\ncpus = 1\ntime = 3\n")
    assert "[<b>&\\x1bc界" in cox("plan", "g.ini", *PRICES, "--svg", "g.svg").stdout
    panels = ElementTree.parse(cox.dir / "g.svg").findall(f"{SVG}g")[1:]
    assert len(panels) == 6
    assert [title.text for title in panels[2].iter(f"{SVG}title")] == [
        "<b>&\\x1bc界?: 2 CPUs from 0 to 9 s",
        "b: 1 CPU from 11 to 14 s",
    ]
    with Screen(cox, columns=64, env={"NO_COLOR": "1"}) as screen:
        screen.type(f"cox plan {EXAMPLE} --theta 2 --pi 0.5\n")
        screen.expect("CPUs over time")
        assert max(map(len, screen.expect("beats.").splitlines())) == 64

    cox.write("big.ini", "".join(f"[t{n}]\nrun=x\ncpus=1\ntime={n % 50}\n" for n in range(20_000)))
    assert len(cox("plan", "big.ini", *PRICES, "--svg", "g.svg").stdout.splitlines()) < 80
    assert len(ElementTree.parse(cox.dir / "g.svg").findall(f".//{SVG}path[@class='busy']")) == 6
    assert (cox.dir / "g.svg").stat().st_size < 100_000


def test_theta_is_measured_from_the_accounts(cox):
    words = ("plan", EXAMPLE, "--pi", "0.5")
    assert "`cox run -p local true`" in cox(*words, code=1).stderr
    assert "did you mean 'local'?" in cox(*words, "-p", "locl", code=1).stderr
    cox("pool", "set", "local", "--cpus", 2)
    cox("run", "true")
    plan = cox.json(*words)
    waited = cox.json("usage")["total"]["mean_wait_seconds"]
    assert abs(plan["theta"] - waited) < 0.001
    assert (plan["theta_source"]["queue"], plan["theta_source"]["jobs"]) == ("local", 1)

    cox("server", "stop", "--all")
    until(lambda: not cox.processes(), "the server to end")
    # Days ago, queue, tasks and seconds waited: one is too old, one was held, and one is a sweep.
    jobs = [(99, "hpc", 1, 1), (30, "hpc", 1, 40), (3, "hpc", 1, 9000), (2, "hpc", 1, 100)]
    jobs += [(2, "hpc", 50, 90_000), (2, "local", 1, 0)]
    with closing(sqlite3.connect(cox.home / "cox.db")) as database, database:
        for job, (days, queue, tasks, wait) in enumerate(jobs, 1000):
            database.execute(
                "INSERT INTO usage SELECT NULL, ?1 + 1000000, ?1, 0, 1, ?2, 'n', 'u', ?3, ?3, 'h',"
                " 1000000, 0, ?4, ?1, ?5, ?5",
                (int(time.time() - days * 86400) * 10**6, job, queue, tasks, wait * 10**6),
            )
    plan = cox.json(*words, "-p", "hpc")
    assert (plan["theta"], plan["recommended"], plan["scenarios"][3]["time"]) == (100, "2", 275)
    said = " ".join(cox(*words, "-p", "hpc").stdout.split())
    assert "median wait of the last 3 jobs of one task in the queue 'hpc'" in said
    assert "from 40 to 9000 s" in said
    until(lambda: cox.json("hosts")[0]["state"] == "up", "the local host")
    assert "8 CPUs at once, and the queue 'local' has only 2 up" in cox.json(*words)["reason"]
