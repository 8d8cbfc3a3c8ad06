"""The overview and the endpoints' pages, and the routes behind them."""

import json
import shlex
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from stoker.api.calling import MOST_ANSWER_BYTES
from tests.dashboard.browser import MARKUP, link_of
from tests.harness import wait_for

SERVER = """
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        while self.path == "/endless":
            self.wfile.write(b"x" * 65536)
        if self.path == "/hang":
            self.rfile.read()
            print("the caller has gone", flush=True)
        self.wfile.write(b"\\xff\\xfe" if self.path == "/picture" else f"{self.path} {self.headers}".encode())

ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def apply(site, code=0, **sections):
    site.write(json.dumps({"project": "shell", **sections}))
    site.run("apply", code=code)


@pytest.fixture(autouse=True)
def _tidied(site):
    yield
    for workload in site.client.workloads("shell"):
        site.client.remove(workload.name)


def agree(page, button, answer=None):
    page.get_by_role("button", name=button).click()
    page.get_by_role("dialog").get_by_role("button", name=answer or button).click()


@pytest.mark.browser
@pytest.mark.slow
def test_an_endpoint_is_watched_tried_stopped_and_rolled_back(site, tab, new_tab):
    keys = {"model": "echo.py:Model", "gpu": {"memory": "6GiB"}, "schedule": "Mon-Sun 00:00-24:00 Asia/Tokyo"}
    for version in (1, 2):
        site.write_model(f"print(instance, flush=True) or [{version}, instance]", file="echo.py")
        apply(site, endpoints={"echo": keys | {"env": {"GREETING": MARKUP}}})
    page = tab.page
    card = page.get_by_role("group", name=f"Card {site.client.workload('echo').gpus[0]}")
    expect(card).to_contain_text("6 GiB, idle")
    share = card.get_by_title("echo: 6 GiB").bounding_box()["width"] / card.bounding_box()["width"]
    assert share == pytest.approx(6 / 22.5, abs=0.01)

    card.get_by_role("link", name="echo").click()
    expect(tab.region("Details")).to_contain_text(f"{site.gateway}/endpoints/echo")
    expect(tab.region("Hours").get_by_role("img", name="Sun: open 00:00 to 24:00")).to_be_visible()
    expect(tab.region("Wake times").get_by_role("listitem")).to_have_count(2)

    # What is being typed outlasts the redraws that bring a new line of the log.
    body, text = page.get_by_label("Body"), json.dumps({"instances": [MARKUP, 2**63 + 1]})
    body.fill(text)
    body.evaluate("box => box.setSelectionRange(2, 11)")
    site.predict("echo", "from elsewhere")
    expect(page.get_by_role("log")).to_contain_text("from elsewhere")
    expect(body).to_be_focused()
    assert body.evaluate("box => [box.value, box.selectionStart, box.selectionEnd]") == [text, 2, 11]

    page.keyboard.press("Control+Enter")
    answer = page.get_by_role("group", name="Answer")
    assert json.loads(answer.inner_text()) == {"predictions": [[2, MARKUP], [2, 2**63 + 1]]}
    expect(page.get_by_role("log")).to_contain_text(MARKUP)
    expect(tab.region("Latency").get_by_role("img", name="Median")).to_be_visible()
    expect(tab.region("Revisions")).to_contain_text(json.dumps(MARKUP))
    expect(page.locator("main img, main b")).to_have_count(0)

    agree(page, "Stop", "Go back")
    agree(page, "Roll back")
    expect(tab.region("Events")).to_contain_text("revision 3 is serving")
    assert site.predict("echo") == [1, 0]
    assert not any("stopped" in event.message for event in site.client.events("echo"))
    agree(page, "Stop")
    expect(page.get_by_text("Stopped by hand")).to_be_visible()
    assert site.post("echo").status_code == 503
    page.get_by_role("button", name="Start").click()
    site.until_state("echo", "running")

    wall = new_tab(tab.url, viewport={"width": 360, "height": 740})
    wall.sign_in(link_of(site, "--read-only")).go("endpoints/echo")
    expect(wall.region("Try a request")).to_contain_text("read-only")
    expect(wall.region("Revisions")).to_contain_text("back to revision 1")
    expect(wall.page.get_by_role("main").get_by_role("button")).to_have_text(["Copy"])
    assert not wall.is_wider_than_its_window()

    for each in (tab, wall):
        each.allow("status of 404")
    site.run("rm", "echo")
    expect(page.get_by_role("alert")).to_contain_text("echo")
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)


@pytest.mark.browser
@pytest.mark.slow
def test_the_overview_says_what_has_failed_and_what_waits(site, tab):
    site.write_model(loading=f"raise ValueError({MARKUP + 'x' * 200!r})", file="faulty.py")
    jobs = {name: {"run": "sleep 600", "gpu": 2} for name in ("hog", "patient")}
    apply(site, code=1, endpoints={"faulty": {"model": "faulty.py:Model", "gpu": 0}}, jobs=jobs)
    hog, patient = (site.run("run", name, "--detach").split()[-1] for name in jobs)
    page = tab.page
    page.set_viewport_size({"width": 360, "height": 740})

    expect(tab.region("Failed")).to_contain_text(MARKUP)
    expect(tab.region("Waiting").get_by_role("listitem").filter(has_text=patient)).to_contain_text(f"held by {hog}")
    expect(tab.region("Cards").get_by_role("link")).to_have_text([hog, hog])
    assert not tab.is_wider_than_its_window()

    tab.go("endpoints")
    page.get_by_label("Search endpoints").fill("no such")
    expect(page.get_by_text("No endpoint matches")).to_be_visible()
    page.get_by_label("Search endpoints").fill("SHELL fault")
    page.get_by_role("link", name="faulty").click()
    expect(page.locator(".callout").first).to_contain_text(f"ValueError: {MARKUP}")
    expect(tab.region("Events")).to_contain_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)
    assert not tab.is_wider_than_its_window()

    tab.allow("status of 404")
    tab.go(f"endpoints/{MARKUP.replace('/', '%2F')[:20]}")
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP[:20])
    expect(page.get_by_role("alert")).to_contain_text("can't be shown")


def test_a_tried_request_reaches_a_server_as_a_callers_does_and_is_bounded(site):
    (site.project / "plain.py").write_text(SERVER)
    apply(site, endpoints={"plain": {"run": f"{shlex.quote(sys.executable)} plain.py", "health": "/"}})
    url = f"{site.address['url']}/api/v1/dashboard/endpoints/plain/call"
    headers = {"Authorization": f"Bearer {site.address['token']}"}

    def call(route, **more):
        return site.http.post(url, json={"method": "GET", "route": route, **more}, headers=headers).json()

    echoed = call("a b?c=é\r\nX-Added: 1")
    assert (echoed["status"], echoed["is_whole"]) == (200, True)
    assert echoed["text"].startswith("/a%20b?c=%C3%A9%0D%0AX-Added:%201 Host:")
    assert echoed["request_id"] in echoed["text"]
    assert "stk_" not in echoed["text"]
    assert (call("/picture")["text"], call("/", method="PUT")["status"]) == (None, 501)
    endless = call("/endless")
    assert (len(endless["text"]), endless["is_whole"]) == (MOST_ANSWER_BYTES, False)
    assert call("/", body="x" * (2 << 20))["code"] == "bad_request"

    body = json.dumps({"method": "GET", "route": "/hang"})
    with closing(HTTPConnection(site.address["url"].removeprefix("http://"))) as leaver:
        leaver.request("POST", urlsplit(url).path, body, headers | {"Content-Type": "application/json"})
        wait_for(lambda: "GET /hang" in site.run("logs", "plain"))
    wait_for(lambda: "the caller has gone" in site.run("logs", "plain"))
