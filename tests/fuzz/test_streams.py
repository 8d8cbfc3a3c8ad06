"""What arrives over a socket, in whatever pieces: callers' HTTP, and the frames between the gateway and a replica."""

from stoker.gateway.addresses import read_address
from stoker.gateway.reading import Buffered, RequestReader
from stoker.worker import wire
from tests.fuzz.bending import bent_bytes, bent_text, noted, pieces
from tests.fuzz.effort import DICE, fuzz

FRAMINGS = {
    "length": lambda body: b"Content-Length: %d\r\n\r\n%b" % (len(body), body),
    "chunks": lambda body: (
        b"Transfer-Encoding: chunked\r\n\r\n"
        + b"".join(b"%x;a=b\r\n%b\r\n" % (len(part), part) for part in (body[:3], body[3:]) if part)
        + b"0\r\nAuthorization: Bearer in-a-trailer\r\n\r\n"
    ),
}
HEADERS = [
    b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n",
    b"Connection: Upgrade\r\nUpgrade: websocket\r\n",
    b"Expect: 100-continue\r\n",
    b"X-Request-Id: abc\r\ntraceparent: 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01\r\n",
    b"X-Empty:\r\nX-Spaced:   a  b  \r\n",
    b"",
]
TARGETS = [
    "/endpoints/m/predict?a=b",
    "http://localhost:80/v2/models/a%2Fb/versions/1/infer",
    "/v1/projects/p/locations/l/endpoints/m:predict",
    "/serving-endpoints/chat/completions",
]


def random_requests(dice):
    """What each should be read as, and their bytes."""
    wanted, sent = [], b""
    for number in range(dice.randint(1, 4)):
        method, target, token = dice.choice([b"POST", b"PUT", b"GET"]), dice.choice(TARGETS).encode(), b"t%d" % number
        body = dice.choice([b"", b"{}", b"GET /inside HTTP/1.1\r\n\r\n", b"0\r\n\r\n", dice.randbytes(40)])
        sent += b"%b %b HTTP/1.1\r\nX-Stoker-Token: %b\r\n%b" % (method, target, token, dice.choice(HEADERS))
        sent += dice.choice(list(FRAMINGS.values()))(body) + dice.choice([b"", b"\r\n"])
        wanted.append((method, target, (b"x-stoker-token", token), body))
    return wanted, sent


def read(parts):
    """As a connection does that wants each body whole. A refusal is given as its status."""
    buffered, requests = Buffered(), []
    reader = RequestReader(buffered)
    for part in parts:
        reader.feed(part)
        while reader.take_head():
            reader.keep_body()
    for each in reader.requests:
        requests.append(
            each.refusal.status if each.refusal else (each.method, each.target, each.credentials, each.body)
        )
    reader.discard()
    assert buffered.size == 0
    return requests


@fuzz(30, dice=DICE)
def test_requests_are_read_as_they_were_sent_however_they_are_cut(dice):
    wanted, sent = random_requests(dice)
    assert read([sent]) == read(noted(pieces(dice, sent))) == wanted


@fuzz(65, dice=DICE)
def test_bent_requests_are_read_or_refused_alike_however_they_are_cut(dice):
    _, sent = random_requests(dice)
    words = ["HTTP/1.0", "CONNECT", "\r\nConnection: close", "\r\nContent-Length: 3", "\r\nTransfer-Encoding: gzip"]
    bent = bent_text(dice, [sent.decode("latin-1")], words).encode("latin-1", "replace")
    bent = bent_bytes(dice, sent) if dice.random() < 0.3 else bent
    whole = read([bent])
    assert read(noted(pieces(dice, bent))) == whole
    assert not any(isinstance(each, int) for each in whole[:-1])


@fuzz(30, dice=DICE)
def test_no_address_puts_a_line_break_into_a_request_to_a_server(dice):
    address = read_address(noted(bent_text(dice, TARGETS, ["%0d%0a", "%00", "%ff", "%", "%2e%2e"])).encode())
    assert not set(address.prefix + address.path + address.query) & set(b"\r\n\0 ")


@fuzz(20, dice=DICE)
def test_frames_that_are_bent_or_cut_short_give_only_what_was_there_however_they_are_cut(dice):
    frames = [(wire.ANSWER, dice.getrandbits(64), 200, dice.randbytes(dice.choice([0, 1, 15, 300]))) for _ in range(4)]
    sent = b"".join(wire.pack(*frame) for frame in frames)
    bent = dice.choice([sent, bent_bytes(dice, sent)])
    reader, whole = wire.FrameReader(), wire.FrameReader().feed(bent)
    assert [frame for part in noted(pieces(dice, bent)) for frame in reader.feed(part)] == whole
    assert bent.startswith(b"".join(wire.pack(*frame) for frame in whole))
