"""What a task needs on its machine. That is put in place when a task first wants it there, and again after a stop."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from stoker.core.gpus.cards import Card
from stoker.core.holdup import Holdup
from stoker.core.masking import Mask
from stoker.core.models.payload import Program
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.machines.calling.exchange import Exchange
from stoker.pools.machines.calling.link import Link
from stoker.pools.machines.calling.outposts import Outposts
from stoker.pools.machines.interface import Machine
from stoker.pools.machines.tasks.sending import send
from stoker.pools.outpost.tasks import calls
from stoker.pools.outpost.tasks.listing import Entry, entries_as_read, file_entry
from stoker.pools.tasks import Order, Task
from stoker.spec.model import PathModel
from stoker.spec.pins import Pin
from stoker.spec.task import TaskSpec
from stoker.spec.units import format_size

OnHoldup = Callable[[Holdup], None]
_NEEDS = "its environment or image"


def under_way(waiting_for: str, what: str, done: int, total: int) -> Holdup:
    size = f": {100 * done // total}% of {format_size(total)}" if total else ""
    return Holdup(f"{waiting_for} ({what}{size})")


@dataclass(frozen=True)
class Needs:
    spec: TaskSpec
    blueprint: Blueprint
    cards: list[Card]


class MachineBench:
    """Implements Workbench, and Observer for what is done on the machine."""

    environment = None  # the server has none of it to keep

    def __init__(
        self,
        outposts: Outposts,
        machine: Machine,
        needs: Needs,
        observer: Observer,
        enlist: Callable[["MachineBench", Order], Awaitable[Task]],
    ) -> None:
        self.machine, self.name = machine, needs.blueprint.name
        self.images: Pin | None = needs.blueprint.pins.image
        self.programs: tuple[Program, ...] = ()
        self.event, self.output = observer.event, observer.output
        self._outposts, self._needs, self._enlist = outposts, needs, enlist
        self._fitting: tuple[Link, asyncio.Task[str]] | None = None
        self._exchange: Exchange[None, calls.Fitting] | None = None
        self._waiting: list[OnHoldup] = []

    async def start(self, order: Order) -> Task:
        return await self._enlist(self, order)

    def release(self) -> None:
        fitting, self._fitting = self._fitting, None
        if fitting:
            fitting[1].cancel()
        if self._exchange:
            self._exchange.cancel()

    def progress(self, what: str, done: int, total: int) -> None:
        for tell in self._waiting:
            tell(under_way(_NEEDS, self._masked(what), done, total))

    async def fit(self, link: Link, tell: OnHoldup) -> str:
        """Returns its name there. Ranks share the work, which goes on while any waits. Raises StartFailed."""
        if self._fitting and (self._fitting[0] is not link or _has_failed(self._fitting[1])):
            self.release()
        self._fitting = self._fitting or (link, asyncio.create_task(self._fit(link)))
        fitting = self._fitting[1]
        self._waiting.append(tell)
        try:
            tell(Holdup(_NEEDS))
            await asyncio.wait([fitting])
        finally:
            self._waiting.remove(tell)
            if not (self._waiting or fitting.done()):
                self.release()
        if fitting.cancelled():
            raise StartFailed("It was called off while its environment or image was put in place.")
        return fitting.result()

    async def _fit(self, link: Link) -> str:
        needs, name, news = self._needs, secrets.token_hex(8), asyncio.Queue[calls.Fitting]()
        blueprint = replace(needs.blueprint, pins=replace(needs.blueprint.pins, image=self.images))
        blueprint = await self._outposts.courier.deliver(link, blueprint, self)
        call = calls.Fit(name, blueprint, needs.spec.data, link.cards_there(needs.cards))
        self._exchange = exchange = link.open(call, self, news.put_nowait)
        try:
            while (fitting := await _next_of(exchange, news)).needs:
                await self._send_data(link, *fitting.needs)
        except BaseException:
            exchange.cancel()
            raise
        self.images, self.programs = fitting.images, fitting.programs
        return name

    async def _send_data(self, link: Link, name: str, key: str) -> None:
        source, home = Path(name), self._outposts.grounds.storage.root
        if PathModel(name) not in (entry.source for entry in self._needs.spec.data):
            raise StartFailed("The machine asked for a folder that is not in its `data`.")
        root = source if await asyncio.to_thread(source.is_dir) else source.parent
        await send(link, key, root, partial(_data_in, source, home), name, partial(self.progress, f"Copying {name}"))

    def _masked(self, text: str) -> str:
        blueprint = self._needs.blueprint
        return Mask(filter(None, [*blueprint.secrets.values(), *blueprint.secrets_by_name.values()])).apply(text)


def _data_in(source: Path, home: Path) -> list[Entry]:
    if source.is_dir():
        return entries_as_read(source, home)
    if not source.is_file():
        raise StartFailed(f"{source}, in its `data`, is not on the server. Give a folder there, or a bucket.")
    return [file_entry(bytes(Path(source.name)), source.stat())]


def _has_failed(fitting: asyncio.Task[str]) -> bool:
    return fitting.done() and (fitting.cancelled() or fitting.exception() is not None)


async def _next_of(exchange: Exchange[None, calls.Fitting], news: asyncio.Queue[calls.Fitting]) -> calls.Fitting:
    coming = asyncio.create_task(news.get())
    try:
        await exchange.until(coming)
        return coming.result()
    finally:
        coming.cancel()
