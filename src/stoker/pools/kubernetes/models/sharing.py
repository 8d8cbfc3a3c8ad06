"""The pools' shared cards, as their nodes and their pods show them."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from stoker.core.gpus.cards import Card
from stoker.core.gpus.shared_cards import Sighting, footing_of, kinds_for, shared_cards, types_for_pod
from stoker.core.pods.draft import Draft
from stoker.pools.kubernetes.models import drafting
from stoker.pools.kubernetes.models.hosts import Host, Seat
from stoker.pools.kubernetes.models.lookout import Lookout, mark_of
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.places.kubernetes import KubernetesPoolSpec


class Sharing:
    def __init__(self, supplies: Supplies, lookout: Lookout, hosts: Callable[[], Mapping[Seat, Host]]) -> None:
        self.models: dict[object, EndpointSpec] = {}  # those that may come to a shared pod, by their builds
        self._supplies = supplies
        self._lookout = lookout
        self._hosts = hosts

    def sightings(self) -> dict[str, Sighting]:
        return {name: self._sighting(name, pool) for name, pool in self._supplies.pools.items()}

    def kinds_for(self, site: Site, pool: KubernetesPoolSpec, spec: EndpointSpec) -> list[Card]:
        """By the labels alone, so that its environment does not depend on whether a pod happens to be up."""
        seen, is_share = self._lookout.seen(site, pool), spec.gpu.count is None
        if spec.gpu.count == 0 or (spec.gpu.is_auto and not seen.has_cards):
            return []
        types = [pool.shared_gpus.type] if is_share and pool.shared_gpus.type else spec.gpu.types
        return kinds_for(pool, seen, types)

    def draft(
        self, name: str, token: str, seat: Seat, place: tuple[Site, KubernetesPoolSpec], first: EndpointSpec
    ) -> Draft:
        site, pool = place
        seen, index = self._lookout.seen(site, pool), int(seat.card.rpartition("-")[2])
        with_it = pool.model_copy(update={"shared_gpus": replace(pool.shared_gpus, count=index + 1)})
        types = types_for_pod(pool, seen, shared_cards(seat.pool, with_it, seen)[index], first.gpu.types)
        models = [spec for spec in self.models.values() if spec.pool == seat.pool]
        notes = {drafting.CARD: seat.card, drafting.MARK: seat.mark}
        return drafting.for_a_card(name, token, pool, types, models, notes)

    def _sighting(self, name: str, pool: KubernetesPoolSpec) -> Sighting:
        site, mark = self._supplies.sites.open_for(pool), mark_of(pool)
        seen = self._lookout.seen(site, pool) if site else Sighting(footing_of(pool))
        in_pods = {
            seat.card: next(iter(host.pod.agent.readings.cards), None)
            for seat, host in self._hosts().items()
            if (seat.pool, seat.mark) == (name, mark) and host.pod.is_up
        }
        return replace(seen, in_pods=in_pods)
