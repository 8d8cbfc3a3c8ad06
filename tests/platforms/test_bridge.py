import asyncio
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, IncompleteRead
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.interface import StartFailed
from stoker.pools.platforms.bridge.crossing import Call, Plan
from stoker.pools.platforms.bridge.server import BridgeServer
from tests.harness import PATIENCE, recording_in, wait_for


class Acme:
    platform = "Acme"
    most_bytes = 1_500_000

    def __init__(self, origin, expired):
        self._origin, self._expired, self._numbers = origin, Path(expired), itertools.count()

    def aim(self, call):
        return Call(f"{self._origin}/model{call.address}", call.headers, call.body)

    def credentials(self):
        if self._expired.exists():
            raise CloudError(Fault.CREDENTIALS, "The key in key.json has expired.")
        return {"authorization": f"Bearer {next(self._numbers)}"}

    def explain(self, status, headers, body):
        return (429, "platform_busy", "Acme's quota is used up.") if status == 429 else None


class Platform(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers, peer=self.client_address))
        last = self.path.rpartition("/")[2]
        self.close_connection = last in ("drop", "stream")
        if last == "stream":
            self.wfile.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n")
            self.server.may_go_on.wait(PATIENCE)
        elif last != "drop":
            head = (
                b"HTTP/1.1 %b X\r\nset-cookie: a=b\r\nlocation: /other\r\nretry-after: 7\r\ncontent-length: %d\r\n\r\n"
            )
            self.wfile.write(head % (last.encode() if last.isdigit() else b"200", len(body)) + body)


@pytest.fixture(scope="module")
def bridge(tmp_path_factory):
    platform = ThreadingHTTPServer(("127.0.0.1", 0), Platform)
    platform.seen, platform.may_go_on = [], threading.Event()
    expired, lines, loop = tmp_path_factory.mktemp("bridge") / "expired", [], asyncio.new_event_loop()
    observer = SimpleNamespace(event=recording_in(lines), output=lines.append)

    async def start():
        plan = Plan(f"{__name__}:Acme", (f"http://127.0.0.1:{platform.server_port}", str(expired)), ("/ping",))
        await (server := BridgeServer(plan, observer, "cuda")).become_ready(observer, True)
        return server

    with ThreadPoolExecutor(2) as threads, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        threads.submit(platform.serve_forever, 0.01), threads.submit(loop.run_forever)
        try:
            server = asyncio.run_coroutine_threadsafe(start(), loop).result()
            yield SimpleNamespace(port=server.port, platform=platform, lines=lines, expired=expired)
            asyncio.run_coroutine_threadsafe(server.stop(), loop).result()
        finally:
            platform.shutdown(), platform.server_close(), loop.call_soon_threadsafe(loop.stop)
    loop.close()


def send(bridge, path, body=b"{}", method="POST", **headers):
    bridge.platform.seen.clear()
    connection = HTTPConnection("127.0.0.1", bridge.port, timeout=PATIENCE)
    connection.request(method, path, body, {"connection": "close", **headers})
    return connection.getresponse()


def failure(answer):
    return answer.status, json.loads(answer.read())["code"]


def test_requests_share_a_connection_and_carry_fresh_credentials_and_none_of_the_callers(bridge):
    seen = []
    traced = {"x-request-id": "7", "traceparent": "00-a-b-01", "tracestate": "a=b"}
    for _ in range(2):
        theirs = {"Authorization": "Bearer theirs", "Cookie": "c=d", "X-Goog-User-Project": "other"}
        answer = send(bridge, "/a%20b?c=d", b"x,y", **theirs, **traced, **{"Content-Type": "text/csv"})
        assert (answer.status, answer.read(), answer.getheader("set-cookie")) == (200, b"x,y", None)
        seen += bridge.platform.seen
    first, second = seen
    assert (first.path, first.peer, first.headers["content-type"]) == ("/model/a%20b?c=d", second.peer, "text/csv")
    assert len({first.headers["authorization"], second.headers["authorization"], "Bearer theirs"}) == 3
    assert {name: first.headers[name] for name in traced} == traced
    assert not {"cookie", "x-goog-user-project"} & set(map(str.lower, second.headers))


def test_a_request_whose_connection_breaks_is_not_sent_again(bridge):
    send(bridge, "/predict").read()
    assert failure(send(bridge, "/drop")) == (502, "platform_failed")
    assert len(bridge.platform.seen) == 1


def test_a_stream_arrives_as_it_is_made_and_one_that_breaks_off_shows_it(bridge):
    answer = send(bridge, "/stream")
    assert answer.read(5) == b"first"
    bridge.platform.may_go_on.set()
    with pytest.raises((IncompleteRead, ConnectionError)):
        answer.read()


def test_the_platforms_errors_are_explained_and_the_models_own_are_passed_on(bridge):
    busy = send(bridge, "/429")
    assert (failure(busy), busy.getheader("retry-after")) == ((429, "platform_busy"), "7")
    own = send(bridge, "/422", b"no such column")
    assert (own.status, own.read()) == (422, b"no such column")
    assert failure(send(bridge, "/307")) == (502, "platform_failed")
    assert len(bridge.platform.seen) == 1


@pytest.mark.parametrize(
    ("method", "path", "size", "status"),
    [
        *(("GET", "/ping", 0, 200), ("GET", "/health", 0, 200), ("DELETE", "/predict", 0, 405)),
        *(("POST", "/../other", 2, 400), ("POST", "/%2e%2e%2Fother", 2, 400), ("POST", "/predict", 1_500_001, 413)),
    ],
)
def test_what_never_reaches_the_platform(bridge, method, path, size, status):
    assert (send(bridge, path, b"x" * size, method).status, bridge.platform.seen) == (status, [])


def test_only_the_owner_is_told_what_is_wrong_with_the_credentials(bridge):
    bridge.expired.touch()
    answer = send(bridge, "/predict")
    bridge.expired.unlink()
    assert (answer.status, b"key.json" in answer.read()) == (502, False)
    wait_for(lambda: "The key in key.json has expired." in bridge.lines)
    assert send(bridge, "/predict").status == 200


def test_a_bridge_that_dies_is_replaced_at_the_same_port(bridge):
    (process,) = (c for c in psutil.Process().children() if "stoker.pools.platforms.bridge.process" in c.cmdline())
    process.kill()
    wait_for(lambda: any("starting that again" in line for line in bridge.lines))
    assert send(bridge, "/predict").status == 200


def test_a_bridge_that_cannot_start_says_why():
    async def start():
        observer = SimpleNamespace(output=lambda line: None)
        await BridgeServer(Plan("absent_sdk:Crossing", ()), observer, "cpu").become_ready(observer, True)

    with pytest.raises(StartFailed, match="No module named 'absent_sdk'"):
        asyncio.run(start())
