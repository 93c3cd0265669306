"""The console's file browser and plots."""

import base64
import os
import random
import tarfile

import pytest

from harness import until

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser

NAMES = "td.name"
DRAWN = ".series[aria-pressed=true]"
GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs=")


@pytest.fixture
def files(cox, console):
    """The console, on the files of a running job."""
    cox.await_state(cox.submit("sleep", "600"), "running")
    console.open("jobs/1/files")
    console.sees("This directory is empty")
    return console


def test_browse_view_and_download(cox, files):
    data = random.Random(1).randbytes(3 << 20)
    cox.write("out/step10.bin", data)
    cox.write("out/step9.txt", "first\n" + "filler\n" * 100_000 + "final\n")
    files.click("Refresh")
    with tarfile.open(files.download("Download out")) as tar:
        assert "out/step9.txt" in tar.getnames()
    files.click("out")
    files.lists(NAMES, ["step9.txt", "step10.bin"])
    files.click("Size")
    files.lists(NAMES, ["step10.bin", "step9.txt"])
    saved = files.download("Download step10.bin")
    assert (saved.name, saved.read_bytes()) == ("step10.bin", data)

    (cox.dir / "latest").symlink_to("out")
    files.go("jobs/1/files?file=latest")
    files.click("step10.bin")
    files.sees("This file is not text")
    files.click("latest")
    files.click("step9.txt")
    files.sees("first", ".file-text")
    files.click("Last 256 KiB")
    files.driver.refresh()
    files.sees("final", ".file-text")


def test_images_are_shown_and_html_is_text(cox, files):
    script = "<script>document.title = 'ran'</script>"
    cox.write("a.gif", GIF)
    cox.write(
        "a.svg", f'<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7">{script}</svg>'
    )
    cox.write("a.png", "half")
    cox.write("a.html", script)
    for name, width in (("a.gif", 1), ("a.svg", 7)):
        files.go(f"jobs/1/files?file={name}")
        image = files.find(f".picture img[alt='{name}']")
        assert until(lambda image=image: image.get_property("naturalWidth")) == width
    files.go("jobs/1/files?file=a.png")
    files.sees("damaged or half written")
    files.go("jobs/1/files?file=a.html")
    files.lists(".file-text", [script])
    assert files.driver.title != "ran"


def test_upload_by_button_and_drop_asks_before_replacing(cox, files, tmp_path):
    one, two = tmp_path / "wing é.cfg", tmp_path / "mesh.bin"
    one.write_text("old")
    two.write_bytes(random.Random(2).randbytes(5 << 20))
    files.pick("Upload", one, two)
    files.sees("Uploaded 2 files")
    files.lists(NAMES, ["mesh.bin", "wing é.cfg"])
    assert (cox.dir / "mesh.bin").read_bytes() == two.read_bytes()

    one.write_text("new")
    box = files.find(".files").rect
    drag = {"items": [], "files": [str(one)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        files.devtools("Input.dispatchDragEvent", type=kind, x=600, y=box["y"] + 80, data=drag)
    files.sees("Replace 1 file?")
    assert (cox.dir / one.name).read_text() == "old"
    files.click("Replace")
    files.sees("Uploaded 1 file")
    assert (cox.dir / one.name).read_text() == "new"


def test_delete_asks_first(cox, files):
    kept = cox.write("out/a.dat", "1")
    files.click("Refresh")
    files.click("Delete out")
    files.sees("and everything in it", "dialog")
    files.click("Cancel")
    assert kept.exists()
    files.click("Delete out")
    files.click("Delete")
    files.sees("This directory is empty")
    assert not os.listdir(cox.dir)


def test_a_name_that_is_not_text_reaches_the_right_file(cox, files):
    cox.write(os.fsdecode(b"caf\xe9 '+&#%41?\n.txt"), "latin")
    cox.write("café '+&#%41?\n.txt", "utf-8")
    shown = "caf\\xe9 '+&#%41?\\n.txt"
    files.click("Refresh")
    assert files.download(f"Download {shown}").read_text() == "latin"
    files.click(shown)
    files.driver.refresh()
    files.lists(".file-text", ["latin"])
    files.click("work")
    files.click(f"Delete {shown}")
    files.click("Delete")
    files.lists(NAMES, ["café '+&#%41?\\n.txt"])


def test_a_missing_file_is_named(files):
    for view in ("files?path=gone", "files?file=gone", "plot?path=gone"):
        files.go("hosts")
        files.lists("h1", ["Hosts"])
        files.go(f"jobs/1/{view}")
        files.sees("not there yet" if "plot" in view else "gone", ".empty h2")


def test_columns_without_names_are_numbered(cox, files):
    cox.write("bare", "1 7\n2 8\n")
    files.click("Plot")
    files.fill("Path of a file", "bare")
    files.click("Plot it")
    files.lists(DRAWN, ["column 2\n8"])


def test_a_plot_grows_with_its_file_and_its_link_holds_the_choices(cox, files):
    log = cox.write("run.log", "solver 2.1\n# step residual lift\n1 0.5 0\n2 0.25 1.5\n3 0.1")
    files.click("Plot")
    files.click("run.log")
    files.lists(DRAWN, ["residual\n0.25", "lift\n1.5"])
    with log.open("a") as growing:
        growing.write("25 2.5\n")
    files.lists(DRAWN, ["residual\n0.125", "lift\n2.5"])
    files.sees("3 rows")

    files.click("Log scale")
    files.sees("leaves out 1 value")
    files.click("lift")
    files.lists(DRAWN, ["residual\n0.125"])
    files.select("Horizontal axis", "lift")
    until(lambda: files.view() == "jobs/1/plot?path=run.log&log=1&y=2&x=3", "the link")
    files.driver.refresh()
    files.lists(".series", ["step", "residual\n0.125"])
    assert files.control("Log scale").is_selected()
    has_curve = """
        const { width, height } = arguments[0];
        const { data } = arguments[0].getContext("2d").getImageData(0, 0, width, height);
        return data.some((red, i) => i % 4 === 0 && data[i + 3] > 200 && data[i + 2] - red > 100);
    """
    until(lambda: files.js(has_curve, files.find(".chart canvas")), "a blue curve")
