"""One browser and one server for all of these tests. So each test uses names of its own, and leaves no card held."""

import os
from contextlib import closing

import pytest

from tests.server.stack import Stack


@pytest.fixture(scope="package")  # not the session: while Playwright runs, no other test can start an event loop
def browser():
    from tests.dashboard.browser import CHROMIUM, chromium

    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("the dashboard's tests need Chromium")
    with chromium() as started:
        yield started


@pytest.fixture(scope="package")
def _shared_server(tmp_path_factory):
    with closing(Stack(tmp_path_factory.mktemp("dashboard"))) as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("STOKER_HOME", str(stack.home))
            stack.start("--simulate-gpus", "2xL4")
        yield stack


@pytest.fixture
def site(_shared_server, monkeypatch):
    """The shared `Stack`, which has two simulated L4s."""
    monkeypatch.setenv("STOKER_HOME", str(_shared_server.home))
    monkeypatch.chdir(_shared_server.project)
    return _shared_server


@pytest.fixture
def new_tab(browser):
    """Opens a tab that shares nothing with the others. Any console error, or request elsewhere, fails the test."""
    from tests.dashboard.browser import Tab

    tabs = []

    def open_one(url, **options):
        tabs.append(Tab(browser, url, **options))
        return tabs[-1]

    yield open_one
    for each in tabs:
        each.context.close()
    assert [fault for each in tabs for fault in each.faults()] == []


@pytest.fixture
def tab(site, new_tab):
    """Signed in to `site` as its admin."""
    from tests.dashboard.browser import link_of

    return new_tab(site.address["url"]).sign_in(link_of(site))
