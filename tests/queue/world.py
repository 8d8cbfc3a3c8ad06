"""The real room and queue on a virtual clock, with made-up endpoints, jobs and notebooks."""

import asyncio
import inspect
import math
import selectors
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import patch

from stoker.control.queue import Queue, Request
from stoker.control.queue.stakes import Stake
from stoker.control.room import Room
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.footprint import Need
from stoker.core.gpus.layout import Layout
from stoker.core.room.bookings import Booking
from stoker.core.room.placement import allocate
from stoker.core.room.turns import Holder, Rank, Waiter
from stoker.core.schedules.hours import phase_at
from stoker.spec.schedules.schedule import parse_schedule

GIB, MINUTE, HOUR = 2**30, 60, 3600
MONDAY = datetime(2027, 1, 4, tzinfo=UTC).timestamp()
LEAD, GRACE = 20, 30


class _Skipping(selectors.SelectSelector):
    now, turns = 0.0, 0

    def select(self, timeout=None):
        assert timeout is not None, "Everything waits for ever."
        self.now += timeout
        self.turns += 1
        assert self.turns < 30_000, "Something spins."
        return []


def live(story, cards=1):
    """Runs `story(world)` from midnight on a Monday, on cards of 24 GiB."""
    clock = _Skipping()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    loop._clock_resolution = 1e-6
    wall, failures = SimpleNamespace(time=lambda: MONDAY + clock.now), []
    loop.set_exception_handler(lambda _, context: failures.append(context))

    async def main():
        world = World(cards)
        with patch("stoker.control.room.allocate", world.allocate):
            telling = asyncio.create_task(story(world))
            done, _ = await asyncio.wait([telling, world.failure], return_when=asyncio.FIRST_COMPLETED)
            for each in done:
                each.result()

    with ExitStack() as stack:
        for module in ("room", "queue.queue", "queue.ticket"):
            stack.enter_context(patch(f"stoker.control.{module}.monotonic", loop.time))
            stack.enter_context(patch(f"stoker.control.{module}.time", wall))
        stack.enter_context(patch("stoker.control.room._CLOCK_CHECK_SECONDS", math.inf))
        stack.enter_context(asyncio.Runner(loop_factory=lambda: loop)).run(main())
    assert not failures


def on_cards(count):
    """Makes a test of a coroutine whose first argument is the world."""

    def decorate(story):
        def test(**arguments):
            live(lambda world: story(world, **arguments), count)

        test.__signature__ = inspect.Signature(list(inspect.signature(story).parameters.values())[1:])
        return test

    return decorate


class World:
    def __init__(self, cards):
        self.room = Room(None, Layout(simulated=[("L4", 24 * GIB)] * cards))
        self.ids = [card.id for card in self.room.layout.cards()]
        self.limits, self.jobs, self.rounds, self.most_judged = {}, [], 0, 0
        self.queue = Queue(self.room, self.limits.get)
        self.failure, self._tasks = asyncio.get_running_loop().create_future(), []
        self.spawn(self.room.run())

    @property
    def now(self):
        return round(asyncio.get_running_loop().time(), 1)

    async def at(self, seconds):
        await asyncio.sleep(seconds - asyncio.get_running_loop().time())

    def spawn(self, work):
        def check(task):
            if not task.cancelled() and task.exception() and not self.failure.done():
                self.failure.set_exception(task.exception())

        self._tasks.append(task := asyncio.create_task(work))
        task.add_done_callback(check)
        return task

    def allocate(self, cards, foreign, holders, waiters, now, roll):
        self.rounds, self.most_judged = self.rounds + 1, max(self.most_judged, len(roll.line) if roll else 0)
        return allocate(cards, foreign, holders, waiters, now, roll)

    def check_reservations(self):
        for card in self.ids:
            assert sum(c.need.memory or 24 * GIB for c in self.room.claims.values() if card in c.cards) <= 24 * GIB

    def need(self, size, on=None):
        """A share in GiB, or whole cards if it is negative. `on` has the positions of the cards that it may use."""
        cards = frozenset(self.ids if on is None else (self.ids[at] for at in on))
        return Need(cards, max(1, -size), size * GIB if size > 0 else None) if size else None

    def request(self, name, *sizes, on=None, owner="ann", timeout=None, **terms):
        needs = tuple(self.need(size, on) for size in sizes or [-1])
        return Request(name, owner, needs, MONDAY + self.now, duration=timeout and timeout + GRACE, **terms)

    def job(self, name, *sizes, takes=math.inf, **terms):
        self.jobs.append(
            job := Job(self, self.request(name, *sizes, **terms), min(takes, terms.get("timeout") or takes))
        )
        return job

    def notebook(self, name, *sizes, **terms):
        return self.job(name, *sizes, is_notebook=True, **terms)

    def order(self):
        return [job.request.name for job in sorted((j for j in self.jobs if j.starts), key=lambda j: j.starts[0])]

    def endpoint(self, name, size=-1, on=None):
        return Endpoint(self, name, self.need(size, on))

    def guarantee(self, name, hours, size=-1, home=0, **terms):
        endpoint = Endpoint(self, name, self.need(size), home=(self.ids[home],))
        schedule = hours and parse_schedule(f"{hours} UTC")
        booking = Booking(name, (endpoint.home,), endpoint.need.memory, schedule, LEAD, **terms)
        self.queue.stakes.set(name, Stake("root", endpoint.need, 1, booking))
        self.spawn(endpoint.keep_hours(booking))
        return endpoint


