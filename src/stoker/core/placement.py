"""Which cards a replica gets."""

from collections.abc import Sequence
from dataclasses import dataclass

from stoker.spec.endpoint import GpuRequest
from stoker.spec.units import format_size


@dataclass(frozen=True)
class Card:
    id: str  # the UUID, since CUDA and NVML number cards differently
    name: str
    memory_bytes: int | None  # None where the driver gives no reading
    free_bytes: int | None


@dataclass(frozen=True)
class Placement:
    cards: tuple[str, ...] = ()
    note: str | None = None  # why it is on the CPU, if that was not asked for


@dataclass(frozen=True)
class NoRoom:
    reason: str


def place(request: GpuRequest, cards: Sequence[Card]) -> Placement | NoRoom:
    if request.count == 0:
        return Placement()
    if not cards:
        if request.is_auto:
            return Placement(note="no NVIDIA card was found")
        return NoRoom("It asks for a GPU, and no NVIDIA card was found. Pass --gpu 0 to use the CPU.")
    emptiest = sorted(cards, key=lambda card: -(card.free_bytes or 0))
    if request.count and request.count > len(cards):
        return NoRoom(f"It asks for {request.count} cards, and there are only {len(cards)}: {_describe(cards)}.")
    if request.memory:
        emptiest = [card for card in emptiest if card.free_bytes is None or card.free_bytes >= request.memory]
        if not emptiest:
            return NoRoom(f"It asks for {format_size(request.memory)}, and no card has that free: {_describe(cards)}.")
    return Placement(tuple(card.id for card in emptiest[: request.count or 1]))


def visible_cards(cards: Sequence[Card], setting: str | None) -> list[Card]:
    """The cards that a CUDA_VISIBLE_DEVICES value leaves. Indices are nvidia-smi's; a bad entry ends the list."""
    if setting is None:
        return list(cards)
    visible = []
    for entry in (part.strip() for part in setting.split(",")):
        by_uuid = entry.startswith("GPU-")
        matches = [
            card for at, card in enumerate(cards) if (card.id.startswith(entry) if by_uuid else entry == str(at))
        ]
        if len(matches) != 1 or matches[0] in visible:
            break
        visible += matches
    return visible


def _describe(cards: Sequence[Card]) -> str:
    return ", ".join(
        card.name if card.free_bytes is None else f"{card.name} with {format_size(card.free_bytes)} free"
        for card in cards
    )
