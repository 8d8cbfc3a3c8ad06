"""Stops preemptible jobs in time for the guarantees whose room they have borrowed."""

import math

from stoker.core.queue.prospects import stays_of
from stoker.core.room.bookings import Calendar
from stoker.core.room.spaces import Board, Space
from stoker.core.room.turns import Holder, cost_of_preempting
from stoker.core.wording import listed


def clear_for_openings(board: Board, calendar: Calendar, wall: float) -> None:
    for space in (space for space in board.spaces if calendar.is_booked(space.card.id)):
        tasks = [holder for holder in space.holders if holder.lease and holder.stage.is_live]
        if not any(map(_is_preemptible, tasks)):
            continue
        card, at = space.card.id, wall
        while (at := calendar.first_over(card, space.usable, at, math.inf, stays_of(space, tasks))) < math.inf:
            there = [holder for holder in tasks if holder.lease and holder.lease.ends_by > at]
            if not (victims := _in_the_way(space, there, calendar.size_at(card, at))):
                board.look_again_in(calendar.next_change(wall) - wall)
                break
            for victim in victims:  # and on, since one with a longer grace may have to go first for a later opening
                tasks.remove(victim)
                if victim.lease and (left := at - victim.lease.request.grace - wall) > 0:
                    board.look_again_in(left)
                else:
                    board.evictions[victim.id] = listed(calendar.names_at(card, at))


def _in_the_way(space: Space, tasks: list[Holder], booked: int) -> list[Holder]:
    lacking, victims = space.held_by(tasks) + min(booked, space.usable) - space.usable, []
    for holder in sorted(filter(_is_preemptible, tasks), key=cost_of_preempting) if booked else ():
        if lacking > 0:
            victims.append(holder)
            lacking -= space.size_of(holder.need)
    for holder in victims[::-1]:
        if lacking + space.size_of(holder.need) <= 0:
            lacking += space.size_of(holder.need)
            victims.remove(holder)
    return victims if lacking <= 0 else []


def _is_preemptible(holder: Holder) -> bool:
    return holder.lease is not None and holder.lease.request.is_preemptible
