"""Who gets a card. Whole histories run on a virtual clock."""

import itertools
import random
from dataclasses import dataclass, field, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.cards import Card
from stoker.core.gpus.footprint import Need
from stoker.core.room.placement import allocate
from stoker.core.room.turns import Holder, Rank, Waiter

GIB = 2**30
A, B = Card("A", "L4", 24 * GIB), Card("B", "L4", 24 * GIB)
NOW, PATIENCE, TICK = 1000, 60, 0.25


def need(size, cards="AB"):
    """A share in GiB, or whole cards if it is negative."""
    return Need(frozenset(cards), max(1, -size), size * GIB if size > 0 else None)


def holder(number, size, card="A", rank=Rank.ORDINARY, stage=Stage.READY, **facts):
    return Holder(number, f"m{number}", need(size), tuple(card), stage, rank, **facts)


def waiter(size, number=9, rank=Rank.ORDINARY, since=NOW, **facts):
    return Waiter(number, f"m{number}", need(size), rank, since, PATIENCE, **facts)


def evicted(holders, *waiters):
    return set(allocate([A], {}, holders, waiters, NOW).evictions)


def test_shares_fill_a_card_that_is_in_use_and_an_endpoints_replicas_spread_out():
    assert allocate([A, B], {}, [holder(1, 4, "B")], [waiter(4)], NOW).grants == {9: ("B",)}
    twin = Waiter(9, "m1", need(4), Rank.SPARE, NOW, PATIENCE)
    assert allocate([A, B], {}, [holder(1, 4, "B")], [twin], NOW).grants == {9: ("A",)}


def test_idle_models_go_by_priority_then_last_use_and_no_more_than_needed():
    assert evicted([holder(1, 12, last_used=5), holder(2, 12, last_used=9)], waiter(8)) == {1}
    assert evicted([holder(1, 12, last_used=5, priority=1), holder(2, 12, last_used=9)], waiter(8)) == {2}
    assert evicted([holder(1, 2, last_used=5), holder(2, 20, last_used=9)], waiter(20)) == {2}
    assert evicted([holder(1, 12, is_busy=True, priority=-5), holder(2, 12, last_used=9)], waiter(8)) == {2}


def test_nobody_is_evicted_for_memory_that_is_on_its_way_back():
    allocation = allocate([A], {}, [holder(1, 12, stage=Stage.LEAVING), holder(2, 12)], [waiter(8)], NOW)
    assert (allocation.grants, allocation.evictions) == ({}, {})


def test_a_blocked_waiter_is_told_the_numbers_and_holds_nobody_up():
    holders = [holder(1, 10, rank=Rank.GUARANTEED)]
    allocation = allocate([A], {"A": 6 * GIB}, holders, [waiter(9, since=0), waiter(8, number=10)], NOW)
    assert allocation.waiting[9].is_blocked
    assert "10.0 GiB kept for m1 and 6.0 GiB held by other programs" in allocation.waiting[9].reason
    assert allocation.grants == {10: ("A",)}


def test_one_that_waits_for_two_cards_is_told_only_of_the_one_in_its_way():
    reason = allocate([A, B], {}, [holder(1, 10, rank=Rank.GUARANTEED)], [waiter(-2)], NOW).waiting[9].reason
    assert reason.endswith("10.0 GiB kept for m1")
    assert allocate([A], {}, [], [waiter(-2)], NOW).waiting[9].reason.endswith(": it has only 1 card to choose from")
    assert allocate([A], {}, [], [waiter(30)], NOW).waiting[9].reason.endswith("is too small")


def test_a_new_revision_takes_its_predecessors_guaranteed_room_only_if_there_is_no_other():
    old, successor = holder(1, 12, rank=Rank.GUARANTEED), waiter(12, replaces=frozenset([1]))
    assert evicted([old, holder(2, 12)], successor) == {2}
    assert evicted([old, holder(2, 12, is_busy=True)], successor) == {1}


def test_a_spare_replica_takes_only_room_that_is_unused():
    assert evicted([holder(1, 24, is_busy=True)], waiter(8, rank=Rank.SPARE)) == set()
    assert evicted([holder(1, 24, last_used=NOW - 1)], waiter(8, rank=Rank.SPARE)) == set()
    assert evicted([holder(1, 24, last_used=NOW - 60)], waiter(8, rank=Rank.SPARE)) == {1}


def test_one_that_sleeps_in_place_wakes_beside_its_own_remains_and_is_ended_only_if_need_be():
    dozer, waking = holder(1, 2, stage=Stage.DOZING), replace(waiter(20), need=replace(need(20), held=2 * GIB), wakes=1)
    assert allocate([A], {}, [dozer, holder(2, 4)], [waking], NOW).grants == {9: ("A",)}
    assert evicted([dozer, holder(2, 5)], waking) == {2}
    assert evicted([dozer, holder(2, 20)], waiter(4)) == {2}
    assert evicted([dozer, holder(2, 20, is_busy=True)], waiter(4)) == {1}
    assert evicted([dozer, holder(2, 20)], waiter(23)) == {1, 2}


@dataclass
class Model:
    size: int
    requests_a_tick: float
    priority: int = 0
    home: tuple | None = None
    held: list = field(default_factory=list)  # when each request came
    waiting_since: float | None = None
    starts: int = 0
    longest_wait: float = 0


