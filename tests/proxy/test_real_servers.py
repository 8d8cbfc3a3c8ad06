"""Real clients, through the gateway, to uvicorn, gunicorn and Flask's own server."""

import json
import ssl
import zlib

import httpx
import pytest
import trustme
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.harness import PATIENCE
from tests.proxy.rig import Gateway
from tests.proxy.starlette_app import BLOCK

EVERY_SERVER = pytest.mark.parametrize("name", ["uvicorn", "flask", "gunicorn"])


def websocket(gateway, path="/talk", **options):
    return connect(f"ws{gateway.url.removeprefix('http')}{path}", proxy=None, max_size=None, **options)


def hear_events(client, direct, name):
    """The server can't send an event until the caller has had the one before."""
    with client.stream("GET", f"/events/{name}") as response:
        lines = filter(None, response.iter_lines())
        for number in range(3):
            assert next(lines) == f"data: {number}"
            direct.post(f"/gate/{name}-{number}")
        assert list(lines) == []


@EVERY_SERVER
def test_bodies_arrive_whole_however_they_are_framed(gateway, ports, name):
    gateway.publish(ports[name])
    for body in (b"", b"small", BLOCK * 17):  # the last is over the limit for a Python model
        for content in (body, iter([body[:3], body[3:]])):
            echoed = gateway.http.post("/echo", content=content).json()
            assert (echoed["size"], echoed["checksum"]) == (len(body), zlib.crc32(body))


@EVERY_SERVER
def test_many_callers_at_once_each_get_their_own_answer(gateway, ports, threads, name):
    gateway.publish(ports[name])
    sizes = list(range(200))
    assert list(threads.map(lambda n: gateway.http.post("/echo", content=b"x" * n).json()["size"], sizes)) == sizes
    assert gateway.route.answered == {200: 200}


@pytest.mark.parametrize("name", ["flask", "gunicorn"])
def test_a_server_that_heeds_the_forwarded_headers_builds_the_callers_address(gateway, ports, name):
    gateway.publish(ports[name])
    forged = {"X-Forwarded-For": "192.0.2.1", "X_Forwarded_For": "192.0.2.1", "SCRIPT_NAME": "/echo"}
    echoed = gateway.http.get("/moved", headers=forged, follow_redirects=True).json()
    assert (echoed["url"], echoed["caller"]) == (f"{gateway.url}/echo", "127.0.0.1")


@pytest.mark.parametrize("name", ["flask", "gunicorn"])
def test_a_refusal_reaches_a_caller_who_is_still_uploading(gateway, ports, name):
    response = gateway.publish(ports[name]).http.post("/refuse", content=BLOCK * 32)
    assert (response.status_code, response.text) == (413, "too large")


def test_a_redirect_by_a_server_that_knows_of_no_prefix_stays_under_it(uvicorn):
    response = uvicorn.http.get("/folder?a=1", follow_redirects=True)
    assert (response.text, response.url) == ("a folder", f"{uvicorn.url}/folder/?a=1")


def test_the_target_is_passed_on_as_written(uvicorn):
    assert uvicorn.http.get("/echo/a%2Fb%20c?q=%26&q=2").json()["target"] == "/echo/a%2Fb%20c?q=%26&q=2"


def test_an_exception_in_the_server_costs_no_later_request(uvicorn):
    assert [uvicorn.http.get(path).status_code for path in ("/fail", "/echo") * 50] == [500, 200] * 50


def test_each_event_arrives_before_the_next_is_sent(uvicorn, direct):
    hear_events(uvicorn.http, direct, "plain")


def test_the_server_hears_that_a_caller_has_left(uvicorn, direct):
    with uvicorn.http.stream("GET", "/events/left") as response:
        next(response.iter_lines())
    direct.get("/gate/left-over")
    uvicorn.until_open(0)
    assert not uvicorn.upstreams[0].owed


def test_a_websocket_carries_messages_and_the_servers_close(uvicorn):
    secrets = {"Authorization": "Bearer stk_secret", "Cookie": "theirs=1; stoker=2"}
    with websocket(uvicorn, subprotocols=["chat"], additional_headers=secrets) as socket:
        headers = json.loads(socket.recv(PATIENCE))
        assert (socket.subprotocol, headers["cookie"], headers.get("authorization")) == ("chat", "theirs=1", None)
        assert len(uvicorn.upstreams[0].owed) == uvicorn.route.open_requests == 1
        for message in ("héllo", BLOCK * 8):
            socket.send(message)
            assert socket.recv(PATIENCE) == message
        socket.send("bye")
        with pytest.raises(ConnectionClosed, match=r"4000.*as asked"):
            socket.recv(PATIENCE)
    uvicorn.until_open(0)


def test_the_callers_close_of_a_websocket_is_passed_on(uvicorn, direct):
    with websocket(uvicorn) as socket:
        socket.close(4001)
    direct.get("/gate/closed-4001")


def test_a_websocket_wakes_the_server_and_may_be_refused_by_it(gateway, ports, threads):
    opening = threads.submit(websocket, gateway, "/nothing", open_timeout=PATIENCE)
    assert gateway.demand.wait(PATIENCE)
    gateway.publish(ports["uvicorn"])
    with pytest.raises(InvalidStatus, match="403"):
        opening.result()


def test_all_of_it_works_for_a_caller_on_tls(closing, ports, direct):
    authority = trustme.CA()
    ours, theirs = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").configure_cert(ours)
    authority.configure_trust(theirs)
    gateway = closing(Gateway(ours)).publish(ports["uvicorn"])
    client = closing(httpx.Client(base_url=gateway.url, verify=theirs, timeout=PATIENCE, trust_env=False))
    echoed = client.post("/echo", content=BLOCK * 20).json()
    assert (echoed["checksum"], echoed["headers"]["x-forwarded-proto"]) == (zlib.crc32(BLOCK * 20), "https")
    assert client.get("/download/20").content == BLOCK * 20
    hear_events(client, direct, "tls")
    with websocket(gateway, ssl=theirs) as socket:
        socket.recv(PATIENCE)
        socket.send(BLOCK)
        assert socket.recv(PATIENCE) == BLOCK
    with theirs.wrap_socket(gateway.send(b"").socket.dup(), server_hostname="127.0.0.1") as old:
        old.sendall(b"GET /endpoints/s/download/2 HTTP/1.0\r\n\r\n")
        assert old.makefile("rb").read().partition(b"\r\n\r\n")[2] == BLOCK * 2
