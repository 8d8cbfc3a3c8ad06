"""The models in Vertex AI's registry. They cost nothing, and go when no revision that is kept has their image."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from stoker.core.holdup import Holdup
from stoker.pools.clouds.errors import CloudError
from stoker.pools.interface import RecordEvent
from stoker.pools.platforms.records import Records
from stoker.pools.platforms.vertex.calls import Calls
from stoker.pools.platforms.vertex.records import ModelRecord
from stoker.pools.platforms.vertex.sites import Sites


class Models:
    def __init__(self, sites: Sites, event: RecordEvent) -> None:
        self._sites, self._event = sites, event
        self._records = Records(sites.folder / "models", ModelRecord)
        self.known = {record.id: record for record in self._records.read(event)}
        self._users: Counter[str] = Counter()  # builds and deployments
        self._kept: set[str] | None = None
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._removals: dict[str, asyncio.Task[None]] = {}

    def hold(self, model: str) -> None:
        self._users[model] += 1

    def release(self, model: str) -> None:
        self._users[model] -= 1
        self._sweep()

    def keep_only(self, pins: set[str] | None) -> None:
        """None keeps all."""
        self._kept = pins
        self._sweep()

    async def upload(
        self, model: ModelRecord, labels: dict[str, str], container: dict[str, Any], on_holdup: Callable[[Holdup], None]
    ) -> None:
        """Unless it is there. Hold it first. Raises StartFailed."""
        async with self._locks[model.id]:
            self._sites.remember(model.site)
            self._records.write(model.id, model)
            self.known[model.id] = model
            begin = partial(self._sites.envoy(model.site).call, Calls.upload, model.id, labels, container)
            await self._sites.make(model.site, begin, "take in its image", on_holdup)

    async def close(self) -> None:
        self._kept = None
        for removal in self._removals.values():
            removal.cancel()
        await asyncio.gather(*self._removals.values(), return_exceptions=True)

    def _is_spare(self, model: ModelRecord) -> bool:
        return self._kept is not None and model.pin not in self._kept and not self._users[model.id]

    def _sweep(self) -> None:
        self._removals = {name: removal for name, removal in self._removals.items() if not removal.done()}
        for model in self.known.values():
            if self._is_spare(model) and model.id not in self._removals:
                self._removals[model.id] = asyncio.create_task(self._remove(model))

    async def _remove(self, model: ModelRecord) -> None:
        def give_up(error: CloudError) -> None:
            self._event(
                f"can't remove the model {model.id} from Vertex AI, and will try again later. {error}", is_warning=True
            )
            raise error

        async with self._locks[model.id]:
            with suppress(CloudError):
                if self._is_spare(model):
                    await self._sites.remove(model.site, "model", model.id, self._sites.owner, give_up)
                    self._records.drop(model.id)
                    del self.known[model.id]
