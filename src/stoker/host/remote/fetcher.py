"""Finds the exact files behind a remote name, and brings them here once."""

import asyncio
import importlib.util
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from stoker.extras import how_to_install
from stoker.host.remote import hub_cache, launch
from stoker.host.remote.addresses import kind_of, shown
from stoker.host.remote.messages import Order, Progress
from stoker.spec.errors import SpecError
from stoker.spec.model import HubModel, RemoteModel
from stoker.spec.pins import Pin

_LIBRARIES = {"hf": "huggingface_hub", "s3": "s3fs", "gcs": "gcsfs", "azure": "adlfs", "mlflow": "mlflow"}  # by extra


@dataclass(frozen=True)
class Wanted:
    reference: HubModel | RemoteModel
    is_model: bool  # False for `files`: all that is there is taken, whatever its kind
    needs_task: bool = False
    trust_remote_code: bool = False

    @property
    def address(self) -> str:
        if isinstance(self.reference, RemoteModel):
            return self.reference.address
        return "@".join(filter(None, [f"hf:{self.reference.repository}", self.reference.revision]))


class Fetcher:
    def __init__(self, store: Path) -> None:
        """`store/KEY` is one finished download."""
        self._store = store.absolute()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def pin(self, wanted: Wanted, credentials: dict[str, str], progress: Progress) -> Pin:
        """Which files the name means now. Only an archive, or a file that its server can't identify, is downloaded."""
        async with self._turn(wanted.address):
            return await self._run(wanted, None, credentials, progress)

    async def fetch(self, wanted: Wanted, pin: Pin, credentials: dict[str, str], progress: Progress) -> Path:
        """The folder of the pin's files. If they are here already, nothing is started and nobody is asked."""
        is_on_hub = pin.kind == "hub"
        folder = hub_cache.snapshot(pin, launch.environment_with(credentials)) if is_on_hub else self._store / pin.key

        def is_here() -> bool:
            return not hub_cache.missing(pin, folder) if is_on_hub else folder.is_dir()

        async with self._turn(pin.key):
            if not is_here():
                await self._run(wanted, pin, credentials, progress)
        return folder

    def _turn(self, subject: str) -> asyncio.Lock:
        return self._turns.setdefault(subject, asyncio.Lock())

    async def _run(self, wanted: Wanted, pin: Pin | None, credentials: dict[str, str], progress: Progress) -> Pin:
        extra = kind_of(wanted.address, launch.environment_with(credentials))
        if (library := _LIBRARIES.get(extra)) and importlib.util.find_spec(library) is None:
            raise SpecError(f"{shown(wanted.address)} needs {library}. {how_to_install(extra)}")
        scratch = self._store / f".{uuid.uuid4().hex}"
        order = Order(
            wanted.address,
            wanted.is_model,
            wanted.needs_task,
            wanted.trust_remote_code,
            str(self._store),
            str(scratch),
            pin,
        )
        try:
            return await launch.run(order, credentials, progress)
        finally:
            await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)
