"""The pods of commands and containers that this server looks after."""

import asyncio
from pathlib import Path

from stoker.background import Background
from stoker.pools.kubernetes.pods.launching import see_off
from stoker.pools.kubernetes.servers.pod import Pod
from stoker.pools.kubernetes.servers.record import Record
from stoker.pools.kubernetes.servers.server import PodBerth
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.supplies import Supplies


class Berths:
    def __init__(self, supplies: Supplies) -> None:
        self._supplies = supplies
        self._all: set[PodBerth] = set()
        self._farewells = Background()

    def names(self, site: Site) -> set[str]:
        """Also of those that are about to be made."""
        return {berth.pod for berth in self._all if berth.running.site is site}

    def bookmarks(self, site: Site) -> Path:
        """The folder that tells how far each pod's logs have been read."""
        return self._supplies.storage.root / "pod-logs" / site.key

    def add(self, site: Site, name: str, record: Record, on_loopback: set[int]) -> PodBerth:
        pod = Pod(site, name, record, self.bookmarks(site), on_loopback)
        self._all.add(berth := PodBerth(pod, lambda: self._supplies.leaves_pods, self._on_gone))
        return berth

    async def close(self) -> None:
        await asyncio.gather(*(berth.give_up() for berth in list(self._all)))
        self._farewells.cancel()

    def _on_gone(self, berth: PodBerth) -> None:
        self._all.discard(berth)
        if not berth.is_left:
            self._farewells.start(see_off(berth.running.site, berth.pod))
