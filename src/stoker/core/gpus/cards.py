"""Cards, and which of them a pool may use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from stoker.spec.errors import SpecError
from stoker.spec.units import format_size

UNKNOWN_KIND = "GPU of a kind not yet known"
_UNLIMITED = 1 << 50


@dataclass(frozen=True)
class Activity:
    percent: int | None  # of the driver's last sample period in which a kernel ran
    processes: frozenset[int] | None  # the process groups that have computed since the last such reading


@dataclass(frozen=True)
class Card:
    id: str  # the UUID, since CUDA and NVML number cards differently
    name: str
    memory_bytes: int | None  # None where the driver gives no reading
    index: int = 0  # nvidia-smi's
    used_bytes: int = 0
    processes: Mapping[int, int] = field(default_factory=dict)  # bytes, for each process group that has a reading
    is_simulated: bool = False
    capability: tuple[int, int] | None = None
    driver: str | None = None  # its version
    is_arm: bool = False  # its machine's processor
    activity: Activity | None = field(default=None, compare=False)  # only some readings have it
    is_in_a_pod: bool = False  # or in a machine elsewhere
    is_away: bool = field(default=False, compare=False)  # its pod or machine would have to be started

    @property
    def capacity(self) -> int:
        return self.memory_bytes or _UNLIMITED

    def __str__(self) -> str:
        kind = f"simulated {self.name}" if self.is_simulated else self.name
        return f"{kind} ({format_size(self.memory_bytes)})" if self.memory_bytes else kind


def simulated_cards(pool: str, kinds: Sequence[tuple[str, int]]) -> list[Card]:
    return [Card(f"SIM-{pool}-{at}", name, memory, at, is_simulated=True) for at, (name, memory) in enumerate(kinds)]


def cards_in_pod(pod: str, count: int, is_simulated: bool) -> list[str]:
    """Ids to show for whole cards in a cluster, which does not tell which ones a pod has."""
    return [f"{'SIM' if is_simulated else 'POD'}-{pod}-{at}" for at in range(count)]


def cards_on_platform(kind: str, count: int) -> list[str]:
    """To show. A platform tells nothing of its cards."""
    return [f"{kind}-{at}" for at in range(count)]


def are_simulated(ids: Iterable[str]) -> bool:
    return all(card.startswith("SIM-") for card in ids)


def are_in_this_machine(ids: Iterable[str]) -> bool:
    """Whether its driver has to be asked about any."""
    return not all(card.startswith(("SIM-", "POD-", "VM-")) for card in ids)


def visible_cards(cards: Sequence[Card], setting: str | None) -> list[Card]:
    """The cards that a CUDA_VISIBLE_DEVICES value leaves. Indices are nvidia-smi's; a bad entry ends the list."""
    if setting is None:
        return list(cards)
    visible: list[Card] = []
    for entry in setting.split(","):
        card = _named(cards, entry.strip())
        if card is None or card in visible:
            break
        visible.append(card)
    return visible


def chosen_cards(cards: Sequence[Card], names: Sequence[str] | None) -> list[Card]:
    """Those that a pool's `cards` names, of the ones that are there."""
    return [card for card in cards if names is None or any(_named(cards, name) is card for name in names)]


def require_cards(cards: Sequence[Card], names: Sequence[str]) -> None:
    if unknown := [name for name in names if _named(cards, name) is None]:
        known = "; ".join(f"{card.index} is {card.id}, {card}" for card in cards) or "there are none"
        raise SpecError(f"There is no card {', '.join(unknown)}. Name cards by index or UUID: {known}.")


def describe(cards: Sequence[Card]) -> str:
    kinds = [str(card) for card in cards]
    return ", ".join(
        kind if kinds.count(kind) == 1 else f"{kinds.count(kind)} x {kind}" for kind in dict.fromkeys(kinds)
    )


def _named(cards: Sequence[Card], name: str) -> Card | None:
    by_id = name.startswith(("GPU-", "SIM-"))
    matches = [card for card in cards if (card.id.startswith(name) if by_id else name == str(card.index))]
    return matches[0] if len(matches) == 1 else None
