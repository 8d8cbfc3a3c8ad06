"""Tells the queue what an endpoint may need of the cards, and when."""

import math
from collections.abc import Sequence
from contextlib import suppress

from stoker.control.endpoints.version import Version
from stoker.control.queue.stakes import Stake
from stoker.core.gpus.layout import Layout
from stoker.core.room.bookings import Booking
from stoker.core.room.guarantees import Home
from stoker.core.schedules.duty import lead_time
from stoker.spec.errors import SpecError
from stoker.store.records import WorkloadRecord


def stake_of(
    record: WorkloadRecord, versions: Sequence[Version], homes: tuple[Home, ...], layout: Layout
) -> Stake | None:
    """`versions` are those that may run, the newest last. It counts as the largest of them."""
    needs, newest = [], versions[-1]
    for version in versions:
        with suppress(SpecError):  # it fails by itself, and holds nothing
            needs.append(version.stake(layout))
    if (need := max(filter(None, needs), key=lambda need: (need.memory or math.inf, need.count), default=None)) is None:
        return None
    stop = record.override if record.override and not record.override.is_start else None
    booking = Booking(
        *(record.name, homes, need.memory, newest.spec.schedule),
        lead=lead_time(newest.record.learnt.cold_start_seconds or 0),
        stopped_until=(stop.until or math.inf) if stop else -math.inf,
        expires_at=newest.record.expires_at or math.inf,
    )
    return Stake(record.owner, need, newest.spec.replicas.max, booking if homes else None)
