"""What stands between a waiter and its cards, in words that follow "waiting for"."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

from stoker.core.gpus.cards import describe
from stoker.core.queue.requests import Request
from stoker.core.queue.seating import fits_empty
from stoker.core.room.bookings import SIGHT, Calendar
from stoker.core.room.spaces import Space
from stoker.core.room.turns import Holder, Rank
from stoker.core.wording import listed
from stoker.spec.units import format_size

_LATEST = 4e9


def wants(request: Request) -> str:
    needs = [need for need in request.needs if need]
    whole = sum(need.count for need in needs if not need.memory)
    shares = Counter(need.memory for need in needs if need.memory)
    parts = ["a whole card" if whole == 1 else f"{whole} whole cards"] * bool(whole)
    for memory, count in shares.items():
        parts.append(f"{format_size(memory)} of a card" if count == 1 else f"{count} shares of {format_size(memory)}")
    return listed(parts)


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(min(at, _LATEST), UTC):%a %d %b %H:%M} UTC"


def what_holds(space: Space, holders: Sequence[Holder]) -> str:
    """Empty if nothing does."""
    kept, leased = [each for each in holders if not each.lease], [each for each in holders if each.lease]
    names = ", ".join(sorted({holder.name for holder in kept}))
    uses = [f"{format_size(space.held_by(kept))} kept for {names}"] if kept else []
    uses += [f"{format_size(space.held_by(leased))} held by {tenants(leased)}"] if leased else []
    uses += [f"{format_size(space.foreign)} held by other programs"] if space.foreign else []
    return f"{describe([space.card])} has {' and '.join(uses)}" if uses else ""


def tenants(holders: Sequence[Holder]) -> str:
    """Those that end first come first."""
    leases = sorted({each.name: each.lease for each in holders if each.lease}.values(), key=lambda each: each.ends_by)
    return listed([f"{each.request.name} ({_end(each.request, each.ends_by)})" for each in leases], most=4)


def why_waiting(
    request: Request,
    spaces: Sequence[Space],
    holders: Sequence[Holder],
    keepers: Sequence[str],
    calendar: Calendar,
    wall: float,
) -> str:
    """`holders` are those on its cards that it can't move. `keepers` wait for those cards ahead of it."""
    parts = [f"held by {tenants(holders)}"] if any(holder.lease for holder in holders) else []
    firsts = [(calendar.first_over(space.card.id, 0, wall, wall + request.stay), space.card.id) for space in spaces]
    booked = sorted({name for at, card in firsts if at < math.inf for name in calendar.names_at(card, at)})
    if booked:
        at, card = min(firsts)
        ends = calendar.reliefs([card], wall, wall + SIGHT)[:1]
        when = f" from {moment(at)}" if at > wall else f" until {moment(ends[0])}" if ends else ""
        too_long = ", and it might not have ended by then" if at > wall and not request.is_preemptible else ""
        parts.append(f"guaranteed to {listed(booked, most=4)}{when}{too_long}")
    if serving := sorted({holder.name for holder in holders if not holder.lease} - set(booked)):
        parts.append(f"in use by {listed(serving, most=4)}")
    if keepers:
        parts.append(f"next goes to {listed(list(dict.fromkeys(keepers)), most=4)}")
    return f"{wants(request)}: {'; '.join(parts)}" if parts else wants(request)


def why_stuck(
    request: Request, spaces: Sequence[Space], kept: Sequence[Holder], calendar: Calendar, wall: float, gap: float
) -> str:
    """`kept` run on its cards with no booking. `gap` is the longest for which guarantees leave it room."""
    if not fits_empty(request.needs, [space.card for space in spaces]):
        return f"{wants(request)}: cards that it was to use are gone. Bring them back, or cancel it and ask again"
    booked = calendar.names_on([space.card.id for space in spaces], wall)
    if booked and (gap or not (kept or any(space.foreign > space.card.capacity // 10 for space in spaces))):
        return _why_guaranteed(request, booked, gap)
    held = (what_holds(space, [h for h in space.holders if h.rank >= Rank.KEPT and not h.lease]) for space in spaces)
    return f"{wants(request)}: {'; '.join(filter(None, held))}"


def _why_guaranteed(request: Request, names: Sequence[str], gap: float) -> str:
    kept = f"{wants(request)}: that room is guaranteed to {listed(names)}"
    longest = gap if request.is_notebook else gap - request.grace
    if longest < 60 or request.is_preemptible:
        return f"{kept}{' nearly' * bool(gap)} all the time. Ask for less, or free it with `stoker stop {names[0]}`"
    hours, minutes = divmod(int(longest // 60), 60)
    most = f"{hours}h" * bool(hours) + f"{minutes}m" * bool(minutes)  # rounded down, and as it can be pasted
    fix = (
        f"Set `expires` under {most}, or ask for less"
        if request.is_notebook
        else f"Set a `timeout` under {most}, or `preemptible: true`"
    )
    return f"{kept}, and is free for at most {most} at a time. {fix}"


def _end(request: Request, at: float) -> str:
    if at < math.inf:
        return f"until {moment(at)} at the latest"
    return "a notebook in use" if request.is_notebook else "no timeout"
