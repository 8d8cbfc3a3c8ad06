"""What has been seen of a pool's machine."""

from dataclasses import dataclass

from stoker.core.gpus.cards import Card


@dataclass(frozen=True)
class MachineSighting:
    identity: str = ""  # of the machine that was read: an SSH pool's `host`, or a rented one's type
    cards: tuple[Card, ...] = ()  # as its driver last gave them. Control knows them by their `index`
    is_up: bool = False  # so their memory's readings are current
    problem: str | None = None  # with its driver
