"""Whatever a server sends, its caller gets that answer or a clear error: never another's, and never silence."""

import asyncio
import json
from dataclasses import dataclass

import pytest

from stoker.gateway.proxy import channel
from tests.fuzz.bending import bent_bytes, bent_text, noted, pieces
from tests.fuzz.effort import DICE, fuzz
from tests.fuzz.wires import BROKEN, NOT_HTTP, WHOLE, Wire, gateway_to_a_server, read_answer

UPGRADE = b"Connection: Upgrade\r\nUpgrade: websocket\r\n"
INTERIM = [b"", b"", b"", b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Hints\r\nX-Whose: nobody's\r\n\r\n" * 2]
HEADERS = [b"", b"X-Empty:\r\n", b"Connection: close\r\n", b"Connection: keep-alive\r\n", UPGRADE]
WORDS = ["\r\nContent-Length: 3", "\r\nTransfer-Encoding: chunked", "\r\nConnection: close", "\r\n ", "101", "HTTP/1.0"]
ODD_STARTS = [
    b"HTTP/1.1 %03d Odd\r\n%b" % (status, rest)
    for status in (99, 100, 101, 104, 199)
    for rest in (b"\r\n", b"Content-Length: 2\r\n\r\nab", b"Connection: close\r\n\r\n")
]
MARKS = [bytes([letter]) * 8 for letter in b"PQRSTU"]
FAULTS = [None, None, None, None, "more", "more", "late", "short", "long", "bent", "bent", "odd", "odd"]


@dataclass
class Call:
    mark: bytes  # in all that the server sends for it
    method: bytes
    is_websocket: bool
    caller: Wire
    server: Wire = None
    sent: bytes = b""
    fault: str | None = None
    is_over: bool = False  # the server has closed
    is_reset: bool = False


@pytest.fixture(scope="module")
def servers():
    """The connections that the gateway has made."""
    made = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(channel, "SPARE_SECONDS", 1000)
        patch.setattr(channel.Channel, "connect", lambda self, _: made.append(Wire(self)))
        yield made


def random_answer(dice, call):
    """Its bytes, then what the server wrongly adds at once, and what it adds once it has had another request."""
    stray = b"HTTP/1.1 200 OK\r\nX-Whose: %b\r\nContent-Length: 5\r\n\r\nstray" % call.mark
    body = dice.choice([b"", call.mark, stray, b"0\r\n\r\n" + call.mark, call.mark + dice.randbytes(40)])
    status = 101 if call.is_websocket and dice.random() < 0.7 else dice.choice([200, 200, 200, 204, 304, 404, 500])
    framing = dice.choice(["length", "length", "chunks", "none"])
    head = b"HTTP/1.1 %d Any\r\nX-Whose: %b\r\n" % (status, call.mark)
    head += UPGRADE if status == 101 else dice.choice(HEADERS)
    if status == 101:
        head += b"Content-Length: 0\r\n" * (framing == "length")
    elif framing == "length":
        head += b"Content-Length: %d\r\n" % (len(body) + 7 * (call.fault == "long"))
    elif framing == "chunks":
        head += b"Transfer-Encoding: chunked\r\n"
        body = b"".join(b"%x;a=b\r\n%b\r\n" % (len(part), part) for part in (body[:3], body[3:]) if part)
        body += dice.choice([b"0\r\n\r\n", b"0\r\nX-Whose: nobody's\r\n\r\n"])
    is_bodiless = status != 101 and (call.method == b"HEAD" or status in (204, 304))
    sent = dice.choice(INTERIM) + head + b"\r\n" + (b"" if is_bodiless else body)
    if call.fault == "short":
        sent = sent[: dice.randrange(len(sent))]
    elif call.fault == "odd":
        sent = dice.choice(ODD_STARTS) + sent
    elif call.fault == "bent":
        bent = bent_text(dice, [sent.decode("latin-1")], WORDS).encode("latin-1", "replace")
        sent = dice.choice([bent, bent, bent_bytes(dice, sent)])
    more = dice.choice([stray, stray[:20], body, b"\r\n", b"\0"]) if call.fault == "more" else b""
    return sent, more, body if is_bodiless and call.fault == "late" else b""


def ask(dice, caller, mark, servers):
    method, version = dice.choice([b"GET", b"GET", b"POST", b"HEAD"]), dice.choice([b"1.1"] * 5 + [b"1.0"])
    call = Call(mark, method, method == b"GET" and dice.random() < 0.3, caller, fault=dice.choice(FAULTS))
    rest = UPGRADE + b"\r\n" if call.is_websocket else b"Content-Length: 2\r\n\r\nhi" if method == b"POST" else b"\r\n"
    caller.written = b""
    caller.receive(b"%b /endpoints/s/%b HTTP/%b\r\nHost: localhost\r\n%b" % (method, mark, version, rest))
    (call.server,) = (each for each in servers if mark in each.written)
    return call


def as_sent(call):
    return read_answer(call.sent, call.method, call.is_websocket, call.is_over, call.is_reset)


def as_received(call):
    caller = call.caller
    return read_answer(caller.written, call.method, call.is_websocket, caller.has_ended, caller.is_reset)


def judge(call):
    sent, got = as_sent(call), as_received(call)
    noted((call.method, call.fault, call.sent, call.caller.written, sent.state, got.state))
    assert {mark for mark in MARKS if mark in call.caller.written} <= {call.mark}
    assert got.state in (WHOLE, BROKEN)
    assert got.state == BROKEN or not got.rest
    is_error = got.status == 502 and b"x-whose" not in got.headers and got.state == WHOLE
    if is_error:
        assert call.method == b"HEAD" or json.loads(got.body)["code"] == "bad_answer"
    if sent.state == WHOLE and call.fault not in ("bent", "odd"):
        assert (got.state, is_error) == (WHOLE, False)
    if not is_error and got.status and sent.state != NOT_HTTP:
        assert got.status == sent.status
        assert got.headers.get(b"x-whose") == call.mark or call.fault in ("bent", "odd")
        assert (sent.state, sent.body) == (WHOLE, got.body) if got.state == WHOLE else sent.body.startswith(got.body)


async def converse(dice, servers):
    connect, route, upstream = gateway_to_a_server()
    callers, late, marks = [], {}, iter(MARKS)
    for _ in range(3):
        callers = [each for each in callers if not each.has_ended]
        callers += [connect(is_slow=dice.random() < 0.3) for _ in range(2 - len(callers))]
        calls, reads = [ask(dice, each, next(marks), servers) for each in callers], []
        for call in calls:
            answer, more, held_back = random_answer(dice, call)
            first = late.get(call.server, b"") + answer
            writes = dice.choice([[first + more], [first, more]])
            reads.append([(call, part) for write in writes for part in pieces(dice, write)])
            call.sent, late[call.server] = answer + more, held_back
        while reads := [each for each in reads if each]:
            call, part = dice.choice(reads).pop(0)
            call.server.receive(part)
            call.caller.drain()
        for call in calls:  # a server that has answered need not close, so the caller may not depend on that
            if as_sent(call).state != WHOLE or dice.random() < 0.1:
                call.is_over, call.is_reset = True, dice.random() < 0.3
                call.server.hang_up(is_orderly=not call.is_reset)
                call.caller.drain()
            judge(call)
        assert not upstream.in_doubt.is_set() or any(each.is_reset or each.fault for each in calls)
        assert (route.open_requests, upstream.owed) == (0, {})
        upstream.vouch()
    upstream.stop_admitting()
    assert all(each.is_closed for each in servers)


@fuzz(150, dice=DICE)
def test_each_caller_gets_its_own_answer_or_a_clear_error(servers, dice):
    servers.clear()
    asyncio.run(converse(dice, servers))
