"""Brings a machine the files that a revision needs, and makes the blueprint that its outpost is given."""

import asyncio
from dataclasses import replace
from pathlib import Path
from weakref import WeakValueDictionary

from stoker.home import Storage
from stoker.host.installing import servers_packages_for, wanted_for
from stoker.host.remote.errors import Unreachable
from stoker.host.remote.fetcher import Fetcher
from stoker.pod import parcels
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.machines.calling.exchange import Exchange, Gone
from stoker.pools.machines.calling.link import Link
from stoker.pools.outpost.trees import Download, HasTree, TakeTree
from stoker.spec.errors import SpecError
from stoker.spec.places.machine import MachinePoolSpec
from stoker.spec.pool import PoolSpec


def for_the_machine(blueprint: Blueprint) -> Blueprint:
    """With the pool's `env`, and with nothing of how the machine is reached or rented."""
    spec, shared = blueprint.spec, blueprint.pool.env if isinstance(blueprint.pool, MachinePoolSpec) else {}
    env = {name: value for name, value in shared.items() if name not in spec.secrets} | spec.env
    return replace(
        blueprint,
        spec=spec.model_copy(update={"env": env}),
        credentials=shared | blueprint.credentials,
        pool=PoolSpec(simulate_gpus=blueprint.pool.simulate_gpus),
        folder=None,
    )


class Courier:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._fetcher = Fetcher(storage.downloads)
        self._turns: WeakValueDictionary[tuple[Link, str], asyncio.Lock] = WeakValueDictionary()

    async def deliver(self, link: Link, blueprint: Blueprint, observer: Observer) -> Blueprint:
        """Returns the one to put in a call. Raises StartFailed."""
        pins, given = blueprint.pins, for_the_machine(blueprint)
        for what, pin in (("code", pins.code), ("model", pins.model), ("files", pins.files)):
            if pin and pin.kind == "tree":
                await self.send_tree(link, pin.key, what, observer)
            elif pin and pin.kind == "download":
                async with self._turns.setdefault((link, pin.key), asyncio.Lock()):
                    call = Download(wanted_for(blueprint.spec, what), pin, given.credentials)
                    await self._download(link, call, blueprint.credentials, what, observer)
        if pins.code:
            imported = await asyncio.to_thread(servers_packages_for, given.spec, self._storage.trees / pins.code.key)
            given = replace(given, imported=imported)
        return given

    async def send_tree(self, link: Link, key: str, what: str, observer: Observer) -> None:
        """One of the server's, to the outpost's `storage.trees`, unless it is there. Raises StartFailed."""
        async with self._turns.setdefault((link, key), asyncio.Lock()):
            if not await link.call(HasTree(key)):
                await self._send(link, self._storage.trees / key, what, observer)

    async def _download(
        self, link: Link, call: Download, credentials: dict[str, str], what: str, observer: Observer
    ) -> None:
        """The server's own login never leaves it, so what only that may read goes by way of the server."""
        try:
            await link.call(call, observer)
            return
        except Gone:
            raise
        except StartFailed as failure:
            observer.event(
                f"the server sends its {what}, which the machine could not download: {failure}", is_warning=True
            )
        try:
            folder = await self._fetcher.fetch(call.wanted, call.pin, credentials, observer.progress)
        except (SpecError, Unreachable, OSError) as error:
            raise StartFailed(str(error)) from None
        await self._send(link, folder, what, observer)

    async def _send(self, link: Link, folder: Path, what: str, observer: Observer) -> None:
        try:
            listing = await asyncio.to_thread(parcels.list_folder, folder)
            call = TakeTree(folder.name, listing.size, is_a_download=folder.parent != self._storage.trees)
            await _stream(link.open(call), listing, f"Sending its {what} to the machine", observer)
        except FileNotFoundError:
            message = f"The snapshot of its {what} is no longer on the server's disk. Apply it again."
            raise StartFailed(message) from None
        except OSError as error:
            raise StartFailed(f"Its {what} could not be sent to the machine: {error}") from None


async def _stream(exchange: Exchange[None, None], listing: parcels.Listing, doing: str, observer: Observer) -> None:
    done, total = 0, sum(found.size for found in listing.entries())

    def on_bytes(size: int) -> None:
        nonlocal done
        observer.progress(doing, done := min(done + size, total), total)

    try:
        await exchange.stream.send_folder(listing, on_bytes)
    except ConnectionError:
        pass  # its result says why
    except BaseException:
        exchange.cancel()
        raise
    await exchange.result()
