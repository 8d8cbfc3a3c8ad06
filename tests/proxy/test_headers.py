"""What each side sees of the other's headers."""

import base64

import pytest

from stoker.gateway.proxy.headers import relocated
from tests.proxy.rig import OK, Gateway, Scripted

OURS = {"Host", "X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host", "X-Forwarded-Prefix", "x-request-id"}


def forwarded(gateway, server, *lines):
    gateway.ask(headers="".join(f"{line}\r\n" for line in lines).encode())
    return server.take(OK).headers


def others(headers):
    return [f"{name}: {value}" for name, value in headers.items() if name not in OURS]


def test_hop_by_hop_headers_stop_at_the_gateway_in_both_directions(gateway, server):
    hops = b"Connection: keep-alive, X-Hop\r\nConnection: x-more\r\nX-Hop: 1\r\nX-More: 1\r\nKeep-Alive: timeout=9\r\n"
    caller = gateway.ask(headers=hops + b"TE: trailers\r\nProxy-Authorization: Basic eA==\r\nX-A: 1\r\nX-A: 2\r\n")
    taken = server.take(b"HTTP/1.1 200 OK\r\n%bSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nContent-Length: 0\r\n\r\n" % hops)
    assert others(taken.headers) == ["X-A: 1", "X-A: 2"]
    _, headers, _ = caller.answer()
    assert headers.keys() == ["date", "x-request-id", "Set-Cookie", "Set-Cookie", "connection", "content-length"]


def test_callers_cannot_forge_or_remove_the_forwarded_headers(gateway, server):
    names = "X-Forwarded-For x-forwarded-host X-Forwarded-Proto X-Forwarded-Prefix X-Forwarded-Ssl X_Forwarded_For"
    forged = [f"{name}: forged" for name in f"{names} Forwarded X-Real-IP X-Original-URL SCRIPT_NAME Proxy".split()]
    assert forwarded(gateway, server, *forged, "X-Request-Id: 7", "Connection: X-Forwarded-For, Host").items() == [
        ("Host", f"127.0.0.1:{server.port}"),
        ("x-request-id", "7"),
        ("X-Forwarded-For", "127.0.0.1"),
        ("X-Forwarded-Proto", "http"),
        ("X-Forwarded-Host", "localhost"),
        ("X-Forwarded-Prefix", "/endpoints/s"),
    ]


def test_a_browsers_host_is_kept_so_that_it_matches_the_origin(gateway, server):
    assert forwarded(gateway, server, "Origin: http://localhost")["Host"] == "localhost"


def test_the_public_address_is_what_the_server_is_told(closing):
    server = closing(Scripted())
    gateway = closing(Gateway(public_url="https://ml.example.com/gpu")).publish(server.port)
    caller = gateway.ask()
    headers = server.take(b"HTTP/1.1 302 Found\r\nLocation: /login\r\nContent-Length: 0\r\n\r\n").headers
    told = [headers[f"X-Forwarded-{name}"] for name in ("Proto", "Host", "Prefix")]
    assert told == ["https", "ml.example.com", "/gpu/endpoints/s"]
    assert caller.answer()[1]["Location"] == "/gpu/endpoints/s/login"


def test_stokers_tokens_and_cookies_are_never_forwarded(gateway, server):
    headers = forwarded(
        gateway,
        server,
        "Authorization: Bearer stk_abc",
        "Authorization: AWS4-HMAC-SHA256 Credential=stk_abc/20260101/us-east-1/sagemaker/aws4_request, Signature=0",
        f"Authorization: Basic {base64.b64encode(b'me:stk_abc').decode()}",
        "X-Stoker-Token: mistyped",
        "X-Api-Key: stk_abc",
        "Referer: http://localhost/?next=Bearer%20stk_abc",
        "Cookie: Stoker_session=1",
        "Cookie: a=1; stoker=2; b=stk_abc;c=3",
    )
    assert others(headers) == ["Cookie: a=1; c=3"]


@pytest.mark.parametrize("value", ["Bearer sk-theirs", "Bearer eyJhbstk_Gci", "Basic bWU6eW91", "Basic x"])
def test_the_servers_own_credentials_are(gateway, server, value):
    headers = forwarded(gateway, server, f"Authorization: {value}", "X-Stoker-Token: stk_abc")
    assert others(headers) == [f"Authorization: {value}"]


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/login?next=/", "/endpoints/s/login?next=/"),
        ("http://127.0.0.1:9000/a/", "/endpoints/s/a/"),
        ("HTTP://LocalHost:9000", "/endpoints/s/"),
        ("https://ml.example.com/a", "/endpoints/s/a"),
        ("//ml.example.com?a", "/endpoints/s/?a"),
        ("https://ml.example.com/endpoints/s/a", "/endpoints/s/a"),
        ("/endpoints/s", "/endpoints/s"),
        ("/endpoints/search", "/endpoints/s/endpoints/search"),
        ("next/page", "next/page"),
        ("https://sso.example.com/a", "https://sso.example.com/a"),
        ("http://127.0.0.1:9001/a", "http://127.0.0.1:9001/a"),
        ("myapp://done", "myapp://done"),
    ],
)
def test_where_redirects_lead(location, expected):
    assert relocated(location.encode(), b"/endpoints/s", b"ml.example.com", 9000) == expected.encode()


def test_a_redirect_to_the_server_never_becomes_one_to_another_site():
    assert relocated(b"http://127.0.0.1:9000//example.com/", b"", b"localhost", 9000) == b"/example.com/"
