"""Takes over the containers that the last server left running, before anything else is placed."""

import asyncio
from collections.abc import Mapping, Sequence

from stoker.control.endpoints.endpoint import Endpoint
from stoker.control.endpoints.fleet import Fleet
from stoker.control.endpoints.slot import Slot
from stoker.control.endpoints.version import Version, label_of
from stoker.control.services import Services
from stoker.core.gpus.footprint import Need
from stoker.pools.interface import Server, StartFailed, Survivor
from stoker.spec.project import parse_endpoint
from stoker.store.records import RevisionRecord


async def adopt(services: Services, endpoints: Mapping[str, Endpoint], revisions: Sequence[RevisionRecord]) -> None:
    survivors = await services.pool.survivors(lambda problem: services.journal.event(None, problem, is_warning=True))
    by_label = {(record.workload, label_of(record)): record for record in revisions}

    async def resume(survivor: Survivor) -> tuple[Fleet, Server, Survivor] | None:
        record = by_label.get((survivor.name, survivor.revision))
        fleet = _heir(endpoints[survivor.name], record) if record else None
        if fleet and _may_keep_cards(fleet, survivor):
            try:
                return fleet, await survivor.resume(fleet.version.spec, fleet.reporter), survivor
            except StartFailed as failure:
                fleet.reporter.event(f"its containers can't be adopted: {failure}", is_warning=True)
        await survivor.discard()
        services.journal.event(survivor.name, "removed containers that were left over")
        return None

    for fleet, server, survivor in filter(None, await asyncio.gather(*map(resume, survivors))):
        fleet.reporter.event("adopted its running containers")
        slot = Slot(fleet, server, survivor.berth)
        if survivor.cards:
            need = Need(frozenset(survivor.cards), len(survivor.cards), survivor.share)
            slot.claim = services.room.reinstate(slot, need, survivor.cards, server.pid)
        fleet.slots.append(slot)
    if survivors:
        await services.room.read_cards()


def _heir(endpoint: Endpoint, started_as: RevisionRecord) -> Fleet | None:
    """A revision hands its replicas on to the next if that runs in the same way."""
    version = Version(started_as, parse_endpoint(started_as.document))
    later = (fleet for fleet in endpoint.rollout.fleets() if fleet.version.number >= version.number)
    return next((fleet for fleet in later if not fleet.is_retired and fleet.version.runs_as(version)), None)


def _may_keep_cards(fleet: Fleet, survivor: Survivor) -> bool:
    try:
        need = fleet.need()
    except StartFailed:
        return False
    return need.cards.issuperset(survivor.cards) and len(survivor.cards) == need.count if need else not survivor.cards
