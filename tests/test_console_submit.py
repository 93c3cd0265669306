"""The console's form for a new job."""

import pytest

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser


@pytest.fixture
def form(cox, console):
    console.open("submit")
    console.fill("Working directory", str(cox.dir))
    return console


def test_a_command_runs_with_its_words_and_resources(cox, form):
    cox("pool", "set", "local", "--cpus", "4")
    form.fill("Command line", """printf '[%s]' "two words" '$HOME;' a\\ b""")
    for name, value in {"Name": "words", "CPUs for each rank": "3", "Memory": "300M"}.items():
        form.fill(name, value)
    form.fill("Time limit", "2h")
    form.fill("Retries", "2")
    form.click("Submit")
    form.lists(".log > div", ["[two words][$HOME;][a b]"])
    job = cox.show("words")
    assert (job["workdir"], job["time_limit"], job["retries"]) == (str(cox.dir), 7200, 2)
    assert (job["resources"]["cpus"], job["resources"]["mem_bytes"]) == (3, 300 << 20)


def test_refusals_keep_the_form(cox, form):
    form.fill("Command line", "echo hi > out")
    form.click("Submit")
    form.sees("'>' needs a shell", "[role=alert]")
    form.fill("Command line", "echo hi")
    form.fill("Ranks", "99999")
    form.click("Submit")
    form.sees("99999", "[role=alert]")
    assert form.control("Command line").get_attribute("value") == "echo hi"
    form.fill("Ranks", "1")
    form.click("Check only")
    form.sees("would be accepted")
    assert cox.json("jobs", "--all") == []


def test_a_script_runs_and_its_ignored_directives_are_shown(form):
    form.click("Script")
    form.fill(
        "Script text", "#!/bin/sh\n#SBATCH -J named\n#SBATCH --mail-type=END\necho a | tr a b"
    )
    form.click("Submit")
    form.sees("mail-type", ".submit-bar .notice")
    assert "tr a b" in form.control("Script text").get_attribute("value")
    form.click("Open job 1")
    form.lists("h1", ["named"])
    form.lists(".log > div", ["b"])


def test_an_array_can_start_held(cox, form):
    form.fill("Command line", "true")
    form.click("Array")
    form.fill("Indices", "1-7")
    form.click("More options")
    form.click("Hold")
    form.click("Submit")
    form.sees("7 held")
    assert cox.show(1)["tasks"]["held"] == 7


def test_an_uploaded_sweep_keeps_its_bytes(cox, form, tmp_path):
    sweep = tmp_path / "points.csv"
    sweep.write_bytes(b"\xef\xbb\xbfname;mach\r\ncaf\xe9;0.80\r\nplain;007\r\n")
    form.fill("Command line", "touch {name}-{mach}")
    form.click("CSV sweep")
    form.click("Submit")
    form.sees("Choose the file", "[role=alert]")
    form.pick("Choose a file", sweep)
    form.sees("points.csv")
    form.click("Submit")
    form.sees("not UTF-8")
    form.click("Open job 1")
    form.sees("2 of 2 tasks ended")
    assert {path.name for path in cox.dir.iterdir()} == {"caf\udce9-0.80", "plain-007"}
