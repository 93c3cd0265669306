"""Drives the console in Chromium, finding things by the names that a user sees or hears."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from selenium import webdriver
from selenium.common import exceptions
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement

from harness import Cox, until

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

FIND_CONTROL = """
const scope = document.querySelector("dialog[open]") ?? document;
const nameOf = (e) => e.ariaLabel ?? (e.labels?.[0] ?? e).innerText.split("\\n")[0].trim();
return [...scope.querySelectorAll("a, button, input, textarea, select, summary")]
    .find((e) => e.checkVisibility() && nameOf(e) === arguments[0]);
"""

# The page redraws while a test looks at it.
MOVED = (
    exceptions.StaleElementReferenceException,
    exceptions.ElementClickInterceptedException,
    exceptions.ElementNotInteractableException,
)


def start_chromium(home: Path) -> webdriver.Chrome:
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser and driver, "install the packages chromium and chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in [*FLAGS, f"--user-data-dir={home}/profile"]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.accept_insecure_certs = True  # the server's own, on loopback
    options.ignore_local_proxy_environment_variables()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
    service = Service(driver, env=env)
    return webdriver.Chrome(service=service, options=options)


class Console:
    def __init__(self, driver: webdriver.Chrome, cox: Cox) -> None:
        self.driver = driver
        self.link = cox("web", "--print").stdout.strip()
        self.base, self.token = self.link.split("#token=")
        self.downloads = cox.root / "downloads"
        self._requests: list[str] = []
        self._refusals: list[str] = []
        self._referrers: set[str] = set()
        self.forget()
        self.resize(1280, 800)
        self.prefer("light")
        self.devtools("Storage.clearDataForOrigin", origin=self.base, storageTypes="local_storage")
        self.devtools(
            "Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads)
        )

    def devtools(self, command: str, **arguments: object) -> Any:
        return self.driver.execute_cdp_cmd(command, arguments)

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.devtools("Emulation.setDeviceMetricsOverride", **size)

    def prefer(self, scheme: str) -> None:
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.devtools("Emulation.setEmulatedMedia", features=[feature])

    def js(self, script: str, *arguments: object) -> Any:
        return self.driver.execute_script(script, *arguments)

    def open(self, view: str = "") -> None:
        """Sign in with the link, and go to a view such as `jobs/1/log`."""
        self.visit(f"{self.base}#token={self.token}")
        self.go(view)

    def visit(self, link: str) -> None:
        """Open a link with a secret that lets one in."""
        self.driver.get(link)
        self.find('.connection[data-status="live"]')

    def sign_in(self, name: str, password: str) -> None:
        self.fill("Password", password)
        self.fill("Name", name + Keys.ENTER)

    @contextlib.contextmanager
    def new_tab(self) -> Iterator[None]:
        first = self.driver.current_window_handle
        self.driver.switch_to.new_window("tab")
        try:
            yield
        finally:
            self.driver.close()
            self.driver.switch_to.window(first)

    def go(self, view: str) -> None:
        self.driver.get(f"{self.base}#/{view}")

    def view(self) -> str:
        return str(self.driver.current_url.partition("#/")[2])

    def find(self, selector: str) -> WebElement:
        return until(
            lambda: self.js("return document.querySelector(arguments[0])", selector), selector
        )

    def texts(self, selector: str) -> list[str]:
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return list(self.js(script, selector))

    def _expect(self, condition: Any, what: str) -> None:
        try:
            until(condition, what)
        except AssertionError as error:
            raise AssertionError(f"{error}; the page says:\n{self.texts('body')[0]}") from None

    def sees(self, text: str, selector: str = "body") -> None:
        self._expect(
            lambda: any(text in t for t in self.texts(selector)), f"{text!r} in {selector}"
        )

    def lists(self, selector: str, texts: list[str]) -> None:
        self._expect(lambda: self.texts(selector) == texts, f"{selector} to be {texts}")

    def control(self, name: str) -> WebElement:
        self._expect(lambda: self.js(FIND_CONTROL, name), f"a control named {name!r}")
        return until(lambda: self.js(FIND_CONTROL, name))

    def offers(self, *names: str) -> set[str]:
        """Those of these controls that the page has now."""
        return {name for name in names if self.js(FIND_CONTROL, name)}

    def click(self, name: str) -> None:
        def attempt() -> bool:
            try:
                control = self.control(name)
                self.js("arguments[0].scrollIntoView({block: 'center'})", control)
                control.click()
            except MOVED:
                return False
            return True

        until(attempt, f"a click on {name!r}")

    def fill(self, name: str, text: str) -> None:
        self.control(name).send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE, text)

    def select(self, name: str, option: str) -> None:
        self.control(name).find_element("xpath", f"option[.='{option}']").click()

    def pick(self, name: str, *paths: Path) -> None:
        self.control(name).send_keys("\n".join(map(str, paths)))

    def press(self, keys: str) -> None:
        webdriver.ActionChains(self.driver).send_keys(keys).perform()

    def point(
        self, selector: str, x: float, y: float, to: tuple[float, float] | None = None
    ) -> None:
        """Point at a place, given in shares from an element's lower left, or drag from there."""
        element = self.find(selector)
        self.js("arguments[0].scrollIntoView({block: 'center'})", element)
        width, height = element.size["width"], element.size["height"]
        actions = webdriver.ActionChains(self.driver, duration=0)

        def move(x: float, y: float) -> None:
            offset = round((x - 0.5) * width), round((0.5 - y) * height)
            actions.move_to_element_with_offset(element, *offset)

        move(x, y)
        if to:
            actions.click_and_hold()
            move(*to)
            actions.release()
        actions.perform()

    @contextlib.contextmanager
    def own_panel(self) -> Iterator[None]:
        """Look and act inside the frame of a program's own panel."""
        for _ in range(2):
            self.driver.switch_to.frame(self.find("iframe"))
        try:
            yield
        finally:
            self.driver.switch_to.default_content()

    def focused(self) -> WebElement:
        return self.driver.switch_to.active_element

    def download(self, name: str) -> Path:
        """Click a control, and return the file that the browser saves."""
        before = set(self.downloads.glob("*"))
        self.click(name)

        def saved() -> Path | None:
            new = set(self.downloads.glob("*")) - before
            partial = any(p.suffix == ".crdownload" or p.name.startswith(".") for p in new)
            return new.pop() if new and not partial and next(iter(new)).stat().st_size else None

        return until(saved, "the download")

    def requests(self) -> list[str]:
        """Every URL that the page has asked for."""
        for entry in self.driver.get_log("performance"):
            message = json.loads(entry["message"])["message"]
            if message["method"] == "Network.requestWillBeSent":
                request = message["params"]["request"]
                self._requests.append(request["url"])
                self._referrers.add(request["headers"].get("Referer", ""))
            elif message["method"] == "Network.responseReceived":
                response = message["params"]["response"]
                if response["status"] in (401, 403, 404):
                    self._refusals.append(response["url"])
        return self._requests

    def refusals(self) -> list[str]:
        """The URLs that were answered 401, 403 or 404 since this was last asked."""
        self.requests()
        refused, self._refusals = self._refusals, []
        return refused

    def forget(self) -> None:
        """Leave the page, and pass over the errors that a test has caused on purpose."""
        self.driver.get("about:blank")
        self.driver.get_log("browser")
        self.driver.get_log("performance")

    def close(self) -> None:
        """Whatever a test did, no script failed, broke the policy, asked another origin or said
        where it came from."""
        ours = (self.base, f"blob:{self.base.rstrip('/')}", "data:")
        strays = [url for url in self.requests() if not url.startswith(ours)]
        errors = [
            entry["message"]
            for entry in self.driver.get_log("browser")
            if entry["level"] == "SEVERE" and entry["source"] != "network"
        ]
        if self.driver.current_url.startswith(self.base):
            self.js("sessionStorage.clear()")
        self.driver.get("about:blank")
        assert not strays
        assert self._referrers <= {""}
        assert not errors


@pytest.fixture(scope="session")
def chromium(tmp_path_factory: pytest.TempPathFactory) -> Iterator[webdriver.Chrome]:
    driver = start_chromium(tmp_path_factory.mktemp("chromium"))
    yield driver
    driver.quit()


@pytest.fixture
def console(chromium: webdriver.Chrome, cox: Cox) -> Iterator[Console]:
    page = Console(chromium, cox)
    yield page
    page.close()