@dataclass
class Running:
    model: Model
    cards: tuple
    until: float  # when its loading, its request or its release ends
    stage: Stage = Stage.LOADING
    ready_at: float = 0
    last_used: float = 0


class Machine:
    """Loads, requests and releases all take time. It checks each decision as it carries it out."""

    def __init__(self, cards, foreign, models, seed):
        self.cards, self.foreign, self.models, self.random = cards, foreign, models, random.Random(seed)
        self.running, self.ids = {}, itertools.count(len(models))

    def run(self, seconds):
        for tick in range(int(seconds / TICK)):
            self.advance(tick * TICK)
            self.decide(tick * TICK)
        return self

    def advance(self, now):
        for number, replica in list(self.running.items()):
            if now < replica.until:
                continue
            if replica.stage is Stage.LOADING:
                replica.stage, replica.ready_at, replica.last_used = Stage.READY, now, now
            elif replica.stage is Stage.DRAINING:
                replica.stage, replica.until = Stage.LEAVING, now + self.random.choice([0, 0.5])
            elif replica.stage is Stage.LEAVING:
                del self.running[number]
        for model in self.models:
            model.held += [now] * (self.random.random() < model.requests_a_tick)
            model.longest_wait = max(model.longest_wait, now - min(model.held, default=now))
            live = next((r for r in self.running.values() if r.model is model and r.stage.is_live), None)
            if live and live.stage is Stage.READY and model.held:
                model.held, live.until = [], now + self.random.choice([0, TICK, 1])
                live.last_used = live.until
            if not live and (model.held or model.home) and model.waiting_since is None:
                model.waiting_since = now

    def decide(self, now):
        def about(model):
            return f"m{id(model)}", need(model.size, [card.id for card in self.cards])

        def rank(model):
            return Rank.GUARANTEED if model.home else Rank.ORDINARY

        holders = [
            Holder(
                *(number, *about(r.model), r.cards, r.stage, rank(r.model), r.model.priority),
                *(r.stage is not Stage.LOADING and now < r.until, min(r.last_used, now), r.ready_at, 0.5),
            )
            for number, r in self.running.items()
        ]
        waiters = [
            Waiter(number, *about(model), rank(model), model.waiting_since, PATIENCE, model.home)
            for number, model in enumerate(self.models)
            if model.waiting_since is not None
        ]
        allocation = allocate(self.cards, self.foreign, holders, waiters, now)
        for number in allocation.evictions:
            replica = self.running[number]
            assert not replica.model.home, "a guaranteed replica was evicted"
            assert replica.stage in (Stage.READY, Stage.DRAINING)
            if now < replica.until:  # it is busy, so it may only be drained, and only after a turn
                assert now - replica.ready_at >= 0.5 or any(waiter.home for waiter in waiters)
            replica.stage = Stage.DRAINING
        for number, cards in allocation.grants.items():
            model = self.models[number]
            assert len(set(cards)) == max(1, -model.size)
            model.waiting_since, model.starts = None, model.starts + 1
            self.running[next(self.ids)] = Running(model, cards, now + 0.5)
        for card in self.cards:
            sizes = [replica.model.size for replica in self.running.values() if card.id in replica.cards]
            assert len(sizes) == 1 or all(size > 0 for size in sizes), "a whole card is shared"
            assert sum(size * GIB for size in sizes if size > 0) + self.foreign.get(card.id, 0) <= card.memory_bytes


def models(sizes):
    rates = st.sampled_from([0.01, 0.1, 0.5, 1])
    return st.lists(st.builds(Model, sizes, rates, st.integers(-1, 1)), min_size=2, max_size=10)


@settings(max_examples=40)
@given(models(st.integers(1, 22) | st.sampled_from([-1, -2])), st.integers(0, 2), st.integers())
def test_no_card_is_ever_over_capacity_and_no_request_starves(wanted, foreign, seed):
    machine = Machine([A, B], {"A": foreign * GIB}, wanted, seed).run(100)
    assert max(model.longest_wait for model in machine.models) < PATIENCE


@settings(max_examples=20)
@given(models(st.integers(1, 14)), st.integers())
def test_a_guaranteed_model_starts_once_and_stays_while_others_take_turns(wanted, seed):
    kept = Model(10, 0.01, priority=-9, home=("A",))
    machine = Machine([A], {}, [*wanted, kept], seed).run(100)
    assert kept.starts == 1
    assert max(model.longest_wait for model in machine.models) < PATIENCE


@pytest.mark.parametrize("rate", [1, 0.6])
def test_two_models_under_steady_traffic_take_turns_that_are_long_beside_a_swap(rate):
    pair = Machine([A], {}, [Model(20, rate), Model(20, rate, priority=5)], seed=1).run(120).models
    assert all(5 <= model.starts <= (12 if rate == 1 else 24) for model in pair)
    assert max(model.longest_wait for model in pair) < 10


def test_a_stream_of_small_models_does_not_starve_a_large_one():
    large, *_ = Machine([A], {}, [Model(24, 0.05), *(Model(3, 0.3) for _ in range(12))], seed=2).run(200).models
    assert large.starts > 3
    assert large.longest_wait < PATIENCE / 2
