"""The notebooks' page. Its notebook waits for a card throughout, so that no JupyterLab has to start."""

import json

import pytest
from playwright.sync_api import expect

from tests.dashboard.browser import link_of
from tests.harness import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def colleague(site):
    """The environment of a member who owns nothing."""
    token = site.client.create_token("colleague", "member")
    yield {"STOKER_URL": site.address["url"], "STOKER_TOKEN": token}
    site.client.revoke_token("colleague")
    for workload in reversed(site.client.workloads("notebooks")):
        site.client.remove(workload.name, purge=True)


def test_only_its_owner_opens_starts_and_stops_a_notebook(site, colleague, tab):
    page = tab.go("notebooks")
    expect(page.get_by_text("No notebooks")).to_be_visible()
    workloads = {"jobs": {"hog": {"run": "sleep 600", "gpu": 2}}, "notebooks": {"scratch": {"gpu": 1}}}
    site.write(json.dumps({"project": "notebooks", **workloads}))
    site.run("apply")
    hog = site.client.submit("hog")
    wait_for(lambda: site.client.run(hog.id).state == "running")
    card = tab.region("scratch")
    expect(card).to_contain_text("sleeping")

    with tab.context.expect_page() as opening:
        card.get_by_role("button", name="Open").click()
    opened, token = opening.value, site.client.open_notebook("scratch").token
    opened.wait_for_load_state()
    assert opened.url.startswith(site.client.workload("scratch").url)
    assert opened.evaluate("[opener, document.referrer]") == [None, ""]
    expect(opened.locator("body")).to_contain_text("waiting for")
    opened.close()
    expect(card).to_contain_text(f"held by {hog.label}")
    assert token not in page.content()

    card.get_by_role("button", name="Stop").click()
    page.get_by_role("dialog").get_by_role("button", name="Stop").click()
    expect(card.locator(".badge")).to_have_text("stopped")
    card.get_by_role("button", name="Start").click()
    expect(card.locator(".badge")).to_have_text("starting")

    page.set_viewport_size({"width": 360, "height": 740})
    for link, who in ((link_of(site, env=colleague), "colleague"), (link_of(site, "--read-only"), "read-only")):
        tab.sign_in(link)
        expect(page.get_by_role("banner")).to_contain_text(who)
        tab.go("notebooks")
        expect(card).to_contain_text(f"held by {hog.label}")
        assert card.get_by_role("button").count() == 0
        assert token not in page.content()
    assert not tab.is_wider_than_its_window()
