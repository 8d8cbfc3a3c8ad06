"""What becomes of a fault in a translation, and of an old description. The test plays the replica."""

import json
import socket

import msgspec
import pytest

from stoker.gateway.link import Link
from stoker.protocols import scoring
from stoker.worker import calls, wire
from tests.harness import PATIENCE
from tests.proxy.rig import Gateway, request

PLAIN, PROMPT = b'{"instances": [1]}', b'{"prompt": "a"}'


class Replica:
    def __init__(self, gateway, description=None):
        self.socket, ours = socket.socketpair()
        self.socket.settimeout(PATIENCE)
        self._reader = wire.FrameReader()
        if description:
            self.socket.sendall(wire.pack(wire.DESCRIPTION, payload=msgspec.msgpack.encode(description)))
        self.link = gateway.do(Link, 8, lambda: None)
        gateway.run(self.link.connect(ours))
        gateway.route.links.add(self.link)
        gateway.do(gateway.route.publish, [self.link], [], 0)

    def take(self, kind=wire.PREDICT):
        [frame] = self._reader.feed(self.socket.recv(1 << 16))
        assert frame[0] == kind
        return frame[1]

    def give(self, *frames):
        self.socket.sendall(b"".join(wire.pack(kind, request_id, 200, body) for kind, request_id, body in frames))


@pytest.fixture
def start(gateway):
    def start(description=None):
        replicas.append(Replica(gateway, description))
        return replicas[-1]

    replicas = []
    yield start
    for replica in replicas:
        assert not replica.link.is_lost
        replica.socket.close()


@pytest.fixture
def gateway():
    gateway = Gateway()
    gateway.do(gateway.route.set_passthrough, None)
    yield gateway
    gateway.close()


def post(path, body):
    return request(f"POST {path}", b"Content-Length: %d\r\n" % len(body), body)


def test_an_answer_that_cannot_be_translated_costs_no_other_caller(gateway, start):
    replica = start()
    unlucky, first = gateway.send(post("/invocations", PROMPT)), replica.take()
    other, second = gateway.send(post("/predict", PLAIN)), replica.take()
    replica.give((wire.ANSWER, first, b"nonsense"), (wire.ANSWER, second, b"fine"))
    assert json.loads(unlucky.answer()[2])["code"] == "internal_error"
    assert other.answer()[::2] == (200, b"fine")
    assert gateway.faults.pop()


def test_a_piece_that_cannot_be_translated_stops_its_stream(gateway, start):
    replica = start()
    caller, asked = gateway.send(post("/invocations", b'{"prompt": "a", "stream": true}')), replica.take()
    replica.give((wire.CHUNK, asked, b"nonsense"))
    assert caller.is_closed()
    assert replica.take(wire.CANCEL) == asked
    assert gateway.faults.pop()


def test_nor_does_a_request_that_is_read_while_the_one_before_is_answered(gateway, start, monkeypatch):
    monkeypatch.setattr(scoring, "_exchange", None)
    replica = start()
    caller = gateway.send(post("/predict", PLAIN) + post("/invocations", PLAIN))
    replica.give((wire.ANSWER, replica.take(), b"fine"))
    assert [caller.answer()[0] for _ in range(2)] == [200, 500]
    assert gateway.faults.pop()


def test_a_new_revision_is_not_described_as_the_old_one_was(gateway, start):
    ask = b"GET /v2/models/s HTTP/1.1\r\n\r\n"
    start(calls.Description("old"))
    assert json.loads(gateway.send(ask).answer()[2])["platform"] == "old"
    replica, caller = start(), gateway.send(ask)  # as one whose description is too long to be sent ahead
    replica.give((wire.ANSWER, replica.take(), msgspec.msgpack.encode(calls.Description("new"))))
    assert json.loads(caller.answer()[2])["platform"] == "new"
