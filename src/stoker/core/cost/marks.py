"""How far each pool has been settled, in a form that outlasts the server, a reboot and a change of the clock."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from stoker.core.cost.entries import DAY

_KEPT_SECONDS = 90 * DAY  # a pool that has been removed may still have a machine, whose provider does not answer


@dataclass(frozen=True)
class Marks:
    """Stored as JSON, so a new field needs a default, and none is ever renamed."""

    boot: str  # empty where the system gives no id
    to_wall: float  # what the wall clock was ahead of the steady one
    pools: dict[str, float]  # on the steady clock of that boot


def carried_over(marks: Marks, boot: str, to_wall: float, now: float) -> dict[str, float]:
    """On this boot's steady clock. Only across a reboot does the wall clock have to be believed."""
    shift = 0 if boot and boot == marks.boot else marks.to_wall - to_wall
    return {pool: min(now, mark + shift) for pool, mark in marks.pools.items()}


def renewed(
    marks: Mapping[str, float], present: Collection[str], returned: Collection[str], now: float
) -> dict[str, float]:
    """A pool begins now if it is new, or has `returned` after it was removed."""
    kept = {pool: mark for pool, mark in marks.items() if pool in present or mark > now - _KEPT_SECONDS}
    return dict.fromkeys(present, now) | kept | dict.fromkeys(returned, now)
