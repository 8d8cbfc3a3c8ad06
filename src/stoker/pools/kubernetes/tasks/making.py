"""Puts a crew's files in the depot, and makes its Jobs."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from stoker.core.holdup import Holdup
from stoker.core.pods.draft import Draft
from stoker.core.pods.writing import labels_of
from stoker.core.runs.ranks import host_of
from stoker.pod.kit import ROOT
from stoker.pools.data import DataCopier
from stoker.pools.interface import Observer, StartFailed
from stoker.pools.kubernetes.api import ClusterError
from stoker.pools.kubernetes.pods.launching import template, tie_secrets
from stoker.pools.kubernetes.tasks import drafting
from stoker.pools.kubernetes.tasks.crew import Crew
from stoker.pools.kubernetes.tasks.drafting import Post
from stoker.pools.tasks import Order
from stoker.spec.errors import SpecError
from stoker.spec.model import RemoteModel
from stoker.spec.units import format_size

if TYPE_CHECKING:
    from stoker.pools.kubernetes.tasks.bench import PodBench

_T = TypeVar("_T")
_RETRY_SECONDS = 2


@dataclass(frozen=True)
class _Sending:
    """Implements Observer."""

    crew: Crew
    observer: Observer

    def event(self, text: str, *, is_warning: bool = False) -> None:
        self.observer.event(text, is_warning=is_warning)

    def output(self, line: str) -> None:
        self.observer.output(line)

    def progress(self, what: str, done: int, total: int) -> None:
        size = f": {100 * done // total}% of {format_size(total)}" if total else ""
        self.crew.tell(Holdup(f"its files ({what}{size})"))


async def make(crew: Crew, orders: Sequence[tuple["PodBench", Order]]) -> None:
    """Raises StartFailed. The crew removes what is there by then."""
    bench, order = orders[0]
    try:
        await crew.save()
        parcels = await _send_files(crew, bench, order)
        await crew.save()
    except (SpecError, OSError) as error:
        raise StartFailed(str(error)) from None
    hosts = [
        host_of(each.gang.role, member.index, crew.intent.name)
        for (_, each), member in zip(orders, crew.intent.members, strict=True)
        if each.gang
    ]
    password, drafts = secrets.token_hex(16), list[tuple[Post, Draft]]()
    for job, own in groupby(enumerate(crew.intent.members), lambda each: each[1].job):
        ranks, members = zip(*own, strict=True)
        its_bench, first = orders[ranks[0]]
        muster = (hosts, ranks[0], password) if hosts else None
        post = Post(
            job, crew.intent.name, its_bench.spec, its_bench.blueprint, first, [each.parcel for each in members], muster
        )
        drafts.append((post, await its_bench.draft(post, parcels, _Sending(crew, its_bench.observer))))
    crew.tell(Holdup("its pod"))
    await _create(crew, bench, drafts, None if order.is_interactive else crew.pool.queue)


async def _send_files(crew: Crew, bench: "PodBench", order: Order) -> dict[str, str]:
    """Anew for each attempt, since the depot may have lost them. Returns the parcels by their paths in the pod."""
    sending, parcels = _Sending(crew, bench.observer), {}

    async def send(folder: Path, place: str) -> None:
        if await asyncio.to_thread(lambda: any(folder.glob("*"))):
            parcels[place.removeprefix(f"{ROOT}/")] = name = await bench.depot.put(folder, sending)
            crew.intent.parcels = [*crew.intent.parcels, name]

    for variable, place in drafting.copies_of(order).items():
        await send(order.folders[variable].path, place)
    copier = DataCopier(bench.blueprint, bench.project, crew.papers.folder / ".scratch", bench.storage.root, sending)
    for entry in bench.spec.data:
        place = f"{drafting.DATA}/{entry.place}"
        if isinstance(entry.source, RemoteModel):
            parcels[place.removeprefix(f"{ROOT}/")] = await bench.depot.download(entry.source, bench.blueprint, sending)
        elif not entry.source.path.startswith("/") and (bench.project / entry.source.path).is_dir():
            await send(bench.project / entry.source.path, place)  # a snapshot has no links, and never changes
        else:
            await send((await copier.copy([entry]))[entry.path], place)
    return parcels


async def _create(crew: Crew, bench: "PodBench", drafts: list[tuple[Post, Draft]], queue: str | None) -> None:
    site, name, labels = bench.site, crew.intent.name, labels_of(drafts[0][1])
    await _patiently(crew, site.jobs.ready)
    if crew.masked:
        await _patiently(crew, partial(site.ensure, drafting.mask_of(name, labels, crew.masked)))
    if crew.intent.is_gang:
        await _patiently(crew, partial(site.create, drafting.service_of(name, labels)))
    for post, draft in drafts:
        job = drafting.job_of(post, await _patiently(crew, partial(template, site, bench.pool, draft)), queue)
        crew.may_have_jobs = True
        await tie_secrets(site, draft, await _patiently(crew, partial(site.create, job)))


async def _patiently(crew: Crew, call: Callable[[], Awaitable[_T]]) -> _T:
    """It waits out outages and quotas."""
    while True:
        try:
            return await call()
        except (ClusterError, StartFailed) as failure:
            error = failure if isinstance(failure, ClusterError) else failure.__context__
            if not (isinstance(error, ClusterError) and error.is_passing):
                raise StartFailed(str(failure)) from None
            crew.tell(Holdup("room in its quota" if error.cause == "quota" else "the cluster's API", str(error)))
        await asyncio.sleep(_RETRY_SECONDS)
