"""Which stored folders go."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Use = Literal["in use", "rollback", "unused"]
_GRACE_SECONDS = 600  # an upload is unused until the apply that follows it


@dataclass(frozen=True)
class Entry:
    kind: str
    key: str
    size: int
    use: Use
    last_needed: float
    workloads: tuple[str, ...] = ()
    uploaded_at: float | None = None  # if no revision has used it since


def over_budget(entries: Sequence[Entry], budget: int, now: float) -> list[Entry]:
    """Unused ones first, then those that only a rollback would need; the oldest first. Never one that is in use."""
    excess, leaving = sum(entry.size for entry in entries) - budget, []
    spare = [entry for entry in entries if entry.use != "in use" and not _is_awaited(entry, now)]
    for entry in sorted(spare, key=lambda entry: (entry.use == "rollback", entry.last_needed)):
        if excess > 0:
            leaving.append(entry)
            excess -= entry.size
    return leaving


def _is_awaited(entry: Entry, now: float) -> bool:
    return entry.uploaded_at is not None and now - entry.uploaded_at < _GRACE_SECONDS
