"""The cards during one round of placement: what is free on each, and what it would cost to make room."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.cards import Card
from stoker.core.gpus.footprint import Need
from stoker.core.room.turns import Holder, Victim, Waiter, as_victim, is_protected

SOONEST = 0.001  # the wall clock has too few digits for much less
POLL_SECONDS = 0.1  # requests don't report to control, so a busy holder that falls idle has to be noticed


@dataclass(frozen=True)
class Waiting:
    reason: str  # follows "waiting for"
    is_blocked: bool = False  # no turn is in sight


@dataclass
class Space:
    card: Card
    foreign: int
    holders: list[Holder]
    free: int = 0
    coming: int = 0  # from replicas that are ending
    is_taken: bool = False  # by a grant, or kept for a waiter
    is_closed: bool = False  # by a waiter that is overdue

    @property
    def usable(self) -> int:
        return self.card.capacity - self.foreign

    def size_of(self, need: Need) -> int:
        return max(0, (need.memory or self.usable) - need.held)

    def suits(self, need: Need) -> bool:
        """A desktop or the driver's own reserve does not stop a card from counting as whole."""
        return self.card.id in need.cards and bool(
            need.memory or self.foreign <= max(1 << 30, self.card.capacity // 10)
        )

    def held_by(self, holders: Sequence[Holder]) -> int:
        return sum(self.size_of(holder.need) for holder in holders)


@dataclass(frozen=True)
class Option:
    space: Space
    size: int
    victims: list[Victim]
    cost: tuple[object, ...]


class Board:
    def __init__(
        self, cards: Sequence[Card], foreign: Mapping[str, int], holders: Sequence[Holder], queue: int, now: float
    ) -> None:
        """`queue` is the number of waiters who need a turn."""
        self.now = now
        self.spaces = [Space(c, foreign.get(c.id, 0), [h for h in holders if c.id in h.cards]) for c in cards]
        for space in self.spaces:
            space.free = space.usable - space.held_by(space.holders)
            space.coming = space.held_by([holder for holder in space.holders if holder.stage is Stage.LEAVING])
        self.spoken_for = {holder.id for holder in holders if holder.stage is Stage.LEAVING}
        self.evictions: dict[int, str] = {}  # and for whom
        self.until = math.inf
        self._queue = queue

    def look_again_in(self, seconds: float) -> None:
        self.until = min(self.until, self.now + max(seconds, SOONEST))

    def protected(self, space: Space, waiter: Waiter) -> list[Holder]:
        return [holder for holder in space.holders if is_protected(holder, waiter, self.now)]

    def option(self, space: Space, waiter: Waiter, size: int) -> Option | None:
        if space.is_closed or (victims := self._victims(space, waiter, size)) is None:
            return None
        siblings = sum(h.name == waiter.name and h.stage.is_live and h.id not in waiter.replaces for h in space.holders)
        # Fill the cards that are in use, so that whole ones stay free, and then those that need no new pod.
        fit = (0, space.free) if space.holders or space.is_taken else (1 + space.card.is_away, -space.free)
        stays = any(holder.id in waiter.replaces for holder in space.holders)
        losses = [victim.loss for victim in reversed(victims)]
        return Option(space, size, victims, (losses, space.free < size, siblings, not stays, fit))

    def take(self, chosen: Sequence[Option], name: str) -> Waiting | None:
        """Keeps the room from later waiters. None if all of it is free now."""
        victims = {victim.holder.id: victim for option in chosen for victim in option.victims}
        self.spoken_for.update(victims)
        at = max((victim.at for victim in victims.values()), default=self.now)
        if all(option.space.free >= option.size for option in chosen):
            waiting = None
        elif at <= self.now:
            self.evictions.update(dict.fromkeys(victims, name))
            others = {victim.holder.name for victim in victims.values()}
            names = ", ".join(sorted("its other replica" if other == name else other for other in others))
            waiting = Waiting(f"{names} to make room" if names else "GPU memory to be released")
        else:
            self.until = min(self.until, at, self.now + POLL_SECONDS)
            names = ", ".join(sorted({victim.holder.name for victim in victims.values() if victim.at > self.now}))
            waiting = Waiting(f"the turn of {names} on the card to end")
        for space in self.spaces if victims and at <= self.now else ():
            space.coming += space.held_by([h for h in space.holders if h.id in victims and not h.is_busy])
        for option in chosen:
            space = option.space
            from_free = min(max(space.free, 0), option.size)
            space.free, space.coming = space.free - from_free, max(0, space.coming - (option.size - from_free))
            space.is_taken = True
        return waiting

    def _victims(self, space: Space, waiter: Waiter, size: int) -> list[Victim] | None:
        lacking = size - space.free - space.coming
        others = (holder for holder in space.holders if holder.id not in self.spoken_for)
        candidates = [as_victim(holder, waiter, self._queue, self.now) for holder in others]
        victims = []
        for victim in sorted(filter(None, candidates), key=lambda victim: victim.loss):
            if lacking > 0:
                victims.append(victim)
                lacking -= space.size_of(victim.holder.need)
        if lacking > 0:
            return None
        for victim in victims[::-1]:  # a large one may have made a smaller one's eviction needless
            if lacking + space.size_of(victim.holder.need) <= 0:
                lacking += space.size_of(victim.holder.need)
                victims.remove(victim)
        return victims
