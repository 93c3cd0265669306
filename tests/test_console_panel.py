"""The panel of a libcox program: what it shows, how it steers, and a program's own panel."""

import contextlib
import re
import select
import socket
from urllib.parse import urlsplit

import pytest
from selenium.webdriver.common.keys import Keys

from harness import BUILD, ROOT, until
from nginx import Nginx

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser

PROGRAM = BUILD / "tests/steered_panel"
STATE = ".run-bar .badge"
PICTURE = ".stage canvas"
READOUT = ".stage output"
CHANGES = "[aria-label=Journal] td.grow"


@pytest.fixture(autouse=True)
def _small_window(console):
    """With no GPU, most of these tests' time goes on painting."""
    console.resize(720, 600)


def submit(cox, *words):
    cox("pool", "set", "local", "--cpus", 16)
    return cox.submit(*words)


def await_picture(console):
    console.find("[aria-label='Colour scale']")


def step_shown(console):
    return int(re.sub(r"\D", "", console.find(".run-step").text))


def journal(cox, job):
    return cox.api("GET", f"/jobs/{job}/journal")[1]


def check_field(console):
    await_picture(console)
    console.lists("[aria-label='Colour scale'] span", ["0", "110"])
    console.point(PICTURE, 0.75, 0.75)
    console.sees(") 110 · rank 1 · 8 × 8", READOUT)
    console.point(PICTURE, 0.25, 0.25)
    console.sees(") 0 · rank 0 · 4 × 4", READOUT)

    console.click("Mark")
    console.sees("area", "[aria-label='Action mark'] [data-state=failed]")
    console.point(PICTURE, 0.2, 0.6, to=(0.7, 0.9))
    console.select("ink", "blue")
    console.click("Mark")
    console.sees("ranks 0-1: 1 from 0.2,0.6 to 0.7,0.9 <b>blue", "[aria-label=Replies]")
    console.sees("Applied at step 1", "[aria-label='Action mark']")

    # By the keyboard: clear, zoom in on the middle, point to the right, and take that tile.
    console.find(PICTURE).send_keys(Keys.ESCAPE, "+", Keys.RIGHT, Keys.ENTER)
    console.sees("rank 1", READOUT)
    console.control("Mark").send_keys(Keys.ENTER)
    console.sees("1 from 0.5,0.0 to 1.0,1.0", "[aria-label=Replies]")
    until(lambda: any("region=0.25%2C0.25%2C0.75" in url for url in console.requests()), "a zoom")


def check_particles(console):
    console.click("beads")
    console.lists("[aria-label='Colour scale'] span", ["0", "2"])
    console.point(PICTURE, 0.5, 0.97)
    console.sees("id 101 · 1 · rank 1", READOUT)
    console.point(PICTURE, 0.3, 0.7, to=(0.995, 0.995))
    console.click("Pick")
    console.sees("2 from 101 to 102", "[aria-label='Action pick']")
    console.fill("force", "-1" + Keys.ENTER)
    console.sees("beads cannot be pulled", "[aria-label='Action pick'] [data-state=failed]")
    console.click("plate")


def check_parameters(cox, console, job):
    console.sees("Scales <i>level</i>")
    console.fill("gain", "11" + Keys.ENTER)
    console.sees("10", "[aria-label='Parameter gain'] [data-state=failed]")
    console.fill("gain", "2.5" + Keys.ENTER)
    console.sees("5", ".series-value")
    step = journal(cox, job)[-1]["step"]
    console.lists("[aria-label='Parameter gain'] .outcome", [f"Applied at step {step:,}"])
    console.select("method", "fast")
    console.sees("method 1", ".run-status")
    cox("steer", job, "note=hi", "gain=3")
    until(lambda: console.control("gain").get_property("value") == "3", "another's change")
    console.sees("note = hi", CHANGES)


