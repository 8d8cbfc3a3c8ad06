"""Records endpoints' requests from the counters that their routes keep anyway."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from stoker.control.registry import Registry
from stoker.core.cost.entries import Entry
from stoker.core.cost.proposals_history import QUARTER
from stoker.gateway.route import Route
from stoker.spec.errors import SpecError
from stoker.spec.schedules.zones import parse_zone
from stoker.store import traffic


class Traffic:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._recorded: dict[Route, int] = {}
        self._quarter = 0.0

    def record(self, _: Sequence[Entry] = ()) -> None:
        """A route counts refusals too, but not probes or callers without a token."""
        now, before = time.time(), self._recorded
        self._recorded = {each.route: sum(each.route.answered.values()) for each in self._registry.endpoints.values()}
        is_new_quarter, self._quarter = now // QUARTER != self._quarter, now // QUARTER
        new = {
            route.name: count - before.get(route, 0)
            for route, count in self._recorded.items()
            if is_new_quarter or count != before.get(route)
        }
        if new:
            self._registry.services.store.note(traffic.add, now, new)


@cache
def server_zone() -> str:
    """UTC, unless this machine's has a name that a schedule takes."""
    if not (name := os.environ.get("TZ", "").removeprefix(":")) or name.startswith("/"):
        name = str(Path(name or "/etc/localtime").resolve()).rpartition("/zoneinfo/")[2]
    with suppress(SpecError):
        return parse_zone(name)
    return "UTC"
