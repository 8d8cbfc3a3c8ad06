"""Chromium, and a tab that notes whatever no page may do."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.harness import PATIENCE

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        yield browser
        browser.close()


class Tab:
    """`page` is Playwright's. Chromium reports a breach of the content security policy as a console error."""

    def __init__(self, browser, url, **options):
        self.url = url
        self.context = browser.new_context(
            **{"viewport": {"width": 1280, "height": 800}, "reduced_motion": "reduce"} | options
        )
        self.context.set_default_timeout(PATIENCE * 1000)
        self.page = self.context.new_page()
        self._faults, self._expected = [], []
        self.page.on("console", lambda message: message.type == "error" and self._faults.append(message.text))
        self.page.on("pageerror", lambda error: self._faults.append(error.stack or str(error)))
        self.page.on("request", self._check_origin)

    def _check_origin(self, request):
        if not request.url.removeprefix("blob:").startswith(f"{self.url}/"):
            self._faults.append(f"a request to {request.url}")

    def go(self, path):
        self.page.goto(f"{self.url}/#/{path}")
        return self.page

    def sign_in(self, link):
        self.page.goto(link)
        expect(self.page.get_by_role("navigation")).to_be_visible()
        return self

    def allow(self, pattern):
        """Console errors that the test provokes, such as "status of 404"."""
        self._expected.append(pattern)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def is_wider_than_its_window(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")

    def faults(self):
        return [each for each in self._faults if not any(re.search(pattern, each) for pattern in self._expected)]


def link_of(stack, *options, env=None):
    return re.search(r"http\S+", stack.run("ui", "--link", *options, env=env))[0]
