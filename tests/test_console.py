"""The console as a whole: its token, list, hosts, keyboard, looks, and life behind a proxy."""

import os
import signal
from urllib.parse import urlsplit

import pytest
from selenium.webdriver.common.keys import Keys

from harness import alive, until
from nginx import Nginx

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser

NAMES = ".jobs .row-link"
MARKUP = "<img src=x onerror=alert(1)><b>"


def test_the_token_leaves_the_address_and_is_remembered(console):
    console.driver.get(console.link)
    console.sees("No jobs yet")
    assert console.token not in console.driver.current_url
    console.driver.refresh()
    console.sees("No jobs yet")
    assert not [url for url in console.requests() if console.token in url]

    console.click("Shortcuts and version")
    console.click("Sign out")
    console.driver.refresh()
    console.sees("Connect to Coxswain")


def test_a_missing_or_wrong_token_is_explained_and_the_view_is_kept(console):
    console.go("hosts")
    console.sees("cox web")
    console.fill("Paste the link", console.base + Keys.ENTER)
    console.sees("holds no token")
    console.fill("Paste the link", console.base + "#token=0123" + Keys.ENTER)
    console.sees("did not accept that token")
    console.fill("Paste the link", console.link + Keys.ENTER)
    console.sees("Pool local")


def test_the_list_is_live_and_does_not_poll(cox, console):
    console.open()
    console.sees("No jobs yet")
    job = cox.submit("--hold", "-J", "first", "sleep", "600")
    console.lists(".jobs .badge", ["held"])
    cox("release", job)
    console.lists(".jobs .badge", ["running"])

    def seconds():
        return int(console.texts(".jobs td:nth-child(5)")[0].split("s")[0].split()[-1])

    def listings_after_a_while():
        start = seconds()
        until(lambda: abs(seconds() - start) >= 2, "the run time to tick")
        return sum("/jobs?" in url for url in console.requests())

    assert listings_after_a_while() == listings_after_a_while()
    cox("cancel", job)
    console.lists(".jobs .badge", ["cancelled"])


def test_search_filter_and_paging_live_in_the_link(cox, console):
    for number in range(1, 53):
        options = {"job_name": f"job-{number}", "hold": number > 1}
        assert cox.api("POST", "/jobs", {"argv": ["true"], "options": options})[1]["id"]
    console.open()
    console.lists(NAMES, [f"job-{number}" for number in range(52, 2, -1)])
    console.click("Older")
    console.lists(NAMES, ["job-2", "job-1"])
    console.fill("Search by name", "job-5")
    console.lists(NAMES, ["job-52", "job-51", "job-50", "job-5"])
    console.select("State", "Done")
    console.sees("No jobs match")
    console.fill("Search by name", "1")
    console.driver.refresh()
    console.lists(NAMES, ["job-1"])
    assert console.view() == "?state=done&name=1"


def test_a_sweep_is_one_row_with_counts_and_time_left(cox, console):
    script = "case $COX_TASK in 1|2) ;; 3) exit 1;; *) sleep 600;; esac"
    cox("pool", "set", "local", "--cpus", "1")
    cox.submit("--array", "1-9", "sh", "-c", script)
    console.open()
    console.sees("2 done, 1 failed, 1 running, 5 queued", ".jobs tbody tr")
    console.sees(" left", ".jobs tbody tr")
    assert len(console.texts(".jobs .bar span")) == 4


def test_hosts_show_their_slots_and_a_pool_can_be_set(cox, console):
    console.open("hosts")
    console.click("Set slots")
    console.fill("CPUs", "many")
    console.click("Save")
    console.sees("whole number", "dialog [role=alert]")
    console.fill("CPUs", "12")
    console.click("Save")
    console.sees("0 of 12", ".host")
    assert cox.json("hosts")[0]["cpus"] == 12

    job = cox.submit("-c", "3", "sleep", "600")
    console.sees("3 of 12", ".host")
    console.click(f"Job {job}")
    console.sees("sleep 600")


def test_the_keyboard_reaches_everything(cox, console):
    for name in ("one", "two"):
        cox.submit("--hold", "-J", name, "true")
    console.open()
    console.lists(NAMES, ["two", "one"])
    console.press("jjkj" + Keys.ENTER)
    console.lists("h1", ["one"])
    console.press("3")
    console.find(".files")

    console.control("Cancel").send_keys(Keys.ENTER)
    console.sees("Cancel job 1?")
    assert console.focused().text == "Keep it"
    console.press(Keys.ESCAPE)
    console.lists("dialog", [])
    assert console.focused().text == "Cancel"

    for key, title in (("h", "Hosts"), ("n", "New job"), ("l", "Jobs")):
        console.press(key)
        console.lists("h1", [title])
    console.press("/tw")
    console.lists(NAMES, ["two"])


