"""Prepares Python models, and keeps the pods that host them."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from stoker.core.gpus.cards import Card, cards_in_pod
from stoker.core.gpus.shared_cards import Sighting
from stoker.pools.interface import Blueprint, Observer, ScheduledBuild, Survivor
from stoker.pools.kubernetes.api import Object
from stoker.pools.kubernetes.models import drafting
from stoker.pools.kubernetes.models.build import PodBuild, tag_of
from stoker.pools.kubernetes.models.hosts import Hosts, Seat
from stoker.pools.kubernetes.models.lookout import Lookout, mark_of
from stoker.pools.kubernetes.models.sharing import Sharing
from stoker.pools.kubernetes.pods.launching import clear_away, is_running
from stoker.pools.kubernetes.sites import ROLE, Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.kubernetes.tokens import Tokens
from stoker.spec.pins import Pins


class PodModels:
    def __init__(self, supplies: Supplies) -> None:
        self.on_sightings: Callable[[Mapping[str, Sighting]], None] = lambda _: None
        folder = supplies.storage.root / "agents"
        self._supplies = supplies
        self._lookout = Lookout(folder, self._publish)
        self._hosts = Hosts(supplies, Tokens(folder / "key"), self._publish)
        self._sharing = Sharing(supplies, self._lookout, self._hosts.shared)

    def mind_the_pools(self) -> None:
        for host in self._hosts.shared().values():
            self._hosts.review(host)
        self._publish()

    async def prepare(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> ScheduledBuild:
        place = await self._supplies.place_of(blueprint, observer)
        self._publish()  # its nodes may not have been seen before
        spec = blueprint.spec
        kinds = self._sharing.kinds_for(*place, spec) if cards or spec.gpu.count else []
        stock = await self._supplies.depots.of(*place).stock(blueprint, kinds, observer)
        build = PodBuild(blueprint, place, kinds, stock, observer, self._supplies, self._hosts, self._sharing)
        if kinds and spec.gpu.count is None:
            self._sharing.models[build] = spec
        return build

    async def survivors(self, site: Site, on_problem: Callable[[str], None]) -> list[Survivor]:
        """Replicas end with their server, as on one machine. A shared card's pod is adopted for its templates."""
        own = {pod.name for pod in self._hosts.all if pod.site is site}
        for name, pod in list(site.pods.objects.items()):
            if pod["metadata"]["labels"].get(ROLE) != drafting.MODELS or name in own:
                continue
            try:
                if seat := self._seat_for(site, pod):
                    self._hosts.review(self._hosts.add(site, self._supplies.pools[seat.pool], name, seat, None))
                    continue
            except OSError as error:
                on_problem(f"can't adopt the pod {name}: {error}")
            clear_away(site, name)
        self._publish()
        return []

    def keep_only(self, needed: Iterable[Pins]) -> None:
        """Of the guests that an earlier server left, and that have not been woken since."""
        tags = set(map(tag_of, needed))
        for host in self._hosts.shared().values():
            agent = host.pod.agent
            for key in [key for key, tag in agent.guests.items() if tag not in tags and key not in agent.observers]:
                agent.dismiss(key)
            self._hosts.review(host)

    def sightings(self) -> Mapping[str, Sighting]:
        return self._sharing.sightings()

    def idle_pods(self) -> Sequence[str]:
        """Those that hold a shared card on which no model is awake."""
        return [host.pod.name for host in self._hosts.shared().values() if not host.users]

    def vacate(self, pod: str) -> None:
        """It goes as soon as no model is awake in it, without waiting for `stop_after`."""
        for host in self._hosts.shared().values():
            if host.pod.name == pod:
                host.is_vacated = True
                self._hosts.review(host)

    async def close(self) -> None:
        self.on_sightings = lambda _: None
        await self._hosts.close()
        self._lookout.close()

    def _publish(self) -> None:
        self.on_sightings(self._sharing.sightings())

    def _seat_for(self, site: Site, pod: Object) -> Seat | None:
        """If it runs, and is what this server would start."""
        notes = pod["metadata"].get("annotations", {})
        if not is_running(site, pod):
            return None
        seats = (
            Seat(name, card, mark_of(pool))
            for name, pool in self._supplies.pools.items()
            if self._supplies.sites.open_for(pool) in (site, None)
            for card in cards_in_pod(name, pool.shared_gpus.count, bool(pool.simulate_gpus))
        )
        wanted = notes.get(drafting.CARD), notes.get(drafting.MARK)
        return next(
            (each for each in seats if (each.card, each.mark) == wanted and each not in self._hosts.shared()), None
        )
