"""How far each pool has been settled, in a form that outlasts the server, a reboot and a change of the clock."""

from dataclasses import dataclass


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
