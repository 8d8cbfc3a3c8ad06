"""Which pods give way in a cluster that has no GPU to spare."""

from hypothesis import given
from hypothesis import strategies as st

from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.footprint import Need
from stoker.core.holdup import Holdup, Shortfall
from stoker.core.room.crowding import Pending, clear
from stoker.core.room.turns import Holder, Rank, Waiter

NOW = 1000.0
ANY = Need(frozenset())


def replica(name, number=0, idle=100, rank=Rank.ORDINARY, stage=Stage.READY, ready_at=0):
    return Holder(number, name, ANY, (), stage, rank, is_busy=not idle, last_used=NOW - idle, ready_at=ready_at)


def pending(*nodes, number=1, name="new", lacks=1, rank=Rank.ORDINARY, replaces=(), may_get_a_node=False):
    """Each node is given by our pods on it, with their GPUs."""
    shortfalls = tuple(Shortfall(lacks, tuple(node.items())) for node in nodes)
    waiter = Waiter(number, name, ANY, rank, NOW - 10 + number, 60, replaces=frozenset(replaces))
    return Pending(waiter, Holdup("a GPU", shortfalls=shortfalls, may_get_a_node=may_get_a_node))


def evicted(waiters, going=(), **pods):
    return clear(waiters, pods, going, NOW).evictions


def test_the_longest_idle_goes_whichever_node_it_is_on():
    assert evicted([pending({"a": 1}, {"b": 1})], a=[replica("a", idle=5)], b=[replica("b", idle=50)]) == {"b": 1}


def test_a_shared_card_with_no_model_awake_goes_first():
    assert evicted([pending({"a": 1, "shared": 1})], a=[replica("a")], shared=[]) == {"shared": 1}


def test_a_shared_card_goes_only_if_all_of_its_models_may():
    assert evicted([pending({"shared": 1})], shared=[replica("a"), replica("b")]) == {"shared": 1}
    assert evicted([pending({"shared": 1})], shared=[replica("a"), replica("b", rank=Rank.KEPT)]) == {}


def test_a_job_is_never_asked_and_nobody_goes_in_vain():
    clearing = clear([pending({"a": 1, "job": 1}, lacks=2)], {"a": [replica("a")]}, (), NOW)
    assert (clearing.evictions, clearing.hopeful) == ({}, set())


def test_no_more_go_than_are_needed():
    waiter = pending({"small": 1, "large": 2}, lacks=2)
    assert evicted([waiter], small=[replica("a", idle=500)], large=[replica("b")]) == {"large": 1}


def test_a_busy_replica_keeps_its_turn():
    clearing = clear([pending({"a": 1})], {"a": [replica("a", idle=0, ready_at=NOW - 1)]}, (), NOW)
    assert (clearing.evictions, clearing.hopeful) == ({}, {1})
    assert evicted([pending({"a": 1})], a=[replica("a", idle=0)]) == {"a": 1}


def test_a_revision_replaces_its_predecessor_even_if_that_is_kept_running():
    old = [replica("new", 7, idle=0, rank=Rank.KEPT, ready_at=NOW)]
    assert evicted([pending({"old": 1}, replaces=[7])], old=old) == {"old": 1}


def test_a_canary_does_not_displace_the_revision_beside_it():
    assert evicted([pending({"old": 1})], old=[replica("new", 7)]) == {}


def test_while_a_node_may_come_only_what_has_long_been_idle_goes():
    waiter = pending({"old": 1, "other": 1}, replaces=[7], may_get_a_node=True)
    assert evicted([waiter], old=[replica("new", 7)], other=[replica("a", idle=5)]) == {}
    assert evicted([waiter], old=[replica("new", 7)], other=[replica("a")]) == {"other": 1}


def test_a_pod_that_is_going_serves_one_waiter():
    node = {"gone": 1, "a": 1}
    assert evicted([pending(node)], going={"gone"}, a=[replica("a")]) == {}
    assert evicted([pending(node), pending(node, number=2)], going={"gone"}, a=[replica("a")]) == {"a": 2}


@given(
    st.lists(st.tuples(st.integers(1, 4), st.sampled_from(Rank), st.integers(0, 100)), max_size=6),
    st.lists(st.integers(1, 6), min_size=1, max_size=3),
)
def test_each_waiter_gets_enough_or_nothing_and_kept_replicas_stay(running, lacking):
    node = {f"p{at}": gpus for at, (gpus, _, _) in enumerate(running)}
    pods = {f"p{at}": [replica(f"e{at}", at, idle, rank)] for at, (_, rank, idle) in enumerate(running)}
    evictions = evicted([pending(node, number=at, lacks=lacks) for at, lacks in enumerate(lacking)], **pods)
    assert all(pods[pod][0].rank < Rank.KEPT for pod in evictions)
    for at, lacks in enumerate(lacking):
        freed = [node[pod] for pod, waiter in evictions.items() if waiter == at]
        assert not freed or sum(freed) - min(freed) < lacks <= sum(freed)
