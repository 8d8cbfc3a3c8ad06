"""A revision of a Python model whose files and environment are in the depot."""

import hashlib
from contextlib import suppress
from time import monotonic

import msgspec

from stoker.core.gpus.cards import Card, cards_in_pod
from stoker.core.gpus.shared_cards import suits
from stoker.core.holdup import Holdup
from stoker.host.family import Heritage, Origin
from stoker.pod.kit import ROOT, Kit
from stoker.pools.interface import Blueprint, Observer, PodLost, StartFailed
from stoker.pools.kubernetes.depot.depots import Stock
from stoker.pools.kubernetes.models import drafting
from stoker.pools.kubernetes.models.berth import AgentBerth
from stoker.pools.kubernetes.models.hosts import Host, Hosts, Seat
from stoker.pools.kubernetes.models.lookout import mark_of
from stoker.pools.kubernetes.models.sharing import Sharing
from stoker.pools.kubernetes.pods.launching import OnHoldup
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.orders import Orders
from stoker.spec.choices import Wake
from stoker.spec.pins import Pins
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.units import format_size
from stoker.worker.messages import OnnxModel, Setting


def tag_of(pins: Pins) -> str:
    """Tells a later server whether a guest's revision may still be needed."""
    return " ".join(pin.key for pin in (pins.code, pins.model, pins.files) if pin)