def test_the_theme_follows_the_system_until_it_is_switched(console):
    def dark():
        colour = console.js("return getComputedStyle(document.documentElement).backgroundColor")
        return int(colour[4:].split(",")[0]) < 128

    console.open()
    assert not dark()
    console.prefer("dark")
    until(dark, "the dark theme")
    console.click("Switch to light")
    console.driver.refresh()
    console.control("Switch to dark")
    assert not dark()


def test_every_view_fits_a_phone_names_its_controls_and_keeps_markup_as_text(cox, console):
    long = MARKUP + "x" * 80
    cox.write(f"{long}.csv", f'step,"{long}"\n1,2\n2,3\n')
    cox.write("values.csv", f"{MARKUP}\n{long}\n")
    script = 'echo "$0"; cox status "$0"; sleep 600'
    cox.submit("-J", long, "--sweep", "values.csv", "sh", "-c", script, long)
    console.resize(360, 720)
    console.open()
    for view, landmark in {
        "jobs": ".jobs",
        "jobs/1": ".facts",
        "jobs/1/tasks": "td.value",
        "jobs/1.1": ".job-status",
        "jobs/1/log": ".log [data-task]",
        "jobs/1/files": "td.name",
        f"jobs/1/files?file={long}.csv": ".file-text",
        f"jobs/1/plot?path={long}.csv": ".series",
        "jobs/1/events": "td.grow",
        "jobs/1/timeline": ".panel h2",
        f"jobs/{long}x": "[role=alert]",
        "hosts": ".host",
        "timeline": ".names li",
        "submit": ".submit",
    }.items():
        console.go(view)
        console.sees(MARKUP if view.startswith("jobs") else "", landmark)
        assert not console.texts("main img"), view
        assert console.js("return document.documentElement.scrollWidth") <= 360, view
        nodes = console.devtools("Accessibility.getFullAXTree")["nodes"]
        roles = {"button", "link", "textbox", "searchbox", "combobox", "checkbox", "radio"}
        controls = [node for node in nodes if node.get("role", {}).get("value") in roles]
        assert controls and all(node["name"]["value"] for node in controls), view


def test_unknown_pages_and_jobs_say_so(cox, console):
    console.open("nowhere")
    console.sees("There is no such page")
    console.go("jobs/1")
    console.sees("1", "[role=alert]")
    cox.submit("-J", "late", "true")
    console.lists("h1", ["late"])


def test_the_servers_problems_are_a_banner(cox, console):
    cox("server", "stop")
    (cox.home / "cox.ini").write_text("not a setting\n")
    cox("server", "start", "--listen", urlsplit(console.base).netloc)
    (problem,) = cox.json("server", "status")["problems"]
    console.open()
    console.sees(problem[1:], ".banners [role=alert]")


def test_an_open_page_outlives_the_server(cox, console):
    script = "echo before; until [ -e go ]; do sleep 0.05; done; echo after; echo 1 >said"
    job = cox.submit("sh", "-c", script + "; sleep 600")
    console.open(f"jobs/{job}/log")
    console.lists(".log > div", ["before"])

    server = cox.server_pid()
    os.kill(server, signal.SIGKILL)
    until(lambda: not alive(server), "the server to end")
    console.sees("Disconnected")
    cox.write("go", "")
    cox.await_file("said")
    console.lists(".log > div", ["before"])

    cox("server", "start", "--listen", urlsplit(console.base).netloc)
    console.lists(".log > div", ["before", "after"])
    console.lists(".banners .notice", [])
    cox("cancel", job)
    console.lists(".job-title .badge", ["cancelled"])


@pytest.fixture
def proxy(cox, console):
    server = Nginx(cox).serve(urlsplit(console.base).port)
    console.base = server.url
    return server


def test_it_works_under_a_path_prefix(cox, console, proxy, tmp_path):
    console.open("submit")
    console.fill("Working directory", str(cox.dir))
    console.fill("Command line", "echo through" + Keys.ENTER)
    console.lists(".log > div", ["through"])
    console.click("Files")
    (tmp_path / "up.dat").write_text("1 2\n")
    console.pick("Upload", tmp_path / "up.dat")
    assert console.download("Download up.dat").read_text() == "1 2\n"
    assert len(console.requests()) > 5


def test_a_hidden_tab_gives_up_its_streams_and_catches_up(cox, console, proxy):
    script = "echo one; until [ -e go ]; do sleep 0.05; done; echo two; sleep 600"
    job = cox.submit("sh", "-c", script)
    console.open(f"jobs/{job}/log")
    console.lists(".log > div", ["one"])
    until(lambda: proxy.streams() == 2, "the event and log streams")

    first = console.driver.current_window_handle
    console.driver.switch_to.new_window("tab")
    try:
        until(lambda: proxy.streams() == 0, "the streams to close")
        cox.write("go", "")
    finally:
        console.driver.close()
        console.driver.switch_to.window(first)
    console.lists(".log > div", ["one", "two"])
