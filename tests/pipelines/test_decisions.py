from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.core.endpoints import previews
from stoker.core.runs import shipping
from stoker.core.runs.caching import Ingredients, key_for, recipe_of
from stoker.core.runs.pipeline import Making, next_steps, skipped, why_again
from stoker.snapshots.step_files import share
from stoker.spec.pins import Pin, Pins
from stoker.spec.project import parse_endpoint
from stoker.spec.runs.pipeline_graph import ancestors_in

STEPS = "abcdef"
GRAPHS = st.fixed_dictionaries(
    {name: st.lists(st.sampled_from(STEPS[:at]), max_size=2) if at else st.just([]) for at, name in enumerate(STEPS)}
)
INGREDIENTS = Ingredients("ann", "shop", "train", {"run": "x"}, {"lr": "1"}, {"prepare": "k"}, "code", {"KEY": 1})


@settings(max_examples=100)
@given(GRAPHS, st.sets(st.sampled_from(STEPS)), st.randoms(use_true_random=False))
def test_in_any_order_just_the_dependants_of_a_failure_are_left_out(graph, failing, random):
    graph, states, ancestors = dict(sorted(graph.items())), {}, ancestors_in(graph)
    while True:
        ready = next_steps(graph, states)
        assert all(states[each] == "succeeded" for name in ready for each in ancestors[name])
        states |= dict.fromkeys(ready, "running")
        if not (running := [name for name in states if states[name] == "running"]):
            break
        ended = random.choice(running)
        states[ended] = "failed" if ended in failing else "succeeded"
    causes = skipped(graph, states)
    assert causes.keys() == graph.keys() - states.keys() == {name for name in graph if ancestors[name] & failing}
    assert all(states[cause] == "failed" and cause in ancestors[name] for name, cause in causes.items())


def test_only_what_may_change_the_output_makes_a_step_run_again():
    made = Making({"run": "x", "timeout": "1h"}, {"lr": "1"}, {"prepare": 3})
    assert why_again(made, replace(made, document={"run": "x", "retries": 2})) is None
    assert why_again(made, replace(made, document={"run": "x", "gpu": 1})) == "its keys have changed: gpu"
    assert why_again(made, replace(made, parameters={"lr": "2"})) == "the parameters have changed: lr"
    assert why_again(made, replace(made, inputs={"prepare": 9})) == "its inputs are new: prepare"


@pytest.mark.parametrize("field", vars(INGREDIENTS))
def test_every_ingredient_is_in_the_key(field):
    other = replace(INGREDIENTS, **{field: {"z": 2} if isinstance(getattr(INGREDIENTS, field), dict) else "z"})
    assert recipe_of(other) != recipe_of(INGREDIENTS)


def test_the_image_is_in_the_key_and_the_timeout_is_not():
    recipe = recipe_of(INGREDIENTS)
    assert recipe_of(replace(INGREDIENTS, document={"timeout": "1h", "run": "x"})) == recipe
    assert len({key_for(recipe, image) for image in (None, "a", "b")}) == 3


def test_deployed_weights_outlast_all_but_a_change_to_the_files_own():
    spec, pins = parse_endpoint({"model": "m.py:M", "files": "weights"}), Pins(files=Pin("tree", "a", 1))
    first = Pins(files=shipping.as_shipped(Pin("tree", "b", 1), 7, spec, pins, None))
    between = parse_endpoint({"model": "m.py:M", "files": "release.train#6"})
    second = Pins(files=shipping.as_shipped(Pin("tree", "c", 1), 9, between, first, None))
    assert shipping.outlasts(second, spec, replace(pins, code=Pin("tree", "new", 1)))
    assert not shipping.outlasts(second, spec, Pins(files=Pin("tree", "new", 1)))
    assert not shipping.outlasts(second, parse_endpoint({"model": "m.py:M", "files": "./weights"}), pins)
    assert not shipping.outlasts(pins, spec, pins)


def test_a_new_commit_on_the_hub_does_not_undo_a_deployment():
    spec = parse_endpoint({"model": "hf:acme/ranker"})
    applied = Pins(model=shipping.as_shipped(Pin("tree", "b", 1), 7, spec, Pins(model=Pin("hub", "old", 1)), None))
    assert shipping.outlasts(applied, spec, Pins(model=Pin("hub", "new", 1)))


def test_a_preview_sleeps_expires_and_takes_nothing_from_its_original():
    kept = {"model": "m.py:M", "gpu": "2GiB"}
    hours = {"schedule": "08:00-18:00 UTC", "off_hours": "on_demand", "sleep_after": "never", "replicas": 2}
    document = {**kept, **hours, "aliases": ["gpt"], "public": True, "priority": 5}
    assert previews.as_preview(document, parse_endpoint(document), "2d") == {**kept, "expires": "2d"}
    assert previews.name_for_run("a" * 50 + "-" + "b" * 12, 1234) == "a" * 50 + "-preview-1234"


@pytest.mark.parametrize(
    ("files", "key", "entry", "chosen"),
    [
        (["config.json", "model.onnx"], "model", "", ""),
        (["metrics.json", "model.onnx"], "model", "old.joblib", "model.onnx"),
        (["a.onnx", "b.onnx"], "model", "b.onnx", "b.onnx"),
        (["a.onnx", "b.onnx"], "model", "", ""),
        (["weights.pt"], "files", "", ""),
        (["new.pt"], "files", "weights.pt", "new.pt"),
        (["log.txt", "weights.pt"], "files", "weights.pt", "weights.pt"),
    ],
)
def test_an_endpoint_that_takes_one_file_is_given_one(files, key, entry, chosen):
    assert shipping.file_to_ship(files, key, Pin("tree", "a", 1, entry)) == chosen


def test_a_shared_output_needs_no_other_run(tmp_path):
    runs, output = tmp_path / "runs", tmp_path / "runs/1"
    (output / "epoch-9").mkdir(parents=True)
    (output / "empty").mkdir()
    (output / "epoch-9/weights").write_text("w")
    (output / "best").symlink_to(output / "epoch-9")
    (output / "last").symlink_to("epoch-9")
    (output / "itself").symlink_to(output)
    (output / "data").symlink_to(tmp_path)
    share(output, copy := runs / "2", runs, lambda: None)
    output.rename(tmp_path / "gone")
    assert [(copy / name / "weights").read_text() for name in ("epoch-9", "best", "last")] == ["w"] * 3
    assert ((copy / "empty").is_dir(), (copy / "data").readlink()) == (True, tmp_path)
