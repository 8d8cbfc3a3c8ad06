"""This machine's cards, other machines', and those that are taken in clusters, as the pools divide them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stoker.core.gpus.cards import Card, chosen_cards, simulated_cards
from stoker.core.gpus.footprint import Need, eligible_cards, need_of
from stoker.core.gpus.shared_cards import Sighting, eligible_shares, footing_of, shared_cards
from stoker.core.gpus.suitability import sift
from stoker.core.machines.cards import Sightings, cards_of_machine, cards_there, identity_of
from stoker.core.machines.sighting import MachineSighting
from stoker.core.models.payload import NOTHING_KNOWN, Payload
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError, did_you_mean
from stoker.spec.pins import Pins
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import MachinePoolSpec, RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec

LOCAL = "local"
_MACHINE_IS_CLOSED = (
    "This server runs no workloads beside itself (--local-pool off). Give this one a `pool` of another kind."
)


@dataclass(frozen=True)
class Layout:
    real: Sequence[Card] = ()
    driver_problem: str | None = None
    simulated: Sequence[tuple[str, int]] = ()  # by the server's flag, in place of the real ones
    declared: Mapping[str, PoolSpec] = field(default_factory=dict)
    is_machine_open: bool = True  # to workloads
    sightings: Mapping[str, Sighting] = field(default_factory=dict)  # of Kubernetes pools
    machines: Sightings = field(default_factory=dict)

    @property
    def pools(self) -> dict[str, PoolSpec]:
        return {LOCAL: PoolSpec(), **self.declared}

    def offered_to(self, pool: str) -> Sequence[Card]:
        """Before its `cards` chooses among them."""
        if isinstance(spec := self.pools[pool], KubernetesPoolSpec):
            return shared_cards(pool, spec, self._seen(pool, spec))
        if isinstance(spec, MachinePoolSpec):
            return cards_there(pool, spec, self._machine(pool, spec))
        if isinstance(spec, PlatformPoolSpec):
            return []
        if own := self.pools[pool].simulate_gpus:
            return simulated_cards(pool, own)
        return simulated_cards("server", self.simulated) if self.simulated else self.real

    def cards_of(self, pool: str) -> list[Card]:
        if isinstance(spec := self.pools[pool], MachinePoolSpec):
            return cards_of_machine(pool, spec, self._machine(pool, spec))
        return chosen_cards(self.offered_to(pool), spec.cards)

    def is_unread(self, pool: str) -> bool:
        """Whether it is a machine of the team's own whose cards are not known."""
        spec = self.pools.get(pool)
        if not isinstance(spec, MachinePoolSpec) or isinstance(spec, RentedPoolSpec) or spec.simulate_gpus:
            return False
        return (seen := self._machine(pool, spec)) is None or seen.problem is not None

    def cards(self) -> list[Card]:
        return list({card.id: card for pool in self.pools for card in self.cards_of(pool)}.values())

    def cards_for(self, spec: EndpointSpec, pins: Pins) -> list[Card]:
        """Those that could hold it; none if it runs on the CPU. Raises SpecError if it has nowhere to run."""
        if spec.pool not in self.pools:
            raise SpecError(f"There is no pool `{spec.pool}`.{did_you_mean(spec.pool, self.pools)} Add it to `pools`.")
        if not self.is_machine_open and self.pools[spec.pool].kind == "local":
            raise SpecError(_MACHINE_IS_CLOSED)
        if is_scikit_learn(pins) and (spec.gpu.count or spec.gpu.memory):
            raise SpecError("scikit-learn can't use a GPU. Leave `gpu` out.")
        if spec.gpu.count == 0 or is_scikit_learn(pins) or is_placed_by_a_cluster(spec, self.pools[spec.pool]):
            return []
        cards = self.cards_of(spec.pool)
        if isinstance(pool := self.pools[spec.pool], KubernetesPoolSpec):
            is_on_the_cpu = spec.gpu.is_auto and not self._seen(spec.pool, pool).has_cards
            return [] if is_on_the_cpu else eligible_shares(spec.gpu, cards, spec.pool)
        if isinstance(pool, MachinePoolSpec):
            if self.is_unread(spec.pool):
                unread = f"The cards of pool {spec.pool} have not been read. An admin's `stoker apply` does that."
                raise SpecError((seen.problem if (seen := self._machine(spec.pool, pool)) else None) or unread)
        elif self.driver_problem and not any(card.is_simulated for card in self.offered_to(spec.pool)):
            raise SpecError(self.driver_problem)
        if self.pools[spec.pool].cards and not cards:
            raise SpecError(f"None of the cards that pool {spec.pool} names is there. Check with `nvidia-smi -L`.")
        return eligible_cards(spec.gpu, cards, spec.pool)

    def gpus_in_its_pod(self, spec: EndpointSpec) -> int:
        """Those that a cluster hands it. A server's share takes a whole one."""
        if spec.pool not in self.pools or not is_placed_by_a_cluster(spec, self.pools[spec.pool]):
            return 0
        return 1 if spec.gpu.count is None else spec.gpu.count

    def need(self, spec: EndpointSpec, pins: Pins, peak: int | None, payload: Payload = NOTHING_KNOWN) -> Need | None:
        """Only of cards that can run the payload. None on the CPU. Raises SpecError if it has nowhere to run."""
        if not (cards := self.cards_for(spec, pins)):
            return None
        sifting = sift(cards, spec.gpu, payload)
        need = need_of(spec.gpu, sifting.usable, sum(pin.size for pin in (pins.model, pins.files) if pin), peak)
        need = replace(need, types=spec.gpu.types) if cards[0].is_in_a_pod else need
        return replace(need, left_out=sifting.left_out) if sifting.left_out else need

    def _machine(self, name: str, pool: MachinePoolSpec) -> MachineSighting | None:
        return self.machines.get((name, identity_of(pool)))

    def _seen(self, name: str, pool: KubernetesPoolSpec) -> Sighting:
        """A pool that is being changed may get other nodes."""
        seen = self.sightings.get(name)
        return seen if seen and seen.footing == footing_of(pool) else Sighting()


def is_placed_by_a_cluster(spec: EndpointSpec, pool: PoolSpec) -> bool:
    """Or by a platform. In a cluster Stoker places only Python models' shares, on cards that it has taken for them."""
    if isinstance(pool, PlatformPoolSpec):
        return True
    return isinstance(pool, KubernetesPoolSpec) and (spec.is_server or spec.gpu.count is not None)


def is_scikit_learn(pins: Pins) -> bool:
    return pins.model is not None and pins.model.entry.lower().endswith(".joblib")
