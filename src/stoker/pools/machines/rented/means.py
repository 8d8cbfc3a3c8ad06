"""All that a rented machine reaches the world through."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stoker.core.machines.rental import Settings
from stoker.pools.clouds.envoy import Envoy
from stoker.pools.clouds.provider import Provider
from stoker.pools.interface import RecordEvent
from stoker.pools.machines.interface import Uptime
from stoker.pools.machines.rented.records import Records

if TYPE_CHECKING:
    from stoker.pools.machines.rented.contact import Contact

Renew = Callable[[int], Awaitable[None]]  # for so many seconds from now. Raises Unreachable or StartFailed


@dataclass(frozen=True)
class Means:
    records: Records
    envoy: Callable[[Settings], Envoy[Provider]]
    contact: "Contact"
    event: RecordEvent
    on_arrival: Callable[[Uptime], None]
    unfetched: Callable[[], list[str]]  # the tasks whose files are on its disk alone
    clock: Callable[[], float] = time.time
