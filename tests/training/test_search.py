import itertools
import math
import statistics

import pytest

from stoker.control.runs.sweep.searching import should_prune, suggest
from stoker.core.gpus.layout import Layout
from stoker.core.runs import sweep as rules
from stoker.core.runs.sweep import Trial
from stoker.spec.errors import SpecError
from stoker.spec.runs.job import read_job
from stoker.spec.runs.sweep import read_sweep

LINE = {"x": {"min": -10.0, "max": 10.0}}


def sweep(space=LINE, trials=30, **keys):
    return read_sweep({"space": space, "trials": trials, "minimize": None if "maximize" in keys else "loss", **keys})


def search(spec, seed, function):
    trials = []
    while number := rules.next_number(spec, trials, 1):
        point = suggest(spec, seed, number, trials)
        value = function(**point)
        trials.append(Trial(number, point, "failed" if value is None else "finished", value))
    return trials


def in_states(*states):
    return [Trial(number, {}, state, 1.0) for number, state in enumerate(states, 1)]


@pytest.mark.parametrize(("goal", "sign"), [("minimize", 1), ("maximize", -1)])
def test_tpe_beats_random(goal, sign):
    def bowl(x, rate):
        return sign * ((float(x) - 3) ** 2 + 10 * (math.log10(float(rate)) + 2) ** 2)

    def results(method):
        spec = sweep(LINE | {"rate": {"min": 1e-6, "max": 1.0, "log": True}}, method=method, **{goal: "loss"})
        runs = [[sign * trial.value for trial in search(spec, seed, bowl)] for seed in range(5)]
        return statistics.mean(map(min, runs)), statistics.median(value for run in runs for value in run[15:])

    (best, typical), (best_by_chance, typical_by_chance) = results("tpe"), results("random")
    assert best < best_by_chance / 2
    assert typical < typical_by_chance / 2


def test_tpe_keeps_away_from_running_trials():
    values = [-9, -8, -7, -5, -2, -1, 0, 1, 2, 5, 7, 8, 9]
    valleys = [Trial(at, {"x": str(x)}, "finished", abs(abs(x) - 5)) for at, x in enumerate(values)]

    def on_the_left(side):
        running = [Trial(20 + at, {"x": str(side * (4.5 + at / 5))}, "running") for at in range(6)]
        return sum(float(suggest(sweep(), seed, 30, valleys + running)["x"]) < 0 for seed in range(20))

    assert on_the_left(1) >= 15
    assert on_the_left(-1) <= 5


def test_tpe_keeps_away_from_values_that_fail():
    spec = sweep(LINE | {"batch": ["small", "huge"]}, max_failures=30)
    trials = search(spec, 1, lambda x, batch: None if batch == "huge" else abs(float(x)))
    assert sum(trial.state == "failed" for trial in trials[10:]) <= 4


@pytest.mark.parametrize("method", ["tpe", "random"])
def test_a_small_space_is_used_up_with_no_repeat(method):
    spec = sweep(
        {"a": ["p", "q"], "b": {"min": 0.1, "max": 0.35, "step": 0.1}, "c": {"min": 1, "max": 2}}, method=method
    )
    points = [tuple(trial.point.values()) for trial in search(spec, 0, lambda a, b, c: float(b))]
    assert sorted(points) == list(itertools.product("pq", ["0.1", "0.2", "0.3"], "12"))


def test_values_are_in_their_ranges_and_follow_from_the_seed():
    space = {"n": {"min": 1, "max": 512, "log": True}, "beta": {"min": 0.999999, "max": 0.9999999}}
    spec = sweep(space | {"tiny": {"min": -1e-9, "max": 1e-9}}, method="random")
    first, again, other = ([trial.point for trial in search(spec, seed, lambda **_: 0)] for seed in (1, 1, 2))
    assert first == again != other
    assert all(dimension.holds(point[name]) for point in first for name, dimension in spec.space.items())
    assert len({point["beta"] for point in first}) == 30


