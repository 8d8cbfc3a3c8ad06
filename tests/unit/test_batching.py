"""The batcher against made-up models, on a virtual clock."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.worker.batching import Batcher

# Seconds for a call, from the lengths in it.
MODELS = {
    "cpu": lambda lengths: 0.02 + 0.0007 * len(lengths) * max(lengths),
    "gpu": lambda lengths: 0.005 + 0.000002 * len(lengths) * max(lengths),
    "steps": lambda lengths: 0.001 * max(lengths),
    "loop": lambda lengths: 0.0005 * sum(lengths),
    "each the same": lambda lengths: 0.01 * len(lengths),
    "only padding": lambda lengths: 0.0007 * len(lengths) * max(lengths),
    "attention": lambda lengths: 0.001 + 0.00001 * len(lengths) * max(lengths) ** 2,
    "quadratic": lambda lengths: 0.01 * len(lengths) ** 2,
    "cliff": lambda lengths: (0.02 + 0.002 * len(lengths)) * (1 if len(lengths) <= 4 else 20),
}


def closed_loop(cost, *, seed=0, callers=32, requests=3000, noise=0.2, batcher=None):
    """Each caller sends its next text when it has its answer. Returns the speed-up over no batching."""
    generator = random.Random(seed)
    batcher = Batcher(32) if batcher is None else batcher
    lengths, spent, alone = [], 0.0, 0.0
    arriving = callers
    while True:
        for _ in range(min(arriving, requests - len(lengths))):
            lengths.append(generator.randint(5, 100))
            batcher.add(len(lengths) - 1, b"", lengths[-1:], 1)
        if not batcher:
            return alone / spent
        batch = batcher.take()
        sizes = [lengths[piece.request] for piece in batch.pieces]
        stall = 10 if generator.random() < 0.01 else 1
        batcher.record(batch, cost(sizes) * generator.uniform(1 - noise, 1 + noise) * stall)
        spent += cost(sizes)
        alone += sum(cost([size]) for size in sizes)
        arriving = len(sizes)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", MODELS)
def test_it_never_loses_more_to_no_batching_than_its_own_measuring_costs(model, seed):
    assert closed_loop(MODELS[model], seed=seed) >= 0.98


@pytest.mark.parametrize(("model", "speedup"), [("cpu", 1.25), ("gpu", 10), ("steps", 10), ("cliff", 2.5)])
def test_it_finds_the_gain_where_there_is_one(model, speedup):
    assert closed_loop(MODELS[model]) >= speedup


def test_one_stall_in_the_first_shared_call_does_not_end_batching():
    stalls = [50]

    def cost(lengths):
        return MODELS["gpu"](lengths) * (stalls.pop() if len(lengths) > 1 and stalls else 1)

    assert closed_loop(cost, requests=1000, noise=0) >= 5


def test_it_follows_a_model_whose_costs_change():
    batcher = Batcher(32)
    closed_loop(MODELS["quadratic"], batcher=batcher)
    closed_loop(MODELS["steps"], batcher=batcher)
    assert closed_loop(MODELS["steps"], batcher=batcher) >= 5


def test_a_long_input_among_endless_short_ones_runs_as_soon_as_it_is_the_oldest():
    batcher = Batcher(32)
    closed_loop(MODELS["cpu"], batcher=batcher, requests=300)
    batcher.add(0, b"", [5], 1)
    batcher.add(1, b"", [5000], 1)
    for request in range(2, 100):
        batcher.add(request, b"", [5], 1)
    assert 0 in [piece.request for piece in batcher.take().pieces]
    assert [piece.request for piece in batcher.take().pieces] == [1]


def test_running_out_of_memory_halves_the_largest_batch():
    batcher = Batcher(32)
    closed_loop(MODELS["gpu"], batcher=batcher, requests=300)
    batcher.add(0, b"", [9] * 200, 1)
    batch = batcher.take()
    batcher.record_out_of_memory(batch)
    assert 1 < batcher.take().count <= batch.count // 2


@given(
    requests=st.lists(st.tuples(st.sampled_from("ab"), st.lists(st.integers(0, 300), min_size=1), st.booleans())),
    largest=st.integers(1, 9),
    whole=st.booleans(),
)
def test_every_instance_runs_once_with_its_own_kind_and_the_oldest_first(requests, largest, whole):
    batcher, waiting = Batcher(largest), set()
    for number, (key, lengths, leaves) in enumerate(requests):
        pieces = batcher.add(number, key, lengths, largest if whole else 1)
        if leaves:
            batcher.drop(pieces)
        else:
            waiting |= {(number, position) for position in range(len(lengths))}
    while batcher:
        batch = batcher.take()
        taken = {(piece.request, position) for piece in batch.pieces for position in piece.positions}
        assert len(taken) == batch.count <= largest
        assert taken <= waiting
        assert len({requests[number][0] for number, _ in taken}) == 1
        assert min(taken)[0] == min(waiting)[0]
        waiting -= taken
        batcher.record(batch, 1.0)
    assert not waiting
