"""The cards that a Kubernetes pool takes for models' shares. Each is one pod's GPU, whether or not the pod is there."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle

from stoker.core.gpus.cards import UNKNOWN_KIND, Card, cards_in_pod
from stoker.core.gpus.footprint import Need, eligible_cards
from stoker.core.gpus.misfit import Misfit
from stoker.facts.cards import card_named
from stoker.spec.gpu import GpuRequest, is_of_type
from stoker.spec.places.kubernetes import KubernetesPoolSpec

NOT_IN_A_POD = {
    *("price", "stop_after", "shared_gpus", "queue", "insecure_registries"),
    *("storage", "storage_class", "volume_size"),
}

_SLICE = re.compile(r" [0-9]g\.[0-9]+gb$")


@dataclass(frozen=True)
class Sighting:
    """What has been seen of a pool's cluster."""

    footing: object = None  # of the pool as it was then
    kinds: tuple[Card, ...] = ()  # by the labels of the nodes that it may use, smallest first
    has_cards: bool = True  # or can start them, for all that is known
    in_pods: Mapping[str, Card | None] = field(default_factory=dict)  # by id, with the reading of a real one


def footing_of(pool: KubernetesPoolSpec) -> dict[str, object]:
    """All that goes into a shared card's pod."""
    settings = {key: value for key, value in vars(pool).items() if key not in NOT_IN_A_POD}
    return settings | {"type": pool.shared_gpus.type}


def shared_cards(name: str, pool: KubernetesPoolSpec, seen: Sighting) -> list[Card]:
    """Where there are several kinds, the cards take turns at them."""
    kinds = kinds_for(pool, seen, [pool.shared_gpus.type] if pool.shared_gpus.type else [])
    ids = cards_in_pod(name, pool.shared_gpus.count, bool(pool.simulate_gpus))
    read = (_as_read(kind, seen.in_pods.get(card)) for card, kind in zip(ids, cycle(kinds), strict=False))
    return [replace(card, id=ids[at], index=at, is_away=ids[at] not in seen.in_pods) for at, card in enumerate(read)]


def kinds_for(pool: KubernetesPoolSpec, seen: Sighting, types: Sequence[str]) -> list[Card]:
    """At least one."""
    simulated = [Card("", name, memory, is_simulated=True) for name, memory in pool.simulate_gpus]
    found = [kind for kind in simulated or seen.kinds if suits(kind, types)] or simulated or list(map(_named, types))
    return [replace(kind, is_in_a_pod=True) for kind in found or [Card("", UNKNOWN_KIND, None)]]


def types_for_pod(pool: KubernetesPoolSpec, seen: Sighting, card: Card, asked: tuple[str, ...]) -> tuple[str, ...]:
    """What makes the pod's GPU the card that its models were placed on. `asked` are those of the first to come."""
    if pool.shared_gpus.type:
        return (pool.shared_gpus.type,)
    if len({kind.name for kind in seen.kinds}) > 1 and (kind := card_named(card.name)):
        return (_SLICE.sub("", kind.name).upper(),)
    return asked


def suits(card: Card, types: Sequence[str]) -> bool:
    return not types or card.name == UNKNOWN_KIND or any(is_of_type(card.name, wanted) for wanted in types)


def eligible_shares(request: GpuRequest, cards: Sequence[Card], pool: str) -> list[Card]:
    """One of an unknown kind becomes what its first model asks for. Raises Misfit."""
    fitting = [card for card in cards if suits(card, request.types) and card.capacity >= (request.memory or 0)]
    try:
        return fitting or eligible_cards(request, cards, pool)
    except Misfit as misfit:
        if cards[0].is_simulated:
            raise
        choosing = f"The pool's `shared_gpus` chooses the cards for shares, as in 1x{(request.types or ['A100'])[0]}."
        raise Misfit(misfit.rule, misfit.cause, f"{misfit.fix} {choosing}") from None


def as_known_now(need: Need, cards: Mapping[str, Card], being_started: Collection[str]) -> Need | None:
    """Without the cards that have turned out to be of another type, and those that a pod is about to measure.

    None if it had better wait for that than have a further pod started.
    """
    own = [card for card in cards.values() if card.id in need.cards]
    unfit = {card.id for card in own if not suits(card, need.types)}
    unmeasured = {card.id for card in own if card.is_away and card.memory_bytes is None}
    awaited = unmeasured.intersection(being_started) - unfit
    return None if awaited and need.cards <= unmeasured | unfit else replace(need, cards=need.cards - unfit - awaited)


def _named(name: str) -> Card:
    kind = card_named(name)
    return Card("", name, kind.memory_bytes, capability=kind.capability) if kind else Card("", name, None)


def _as_read(kind: Card, reading: Card | None) -> Card:
    if reading is None:
        return kind
    # In a MIG instance NVML describes the whole card, if it gives a size at all.
    is_a_slice = _SLICE.search(kind.name) or reading.memory_bytes is None
    return replace(
        reading,
        name=kind.name if _SLICE.search(kind.name) else reading.name,
        memory_bytes=kind.memory_bytes if is_a_slice else reading.memory_bytes,
        used_bytes=sum(reading.processes.values()) if is_a_slice else reading.used_bytes,
        is_in_a_pod=True,
    )
