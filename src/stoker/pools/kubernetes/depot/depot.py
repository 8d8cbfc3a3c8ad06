"""One site's depot, from the server's side."""

import asyncio
import hashlib
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from stoker.core.gpus.cards import Card
from stoker.core.pods.draft import Draft
from stoker.home import Storage
from stoker.pod import passes, wire
from stoker.pod.depot.orders import Download, Order, Stock, parcel_of
from stoker.pod.kit import Kit
from stoker.pod.wire import Done, Missing, News, Request
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.kubernetes.depot import folders, objects, ordering
from stoker.pools.kubernetes.depot.housing import Housing, named_image, runtime_image
from stoker.pools.kubernetes.depot.link import Link
from stoker.pools.kubernetes.depot.refills import Refills, Unobserved
from stoker.pools.kubernetes.sites import Site
from stoker.spec.errors import SpecError
from stoker.spec.model import RemoteModel
from stoker.spec.pins import Pin
from stoker.spec.places.kubernetes import KubernetesPoolSpec

_T = TypeVar("_T")
_MOST_REMEMBERED = 2000
_MOST_CUTS = 8  # of one call
_MAKESHIFT_SECONDS = 300


@dataclass
class _Stocked:
    order: Order  # it stays, or a node that comes or goes would change the environment
    stock: Stock | None = None
    holds_until: float = 0


