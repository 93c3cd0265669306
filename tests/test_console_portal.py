"""The console as a portal: getting in, what each caller is offered, sharing and notices."""

import re
from urllib.parse import quote, urlsplit

import pytest
from selenium.webdriver.common.keys import Keys

from harness import BUILD, until
from nginx import Nginx
from portal import PASSWORD, Portal

pytest_plugins = ["browser"]
pytestmark = pytest.mark.browser

SECTIONS = ".top nav a"
TABS = ".tabs a"
NAMES = ".jobs .row-link"


@pytest.fixture
def portal(cox):
    served = Portal(cox)
    cox("pool", "set", "local", "--cpus", 8)
    return served


@pytest.fixture
def secure(cox, portal, request):
    """The console over HTTPS, in a window that is small since painting is most of the cost."""
    link = cox("server", "start", "--listen", "127.0.0.1:0").stdout
    console = request.getfixturevalue("console")
    console.base = link.partition("#token=")[0]
    console.devtools("Storage.clearDataForOrigin", origin=console.base, storageTypes="all")
    assert console.base.startswith("https://")
    console.resize(720, 600)
    return console


@pytest.fixture
def proxied(cox, portal, request):
    """The console under a path prefix."""
    console = request.getfixturevalue("console")
    console.resize(720, 600)
    console.base = Nginx(cox).serve(urlsplit(console.base).port).url
    return console


def handed(console, name):
    """The secret that a dialog shows, which is then closed."""
    value = console.control(name).get_property("value")
    console.click("Close")
    return value


def join(console, invitation):
    console.driver.get(invitation)
    console.fill("New password", PASSWORD)
    assert "invite=" not in console.driver.current_url
    console.fill("New password again", PASSWORD + Keys.ENTER)
    console.sees("No jobs yet")


def sign_out(console):
    console.go("account")
    console.click("Sign out")
    console.sees("Sign in to Coxswain")


def test_a_member_is_invited_runs_jacobi_and_shares_it_unseen_by_another(cox, portal, secure):
    console = secure
    cox("app", "add", "--demos")
    console.open()
    console.lists(SECTIONS, ["Jobs", "Hosts", "Queues", "Timeline", "Usage"])
    assert not console.offers("Account")
    console.click("Shortcuts and version")
    console.click("Invite people")
    console.click("Invite")
    console.fill("Name", "member" + Keys.ENTER)
    invitation = handed(console, "The invitation")
    assert invitation.startswith(f"{console.base}#invite=")
    console.sees("invited", ".users")
    sign_out(console)

    join(console, invitation)
    sign_out(console)
    console.sign_in("member", PASSWORD)
    console.lists(SECTIONS, ["Jobs", "Catalogue", "Machines", "Usage"])
    console.click("Open the catalogue")
    console.find("a[href='#/catalogue/jacobi']").click()
    console.fill("Cells along a side", "3")
    console.fill("Ranks", "64" + Keys.ENTER)
    console.sees("16", ".field:has([aria-invalid]) [role=alert]")
    fields = [console.control(name) for name in ("Cells along a side", "Ranks")]
    filled = [(each.get_property("value"), each.get_attribute("aria-invalid")) for each in fields]
    assert filled == [("3", None), ("64", "true")]
    assert cox.json("jobs", "--all") == []
    console.fill("Ranks", "1" + Keys.ENTER)

    console.fill("heat", "42" + Keys.ENTER)
    console.sees("Applied at step", "[aria-label='Parameter heat']")
    console.click("Pause")
    console.lists(".run-bar .badge", ["paused"])
    steers = portal.owner("GET", "/jobs/1/journal")
    assert (steers[0]["set"], steers[0]["who"]) == ({"heat": 42}, "member")
    console.click("Share")
    console.click("Make a link")
    link = handed(console, "The link")
    console.click("Machines")
    console.click("Attach to job 1")
    console.control("Resume")
    sign_out(console)

    secret = link.partition("#link=")[2]
    with console.new_tab():
        console.visit(link)
        console.sees("42", "[aria-label=Parameters]")
        console.find("[aria-label='Colour scale']")
        assert not console.offers("heat", "Refine", "Resume", "Cancel", "Share", "Files", "Jobs")
        assert secret not in console.driver.current_url
        portal.stranger.holding(secret)("POST", "/jobs/1/steer", {"set": {"heat": 1}}, status=403)
    assert len(portal.owner("GET", "/jobs/1/journal")) == len(steers)

    portal.invite("other")
    console.sign_in("other", PASSWORD)
    console.sees("No jobs yet")
    console.click("Machines")
    console.sees("Others’ work takes 1 CPU", ".machine")
    assert not re.search("jacobi|member|attach", console.texts("main")[0], re.IGNORECASE)
    console.click("Usage")
    assert not re.search("jacobi|member", console.find(".usage").text, re.IGNORECASE)
    assert console.refusals() == []
    said = []
    for job in (1, 2):
        console.go(f"jobs/{job}")
        console.sees(str(job), "main [role=alert]")
        said.append(console.texts("main")[0].replace(str(job), "N"))
    assert said[0] == said[1]
    secrets = (secret, invitation.partition("=")[2], console.token, quote(PASSWORD))
    assert not [url for url in console.requests() if any(each in url for each in secrets)]


