"""The namespaces that this server uses."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from stoker.background import Background
from stoker.core.pods.writing import ROLE, WORKLOAD
from stoker.home import Storage
from stoker.pools.kubernetes.api import ClusterError
from stoker.pools.kubernetes.api.connection import pauses
from stoker.pools.kubernetes.api.kubeconfig import Access, find_access, find_again
from stoker.pools.kubernetes.api.ledger import Ledger, Record, authority_of, new_record
from stoker.pools.kubernetes.api.site import OWNER, Site
from stoker.spec.places.kubernetes import KubernetesPoolSpec

__all__ = ["OWNER", "ROLE", "WORKLOAD", "Site", "Sites"]

_REACH_SECONDS = 10.0
_log = logging.getLogger(__name__)


class Sites:
    def __init__(self, storage: Storage) -> None:
        self._ledger = Ledger(storage.root / "clusters")
        self._unread: list[str] = []
        self._earlier = self._ledger.records(self._unread.append)
        self._records = {record.key: record for record in self._earlier}
        self._keys: dict[tuple[str | None, str | None], str] = {}  # by a pool's context and namespace
        self._open: dict[str, Site] = {}
        self._opening: dict[str, asyncio.Task[Site]] = {}
        self._closing: dict[str, asyncio.Task[None]] = {}
        self._awaited: dict[str, list[Callable[[Site], None]]] = {}
        self._reached: asyncio.Task[list[Site]] | None = None
        self._retries = Background()
        self._is_closed = False

    @property
    def open(self) -> Sequence[Site]:
        return list(self._open.values())

    async def of(self, pool: KubernetesPoolSpec) -> Site:
        """At once, if it is open. Raises ClusterError."""
        if site := self.open_for(pool):
            return site
        access, namespace = await asyncio.to_thread(self._place_of, pool, list(self._records.values()))
        record = next((it for it in self._records.values() if it.namespace == namespace and it.is_of(access)), None)
        record = record or new_record(access, namespace)
        site = await self._opened(self._records.get(record.key, record), access)
        self._keys[pool.context, pool.namespace] = site.key
        if pool.context is None and pool.namespace not in site.record.default_for:
            for other in self._records.values():
                if other is site.record or pool.namespace in other.default_for:
                    other.default_for = [each for each in other.default_for if each != pool.namespace]
                    other.default_for += [pool.namespace] * (other is site.record)
                    if self._ledger.file_of(other).exists():
                        self._ledger.save_soon(other)
        return site

    def open_for(self, pool: KubernetesPoolSpec) -> Site | None:
        if key := self._keys.get((pool.context, pool.namespace)):
            return self._open.get(key)
        return next((site for site in self._open.values() if _is_plainly_for(site.record, pool)), None)

    def has_used(self, pool: KubernetesPoolSpec) -> bool:
        """Whether an earlier server made anything where it leads, as far as can be told without its cluster."""
        if pool.context and pool.namespace is None:
            return any(record.context == pool.context for record in self._earlier)
        return any(_is_plainly_for(record, pool) for record in self._earlier)

    def each_used_before(self, on_open: Callable[[Site], None], on_problem: Callable[[str], None]) -> None:
        """Those in which earlier servers made anything. One that can't be reached is tried until it can."""
        for record in self._earlier:
            if site := self._open.get(record.key):
                on_open(site)
            elif record.key in self._records:
                if record.key not in self._awaited:
                    self._retries.start(self._keep_trying(record, on_problem))
                self._awaited.setdefault(record.key, []).append(on_open)
        while self._unread:
            on_problem(self._unread.pop())

    async def used_before(self, on_problem: Callable[[str], None]) -> list[Site]:
        """Those of them that can be reached within a few seconds. It gives the same list each time."""
        self._reached = self._reached or asyncio.create_task(self._reach(on_problem))
        return list(await asyncio.shield(self._reached))

    async def forget(self, site: Site) -> None:
        """Closes it. If nothing of this home's is left in it, the next server won't open it."""
        if self._open.get(site.key) is site:
            del self._open[site.key]
            self._closing[site.key] = closing = asyncio.create_task(self._close_for_good(site))
            await asyncio.shield(closing)

    async def close(self) -> None:
        self._is_closed = True
        self._retries.cancel()
        for task in (opening := list(self._opening.values())):
            task.cancel()
        await asyncio.gather(self._retries.close(), *opening, *self._closing.values(), return_exceptions=True)
        await asyncio.gather(*(site.close() for site in self._open.values()))
        self._open.clear()
        await self._ledger.flush()

    def _place_of(self, pool: KubernetesPoolSpec, records: list[Record]) -> tuple[Access, str]:
        """A pool with no context stays where it has made things, whatever the current context is by now."""
        for record in records:
            if pool.context is None and pool.namespace in record.default_for:
                try:  # a context of the same name may be the same cluster, made anew
                    return find_again(record.context, record.server) or find_access(record.context), record.namespace
                except ClusterError as error:
                    raise ClusterError(f"This pool has been using context {record.context}. {error}") from None
        access = find_access(pool.context)
        return access, pool.namespace or access.namespace

    def _access_of(self, record: Record) -> Access:
        if access := find_again(record.context, record.server):
            return access
        with suppress(ClusterError):
            if record.is_of(access := find_access(record.context)):
                return access
        raise ClusterError(
            f"The server's kubeconfig has no context for {record.server} any more. Add it again, or if that cluster "
            f"has gone, delete {self._ledger.file_of(record)}."
        )

    async def _opened(self, record: Record, access: Access | None = None) -> Site:
        if closing := self._closing.get(record.key):
            await asyncio.wait([closing])
        if self._is_closed:
            raise ClusterError("The server is stopping.")
        if record.key in self._open:
            return self._open[record.key]
        if record.key not in self._opening:
            self._opening[record.key] = task = asyncio.create_task(self._open_one(record, access))
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return await asyncio.shield(self._opening[record.key])

    async def _open_one(self, record: Record, access: Access | None) -> Site:
        try:
            access = access or await asyncio.to_thread(self._access_of, record)
            site = Site(access, record, self._ledger.owner(), self._ledger)
            try:
                await site.start()
            except BaseException:
                await site.close()
                raise
        finally:
            del self._opening[record.key]
        record.context, record.server, record.authority = access.context, access.server, authority_of(access)
        self._open[record.key], self._records[record.key] = site, record
        for on_open in self._awaited.pop(record.key, ()):
            try:
                on_open(site)
            except Exception:  # whoever else waits for it is not to blame
                _log.exception("what was left in namespace %s could not be taken up", record.namespace)
        return site

    async def _reach(self, on_problem: Callable[[str], None]) -> list[Site]:
        async def reach(record: Record) -> None:
            try:
                async with asyncio.timeout(_REACH_SECONDS):
                    await self._opened(record)
            except (ClusterError, TimeoutError) as error:
                on_problem(_unreached(record, str(error) or "Its cluster is slow to answer."))

        await asyncio.gather(*map(reach, self._earlier))
        while self._unread:
            on_problem(self._unread.pop())
        return [self._open[record.key] for record in self._earlier if record.key in self._open]

    async def _keep_trying(self, record: Record, on_problem: Callable[[str], None]) -> None:
        causes, waits = set(), pauses(0.5, 5.0)
        while record.key in self._awaited and self._ledger.file_of(record).exists():
            try:
                await self._opened(record)
            except ClusterError as error:
                if error.cause not in causes:
                    causes.add(error.cause)
                    on_problem(_unreached(record, str(error)))
                await asyncio.sleep(next(waits) * (1 if error.is_passing else 6))

    async def _close_for_good(self, site: Site) -> None:
        try:
            is_empty = not self._ledger.file_of(site.record).exists() or await site.is_empty()
            await site.close()
            if is_empty:
                await self._ledger.erase(site.record)
                del self._records[site.key]
        finally:
            del self._closing[site.key]


def _is_plainly_for(record: Record, pool: KubernetesPoolSpec) -> bool:
    """As far as can be told without reading the kubeconfig."""
    if pool.context is None:
        return pool.namespace in record.default_for
    return (pool.context, pool.namespace) == (record.context, record.namespace)


def _unreached(record: Record, why: str) -> str:
    return f"can't look for what earlier servers left in namespace {record.namespace}. {why}"
