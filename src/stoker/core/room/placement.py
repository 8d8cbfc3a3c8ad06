"""Who gets room on which card, and who is put to sleep for it.

Waiters are served in the order they came, guaranteed ones first. One that has to wait keeps what it is counting on
from those behind it. A run counts as having come when it was called from the queue. So an endpoint that waited during
one job goes before the next, and one that was drained for a job goes after that.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.cards import Card
from stoker.core.queue.obstacles import what_holds
from stoker.core.queue.queueing import Entrant, Queueing, Roll, Rulings
from stoker.core.room.spaces import POLL_SECONDS, Board, Space, Waiting
from stoker.core.room.turns import Holder, Rank, Waiter, is_overdue, ripens_at
from stoker.core.wording import counted


@dataclass
class Allocation:
    grants: dict[int, tuple[str, ...]] = field(default_factory=dict)
    evictions: dict[int, str] = field(default_factory=dict)  # and for whom
    waiting: dict[int, Waiting] = field(default_factory=dict)
    until: float = math.inf
    rulings: Rulings = field(default_factory=Rulings)  # for the roll


def allocate(
    cards: Sequence[Card],
    foreign: Mapping[str, int],
    holders: Sequence[Holder],
    waiters: Sequence[Waiter],
    now: float,
    roll: Roll | None = None,
) -> Allocation:
    firsts = [waiter for waiter in waiters if waiter.rank > Rank.SPARE]
    called = roll.called if roll else ()
    board = Board(cards, foreign, holders, len(firsts) + len(called), now)
    allocation = Allocation(evictions=board.evictions)
    queueing = Queueing(board, roll, allocation.rulings) if roll else None
    in_turn: list[Waiter | Entrant] = [*firsts, *called]
    for each in sorted(in_turn, key=_turn):
        if isinstance(each, Waiter):
            _serve(board, each, allocation)
        elif queueing:
            queueing.serve_called(each)
    if queueing:
        queueing.serve_line([w for w in firsts if w.id in allocation.waiting and allocation.waiting[w.id].is_blocked])
    if not allocation.rulings.has_moved:  # or the next in the line may want the room
        for waiter in sorted((waiter for waiter in waiters if waiter.rank is Rank.SPARE), key=_turn):
            _serve(board, waiter, allocation)
    if allocation.waiting:
        board.until = min([board.until, *(at for holder in holders if (at := ripens_at(holder)) > now)])
    allocation.until = board.until
    return allocation


def _turn(each: Waiter | Entrant) -> tuple[bool, float, int]:
    if isinstance(each, Waiter):
        return each.rank is not Rank.GUARANTEED, each.since, each.id
    return True, math.inf if each.request.is_preemptible else each.called_at, 0


def _serve(board: Board, waiter: Waiter, into: Allocation) -> None:
    if waiter.home:
        waiter = _at_home_or_anywhere(board, waiter)
    possible = _possible(board, waiter)
    if len(possible) < waiter.need.count:
        into.waiting[waiter.id] = Waiting(_why_blocked(board, waiter, possible), is_blocked=True)
        return
    options = [board.option(space, waiter, space.size_of(waiter.need)) for space in possible]
    chosen = sorted(filter(None, options), key=lambda option: option.cost)[: waiter.need.count]
    is_found = len(chosen) == waiter.need.count
    if waiting := board.take(chosen, waiter.name) if is_found else Waiting(f"its turn at {waiter.need}"):
        into.waiting[waiter.id] = waiting
        board.look_again_in(POLL_SECONDS)
        for space in possible if is_overdue(waiter, board.now) else ():
            space.is_closed = True
        return
    cards = into.grants[waiter.id] = tuple(option.space.card.id for option in chosen)
    board.spoken_for.add(waiter.id)
    for option in chosen:
        option.space.holders.append(Holder(waiter.id, waiter.name, waiter.need, cards, Stage.LOADING, waiter.rank))


def _at_home_or_anywhere(board: Board, waiter: Waiter) -> Waiter:
    """A new revision looks for room beside the old one. So does a replica whose home another program has taken."""
    anywhere = replace(waiter, home=None, rank=Rank.KEPT)
    at_home, elsewhere = (len(_possible(board, each)) >= waiter.need.count for each in (waiter, anywhere))
    return anywhere if not at_home or (waiter.replaces and elsewhere) else waiter


def _possible(board: Board, waiter: Waiter) -> list[Space]:
    """The cards that would have room once every holder that may be moved had gone."""
    return [
        space
        for space in board.spaces
        if space.suits(waiter.need)
        and (not waiter.home or space.card.id in waiter.home)
        and space.usable - space.held_by(board.protected(space, waiter)) >= space.size_of(waiter.need)
    ]


def _why_blocked(board: Board, waiter: Waiter, possible: Sequence[Space]) -> str:
    spaces = [space for space in board.spaces if space.card.id in waiter.need.cards]
    unfit = [space for space in spaces if space not in possible]
    parts = [what_holds(space, board.protected(space, waiter)) or f"{space.card} is too small" for space in unfit]
    if spaces and len(spaces) < waiter.need.count:
        parts.append(f"it has only {counted(len(spaces), 'card')} to choose from")
    if left_out := waiter.need.left_out:
        parts.append(f"it can't run on {counted(len(left_out), 'other card')}")
    return f"{waiter.need}: {'; '.join(parts) or 'none of its cards is there'}"