VIEWS = {
    "Panel": ".run-bar",
    "Overview": ".facts",
    "Log": ".log",
    "Files": ".files .table",
    "Plot": ".empty .chips a",
    "Ranks": "[aria-label=Ranks]",
    "Events": "[aria-label=Events]",
    "Timeline": ".panel canvas",
}
BUTTONS = ("Archive", "Cancel", "Signal", "Share", "gain", "Mark", "Step", "Upload", "Collect")
OFFERS = {
    "view": (["Panel", "Overview", "Log", "Ranks", "Events", "Timeline"], set()),
    "files": (["Overview", "Files", "Plot"], {"Archive"}),
    "steer": (["Panel", "Overview"], {"gain", "Mark", "Step"}),
    "control": (["Overview"], {"Cancel", "Signal"}),
}


def test_each_right_offers_its_part_and_a_link_ends_beside_a_login(cox, portal, proxied):
    console = proxied
    cox.write("out.dat", "1 2\n")
    job = cox.submit("--paused", "-J", "beads", BUILD / "tests/steered_panel")
    until(lambda: cox.show(job)["live"], "the program to join")
    shares = f"/jobs/{job}/shares"
    console.visit(f"{console.base}#token={portal.invite().token}")

    with console.new_tab():
        for right, (tabs, buttons) in OFFERS.items():
            link = portal.owner("POST", shares, {"rights": [right]})
            console.visit(f"{console.base}#link={link['secret']}")
            console.lists(TABS, tabs)
            offered = set()
            for tab in tabs:
                console.click(tab)
                console.find(VIEWS[tab])
                offered |= console.offers(*BUTTONS, "Capture stacks", "Compare")
                if (right, tab) == ("steer", "Panel"):
                    console.fill("gain", "2" + Keys.ENTER)
                    console.click("Step")
                    console.sees("Applied at step", "[aria-label='Parameter gain']")
            assert (offered, console.refusals()) == (buttons, []), right
        console.driver.refresh()
        console.go("hosts")
        console.lists("h1", ["beads"])
        portal.owner("DELETE", f"{shares}?id={link['id']}")
        console.sees("This link no longer works")
        console.click("Go to your jobs")
        console.sees("No jobs yet")

    # A user's page follows what they are granted.
    portal.owner("POST", shares, {"user": "member", "rights": ["files", "control"]})
    console.click("beads")
    console.lists(TABS, ["Overview", "Files", "Plot"])
    console.sees("your rights: files and control")
    portal.owner("DELETE", f"{shares}?user=member")
    console.find("main [role=alert]")
    assert not console.offers("Cancel")


