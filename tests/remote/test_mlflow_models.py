"""Folders that MLflow saved, as a worker loads and calls them."""

import json
import sys
from importlib.metadata import version

import pytest

from stoker.host.mlflow_folder import own_needs
from stoker.spec.errors import SpecError
from stoker.worker import bodies
from stoker.worker.errors import Refused
from stoker.worker.models.mlflow import PyFunc
from tests.remote.conftest import FLOWERS, MLFLOWS_ADVICE, save_classifier

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
SKLEARN = ".".join(version("scikit-learn").split(".")[:2])

pytestmark = MLFLOWS_ADVICE


def ask(model, instances, **parameters):
    model.check(parameters)
    return json.loads(bodies.encode(bodies.as_predictions(model.predict(instances, parameters), len(instances))))


def own_model(folder, predict, **options):
    import mlflow.pyfunc

    mlflow.pyfunc.save_model(str(folder / "model"), python_model=predict, pip_requirements=[], **options)
    return PyFunc(str(folder / "model"))


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return PyFunc(str(save_classifier(tmp_path_factory.mktemp("mlflow") / "model")))


@pytest.mark.slow
def test_rows_are_objects_or_lists_and_are_cast_to_the_signature(classifier):
    assert ask(classifier, [{"petals": 1, "length": 1}, [9, 7]]) == ["small", "large"]
    assert (classifier.sample(), classifier.is_on_card()) == (FLOWERS[0], None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("instances", "parameters", "words"),
    [
        ([FLOWERS[0], {"length": 1}], {}, "Instance 1 lacks the columns: petals"),
        ([[1, 2, 3]], {}, "an object or a list with: length, petals"),
        ([["long", 2]], {}, "length"),
        (FLOWERS, {"method": "predict_proba"}, "no parameter 'method'"),
    ],
)
def test_bad_input_is_refused(classifier, instances, parameters, words):
    with pytest.raises(Refused, match=words):
        ask(classifier, instances, **parameters)


@pytest.mark.slow
def test_parameters_reach_the_model_and_a_table_comes_back_as_rows(tmp_path):
    import mlflow.pyfunc
    import pandas

    class Repeat(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params):
            when = pandas.to_datetime(["2026-01-02", None][: len(model_input)])
            return pandas.DataFrame({"text": model_input["text"] * params["times"], "when": when})

    signature = mlflow.models.infer_signature(pandas.DataFrame({"text": ["a"]}), params={"times": 2})
    model = own_model(tmp_path, Repeat(), signature=signature)
    assert ask(model, ["a", {"text": "b"}], times=3) == [
        {"text": "aaa", "when": "2026-01-02T00:00:00"},
        {"text": "bbb", "when": None},
    ]
    assert (ask(model, ["a"])[0]["text"], model.sample()) == ("aa", None)
    with pytest.raises(Refused, match="times"):
        ask(model, ["a"], times="many")


@pytest.mark.slow
def test_named_tensors_are_stacked_and_split_again(tmp_path):
    import numpy

    example = {"x": numpy.ones((2, 2), "float32"), "y": numpy.ones(2, "int64")}
    model = own_model(
        tmp_path, lambda model_input: {"sum": model_input["x"].sum(1), "y": model_input["y"]}, input_example=example
    )
    assert ask(model, [model.sample(), {"x": [2, 3], "y": 7}]) == [{"sum": 2, "y": 1}, {"sum": 5, "y": 7}]
    with pytest.raises(Refused, match="Shape of input"):
        ask(model, [{"x": [1, 2, 3], "y": 1}])


@pytest.mark.slow
def test_a_model_with_type_hints_gets_the_instances_as_they_are(tmp_path):
    def shout(model_input: list[str]) -> list[str]:
        return [text.upper() for text in model_input]

    model = own_model(tmp_path, shout, input_example=["a"])
    assert ask(model, [model.sample(), "b"]) == ["A", "B"]
    with pytest.raises(Refused):
        ask(model, [1])


@pytest.mark.slow
def test_a_torch_model_loads_on_the_cpu_and_moves_with_its_inputs(tmp_path, monkeypatch):
    import mlflow.pytorch
    import numpy
    import torch

    network, rows = torch.nn.Linear(2, 3), numpy.eye(2, dtype="float32")
    options = {"signature": mlflow.models.infer_signature(rows), "serialization_format": "pickle"}
    mlflow.pytorch.save_model(network, str(tmp_path / "model"), pip_requirements=[], **options)
    monkeypatch.setenv("MLFLOW_DEFAULT_PREDICTION_DEVICE", "cuda")
    model = PyFunc(str(tmp_path / "model"))
    assert ask(model, [[1, 0], [0, 1]]) == network(torch.eye(2)).tolist()
    assert model.is_on_card() is False
    model.to("meta")  # a device that every build has, from which no answer can be copied back
    with pytest.raises(NotImplementedError, match="Cannot copy out of meta"):
        ask(model, [[1, 0]])


@pytest.mark.parametrize(
    ("python", "requirements", "is_met"),
    [
        (PYTHON, f"mlflow==3.0.0\r\nscikit-learn=={SKLEARN}.99  # a patch\n--extra-index-url https://x.example", True),
        (PYTHON, "pywin32==1; sys_platform == 'win32'\npandas>=1", True),
        (PYTHON, "mlflow==2.9.0", False),
        (PYTHON, "scikit-learn==1.0.2", False),
        (PYTHON, "a-package-of-their-own", False),
        (PYTHON, "code/own-1.0-py3-none-any.whl", False),
        ("3.10", "mlflow", False),
    ],
)
def test_a_model_gets_an_environment_unless_stokers_own_is_near_enough(tmp_path, python, requirements, is_met):
    (tmp_path / "MLmodel").write_text(f"flavors:\n  python_function:\n    python_version: {python}.4\n")
    (tmp_path / "requirements.txt").write_text(requirements)
    assert own_needs(tmp_path) == (None if is_met else (python, "requirements.txt"))


@pytest.mark.parametrize(
    ("text", "words"), [("flavors: {spark: {}}", "only: spark"), ("{", "can be read"), ("", "can be read")]
)
def test_a_folder_that_cannot_be_served_is_refused(tmp_path, text, words):
    (tmp_path / "MLmodel").write_text(text)
    with pytest.raises(SpecError, match=words):
        own_needs(tmp_path)
