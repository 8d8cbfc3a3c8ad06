"""Cards that are known only by their kind, for the rules that judge real ones."""

from collections.abc import Sequence

from stoker.core.compat.model import Target
from stoker.core.gpus.cards import Card
from stoker.facts.cards import card_named
from stoker.spec.gpu import GpuRequest


def cards_like(targets: Sequence[Target], gpu: GpuRequest) -> list[Card]:
    """As many of each kind as it asks for. What a target leaves open is taken from the types that it names."""
    kinds = [(name, target) for target in targets for name in _names(target, gpu.types)]
    return [
        Card(f"{at}", name, _memory(name, each), capability=each.capability, driver=each.driver, is_arm=each.is_arm)
        for at, (name, each) in enumerate(kinds * (gpu.count or 1))
    ]


def _names(target: Target, types: Sequence[str]) -> Sequence[str]:
    if (card := target.card) is None:
        return types or ["GPU"]
    if card.memory_bytes:
        return [card.full_name]
    return [name for name in types if (kind := card_named(name)) and kind.family == card.family] or [card.name]


def _memory(name: str, target: Target) -> int | None:
    return target.memory_bytes or (kind.memory_bytes if (kind := card_named(name)) else None)
