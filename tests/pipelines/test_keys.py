import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.spec.errors import Mistakes
from stoker.spec.file import read_project
from stoker.spec.project import parse_job, parse_pipeline
from stoker.spec.runs.pipeline import MOST_STEPS, graph_in
from stoker.spec.runs.pipeline_graph import ancestors_in, cycles_in, in_order

RUN = {"run": "true"}
NAMES = st.sampled_from("abcdef")


def mistakes_in(steps, **keys):
    with pytest.raises(Mistakes) as caught:
        parse_pipeline({"steps": steps, **keys})
    return [str(mistake) for mistake in caught.value.mistakes]


def test_steps_come_in_the_order_written_unless_they_must_follow():
    document = {"steps": {"c": {**RUN, "after": "b"}, "a": RUN, "b": {**RUN, "after": ["a"]}, "d": RUN}}
    spec = parse_pipeline(document)
    assert list(spec.steps) == list(graph_in(document)) == ["a", "b", "c", "d"]
    assert list(spec.tasks()) == [("steps", name) for name in "abcd"]


def test_a_file_gets_all_of_its_mistakes_with_their_lines(tmp_path):
    text = """\
        pipelines:
          release:
            gpu: 1
            steps:
              lint: {run: x, after: ship}
              train: {run: x, after: [lint], gpus: 1}
              ship: {deploy: ranker, after: [train]}
              report: {run: x, after: [trian]}
              my_step: {run: x}
              my-step: {run: x}
        """
    with pytest.raises(Mistakes) as caught:
        read_project(tmp_path / "stoker.yaml", textwrap.dedent(text))
    found = {mistake.line: mistake.message for mistake in caught.value.mistakes}
    assert found.keys() == {3, 5, 6, 8, 9}
    assert "held only by the step that asks" in found[3]
    assert "lint comes after ship, which comes after train, which comes after lint." in found[5]
    assert "Did you mean `gpu`?" in found[6]
    assert "Did you mean `train`?" in found[8]
    assert "can't be a name" in found[9]  # or both would be $STOKER_INPUT_MY_STEP


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (None, "a command to `run`"),
        ({**RUN, "after": "b"}, "b comes after b"),
        ({**RUN, "after": "a, z"}, "as a list"),
        ({**RUN, "after": {"a": 1}}, "can't go here"),
        ({**RUN, "needs": ["a"]}, "Did you mean `after`?"),
        ({**RUN, "cron": "@daily"}, "for the whole pipeline"),
        ({**RUN, "parameters": {"x": 1}}, "for the whole pipeline"),
        ({**RUN, "preview": "2d"}, "goes with `deploy`"),
        ({**RUN, "cache": ["../data"]}, "outside the project"),
        ({**RUN, "cache": ["*.py"]}, "no pattern"),
        ({"deploy": "api"}, "as in `after: [train]`"),
        ({"deploy": "api", "after": ["a", "z"]}, "as in `output: a`"),
        ({"deploy": "api", "after": "a", "gpu": 1}, "does not go with `deploy`"),
        ({"deploy": "api", "after": "a", "cache": True}, "does not go with `deploy`"),
        ({"deploy": "api", "after": "a", "output": "z"}, "Add it to `after`"),
        ({"deploy": "api", "after": "a", "output": "a/../z"}, "not a step, or a path in its output"),
        ({"deploy": "api", "after": "a", "preview": "never"}, "A preview expires"),
        ({"deploy": "api", "after": "a", "preview": True}, "2d"),
        ({"deploy": "api", "after": "nothing"}, "There is no step"),
        ({"deplyo": "api", "after": "a"}, "Did you mean `deploy`?"),
    ],
)
def test_a_wrong_step_gets_one_mistake(step, words):
    (mistake,) = mistakes_in({"a": RUN, "z": RUN, "b": step})
    assert mistake.startswith("steps.b")
    assert words in mistake


@pytest.mark.parametrize(
    ("steps", "keys", "words"),
    [
        ({}, {}, "needs `steps`"),
        (None, {}, "needs `steps`"),
        ([RUN], {}, "with no dash"),
        ({f"s{n}": RUN for n in range(MOST_STEPS + 1)}, {}, "the limit is 500"),
        ({"a": RUN, "b": RUN}, {"pool": "No Such"}, "pool: "),
        ({"a": RUN, "b": RUN}, {"image": "python", "requirements": ["x"]}, "into the image"),
        ({"a": RUN}, {"timeout": "1h"}, "is for a step"),
        ({"a": RUN}, {"cron": "@daily", "parameters": {"x": None}}, "Give this one a default"),
    ],
)
def test_a_wrong_pipeline_gets_one_mistake(steps, keys, words):
    (mistake,) = mistakes_in(steps, **keys)
    assert words in mistake


def test_steps_take_the_defaults_that_suit_them():
    steps = {
        "plain": RUN,
        "varied": {**RUN, "pool": "big", "env": {"TOKEN": "none"}, "secrets": ["A"]},
        "boxed": {"build": "."},
        "bare": {**RUN, "image": None},
        "built": {**RUN, "requirements": ["ruff"]},
        "ship": {"deploy": "api", "after": "plain"},
    }
    shared = {"pool": "lab", "image": "python", "volumes": ["/a:/a"], "env": {"A": 1, "B": 2}, "secrets": "TOKEN"}
    spec = parse_pipeline({"steps": steps, **shared})
    jobs = {name: job for (_, name), job in spec.tasks().items()}
    assert [(job.pool, job.image, len(job.volumes)) for job in jobs.values()] == [
        ("lab", "python", 1),
        ("big", "python", 1),
        ("lab", None, 1),
        ("lab", None, 0),
        ("lab", None, 0),
    ]
    assert (jobs["varied"].env, jobs["varied"].secrets) == ({"B": "2", "TOKEN": "none"}, {"A": "A"})
    assert all(parse_job(spec.steps[name].document) == job and job.gpu.count == 0 for name, job in jobs.items())
    assert spec.steps["ship"].document == {"deploy": "api", "output": "plain"}


@pytest.mark.parametrize(("written", "read"), [(True, (".",)), ("no", None), ([], ()), ("./src/", ("src",))])
def test_cache(written, read):
    assert parse_pipeline({"steps": {"a": {**RUN, "cache": written}}}).steps["a"].cache == read


@settings(max_examples=100)
@given(st.fixed_dictionaries({name: st.lists(NAMES, max_size=2) for name in "abcdef"}))
def test_a_graph_has_an_order_or_else_true_cycles(graph):
    order, cycles = in_order(graph), list(cycles_in(graph))
    assert (len(order) == len(graph)) == (not cycles)
    assert all(order.index(each) < order.index(name) for name, found in ancestors_in(graph).items() for each in found)
    assert all(cycle[at] in graph[cycle[at - 1]] for cycle in cycles for at in range(len(cycle)))
