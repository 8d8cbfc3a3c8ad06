"""What the control port gives to whom. No browser is needed for these."""

import asyncio
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import stoker.api
from stoker.control.access.sessions import CODE_SECONDS, Sessions
from stoker.control.access.tokens import Tokens
from stoker.store.records import TokenRecord
from stoker.store.store import Store
from tests.harness import wait_for

WEB = Path(stoker.api.__file__).parents[1] / "web"
OWN_SESSIONS = {("POST", "/session"), ("DELETE", "/session"), ("POST", "/session/code")}


def ask(site, method, path, token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return site.http.request(method, f"{site.address['url']}/api/v1{path}", headers=headers, **options)


def code_of(link):
    return re.search(r"/#code=(\S+)", link)[1]


def new_session(site, *options, env=None):
    return ask(site, "POST", "/session", code_of(site.run("ui", "--link", *options, env=env))).json()["token"]


def every_route():
    """Also those that the OpenAPI document leaves out."""
    modules = [import_module(f"stoker.api.{each.name}") for each in iter_modules(stoker.api.__path__)]
    routes = [route for module in modules if hasattr(module, "router") for route in module.router.routes]
    return {(method, re.sub(r"\{.*?\}", "watched", route.path)) for route in routes for method in route.methods}


def test_only_the_dashboards_files_are_open_and_all_answers_carry_the_policy(site):
    url = site.address["url"]
    page, script = site.http.get(f"{url}/"), site.http.get(f"{url}/web/pages/overview.js")
    closed = ["/web/", "/web/index.html", "/web/%2e%2e/home.py", "/web/pages/%2e%2e/main.js", "/docs", "/api/v1/gpus"]
    refusals = [site.http.get(url + path) for path in closed] + [site.http.post(f"{url}/")]

    assert (page.text, page.headers["content-type"]) == ((WEB / "index.html").read_text(), "text/html; charset=utf-8")
    assert script.headers["content-type"] == "text/javascript; charset=utf-8"
    assert site.http.get(script.url, headers={"If-None-Match": script.headers["etag"]}).status_code == 304
    assert {each.status_code for each in refusals} == {401}
    for answer in (page, script, refusals[0], ask(site, "GET", "/server", site.address["token"])):
        policy = answer.headers["content-security-policy"].split("; ")
        assert {"default-src 'none'", "script-src 'self'", "style-src 'self'", "frame-ancestors 'none'"} <= set(policy)
        assert {"require-trusted-types-for 'script'", "trusted-types 'none'"} <= set(policy)
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert answer.headers["referrer-policy"] == "no-referrer"
        assert "set-cookie" not in answer.headers


def test_on_every_route_a_stranger_is_refused_and_a_reader_changes_and_wakes_nothing(site):
    site.write("{project: safety, endpoints: {watched: {model: 'model.py:Model', gpu: 0, sleep_after: 1ms}}}")
    site.run("apply")
    before = site.until_state("watched", "sleeping")
    readers = [site.client.create_token("reader", "read-only"), new_session(site, "--read-only")]
    last_event, routes = site.client.events("watched")[-1], every_route()
    unused_code = code_of(site.run("ui", "--link"))
    assert {("POST", "/dashboard/endpoints/watched/call"), ("GET", "/dashboard/overview")} < routes

    for method, path in sorted(routes):
        assert ask(site, method, path).status_code == 401, path
        if (method, path) != ("POST", "/session"):
            assert ask(site, method, path, unused_code).status_code == 401, path
        for reader in readers if (method, path) not in OWN_SESSIONS else ():
            answer = ask(site, method, path, reader, json=None if method == "GET" else {})
            assert answer.status_code < 500 if method == "GET" else "read-only" in answer.json()["error"], path

    assert site.client.workload("watched") == before
    assert site.client.events("watched")[-1] == last_event
    # Nor can a reader sign in as more than that.
    from_the_token = new_session(site, env={"STOKER_TOKEN": readers[0]})
    assert ask(site, "GET", "/server", from_the_token).json()["role"] == "read-only"
    assert [ask(site, "POST", path, readers[1]).status_code for path in ("/session", "/session/code")] == [403, 403]
    site.run("rm", "watched")


def test_ui_gives_the_browser_a_code_that_is_good_once(site, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/next && mv {tmp_path}/next {tmp_path}/opened\n')
    browser.chmod(0o755)
    token = site.client.create_token("opener", "member")

    said = site.run("ui", env={"BROWSER": str(browser), "STOKER_TOKEN": token})
    wait_for((tmp_path / "opened").exists)
    link = (tmp_path / "opened").read_text()
    first, second = (ask(site, "POST", "/session", code_of(link)) for _ in range(2))

    assert "stk_" not in link + said
    assert (first.json()["role"], second.status_code) == ("member", 401)
    assert ask(site, "GET", "/server", first.json()["token"]).json()["holder"] == "opener"
    admins = new_session(site)
    site.run("ui", "--sign-out", env={"STOKER_TOKEN": token})
    assert [ask(site, "GET", "/server", each).status_code for each in (first.json()["token"], admins)] == [401, 200]
    if sys.platform == "linux":
        no_screen = dict.fromkeys(("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")) | {"SSH_CONNECTION": "yes"}
        assert re.search(r"/#code=\S+\n.*ssh -N -L", site.run("ui", env=no_screen))


def test_codes_and_sessions_run_out_and_stay_few():
    async def story(store):
        now, tokens = 0, Tokens(store)
        sessions = Sessions(store, tokens, lambda: now)
        member = tokens.holder_of(await tokens.create(TokenRecord("member", "", "member")))
        late, in_time = (sessions.new_code(member, is_read_only=True) for _ in range(2))
        now = CODE_SECONDS - 1
        wall = await sessions.begin(sessions.redeem(in_time))
        now = CODE_SECONDS
        assert sessions.redeem(late) is None

        desks = [await sessions.begin(member) for _ in range(51)]
        assert [bool(sessions.holder_of(each)) for each in desks] == [False] + [True] * 50
        now += 12 * 3600
        assert (sessions.holder_of(desks[-1]), sessions.holder_of(wall).role) == (None, "read-only")

        await tokens.revoke("member")
        await tokens.create(TokenRecord("member", "", "member"))
        assert sessions.holder_of(wall) is None

    with closing(Store(None)) as store, ThreadPoolExecutor(1) as thread:  # Playwright may have this thread's loop
        thread.submit(asyncio.run, story(store)).result()
