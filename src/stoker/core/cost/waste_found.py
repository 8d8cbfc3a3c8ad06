"""What the rules on waste read and give."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stoker.core.cost.entries import Entry, Use
from stoker.core.cost.forecast import Tenancy
from stoker.core.cost.holders import Holder
from stoker.spec.hours import HoursKeys
from stoker.spec.units import format_duration


@dataclass(frozen=True)
class Time:
    seconds: float = 0  # of one card
    cost: float | None = None

    def __add__(self, other: "Time") -> "Time":
        is_unpriced = self.cost is None and other.cost is None
        return Time(self.seconds + other.seconds, None if is_unpriced else (self.cost or 0) + (other.cost or 0))

    def __mul__(self, part: float) -> "Time":
        return Time(self.seconds * part, self.cost and self.cost * part)

    @property
    def size(self) -> float:
        """To compare with more of the same workload's. A machine with no cards has only a cost."""
        return self.seconds or self.cost or 0


@dataclass
class Usage:
    """One workload's or step's in one pool, or nobody's."""

    times: dict[Use, Time] = field(default_factory=dict)
    upkeep: Time = Time()  # of machines' disks and addresses

    def add(self, entry: Entry) -> None:
        time = Time(entry.card_seconds, entry.cost)
        if entry.use is Use.UNALLOCATED and not entry.card_seconds:
            self.upkeep += time
        else:
            self.times[entry.use] = self[entry.use] + time

    def __getitem__(self, use: Use) -> Time:
        return self.times.get(use) or Time()

    @property
    def held(self) -> Time:
        return self[Use.BUSY] + self[Use.IDLE] + self[Use.STARTING]


@dataclass(frozen=True)
class Finding:
    what: str
    time: Time
    pool: str
    workload: str | None
    fix: str
    lines: Sequence[str] = ()
    path: str = ""  # of the mapping in stoker.yaml that takes the lines
    stops_the_bill: bool = False


def as_written(seconds: float) -> str:
    return format_duration(seconds).replace(" min", "m").replace(" ", "")


def keepers_beside(holder: Holder | None, tenancy: Tenancy) -> list[str]:
    """The others that would keep its machine running. Hours that end don't, beside a workload that has none."""
    has_hours = holder is None or bool(getattr(holder.spec, "schedule", None))
    return [
        each.name
        for each in tenancy.keepers
        if each is not holder and isinstance(each.spec, HoursKeys) and (has_hours or not each.spec.schedule)
    ]
