"""What is on disk about a pool's rented machine, and how its settings may differ from the pool's."""

from dataclasses import dataclass, field
from typing import Any, Literal

from stoker.core.machines.vm import Intent

Settings = dict[str, Any]  # a pool's spec, as JSON
Order = Literal["stop", "delete"]


@dataclass(frozen=True)
class Tenancy:
    """One VM, from before it is asked for until the provider says that it is gone. A pool never has two."""

    intent: Intent
    machine: str  # its type now
    login_key: str = field(repr=False)  # private
    host_keys: tuple[str, ...]
    has_own_host_key: bool = False  # and not the one in its seed, which the provider's API gives away
    asked_at: float | None = None  # the last `create` that made it or may have. None if none can have
    id: str | None = None  # once the provider has shown it
    address: str | None = None  # while it runs
    order: Order | None = None  # repeated until the provider says that it has been carried out
    has_served: bool = False  # it has passed its set-up
    volumes: tuple[str, ...] = ()  # on its boot disk, and nowhere else
    lease_until: float = 0
    stretched_until: float = 0  # a job may be running there until then


@dataclass(frozen=True)
class Strikes:
    """Machines in a row that were paid for and turned out useless."""

    count: int = 0
    at: float = 0
    reason: str = ""


@dataclass(frozen=True)
class Rental:
    settings: Settings | None = None  # under which an address or a firewall may exist, and the VM does
    tenancy: Tenancy | None = None
    strikes: Strikes = Strikes()
    haunts: tuple[Settings, ...] = ()  # the last places where it has been, in which to look for orphans
    static_address: str | None = None  # it outlasts the VM


@dataclass(frozen=True)
class Spell:
    """A time for which a VM ran."""

    vm: str
    kind: str
    machine: str
    zone: str
    is_spot: bool
    start: float
    end: float | None = None


@dataclass(frozen=True)
class Difference:
    """The keys that have changed, by what that takes."""

    of_place: tuple[str, ...] = ()  # a new VM, address and firewall
    of_vm: tuple[str, ...] = ()  # a new VM
    of_type: bool = False  # a stop and a start

    @property
    def keys(self) -> tuple[str, ...]:
        return self.of_place + self.of_vm