class Job:
    """It takes all of its grace to stop, and a preempted one goes on from where it was."""

    def __init__(self, world, request, takes):
        self.world, self.request, self.left = world, request, takes
        self.starts, self.evictions, self.ended_at, self.news = [], [], None, 0
        self.ticket = world.queue.join(request, self._on_news)
        self.task = world.spawn(self._live())

    @property
    def cards(self):
        return [[self.world.ids.index(card) for card in cards] for cards in self.ticket.cards]

    def set_idle(self, is_idle=True):
        self.ticket.set_idle(MONDAY + self.world.now if is_idle else None)

    def _on_news(self):
        self.news += 1

    async def _live(self):
        while True:
            await self.ticket.granted
            self.world.check_reservations()
            self.starts.append(self.world.now)
            await asyncio.wait([self.ticket.evicted], timeout=None if self.left == math.inf else self.left)
            if self.ticket.evicted.done():
                self.evictions.append((self.world.now, self.ticket.evicted.result()))
                self.left -= self.world.now - self.starts[-1]
                await asyncio.sleep(GRACE)
            await self.ticket.release()
            if not self.ticket.evicted.done() or self.request.is_notebook:
                self.ended_at = self.world.now
                return
            self.ticket = self.world.queue.join(replace(self.request, was_preempted=True), self._on_news)


class Endpoint:
    """One replica, which takes a second to load."""

    def __init__(self, world, name, need, home=None):
        self.world, self.name, self.need, self.home = world, name, need, home
        self.stage, self.rank, self.ready_at, self.waiting = Stage.WAITING, Rank.ORDINARY, math.inf, None
        self.busy_until, self.waits, self.evictions, self._task = 0.0, [], [], None
        self.found_tasks = []  # that left its home too little room when it was due to start

    def call(self, seconds=0.0):
        """Requests come without a pause for this long."""
        self.busy_until = max(self.busy_until, self.world.now + seconds)
        if not self._task:
            self._task = self.world.spawn(self._live())
        return self

    async def keep_hours(self, booking):
        await self.world.at(max(0, min(booking.stopped_until - MONDAY, 1e8)))
        while True:
            phase = booking.schedule and phase_at(booking.schedule, MONDAY + self.world.now + 0.1)
            if phase and not phase.is_open:
                await self.world.at(phase.until - MONDAY - LEAD)
                self.rank = Rank.KEPT
                self.world.spawn(self._check_home())
                self.call()
                await self.world.at(phase.until - MONDAY)
            self.rank = Rank.GUARANTEED
            self.world.room.reconsider()
            self.call()
            if not phase:
                return
            await self.world.at(phase_at(booking.schedule, MONDAY + self.world.now + 0.1).until - MONDAY)
            self.rank = Rank.ORDINARY
            self._leave.set()

    async def _check_home(self):
        await asyncio.sleep(0.01)
        claims = [
            claim for claim in self.world.room.claims.values() if not claim.applicant and self.home[0] in claim.cards
        ]
        if sum(each.need.memory or 24 * GIB for each in (self, *claims)) > 24 * GIB:
            self.found_tasks.append(self.world.now)

    async def _live(self):
        is_wanted = True
        while is_wanted:
            since, self.stage, self._leave = self.world.now, Stage.WAITING, asyncio.Event()
            claim = self.world.room.claim(self, self.need)
            await claim.granted
            self.world.check_reservations()
            self.waits.append(self.world.now - since)
            await asyncio.sleep(1)
            self.stage, self.ready_at = Stage.READY, self.world.now
            with suppress(TimeoutError):
                await asyncio.wait_for(self._leave.wait(), None if self.home else 10 * HOUR)
            self.stage = Stage.LEAVING
            await self.world.room.release(claim)
            is_wanted = self.busy_until > self.world.now or self.rank >= Rank.KEPT
        self._task = None

    def as_waiter(self, claim):
        home = self.home if self.rank is Rank.GUARANTEED else None
        return Waiter(claim.id, self.name, claim.need, self.rank, claim.since, 60, home)

    def as_holder(self, claim):
        is_busy, last_used = self.busy_until > self.world.now, max(min(self.busy_until, self.world.now), self.ready_at)
        what = (claim.id, self.name, claim.need, claim.cards, self.stage, self.rank, 0)
        return Holder(*what, is_busy, last_used, self.ready_at, start_seconds=1)

    def wait_for(self, why):
        self.waiting = why

    def make_room_for(self, name):
        if self.stage is Stage.READY:
            self.stage = Stage.DRAINING
            self.evictions.append((self.world.now, name))
            self._leave.set()
