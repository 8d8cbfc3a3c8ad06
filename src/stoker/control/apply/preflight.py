"""Finds out what new revisions will put on their cards, before anything is pulled, installed or downloaded."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from stoker.control.endpoints.version import Version
from stoker.control.errors import NotFound
from stoker.control.services import Services
from stoker.core.gpus.layout import Layout
from stoker.core.models.payload import Payload
from stoker.spec.errors import SpecError

_AT_ONCE = 8


async def inspect(services: Services, versions: Sequence[Version], layout: Layout) -> dict[str, Payload]:
    """By workload, for those that use cards. `Layout.need` then makes the checks, as it does at every start."""
    free, lookups = asyncio.Semaphore(_AT_ONCE), services.pool.inspector()

    async def payload_of(version: Version) -> dict[str, Payload]:
        with suppress(SpecError, NotFound):  # admission reports these
            if cards := layout.cards_for(version.spec, version.record.pins):
                blueprint = replace(services.blueprint(version), pool=layout.pools[version.spec.pool])
                async with free:
                    return {version.record.workload: await lookups.payload(blueprint, cards)}
        return {}

    found = await asyncio.gather(*map(payload_of, versions))
    return {name: payload for each in found for name, payload in each.items()}
