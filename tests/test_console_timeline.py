"""The viewer: real pixels, from a real server."""

import base64
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from harness import BUILD, until

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser

RECORDS = {
    "DefineContainerType": "Type Name",
    "DefineStateType": "Type Name",
    "DefineVariableType": "Type Name Color",
    "DefineLinkType": "Type StartContainerType EndContainerType Name",
    "DefineEntityValue": "Type Name Color",
    "CreateContainer": "Time Type Container Name",
    "PushState": "Time Type Container Value Size",
    "PopState": "Time Type Container",
    "SetVariable": "Time Type Container Value",
    "StartLink": "Time Type Container Value StartContainer Key",
    "EndLink": "Time Type Container Value EndContainer Key",
}
HEADER = "".join(
    f"%EventDef Paje{kind} {number}\n"
    + "".join(f"% {field} {'date' if field == 'Time' else 'string'}\n" for field in fields.split())
    + "%EndEventDef\n"
    for number, (kind, fields) in enumerate(RECORDS.items())
)
TYPES = HEADER + (
    '0 0 node\n0 node thread\n1 thread STATE\n2 node load "0 .5 0"\n3 0 thread thread message\n'
    '4 STATE work "0 0 .8"\n4 STATE MPI_Send ".8 0 0"\n'
)
ODD = "<img/src=x>"
T2 = f"{ODD} › t2"
# Ten seconds. From 6 to 8, t0 has far more states than pixels; at 9 it has one of a microsecond.
RUN = TYPES + (
    f"5 0 node 0 n0\n5 0 node 0 {ODD}\n5 0 thread n0 t0\n5 0 thread n0 t1\n5 0 thread {ODD} t2\n"
    "6 0 STATE t0 work 0\n6 0 STATE t1 MPI_Send 0\n6 0 STATE t2 work 0\n8 0 load n0 1\n"
    "9 1 message 0 m t0 k\n10 3 message 0 m t2 k\n"
    "6 4 STATE t0 MPI_Send 800\n7 5 STATE t0\n8 5 load n0 4\n7 6 STATE t0\n"
    + "".join(
        f"6 {6 + i / 5000:.4f} STATE t0 work 0\n7 {6.0001 + i / 5000:.4f} STATE t0\n"
        for i in range(10000)
    )
    + "6 9 STATE t0 MPI_Send 1\n7 9.000001 STATE t0\n7 10 STATE t1\n7 10 STATE t2\n"
)
RED, BLUE, WHITE = [204, 0, 0], [0, 0, 204], [255, 255, 255]
NAMES = ".names .name"
SHIFT = 8

PLACE = """
const [name, share, down, panel] = arguments;
const section = document.querySelectorAll(".panel")[panel];
const row = [...section?.querySelectorAll(".name") ?? []].find((e) => e.textContent === name);
const canvas = section?.querySelector("canvas");
if (!row || !canvas) return null;
const box = canvas.getBoundingClientRect();
const [x, y] = [share * box.width, row.closest("li").getBoundingClientRect().top - box.top + down];
const pixel = canvas.getContext("2d").getImageData(x, y, 1, 1).data;
return {x: box.left + x, y: box.top + y, colour: [...pixel].slice(0, 3)};
"""
COLOURS_OF_PNG = """
const [data, done] = arguments;
const image = new Image();
image.src = `data:image/png;base64,${data}`;
image.decode().then(() => {
    const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
    context.drawImage(image, 0, 0);
    const pixels = (box) => new Uint32Array(context.getImageData(...box).data.buffer);
    const colours = (...box) => [...new Set(pixels(box))];
    done([colours(0, 80, 400, 200).length, colours(0, image.height - 60, image.width, 60)]);
});
"""


def place(console, row, share, down=5, panel=0):
    """The point `down` pixels into a container's rows, and `share` of the way across."""
    return until(lambda: console.js(PLACE, row, share, down, panel), f"the row {row}")


def shows(console, colour, *where, **more):
    until(lambda: place(console, *where, **more)["colour"] == colour, f"{colour} at {where}")


def mouse(console, kind, point, **more):
    console.devtools("Input.dispatchMouseEvent", type=kind, x=point["x"], y=point["y"], **more)


