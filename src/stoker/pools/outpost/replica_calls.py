"""What a server asks of an outpost for its endpoints. The server makes up the keys."""

from dataclasses import dataclass

import msgspec

from stoker.core.gpus.cards import Card
from stoker.core.models.payload import Program
from stoker.host.running import Launch
from stoker.pools.interface import Blueprint, ReplicaFacts
from stoker.pools.outpost.wire import Call
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.pins import Pin


class _News(msgspec.Struct, frozen=True, tag=True):
    pass


class Lodged(_News, frozen=True):
    images: Pin | None
    programs: tuple[Program, ...]


class Born(_News, frozen=True):
    pid: int


class Entrance(msgspec.Struct, frozen=True):
    """Each runs the words that are added to it. It has only the variables that the outpost lacks."""

    plain: Launch
    with_terminal: Launch


class Started(_News, frozen=True):
    facts: ReplicaFacts
    pids: dict[str, int | None] = {}  # of its parents
    port: int | None = None  # this and the rest are a server's
    pid: int | None = None
    entrances: dict[str, Entrance] = {}  # by container, and with an empty name for the usual one


class Condition(_News, frozen=True):
    trouble: str
    likely_cause: str


class Ended(_News, frozen=True):
    how: str
    likely_cause: str


class Found(msgspec.Struct, frozen=True):
    key: str
    name: str
    revision: str
    cards: tuple[str, ...]
    share: int | None


ReplicaNews = Born | Started | Ended


@dataclass(frozen=True)
class Lodge(Call[None, Lodged]):
    """Prepares a revision, and keeps it until this is cancelled. Its replicas' output comes this way."""

    key: str
    blueprint: Blueprint
    cards: list[Card]


@dataclass(frozen=True)
class Warm(Call[None, None]):
    revision: str


@dataclass(frozen=True)
class Start(Call[str, ReplicaNews]):
    """Cancelling it stops the replica. It returns how that ended, for a server only once it is cancelled."""

    key: str
    revision: str
    cards: tuple[str, ...]
    share: int | None


@dataclass(frozen=True)
class Recall(Call[list[Found], None]):
    """The containers that earlier sessions left running. It is a session's first call about replicas."""


@dataclass(frozen=True)
class Resume(Call[str, ReplicaNews]):
    """As Start, for what was found."""

    key: str
    spec: EndpointSpec


@dataclass(frozen=True)
class Discard(Call[None, None]):
    key: str


@dataclass(frozen=True)
class Leave(Call[None, None]):
    """Stopping this server will leave its containers running."""

    key: str


@dataclass(frozen=True)
class BecomeReady(Call[ReplicaFacts, Condition]):
    key: str
    is_trial: bool


@dataclass(frozen=True)
class IsHealthy(Call[bool | None, Condition]):
    key: str


@dataclass(frozen=True)
class IsExposed(Call[bool, None]):
    key: str


@dataclass(frozen=True)
class Post(Call[str | None, None]):
    key: str
    route: str
    patience: float


@dataclass(frozen=True)
class ImagesNow(Call[Pin | None, None]):
    blueprint: Blueprint
