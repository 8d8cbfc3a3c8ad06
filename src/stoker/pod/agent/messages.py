"""What a server and an agent tell each other. A call has a number, which is also its replica's channel.

An agent may be of an older image, so these are plain data under PROTOCOL. An outpost runs the server's own source and
takes any call, so it shares the line with an agent but has messages of its own.
"""

import hashlib

import msgspec

from stoker.core.gpus.cards import Card
from stoker.host.family import Heritage, Origin
from stoker.pod.kit import Kit
from stoker.worker.messages import BeReplica, Failed, Ready


def digest_of(token: str) -> str:
    """All that an agent is told of its token, so that reading how it was started opens nothing."""
    return hashlib.sha256(token.encode()).hexdigest()


class _Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Hello(_Message, frozen=True):
    """Opens each connection. Every version has to be able to read this, and a Refusal."""

    token: str
    version: int
    session: str  # a new one ends the replicas of the last, and keeps its templates
    received: int


class Refusal(_Message, frozen=True):
    reason: str  # follows "the agent"
    is_another_version: bool = False


class Readings(_Message, frozen=True):
    cards: tuple[Card, ...] = ()
    problem: str | None = None


class Welcome(_Message, frozen=True):
    identity: str  # tells it from whatever may have its address later
    received: int
    cores: int
    readings: Readings
    guests: dict[str, str]  # their tags, by key


class Lodge(_Message, frozen=True):
    """Fetch a revision's files, unless it is a guest already."""

    call: int
    key: str
    tag: str  # means something only to the server
    heritage: Heritage  # with no `python`, the agent's own
    kit: Kit
    depot_pass: str


class Warm(_Message, frozen=True):
    call: int
    key: str
    cards: tuple[str, ...]


class Start(_Message, frozen=True):
    call: int
    key: str
    order: BeReplica


class Stop(_Message, frozen=True):
    call: int


class Dismiss(_Message, frozen=True):
    key: str


Call = Lodge | Warm | Start
Request = Call | Stop | Dismiss


class Born(_Message, frozen=True):
    call: int
    pid: int


class Started(_Message, frozen=True):
    call: int
    ready: Ready
    origin: Origin
    phases: dict[str, float]


class Over(_Message, frozen=True):
    """Each call's last word."""

    call: int
    failure: Failed | None = None
    how: str = "ended"  # its replica did


class Output(_Message, frozen=True):
    key: str
    line: str


class Note(_Message, frozen=True):
    key: str
    text: str


class Parents(_Message, frozen=True):
    pids: dict[str, dict[str, int | None]]  # by key and role


class Leaving(_Message, frozen=True):
    """It has been told to stop."""


News = Born | Started | Over | Output | Note | Parents | Readings | Leaving

encode = msgspec.msgpack.Encoder().encode
