import jsonschema
import pytest
from ruamel.yaml import YAML

from stoker.spec.errors import Mistakes
from stoker.spec.file import read_project
from stoker.spec.project import json_schema

SCHEMA = jsonschema.Draft7Validator(json_schema())


@pytest.fixture
def job(tmp_path):
    def read(*lines):
        text = "jobs:\n  a:\n    run: train\n" + "".join(f"    {line}\n" for line in lines)
        (tmp_path / "stoker.yaml").write_text(text)
        spec = read_project(tmp_path / "stoker.yaml").project.jobs["a"]
        SCHEMA.validate(YAML(typ="safe").load(text))
        return spec

    return read


def sweep(space="[1, 2]", more=""):
    return f"sweep: {{minimize: loss, space: {{x: {space}}}, {more}}}"


def test_short_forms(job):
    assert job("distributed: 2") == job("distributed: {framework: PyTorch, ranks: 2}")
    workers = job("distributed: {framework: tensorflow, ranks: 2}")
    assert workers == job("distributed: {roles: {worker: 2}}") == job("distributed: {roles: {worker: {count: 2}}}")
    assert job("distributed:", "  roles:", "    chief:", "    ps: 2").distributed.ranks == 3


@pytest.mark.parametrize(
    ("space", "more", "method", "trials"),
    [
        ("[a, b, c]", "", "grid", 3),
        ("fixed", "", "grid", 1),
        ("{min: 0, max: 1, step: 0.1}", "method: grid, trials: 11", "grid", 11),
        ("{min: -2, max: 7, step: 4}", "prune: median", "grid", 3),
        ("{min: 0, max: 1.0}", "trials: 50, prune: true", "tpe", 50),
        ("{min: 1, max: 8, log: true}", "trials: 50, method: random, prune: {warmup: 2}", "random", 8),
    ],
)
def test_the_method_and_the_number_of_trials(job, space, more, method, trials):
    found = job(sweep(space, more)).sweep
    assert (found.method, found.trials) == (method, trials)


def test_values_stay_as_they_were_typed(job):
    assert job(sweep("[1.10, 1e-3, 007, true, a b]")).sweep.space["x"].values == ("1.10", "1e-3", "007", "true", "a b")


@pytest.mark.parametrize(
    ("line", "place", "words"),
    [
        ("distributed: 0", "distributed", "from 1 to 64"),
        ("distributed: {framework: torch}", "distributed", "number of `ranks`"),
        ("distributed: {nproc_per_node: 2}", "nproc_per_node", "Did you mean `ranks`?"),
        ("distributed: {ranks: 2, nodes: 2}", "nodes", "one machine"),
        ("distributed: {framework: torch, roles: {worker: 2}}", "roles", "Only TensorFlow"),
        ("distributed: {ranks: 2, roles: {worker: 2}}", "ranks", "its own `count`"),
        ("distributed: {roles: {ps: 1}}", "roles", "Nothing here would train"),
        ("distributed: {roles: {master: 1}}", "master", "Did you mean `chief`?"),
        ("distributed: {roles: {chief: 2}}", "chief", "one chief"),
        ("distributed: {roles: {worker: 60, ps: 5}}", "roles", "65 processes"),
        ("distributed: {roles: {worker: {gpu: auto}}}", "gpu", "Give a number of cards"),
        ("secrets: [KEY]\n    distributed: {roles: {worker: {env: {KEY: a}}}}", "KEY", "in both"),
        ("sweep: {minimize: loss}", "sweep", "Give the `space`"),
        ("sweep: {space: {x: 1}}", "sweep", "Name the metric"),
        ("sweep: {space: {x: 1}, metric: loss}", "metric", "`minimize: NAME`"),
        ("sweep: {space: {x: 1}, maximise: f1}", "maximise", "Did you mean `maximize`?"),
        (sweep(more="maximize: f1"), "maximize", "one metric"),
        (sweep(more="method: tpe"), "sweep", "how many `trials`"),
        (sweep(more="method: grid, trials: 5"), "trials", "each of its 2 points"),
        (sweep(more="file: ../secrets"), "file", "not a file in $STOKER_OUTPUT"),
        (sweep(more="file: /etc/passwd"), "file", "not a file in $STOKER_OUTPUT"),
        (sweep(more="pattern: '(a'"), "pattern", "not a regular expression"),
        (sweep(more="pattern: 'a{99999999999999999999}'"), "pattern", "not a regular expression"),
        (sweep(more="pattern: loss"), "pattern", "one group"),
        (sweep(more="max_gpus: 0"), "max_gpus", "above 0"),
        (sweep(more="target: .nan"), "target", "not a number"),
        (sweep("[]"), "x", "empty"),
        (sweep("[1, 1]"), "x", "twice"),
        (sweep("{min: 1}"), "x", "both `min` and `max`"),
        (sweep("{values: [1, 2]}"), "values", "right after the name"),
        (sweep("{min: 2, max: 2}"), "max", "above `min`"),
        (sweep("{min: 0, max: 1}"), "max", "`max: 1.0`"),
        (sweep("{min: 0, max: 9, step: 10}"), "step", "at most the distance"),
        (sweep("{min: 0, max: 1e99, step: 1e-99}"), "step", "too small"),
        (sweep("{min: 0, max: 9, log: true}"), "min", "above 0"),
        (sweep("{min: 1, max: 9, log: true, step: 2}"), "step", "Keep one"),
        (sweep("{min: 0.1, max: 0.9}"), "x", "needs a list or a `step`"),
        (sweep("{min: 0, max: 99999999999}"), "space", "over 1,000 points"),
        (f"parameters: {{X: 1}}\n    {sweep()}", "x", "have this too"),
    ],
)
def test_mistakes(job, line, place, words):
    with pytest.raises(Mistakes) as caught:
        job(line)
    [mistake] = caught.value.mistakes
    assert mistake.path[-1] == place
    assert words in mistake.message