def drag(console, start, end, modifiers=0):
    held = {"button": "left", "clickCount": 1, "modifiers": modifiers}
    mouse(console, "mousePressed", start, **held)
    mouse(console, "mouseMoved", end, buttons=1, **held)
    mouse(console, "mouseReleased", end, **held)


def await_times(console, start, end):
    def there():
        query = parse_qs(urlsplit(console.view()).query)
        times = [float(query.get(name, ["nan"])[0]) for name in ("from", "to")]
        return times == pytest.approx([start, end], abs=(end - start) / 100)

    until(there, f"the address to say {start} to {end}")


def test_a_trace_is_drawn_explored_filtered_and_exported(cox, console):
    path = cox.write("run.paje", RUN)
    cox("server", "stop")
    action = "[action tell]\non = STATE\nlabel = Tell\nconfirm = About {value}?\n"
    (cox.home / "cox.ini").write_text(action + "command = echo {container} {field.Size}\n")
    console.base = cox("web", "--print").stdout.partition("#")[0]
    console.driver.get(cox("trace", "view", "--print", path).stdout.strip())
    console.lists(NAMES, [T2, "n0", "t0", "t1"])
    assert "token" not in console.driver.current_url
    shows(console, BLUE, "t0", 0.45)
    shows(console, RED, "t0", 0.48, 23)
    shows(console, BLUE, "t0", 0.7, 16)  # half of each pixel's time, so half of its height
    shows(console, WHITE, "t0", 0.7, 5)

    inner = place(console, "t0", 0.45, 28)
    mouse(console, "mouseMoved", inner)
    console.sees("Lasts\n1 s\nSize\n800", "[role=tooltip]")
    drag(console, inner, inner)
    console.click("Tell")
    console.sees("About MPI_Send?", "dialog")
    console.click("Run")
    console.sees("t0 800", "dialog")
    console.click("Close")
    on_arrow = {
        k: (place(console, "t0", 0.1, 11)[k] + place(console, T2, 0.3, 11)[k]) / 2 for k in "xy"
    }
    mouse(console, "mouseMoved", on_arrow)
    console.sees(f"To\n{T2}\nStart\n1.00 s\nLasts\n2 s", "[role=tooltip]")

    drag(console, place(console, "t0", 0), place(console, "t1", 0.4), SHIFT)
    console.sees("2 containers", ".statistics")
    until(lambda: console.texts(".figures td:nth-child(2)")[:2] == ["50%", "50%"], "the shares")
    console.click("Clear the selection")

    console.click("MPI_Send")
    shows(console, WHITE, "t1", 0.9)
    console.click("Remove 1 value hidden")
    console.click("Fold n0")
    console.lists(NAMES, [T2, "n0"])
    shows(console, BLUE, "n0", 0.35, 16)
    shows(console, RED, "n0", 0.35, 5)
    console.click("Unfold n0")

    middle = place(console, "t1", 0.5)
    mouse(console, "mouseWheel", middle, deltaX=0, deltaY=-200)
    await_times(console, 1.967, 8.033)
    drag(console, middle, place(console, "t1", 0.4))
    await_times(console, 2.574, 8.639)
    for kind, shares in (("Start", (0.4, 0.6)), ("Move", (0.4, 0.8)), ("End", ())):
        fingers = [{k: place(console, "t1", share)[k] for k in "xy"} for share in shares]
        console.devtools("Input.dispatchTouchEvent", type=f"touch{kind}", touchPoints=fingers)
    await_times(console, 3.787, 6.82)
    console.press("d")
    await_times(console, 4.292, 7.325)

    view = f"timeline?source={quote(str(path))}"
    console.go(f"{view}&from=8.999999&to=9.000002")
    for share, colour in ((0.32, WHITE), (0.35, RED), (0.65, RED), (0.68, WHITE)):
        shows(console, colour, "t0", share, 3)

    console.go(view)
    console.fill("Add a filter", "sum nothing by node\n")
    console.sees("nothing", ".filter-bar [role=alert]")
    console.fill("Add a filter", "select container n0\n")
    console.lists(NAMES, ["n0", "t0", "t1"])
    console.click("Count those in MPI")
    console.sees("in.mpi", ".names")
    console.driver.back()
    console.lists(".filter-bar .tag", ["select container n0"])
    shows(console, RED, "t1", 0.9)

    console.click("Export")
    png = console.download("Save").read_bytes()
    script = console.driver.execute_async_script
    in_names, in_legend = script(COLOURS_OF_PNG, base64.b64encode(png).decode())
    assert in_names > 20
    assert {0xFF0000CC, 0xFFCC0000} <= set(in_legend)
    console.click("Export")
    console.click("CSV")
    rows = console.download("Save").read_text()
    assert "MPI_Send" in rows
    assert "t2" not in rows