def test_a_grid_visits_each_point_once_whatever_it_starts_from():
    spec = sweep({"a": ["p", "q"], "b": {"min": -1, "max": 4, "step": 2}}, trials=None)
    trials = [Trial(4, {"b": "1", "a": "p"}, "finished", 0)]
    while number := rules.next_number(spec, trials, 64):
        trials.append(Trial(number, rules.first_unvisited(spec, trials), "running"))
    assert [(each.number, each.point["a"] + each.point["b"]) for each in trials[1:]] == [
        *((1, "p-1"), (2, "p3"), (3, "q-1"), (5, "q1"), (6, "q3"))
    ]


@pytest.mark.parametrize(
    ("states", "limit", "goes_on"),
    [
        (["failed", "failed"], None, True),
        (["failed", "running", "failed", "failed"], None, False),
        (["failed", "finished", "failed", "failed"], None, True),
        (["diverged", "diverged", "diverged", "cancelled"], None, True),
        (["finished", "failed"], 0, False),
        (["failed"] * 5, 5, True),
    ],
)
def test_the_limit_on_failures(states, limit, goes_on):
    assert bool(rules.next_number(sweep(max_failures=limit), in_states(*states), 8)) == goes_on


def test_only_a_finished_trial_is_the_best_or_reaches_the_target():
    trials = [Trial(1, {}, "pruned", 9), Trial(2, {}, "finished", 2), Trial(3, {}, "finished", 3)]
    assert [each.number for each in rules.best_first(sweep(maximize="f1"), trials)] == [3, 2, 1]
    assert [rules.has_reached_target(sweep(maximize="f1", target=each), trials) for each in (3, 4)] == [True, False]
    assert [rules.has_reached_target(sweep(target=each), trials) for each in (2, 1)] == [True, False]


@pytest.mark.parametrize(
    ("steps", "keys", "is_pruned"),
    [
        ([9, 6], {}, True),
        ([9, 4], {}, False),
        ([4, 9], {}, False),  # its best so far counts
        ([None, None], {}, True),
        ([9, 9, 9], {}, False),  # it is about to end anyway
        ([9, 6], {"prune": {"after": 4}}, False),
        ([9, 6], {"prune": {"after": 3, "warmup": 2}}, False),
        ([1, 4], {"maximize": "f1"}, True),
    ],
)
def test_pruning(steps, keys, is_pruned):
    spec = sweep(**{"prune": {"after": 3}} | keys)
    trials = [Trial(at, {}, "finished", 0, (9, middle, 0)) for at, middle in enumerate([1, 5, 100])]
    peers = rules.peers_at(spec, len(steps) - 1, [*trials, Trial(9, {}, "pruned", 0, (0, 0, 0))])
    assert bool(peers and should_prune(spec, steps, peers)) == is_pruned


def at_once(job, **keys):
    spec = read_job({"run": "a", **job, "sweep": {"minimize": "loss", "space": {"x": 1}, **keys}})
    return rules.trials_at_once(spec, spec.sweep, Layout(simulated=[("Small", 8 << 30), ("Large", 40 << 30)]))


def test_trials_at_once():
    assert (at_once({}), at_once({}, parallel=3)) == (1, 3)
    assert (at_once({"gpu": 1}, max_gpus=2), at_once({"gpu": 1}, max_gpus=2, parallel=1)) == (2, 1)
    assert at_once({"gpu": 1, "distributed": 2}, max_gpus=5) == 2
    assert at_once({"gpu": "2GiB"}, max_gpus=0.5) == 2
    assert at_once({"gpu": "10GiB"}, max_gpus=1) == 4
    assert at_once({"gpu": {"memory": "4GiB", "type": "Large"}}, max_gpus=0.3) == 3
    with pytest.raises(SpecError, match="one trial takes 2"):
        at_once({"gpu": 2}, max_gpus=1)
    with pytest.raises(SpecError, match="has no `gpu`"):
        at_once({}, max_gpus=1)