def test_a_login_is_throttled_ends_and_returns_to_its_view(portal, proxied):
    console = proxied
    invitation = portal.owner("POST", "/users", {"name": "member", "max_cpus": 3})["invitation"]
    console.driver.get(f"{console.base}#invite={invitation}")
    console.fill("New password", "short")
    console.fill("New password again", "other" + Keys.ENTER)
    console.sees("differ", ".field [role=alert]")
    console.fill("New password again", "short" + Keys.ENTER)
    console.sees("8", ".field [role=alert]")
    join(console, f"{console.base}#invite={invitation}")
    console.driver.get(f"{console.base}#invite={invitation}")
    console.sees("no longer good")
    console.click("Go to your jobs")

    console.click("Account")
    console.sees("0 of 3", "[aria-label='CPUs at once']")
    console.sees("Chrome on Linux", "[aria-label=Logins]")
    console.click("Change password")
    for name in ("New password", "New password again"):
        console.fill(name, "another horse")
    console.fill("Current password", "forgotten" + Keys.ENTER)
    console.sees("wrong", "dialog [role=alert]")
    console.fill("Current password", PASSWORD + Keys.ENTER)
    console.sees("Saved your password")
    console.click("New token")
    console.fill("Name", "script" + Keys.ENTER)
    script = portal.stranger.holding(handed(console, "The token"))
    assert script("GET", "/me")["name"] == "member"
    console.click("Revoke script")
    until(lambda: script.api("GET", "/me")[0] == 401, "the token to end")

    console.go("machines?search=local")
    portal.owner("DELETE", "/tokens/all?user=member")
    console.sees("Your login has expired")
    kinds = console.js("return [...document.forms[0].elements].map((e) => e.autocomplete)")
    assert kinds[:2] == ["username", "current-password"]
    console.sign_in("member", "another horse")
    console.find(".machine")
    assert console.view() == "machines?search=local"
    sign_out(console)
    until(lambda: portal.owner("GET", "/tokens?user=member") == [], "the login to end")

    def throttled():
        wrong = {"name": "member", "password": "guess"}
        if portal.stranger.api("POST", "/login", wrong)[0] != 429:
            return False
        console.sign_in("member", "guess")
        return "Too many" in console.find("[role=alert]").text

    until(throttled, "the page to tell of the throttle")
    console.sees("second", "[role=alert]")


def test_the_owner_manages_users_and_a_developer_only_looks_at_hosts(cox, portal, proxied):
    console = proxied
    portal.user("student1")
    job = cox.submit("--hold", "true")
    console.open(f"jobs/{job}")
    console.click("Share")
    console.click("With a user")
    console.fill("User", "nobody-here" + Keys.ENTER)
    console.sees("nobody-here", "dialog [role=alert]")
    console.click("Steer")
    console.fill("User", "student1" + Keys.ENTER)
    console.sees("View and steer · no expiry", ".shares")
    console.click("Revoke student1")
    console.lists(".shares", [])
    console.click("Close")

    console.go("account/users")
    console.click("Role and quotas of student1")
    console.click("Developer")
    console.sees("A developer is trusted as you are", "dialog")
    console.fill("Disk", "2G" + Keys.ENTER)
    console.sees("of 2 GiB", ".users")
    assert portal.owner("GET", "/users")[1]["role"] == "developer"
    console.click("Reset the password of student1")
    console.click("Reset")
    invitation = handed(console, "The invitation")
    portal.user("other")
    console.driver.refresh()
    console.click("Remove other")
    console.click("Remove")
    console.lists(".users td:first-child a", [portal.owner("GET", "/me")["name"], "student1"])
    console.click("Audit log")
    console.fill("Job", f"{job}{Keys.ENTER}")
    until(lambda: len(console.texts("tbody tr")) == 2, "the grant and its revocation")
    assert console.download("CSV").read_text().count("student1") == 2

    console.refusals()
    console.driver.get(invitation)
    console.fill("New password", PASSWORD)
    console.fill("New password again", PASSWORD + Keys.ENTER)
    console.sees(portal.owner("GET", "/me")["name"], ".submitter")
    for view, landmark in {"queues": ".queues", "timeline": ".names li", "hosts": ".host"}.items():
        console.go(view)
        console.find(landmark)
        assert not console.offers("Collect", "Add a pool", "Set slots", "Check"), view
    assert not console.texts(".host button")
    console.go("account/notices")
    console.lists(TABS, ["Account", "Notices"])
    console.click("Add a notice")
    console.fill("Send it to", f"tee {cox.dir}/notice{Keys.ENTER}")
    console.find(".entries button[aria-label^=Test]").click()
    assert cox.await_file("notice")
    assert console.refusals() == []