def test_a_program_is_shown_and_steered_with_no_code_of_its_own(cox, console):
    proxy = Nginx(cox).serve(urlsplit(console.base).port)
    console.base = proxy.url
    console.open("submit")
    console.fill("Working directory", str(cox.dir))
    console.fill("Ranks", "2")
    for name in ("More options", "Paused", "Oversubscribe"):
        console.click(name)
    console.fill("Command line", str(PROGRAM) + Keys.ENTER)
    console.lists(STATE, ["paused"])
    check_field(console)
    check_particles(console)

    console.click("Start")
    console.sees("watched", ".run-status")
    console.sees("25%", ".run-bar")
    console.lists(".series-plot b", ["level", "wave"])
    console.lists(".rank-load td:last-child", ["0", "7"])
    check_parameters(cox, console, 1)
    until(lambda: proxy.streams() == 2, "one stream besides the events")

    first = console.driver.current_window_handle
    console.driver.switch_to.new_window("tab")
    try:
        until(lambda: "alone" in cox.show(1)["status"], "the field to be left alone")
        console.open("jobs/1")
        console.click("Pause")
    finally:
        console.lists(STATE, ["paused"])
        console.driver.close()
        console.driver.switch_to.window(first)
    paused_at = journal(cox, 1)[-1]["step"]
    until(lambda: step_shown(console) == paused_at, "the step of the pause")
    console.fill("Steps to take", "3" + Keys.ENTER)
    until(lambda: step_shown(console) == paused_at + 3, "three more steps")

    console.resize(360, 700)
    until(lambda: console.js("return document.documentElement.scrollWidth") == 360, "a fit")
    console.click("done")
    console.click("Resume")
    console.lists(STATE, ["ended"])
    console.driver.refresh()
    await_picture(console)
    console.sees("done = true", CHANGES)
    console.lists(".series-plot b", ["level", "wave"])


def test_many_ranks_are_summed_up_and_a_panel_that_fails_says_why(cox, console):
    panel = """export default function (cox) {
        const say = (text) => cox.root.append(`${text}; `);
        cox.on("greeting", ({ text, rank }) => say(`${text} from ${rank}`));
        cox.on("ranks", ({ parts }) => say(`last part ${new Int32Array(parts.at(-1))}`));
        cox.onField("plate", ({ tiles }) => say(`${tiles.length} tiles`));
        cox.onSeries("level", ([line]) => say(`level ${line.value.at(-1)}`));
        cox.onState(({ params, theme }) => say(`gain ${params.gain} in ${theme}`));
        cox.set({ gain: 99 }).catch(({ message }) => say(`refused ${message}`));
        cox.root.onclick = () => missing();
    }"""
    job = submit(cox, "-n", 14, PROGRAM, cox.write("panel.js", panel))
    console.prefer("dark")
    console.open(f"jobs/{job}")
    with console.own_panel():
        for text in ("hello from 0", "last part 13", "14 tiles", "level 14", "gain 1 in dark"):
            console.sees(text)
        console.sees("refused gain")
        assert console.texts("body")[0].count("hello") == 1
        console.js("document.body.click()")
    console.sees("line 9: ReferenceError: missing", ".stage [role=alert]")
    console.driver.get_log("browser")

    console.sees("not registered 'odd'", ".notice.warning")
    console.sees("mean and range of 14 ranks")
    console.find("[aria-label='Utilisation of 14 ranks']")
    console.select("Ranks to list", "Longest queues")
    console.lists(".rank-load td:last-child", ["91", "84", "77", "70", "63"])

    cox("cancel", job)
    assert "No such file" in cox("run", PROGRAM, "none.js", code=1).stderr
    assert "up to 1 MiB" in cox("run", PROGRAM, cox.write("big", "x" * 2**21), code=1).stderr


