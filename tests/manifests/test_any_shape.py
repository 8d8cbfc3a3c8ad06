"""No document, however it is bent, makes a reader raise or work without end."""

import importlib
import itertools
import json
import random

import pytest
import yaml

from stoker.manifests import kinds
from stoker.manifests.kinds import parameters
from stoker.manifests.kinds.antichain import MOST_EXACT_TASKS, heaviest_at_once
from tests.manifests import test_argo
from tests.manifests.reading import read, read_all, slips

_FORMATS = ("argo", "compose", "groups", "helm", "kfp", "kubeflow", "ray", "serving", "tekton")
SAMPLES = {name: importlib.import_module(f"tests.manifests.test_{name}").SAMPLES for name in _FORMATS}
_ODD = [None, "", 0, -1, 0.5, True, 9_999_999_999, 10**30, "1e99", "²", "{{", "$(params.x)", [], {}, [[]], [None], [{}]]
_ROUNDS = 60


def _spots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _spots(value[key])


def bent(text, chance):
    """Moving one part onto another also makes references that lead in circles."""
    documents = list(yaml.load_all(text, yaml.CSafeLoader))
    for _ in range(chance.randint(1, 4)):
        spots = [spot for document in documents for spot in _spots(document)]
        if not spots:
            break
        (holder, key), (other, other_key) = chance.choice(spots), chance.choice(spots)
        holder[key] = json.loads(json.dumps(chance.choice([chance.choice(_ODD), other[other_key], [holder[key]]])))
        if chance.random() < 0.2:
            del holder[key]
    return "\n---\n".join(json.dumps(each, indent=1) for each in documents)


@pytest.mark.parametrize("name", _FORMATS)
def test_bent_documents_give_sound_counts(name):
    chance = random.Random(1)
    for text in (bent(sample, chance) for sample in SAMPLES[name] for _ in range(_ROUNDS)):
        for workload in read_all(text):
            assert workload.gpus_total >= 0, text
            assert all(each.count >= 0 for each in workload.pod_sets), text
            assert all(1 <= each.place.line <= text.count("\n") + 1 for each in workload.mistakes), text


def doubling(levels, loop=""):
    calls = "".join(
        f"    - {{name: t{n}, steps: [[{{template: t{n + 1}, {loop}}}{f', {{template: t{n + 1}}}' * (not loop)}]]}}\n"
        for n in range(levels)
    )
    last = f"    - {{name: t{levels}, steps: [[{{template: train}}]]}}\n"
    return test_argo.argo("steps: [[{template: t0}]]") + calls + last


def test_references_that_double_at_each_level_stop_at_the_limit(monkeypatch):
    monkeypatch.setattr(parameters, "MOST_READS", 20_000)
    assert read(doubling(3)).gpus_total == 8
    workload = read(doubling(25))
    assert (slips(workload), workload.is_count_open) == ([("not-examined", 1)], True)


def test_loops_within_loops_stop_multiplying():
    assert read(doubling(25, "withSequence: {count: 9999999999}")).gpus_total == 10**9


def test_a_chain_of_calls_deeper_than_the_limit_is_left_open():
    workload = read(doubling(400, "withSequence: {count: 1}"))
    assert (workload.is_count_open, "30 calls deep" in workload.mistakes[0].message) == (True, True)


def test_services_that_extend_each_other_are_partial():
    workload = read("services: {a: {image: i, extends: b}, b: {image: i, extends: a}}")
    assert workload.pod_sets[0].pod.is_partial


def test_the_peak_agrees_with_trying_every_set_of_tasks():
    chance = random.Random(1)
    for _ in range(150):
        weights = {name: chance.randint(0, 4) for name in "abcdefgh"}
        after, earlier = {}, {}
        for name in weights:
            after[name] = [each for each in after if chance.random() < 0.3]
            earlier[name] = set(after[name]).union(*(earlier[each] for each in after[name]))
        groups = (each for size in range(9) for each in itertools.combinations(weights, size))
        free = (group for group in groups if all(earlier[name].isdisjoint(group) for name in group))
        assert heaviest_at_once(weights, after) == max(sum(map(weights.get, group)) for group in free)


def test_tasks_in_a_cycle_wait_for_nothing():
    assert heaviest_at_once({"a": 1, "b": 2}, {"a": ["b"], "b": ["a", "missing"]}) == 3


def test_a_long_chain_needs_one_tasks_gpus():
    names = [str(number) for number in range(MOST_EXACT_TASKS * 20)]
    assert heaviest_at_once(dict.fromkeys(names, 2), {b: [a] for a, b in itertools.pairwise(names)}) == 2


@pytest.mark.parametrize(("group", "kind"), list(kinds._READERS))
def test_every_kind_has_its_reader_and_may_be_empty(group, kind):
    workloads = read_all(f"apiVersion: {group}/v1\nkind: {kind}")
    assert sum(each.gpus_total for each in workloads) == 0
