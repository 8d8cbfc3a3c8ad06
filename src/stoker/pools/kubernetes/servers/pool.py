"""Prepares and finds the pods of commands and containers."""

from collections.abc import Callable
from contextlib import suppress

from stoker.core.pods.belongings import secret_names
from stoker.pools.interface import Blueprint, Observer, ScheduledBuild, Server, StartFailed, Survivor
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.images import PodImages
from stoker.pools.kubernetes.pods.launching import clear_away, is_running
from stoker.pools.kubernetes.servers.berths import Berths
from stoker.pools.kubernetes.servers.build import ServerBuild
from stoker.pools.kubernetes.servers.record import SERVER, Record, record_of
from stoker.pools.kubernetes.sites import ROLE, Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.serving import Output
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.pins import Pin


class PodServers:
    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._berths = Berths(supplies)

    async def prepare(self, blueprint: Blueprint, observer: Observer) -> ScheduledBuild:
        build = ServerBuild(self._supplies, self._berths, blueprint, observer)
        await build.prepare()
        return build

    async def images_now(self, blueprint: Blueprint) -> Pin | None:
        return await PodImages(self._supplies.storage, blueprint).now()

    async def survivors(self, site: Site, on_problem: Callable[[str], None]) -> list[Survivor]:
        """Of the pods that this server has not made. Those that can't be adopted are removed."""
        found, ours = [], self._berths.names(site)
        for name, pod in site.pods.objects.items():
            if pod["metadata"]["labels"].get(ROLE) == SERVER and name not in ours:
                if (record := record_of(pod)) and is_running(site, pod):
                    found.append(self._survivor(site, pod, record))
                else:
                    clear_away(site, name)
        try:
            await self._clear_leftovers(site)
        except ClusterError as error:
            on_problem(f"can't look for the Secrets of earlier servers' pods. {error}")
        return found

    async def close(self) -> None:
        await self._berths.close()

    async def _clear_leftovers(self, site: Site) -> None:
        """Of pods that went while no server ran, or that a kill kept from being made."""
        secrets = await site.names("Secret", f"{ROLE}={SERVER}")
        ours = self._berths.names(site)
        for name in set(secrets).difference(*map(secret_names, ours)):
            site.remove("Secret", name)
        for bookmark in self._berths.bookmarks(site).glob("*"):
            if bookmark.name not in ours:
                with suppress(OSError):
                    bookmark.unlink()

    def _survivor(self, site: Site, pod: Object, record: Record) -> Survivor:
        berth = self._berths.add(site, pod["metadata"]["name"], record, set())

        async def resume(spec: EndpointSpec, observer: Observer) -> Server:
            try:
                await berth.running.ways.open(pod)
            except OSError as error:
                raise StartFailed(str(error)) from None
            berth.running.watch(output := Output(observer))
            return berth.serve(spec, output, {})

        return Survivor(record.name, record.revision, (), None, resume, berth.discard, berth)