def test_a_panel_reaches_only_its_job(cox, console):
    with socket.create_server(("127.0.0.1", 0)) as tcp:
        port = str(tcp.getsockname()[1])
        panel = (ROOT / "tests/programs/prying_panel.js").read_text().replace("PORT", port)
        other = submit(cox, PROGRAM)
        job = submit(cox, PROGRAM, cox.write("panel.js", panel))
        console.open(f"jobs/{job}")
        with console.own_panel():
            console.lists("#open", ["harmless"])
            console.js("document.getElementById('leave').click()")
            until(lambda: not console.texts("#open"), "the frame to try to leave")
        assert console.view() == f"jobs/{job}"
        assert not select.select([tcp], [], [], 0)[0]
        assert journal(cox, other) == []
        assert [(entry["set"], entry["who"]) for entry in journal(cox, job)] == [
            ({"gain": 7}, cox.json("steer", other, "gain=1")["who"])
        ]

        console.forget()
        console.js("new Image().src = arguments[0]", f"http://127.0.0.1:{port}/")
        until(lambda: select.select([tcp], [], [], 0)[0], "the listener to hear an ordinary page")
        console.forget()


def test_atoms_are_pushed_from_the_panel_of_md(cox, console):
    job = submit(cox, "-n", 2, "--paused", BUILD / "examples/md")
    console.open(f"jobs/{job}")
    console.lists(STATE, ["paused"])
    console.click("Step")
    with console.own_panel():

        def choose():
            console.click("Choose the middle")
            return int(console.find("#note").text.split()[0])

        chosen = until(choose, "atoms in the middle")
        console.point("#box", 0.5, 0.5, to=(0.8, 0.5))
        console.sees("Step 2: ", "#note")
    push = journal(cox, job)[-1]
    assert (push["action"], len(push["args"]["atoms"])) == ("push", chosen)
    assert push["args"]["fx"] > 10 * abs(push["args"]["fy"])


def test_jacobi_is_refined_and_balanced_on_two_hosts_and_replayed(cox, console, lab):
    lab.up(2).add_pool(cpus=1)
    run = ("-p", "lab", "-n", 2, BUILD / "examples/jacobi", "--cells", 4)
    job = cox.submit("--paused", *run, "--pause-ms", 40)
    console.open(f"jobs/{job}")
    console.click("Start")
    console.lists(".rank-load td:first-child", ["0 node1", "1 node2"])
    await_picture(console)
    console.point(PICTURE, 0.05, 0.05, to=(0.95, 0.45))
    console.click("Refine")
    console.sees("Applied at step", "[aria-label='Action refine']")
    console.point(PICTURE, 0.1, 0.1)
    console.sees("rank 0 · 64 × 64", READOUT)
    console.point(PICTURE, 0.1, 0.9)
    console.sees("rank 1 · 32 × 32", READOUT)

    def imbalance():
        return int(console.find("[aria-label=Balance] .badge").text.partition("%")[0])

    until(lambda: imbalance() > 35, "the imbalance to show")

    def balanced():
        """A busy machine can spoil a measurement, and then it takes another press."""
        console.click("Load Balance")
        console.sees("moved", "[aria-label=Balance] .outcome")
        with contextlib.suppress(AssertionError):
            return until(lambda: imbalance() < 20, timeout=10)

    until(balanced, "the imbalance to go")
    console.fill("steps", "1" + Keys.ENTER)
    cox.await_state(job, "done")
    changes = [entry for entry in journal(cox, job) if "control" not in entry]
    assert sum(entry.get("moved", 0) for entry in changes) > 0

    def result(*options):
        return re.search(r"checksum \w+ after (\d+) steps", cox("run", *options).stdout)

    steered = re.search(r"checksum \w+ after (\d+) steps", cox("logs", job).stdout)
    assert result("--replay", job, *run)[0] == steered[0]
    replayed = journal(cox, "last")
    assert [(e["step"], e.get("moves")) for e in replayed] == [
        (e["step"], e.get("moves")) for e in changes
    ]
    assert result(*run, "--steps", steered[1])[0] != steered[0]