class Depot:
    """It is started when it is first needed. Its calls wait out a short outage, and raise StartFailed."""

    def __init__(
        self, site: Site, token: str, storage: Storage, pools: Callable[[], Sequence[KubernetesPoolSpec]]
    ) -> None:
        self.site = site
        self._token, self._storage, self._pools = token, storage, pools
        self._housing = Housing(site, token, pools)
        self._refills = Refills(self._refuse, self._send_tree)
        self.link = Link(site, token, self._housing, self._on_news, self._forget)
        self._stocked: dict[bytes, _Stocked] = {}
        self._given = Counter[str]()
        self._sending: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._kept: set[str] | None = None

    async def stock(self, blueprint: Blueprint, cards: list[Card], observer: Observer) -> Stock:
        """Its code, weights and, unless it is in containers, environment. Call it before each start.

        With all of that there it takes no round trip, and a depot that has lost its files is filled again.
        """
        pool = _pool_of(blueprint)
        order = ordering.plain_order(blueprint, pool, cards)
        if order.is_in_containers and not (order.code or order.weights):
            return Stock(Kit(), None, ())
        runtime_image(pool)
        self._require_one_image()
        places = [pool.node_selector, pool.affinity, pool.simulate_gpus, blueprint.spec.gpu.types]
        key = hashlib.sha256(msgspec.json.encode([order, places])).digest()
        if not (known := self._stocked.pop(key, None)):
            known = _Stocked(await ordering.completed(order, blueprint.spec, self.site, pool, self._storage.trees))
        self._stocked[key] = known
        if len(self._stocked) > _MOST_REMEMBERED:
            del self._stocked[next(iter(self._stocked))]
        if known.stock and monotonic() < known.holds_until and not self._housing.is_outdated:
            return known.stock
        return await self._fill(known, observer)

    async def download(self, source: RemoteModel, blueprint: Blueprint, observer: Observer) -> str:
        """Returns the name of the parcel that holds what is at that address now, as for a task's `data`."""
        pool = _pool_of(blueprint)

        async def fetch(pin: Pin | None, observer: Observer) -> Pin:
            order = Download(source.address, pool.env | blueprint.credentials, pin)
            ask = partial(self.link.ask, Request("download", self._token), order, partial(_pass_on, observer))
            return _result(await self._persist(ask, observer), Pin)

        pin = await fetch(None, observer)
        self._refills.remember([parcel_of(pin)], partial(fetch, pin))
        return parcel_of(pin)

    async def put(self, folder: Path, observer: Observer) -> str:
        """Returns the name of the parcel that holds a copy. Discard it in the end."""
        try:
            parcel = await asyncio.to_thread(folders.parcel_for, folder)
        except OSError as error:
            raise StartFailed(f"{folder} can't be read: {error.strerror or error}.") from None
        await self._send(folder, parcel, folder.name, observer)
        self._given[parcel] += 1
        self._refills.remember([parcel], partial(self._send, folder, parcel, folder.name))
        return parcel

    async def take(self, parcel: str, into: Path) -> bool:
        """Makes the folder a copy of what a pod has left under this name. False if none has."""
        receive = partial(folders.receive, parcel, into, self._token)
        return await self._persist(partial(self.link.transfer, receive), Unobserved(), as_applied=False)

    async def discard(self, parcel: str) -> None:
        """It never raises."""
        self._given -= Counter([parcel])
        if not self._given[parcel] and (self.link.is_up or self.has_a_pod):
            with suppress(StartFailed):
                drop = partial(self.link.ask, Request("drop", self._token, parcel), None)
                await self._persist(drop, Unobserved(), as_applied=False)

    def supplied(self, draft: Draft, kit: Kit, parcels: Mapping[str, str] = {}, leaves: Iterable[str] = ()) -> Draft:
        """With a volume at `pod.kit.ROOT` in each container, filled before they start.

        `parcels` are further ones, by their paths under that, of which none is inside another. `leaves` names those
        that it may hand in.
        """
        kit, left = Kit(kit.parcels | dict(parcels), kit.folder), tuple(leaves)
        if left:
            self.link.start()
        image = runtime_image(self._pools()[0])
        return objects.with_a_kit(draft, kit, image, self.pass_for(kit), self._pass((), left) if left else None)

    def pass_for(self, kit: Kit) -> str:
        """What a pod that runs already gives to `pod.fetching.fetch`."""
        return self._pass(tuple(kit.parcels.values()), ())

    @property
    def has_a_pod(self) -> bool:
        return any(map(objects.is_a_depot, self.site.pods.objects.values()))

    async def keep_only(self, needed: Collection[str]) -> None:
        """`needed` are the parcels of code and weights."""
        kept = {*needed, *self._given}
        for known in self._stocked.values():
            if known.stock and all(parcel_of(pin) in needed for pin in (known.order.code, known.order.weights) if pin):
                kept.update(known.stock.kit.parcels.values())
        if self.link.is_up and kept != self._kept:
            with suppress(OSError):
                await self.link.ask(Request("keep", self._token), kept)
                self._kept = kept

    async def stop(self) -> None:
        await self._refills.stop()
        await self.link.stop()

    async def _fill(self, known: _Stocked, observer: Observer) -> Stock:
        ask = partial(self.link.ask, Request("stock", self._token), known.order, partial(_pass_on, observer))
        for _ in range(_MOST_CUTS):
            if not isinstance(reply := await self._persist(ask, observer), Missing):
                known.stock = stock = _result(reply, Stock)
                known.holds_until = monotonic() + _MAKESHIFT_SECONDS if stock.is_makeshift else math.inf
                self._refills.remember(stock.kit.parcels.values(), partial(self._fill, known))
                return stock
            for parcel in set(reply.parcels) & set(known.order.trees()):
                await self._send_tree(parcel, observer)
        raise StartFailed("The depot has no room for its code and weights together. Raise the pool's `storage`.")

    async def _send_tree(self, parcel: str, observer: Observer) -> None:
        if not (folder := self._storage.trees / parcel.removeprefix("trees/")).is_dir():
            raise StartFailed("The snapshot of its files is no longer on the server's disk. Apply it again.")
        await self._send(folder, parcel, "its files", observer)

    async def _send(self, folder: Path, parcel: str, what: str, observer: Observer) -> None:
        loop = asyncio.get_running_loop()

        def progress(done: int, total: int) -> None:
            loop.call_soon_threadsafe(observer.progress, f"Sending {what} to the cluster", done, total)

        async with self._sending.setdefault(parcel, asyncio.Lock()):
            send = partial(folders.send, folder, parcel, self._token, progress)
            await self._persist(partial(self.link.transfer, send), observer)

    async def _persist(self, call: Callable[[], Awaitable[_T]], observer: Observer, as_applied: bool = True) -> _T:
        cuts = 0
        while True:
            await self.link.ready(observer, as_applied)
            try:
                return await call()
            except (ConnectionError, TimeoutError, BlockingIOError) as error:
                if (cuts := cuts + 1) == _MOST_CUTS:
                    raise StartFailed(
                        f"The depot keeps failing: {str(error) or 'it does not answer'}. `kubectl describe pod -n "
                        f"{self.site.api.namespace} -l stoker.dev/role=depot` shows whether it is being restarted."
                    ) from None
                await asyncio.sleep(0.1 * 2**cuts)
            except (OSError, SpecError) as error:
                raise StartFailed(str(error)) from None

    async def _refuse(self, parcel: str, why: str) -> None:
        with suppress(OSError):
            await self.link.ask(Request("refuse", self._token, parcel), why)

    def _require_one_image(self) -> None:
        if len(images := set(filter(None, map(named_image, self._pools())))) > 1:
            raise StartFailed(
                f"Pools that share namespace {self.site.api.namespace} share a depot, and name different runtime "
                f"images: {', '.join(sorted(images))}. Give them the same one, or a namespace each."
            )

    def _pass(self, reads: tuple[str, ...], leaves: tuple[str, ...]) -> str:
        return passes.signed(passes.Pass(objects.depot_name(self.site.owner), wire.PORT, reads, leaves), self._token)

    def _on_news(self, news: News) -> None:
        self._forget(news.text)
        if news.kind == "wanted":
            self._refills.start(news.text)

    def _forget(self, parcel: str | None = None) -> None:
        """That this one is there, or that any is."""
        self._kept = self._kept if parcel else None
        for known in self._stocked.values():
            if known.stock and (parcel is None or parcel in known.stock.kit.parcels.values()):
                known.holds_until = 0


def _pool_of(blueprint: Blueprint) -> KubernetesPoolSpec:
    assert isinstance(blueprint.pool, KubernetesPoolSpec)
    return blueprint.pool


def _pass_on(observer: Observer, news: News) -> None:
    if news.kind == "progress":
        observer.progress(news.text, news.done, news.total)
    else:
        (observer.output if news.kind == "output" else observer.event)(news.text)


def _result(reply: wire.Reply, kind: type[_T]) -> _T:
    try:
        return wire.decoded(bytes(reply.result) if isinstance(reply, Done) else b"", kind)
    except ConnectionError as error:
        raise StartFailed(f"The depot's answer can't be read: {error}. Build the runtime image again.") from None
