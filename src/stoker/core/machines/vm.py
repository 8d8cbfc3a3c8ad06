"""A rented machine, as it is asked for and as its provider reports it."""

from dataclasses import dataclass, field
from enum import Enum


class Power(Enum):
    STARTING = "starting"
    RUNNING = "running"
    STOPPING = "stopping"
    STOPPED = "stopped"
    DELETING = "deleting"
    GONE = "gone"  # the provider says that it has been deleted


@dataclass(frozen=True)
class Intent:
    """One try at making a machine. It is on disk before anything is made, and asking again changes nothing in it."""

    token: str  # a UUID, for the provider's idempotency. Another zone is another try, with another token
    name: str  # a DNS label that no other try has
    zone: str
    machine: str
    image: str  # from `Provider.image`
    seed: str = field(repr=False)  # a shell script under 12 kB. It is run as root at the first boot, or at each


@dataclass(frozen=True)
class Vm:
    id: str
    zone: str
    machine: str
    power: Power
    address: str | None = None  # at which its SSH port is to be reached
    is_preempted: bool = False  # it is or was stopped or deleted because the cloud wanted it back
    failure: str | None = None  # why a start that was accepted came to nothing, in whole sentences
    lacks_capacity: bool = False  # that is why
    # Its last start and its last stop by the provider's clock, as far as that tells them.
    started_at: float | None = field(default=None, compare=False)
    stopped_at: float | None = field(default=None, compare=False)
