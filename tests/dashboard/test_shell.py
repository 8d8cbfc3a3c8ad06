"""The frame: signing in and out, a server that goes away, and the keyboard."""

import re

import pytest
import trustme
from playwright.sync_api import expect

from tests.dashboard.browser import link_of

pytestmark = [pytest.mark.browser, pytest.mark.slow]


def test_a_wall_screen_outlasts_a_reload_and_a_restart_of_an_empty_server(stack, new_tab):
    authority, pem = trustme.CA(), stack.folder / "server.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    stack.start("--tls-cert", str(pem), "--tls-key", str(pem))
    tab = new_tab(stack.address["url"], ignore_https_errors=True).sign_in(link_of(stack, "--read-only"))
    page = tab.page
    expect(tab.region("Endpoints")).to_contain_text("No endpoints yet")
    assert re.fullmatch(r"https://[^#]+#/", page.url)

    tab.allow("net::ERR_")
    stack.kill()
    expect(page.get_by_role("alert")).to_contain_text("The server doesn't answer")
    expect(tab.region("Endpoints")).to_contain_text("No endpoints yet")
    page.get_by_role("link", name="Notebooks").click()
    expect(page.get_by_text("This page can't be loaded")).to_be_visible()
    page.evaluate("sessionStorage.clear()")  # as when the browser is closed
    stack.start()

    expect(page.get_by_role("heading", level=1)).to_have_text("Notebooks")
    expect(page.get_by_role("banner")).to_contain_text("read-only")
    expect(page.get_by_role("alert")).to_have_count(0)

    stack.kill()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("alert")).to_contain_text("the server has not ended it")
    assert not any(each.startswith("sts_") for each in page.evaluate("Object.values(localStorage)"))


def test_behind_a_path_prefix_by_keyboard_a_token_signs_in_until_it_is_revoked(site, new_tab):
    tab = new_tab(f"{site.address['url']}/tools/stoker", color_scheme="dark")
    tab.context.route(
        "**/tools/stoker/**", lambda route: route.continue_(url=route.request.url.replace("/tools/stoker", ""))
    )
    tab.allow("status of 401")
    token, page = site.client.create_token("visitor", "member"), tab.page

    def paste(text):
        expect(page.get_by_label("Token")).to_be_focused()
        page.get_by_label("Token").fill(text)
        page.keyboard.press("Enter")

    def kept():
        return page.evaluate("Object.values(sessionStorage).concat(Object.values(localStorage), document.cookie)")

    page.goto(f"{tab.url}/#code=used")
    expect(page.get_by_role("alert")).to_contain_text("That link has been used")
    paste("stk_wrong")
    expect(page.get_by_role("alert")).to_contain_text("not a token of this server")
    paste(token)
    expect(tab.region("Cards")).to_contain_text("simulated")
    session, cookie = kept()
    assert (session[:4], cookie) == ("sts_", "")

    page.get_by_role("link", name="Cost", exact=True).first.focus()
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_be_focused()
    expect(page.get_by_role("main")).to_contain_text("member token for visitor created")
    expect(page).to_have_title("Events · Stoker")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 22)")
    page.get_by_label("Theme").select_option("light")
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")

    with page.expect_response(lambda response: response.request.method == "DELETE"):
        page.get_by_role("button", name="Sign out").click()
    assert session not in kept()
    headers = {"Authorization": f"Bearer {session}"}
    assert site.http.get(f"{site.address['url']}/api/v1/server", headers=headers).status_code == 401
    paste(token)
    expect(page.get_by_role("banner")).to_contain_text("visitor")
    site.client.revoke_token("visitor")
    expect(page.get_by_role("alert")).to_contain_text("its token was revoked")
    expect(page.get_by_role("navigation")).to_have_count(0)