SPY = """
Notification = class extends Notification {
    constructor(title, options) { super(title, options); localStorage.notified = title; }
};
"""


def test_an_end_is_told_in_the_page_and_from_a_hidden_tab(cox, portal, secure):
    console = secure
    portal.user()
    jobs = [cox.submit("--hold", "-J", name, name) for name in ("false", "true")]
    console.open("account/notices")
    cox("release", jobs[0])
    console.sees("Job 1 (false) failed", ".toast")
    console.click("Dismiss")

    origin = console.js("return location.origin")
    console.devtools("Browser.grantPermissions", origin=origin, permissions=["notifications"])
    console.js(SPY)
    console.click("On the desktop too")
    until(lambda: console.control("On the desktop too").is_selected(), "the choice to be taken")
    with console.new_tab():
        console.driver.get(f"{console.base}icon.svg")
        cox("release", jobs[1])
        assert until(lambda: console.js("return localStorage.notified")) == "Job 2 (true) is done"


def test_nothing_of_a_job_runs_as_script(cox, portal, secure):
    console = secure
    code = "localStorage.ran=1"
    markup = f"\"'><img id=evil src=x onerror={code}>"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" onload="{code}" width="7" height="7">'
    files = {
        "a.html": f"<!doctype html><script>{code}</script>{markup}",
        "a.svg": f"{svg}<script>{code}</script></svg>",
        "a.png": f"{svg}</svg>",
        f"{markup}.txt": markup,
    }
    for name, content in files.items():
        cox.write(name, content)
    script = 'echo "$0"; cox status "$0"; sleep 600'
    job = cox.submit("-J", markup, "sh", "-c", script, markup)
    cox.await_state(job, "running")
    portal.user()
    portal.owner("POST", f"/jobs/{job}/shares", {"label": markup})
    portal.owner("POST", "/tokens", {"name": "script"})
    portal.owner("PUT", f"/jobs/{job}/file?path={quote(markup)}", b"x")

    console.resize(360, 720)
    console.open()
    for view, landmark in {
        "jobs": NAMES,
        "machines": ".machine li",
        "account/audit": "td.grow",
        f"jobs/{job}/files": "td.name",
        f"jobs/{job}/files?file=a.html": ".file-text",
        f"jobs/{job}/log": ".log",
    }.items():
        console.go(view)
        console.sees("<img id=evil", landmark)
        assert not console.texts("#evil"), view
        assert console.js("return document.documentElement.scrollWidth") <= 360, view
    console.click("Share")
    console.sees(markup, ".shares")
    console.click("Close")

    # As "Open image in new tab" would, and as would one who is sent a download's address.
    console.go(f"jobs/{job}/files?file=a.svg")
    assert console.find(".picture img").get_property("src").startswith("data:")
    paths = [f"/jobs/{job}/file?path={quote(name)}" for name in files] + [f"/jobs/{job}/logs?"]
    for count, path in enumerate(paths, 1):
        ticket = portal.owner("POST", "/tickets", {"path": path})["ticket"]
        console.driver.get(f"{console.base}api/v1{path}&ticket={ticket}")
        until(lambda n=count: len(list(console.downloads.glob("[!.]*"))) >= n, "a download")
    assert console.view() == f"jobs/{job}/files?file=a.svg"
    assert console.js("return localStorage.ran") is None