def test_runs_share_a_zoom_and_only_rows_in_view_are_fetched(cox, console):
    many = TYPES + "5 0 node 0 n\n"
    many += "".join(f"5 0 thread n r{i}\n6 0 STATE r{i} work 0\n" for i in range(2000))
    many = cox.write("many.paje", many + "6 5 STATE r1999 MPI_Send 0\n7 10 STATE r0\n")
    bad = cox.write("bad.paje", TYPES + "7 1 STATE nobody\n")
    console.open(f"timeline?source={quote(str(bad))}")
    console.sees(f"bad.paje:{TYPES.count(chr(10)) + 1}", ".panel [role=alert]")
    console.click("Open")
    console.click("Beside those in view")
    console.fill("Job or file", f"{many}\n")
    shows(console, BLUE, "r1", 0.9)
    console.click("Open")
    console.pick("Upload a trace", cox.write("run.paje", RUN))
    place(console, "t0", 0, panel=1)
    console.js("document.querySelector('.panel-scroller').scrollTop = 1e9")
    shows(console, RED, "r1999", 0.9, 23)
    assert len(console.texts(NAMES)) < 40
    windows = [parse_qs(urlsplit(url).query) for url in console.requests() if "/window" in url]
    ranges = [
        part.split("-")
        for query in windows
        for part in ",".join(query.get("rows", ["0"])).split(",")
    ]
    assert max(int(ends[-1]) - int(ends[0]) for ends in ranges) < 80

    console.select("Panels", "Side by side")
    console.click("Zoom in")
    await_times(console, 2.5, 7.5)
    shows(console, RED, "t0", 0.48, 23, panel=1)
    console.fill("Find a row", "r1999")
    console.lists(NAMES, ["r1999"])
    console.sees("No row matches")
    shows(console, WHITE, "r1999", 0.48, 23)
    shows(console, RED, "r1999", 0.52, 23)


def test_a_traced_job_is_followed_above_its_hosts_load(cox, console):
    host = until(cox.host)["name"]
    cox("hosts", "label", host, "switch=s1")
    console.open("hosts?by=switch")
    cox.api("PATCH", "/monitor", {"interval": 0.5})
    console.sees("/s out", ".traffic")
    console.click("Timeline of switch=s1")
    console.sees("only switch s1", ".filter-bar")
    console.click("Collect")
    console.fill("Seconds between samples", "0.2")
    console.click("Save")
    until(lambda: cox.api("GET", "/monitor")[1]["settings"]["interval"] == 0.2, "the new interval")

    console.go("submit")
    console.fill("Command line", f"{BUILD}/examples/heat 32 100000 500")
    console.fill("Working directory", str(cox.dir))
    console.fill("Ranks", "2")
    console.click("More options")
    console.click("Oversubscribe")
    console.click("Trace")
    console.click("Submit")
    console.click("Ranks")
    until(lambda: len([t for t in console.texts(".activity td") if t.endswith("%")]) == 2, "ranks")
    console.click("Open the timeline")
    console.lists(".panel h2", ["heat (1)", "Load of its hosts"])
    console.sees("MPI_", ".keys")
    console.sees("cpu.busy", ".names")
    before = console.texts(".overview-span")
    until(lambda: console.texts(".overview-span") != before, "the timeline to grow")

    console.click("rank 1 › thread 1.0")
    console.click("Cancel this job")
    console.click("Run")
    cox.await_state(1, "cancelled")
    console.go(f"timeline?only=host:{host}")
    console.sees("heat", ".keys")