class PodBuild:
    """Implements ScheduledBuild."""

    images = None

    def __init__(
        self,
        blueprint: Blueprint,
        place: tuple[Site, KubernetesPoolSpec],
        cards: list[Card],
        stock: Stock,
        observer: Observer,
        supplies: Supplies,
        hosts: Hosts,
        sharing: Sharing,
    ) -> None:
        """`cards` are the kinds that its environment was chosen for."""
        self.blueprint, self.observer = blueprint, observer
        self.environment, self.programs = stock.environment, stock.programs
        self.orders = Orders(blueprint.spec, "the pool has no node with a GPU, and nothing says that it can start one")
        self.site, self.pool = place
        self._cards, self._stock = cards, stock
        self._depot = supplies.depots.of(*place)
        self._hosts, self._sharing = hosts, sharing
        self._mark = mark_of(self.pool)
        self._keys: set[str] = set()

    async def warm(self) -> None:
        """In a pod that is there already, so that the revision that it replaces serves meanwhile."""
        pods = (host for seat, host in self._hosts.shared().items() if self._is_mine(seat) and host.pod.is_up)
        with suppress(PodLost):
            if self.blueprint.spec.gpu.count is None and (host := next(pods, None)) and host.pod.agent.is_connected:
                host.users += 1
                try:
                    berth = await self._lodge(host, lambda _: None)
                    with berth.reporting():
                        await host.pod.agent.warm(berth.key, berth.cards)
                finally:
                    self._hosts.leave(host)

    async def berth(self, cards: tuple[str, ...], on_holdup: OnHoldup) -> AgentBerth:
        seat = Seat(self.blueprint.spec.pool, cards[0], self._mark) if cards else None
        if not (seat and seat in self._hosts.shared()):
            await self._restock()  # while no GPU is held for it
        try:
            host = (self._hosts.shared().get(seat) if seat else None) or self._new_host(seat)
        except OSError as error:
            raise StartFailed(f"The key to its pod can't be kept: {error}") from None
        host.users += 1
        try:
            began = monotonic()
            await host.pod.ready(on_holdup)
            running_at, answered_at = max(began, host.pod.running_at), monotonic()
            berth = await self._lodge(host, on_holdup)
        except BaseException:
            self._hosts.leave(host)
            raise
        berth.phases = {
            "pod": running_at - began,
            "agent": answered_at - running_at,
            "files": monotonic() - answered_at,
        }
        return berth

    def pids(self) -> dict[str, int | None]:
        found = (host.pod.agent.pids.get(key) for host in self._hosts.shared().values() for key in self._keys)
        return next(filter(None, found), {"base": None, "template": None})

    def release(self) -> None:
        self._sharing.models.pop(self, None)
        for host in self._hosts.shared().values():
            for key in self._keys & host.pod.agent.observers.keys():
                host.pod.agent.dismiss(key)
            self._hosts.review(host)

    def _new_host(self, seat: Seat | None) -> Host:
        name = self.site.new_name(f"stoker-{seat.pool}-gpu" if seat else self.blueprint.name)
        token = self._hosts.tokens.of(name)
        if seat:
            draft = self._sharing.draft(name, token, seat, (self.site, self.pool), self.blueprint.spec)
        else:
            draft = drafting.for_one_replica(name, token, self.blueprint, self.pool)
        return self._hosts.add(self.site, self.pool, name, seat, self._depot.supplied(draft, Kit()))

    async def _lodge(self, host: Host, on_holdup: OnHoldup) -> AgentBerth:
        agent, cards = host.pod.agent, self._cards_in(host)
        if self._keys.isdisjoint(agent.guests):
            await self._restock()
            on_holdup(Holdup("its files to reach its pod"))
        heritage, kit = self._heritage(host, bool(cards)), self._stock.kit
        recipe = msgspec.json.encode([self.blueprint.revision, heritage, kit], order="deterministic")
        key = f"{self.blueprint.name}/{hashlib.sha256(recipe).hexdigest()[:24]}"
        self._keys.add(key)
        agent.observers[key] = self.observer
        for other in agent.guests.keys() - agent.observers.keys():
            if other.startswith(f"{self.blueprint.name}/"):  # an earlier server's, and now out of date
                agent.dismiss(other)
        berth = AgentBerth(self.orders, host, self._hosts, key, heritage, cards)
        with berth.reporting():  # also where it is a guest, which shows that the pod still answers
            await agent.lodge(key, tag_of(self.blueprint.pins), heritage, kit, self._depot.pass_for(kit))
        return berth

    async def _restock(self) -> None:
        self._stock = await self._depot.stock(self.blueprint, self._cards, self.observer)

    def _heritage(self, host: Host, has_cards: bool) -> Heritage:
        spec, kit, source = self.blueprint.spec, self._stock.kit, self._stock.source
        assert source is not None
        nearest = Origin.BASE if isinstance(source.model, OnnxModel) else Origin.TEMPLATE
        return Heritage(
            source.model,
            Setting(kit.folder or ROOT, spec.env | kit.variables, self.blueprint.secrets),
            kit.python or "",
            source.imports,
            has_cards and not self.pool.simulate_gpus,
            nearest if host.seat and spec.wake is not Wake.SPAWN else Origin.SPAWN,  # its own pod goes when it sleeps
        )

    def _cards_in(self, host: Host) -> tuple[str, ...]:
        """As CUDA knows them there. Raises StartFailed, so that nothing runs without the GPU that it asked for."""
        gpu, readings = self.blueprint.spec.gpu, host.pod.agent.readings
        count = 1 if host.seat else gpu.count or 0
        if self.pool.simulate_gpus or not count:
            return (host.seat.card,) if host.seat else tuple(cards_in_pod(host.pod.name, count, is_simulated=True))
        if readings.problem or len(readings.cards) < count:
            host.is_vacated = True
            raise StartFailed(
                f"In its pod: {readings.problem}"
                if readings.problem
                else f"Its pod was given {count} of {self.pool.gpu_resource}, and the NVIDIA driver shows "
                f"{len(readings.cards) or 'no'} cards there. If NVIDIA's container runtime is not the nodes' default, "
                "give the pool `runtime_class: nvidia`."
            )
        card = readings.cards[0]
        if host.seat and not (suits(card, gpu.types) and card.capacity >= (gpu.memory or 0)):
            asked = " ".join([format_size(gpu.memory or 0), "of", " or ".join(gpu.types) or "a card"])
            raise StartFailed(
                f"It asks for {asked}, and the shared pod was given {card}. Say which cards the pool is to share, "
                "as in `shared_gpus: 1xA100`."
            )
        return tuple(card.id for card in readings.cards[:count])

    def _is_mine(self, seat: Seat) -> bool:
        return (seat.pool, seat.mark) == (self.blueprint.spec.pool, self._mark)
