"""The steps of a replica's start. Each leaves what it gets in the slot, which lets go of it however the start ends."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from time import monotonic
from typing import TYPE_CHECKING

from stoker.control.endpoints.dozer import Dozer
from stoker.pools.interface import Replica, ScheduledBuild, Server, StartFailed, Warmable
from stoker.spec.places.machine import MachinePoolSpec
from stoker.spec.units import format_duration, unless_never

if TYPE_CHECKING:
    from stoker.control.endpoints.slot import Slot


async def wait_for_room(slot: "Slot") -> float:
    """Returns the seconds of its start that it got done meanwhile."""
    fleet, warm_seconds = slot.fleet, 0.0
    build = await fleet.prepared()
    await fleet.services.room.look_again_if_broken()
    if isinstance(build, ScheduledBuild):
        await fleet.services.crowding.stand_back(fleet)
    # It may have to give up its card, so do first all that can be done without one.
    if fleet.predecessor and isinstance(build, Warmable):
        async with fleet.permit(), within_the_start_timeout(slot):
            warm_seconds -= monotonic()
            await build.warm()
            warm_seconds += monotonic()
    if need := fleet.need():
        slot.claim = fleet.services.room.claim(slot, need)
        await slot.claim.granted
    return warm_seconds


async def wait_for_a_pod(slot: "Slot", build: ScheduledBuild, held: ExitStack) -> float:
    """Returns the seconds that this took. They have no limit, since a node or a large image may be on its way."""
    on_holdup = held.enter_context(slot.fleet.services.crowding.for_a_replica(slot))
    began = monotonic()
    try:
        slot.berth = await build.berth(slot.cards, on_holdup)
    finally:
        on_holdup(None)
        slot.holdup = slot.fleet.progress = None
        slot.fleet.on_change()
    return monotonic() - began


async def wait_for_room_to_wake(slot: "Slot", dozer: Dozer) -> bool:
    dozer.is_called = True
    await dozer.settled.wait()
    if dozer.claim and (need := slot.fleet.need()):
        slot.claim = slot.fleet.services.room.claim(slot, need, dozer.claim)
        await asyncio.wait([slot.claim.granted, dozer.task], return_when=asyncio.FIRST_COMPLETED)
        if slot.claim.granted.done():
            slot.claim.granted.result()
    slot.replica = dozer.hand_over()
    if slot.replica is None:
        await asyncio.wait([dozer.task])
        slot.fleet.is_summoned = True
    return slot.replica is not None


async def load(slot: "Slot") -> Replica | None:
    fleet = slot.fleet
    share = slot.claim.need.memory if slot.claim else None
    if slot.replica is None and isinstance(fleet.pool, MachinePoolSpec):
        fleet.take_port()
    if slot.replica is None and slot.berth:
        slot.replica = await slot.berth.start(share, slot.on_born)
    elif slot.replica is None:
        build = await fleet.prepared()
        assert not isinstance(build, ScheduledBuild)
        fleet.take_port()
        slot.replica = await build.start(slot.cards, share, slot.on_born)
    if isinstance(server := slot.replica, Server):
        if server.pid:
            slot.on_born(server.pid)
        if slot.dozer and (problem := await server.post(fleet.version.spec.wake_route or "", math.inf)):
            fleet.reporter.event(f"can't be woken in place, since {problem}; starting it afresh", is_warning=True)
            fleet.is_summoned = True
            return None
        try:
            await server.become_ready(fleet.reporter, is_trial=not fleet.is_proven)
        finally:
            fleet.progress = None
    return slot.replica


@asynccontextmanager
async def within_the_start_timeout(slot: "Slot") -> AsyncIterator[None]:
    limit = slot.fleet.policy.start_timeout
    try:
        async with asyncio.timeout(unless_never(limit)):
            yield
    except TimeoutError:
        message, server = f"The {slot.fleet.noun} was not ready after {format_duration(limit)}", slot.replica
        why = f": {server.trouble}. {server.likely_cause()}".rstrip() if isinstance(server, Server) else "."
        raise StartFailed(f"{message}{why} If it needs longer, raise `start_timeout`.") from None
