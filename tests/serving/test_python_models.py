import os
import signal

import pytest

from tests.harness import wait_for


def test_a_class_is_loaded_moved_and_called_with_parameters(serve, tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "factor").write_text("3")
    source = """
        class Model:
            def load(self, path):
                self.factor = int(open(path + "/factor").read())

            def to(self, device):
                self.device = device

            def predict(self, instances, plus, unused=None):
                return [[value * self.factor + plus, self.device] for value in instances]
    """
    server = serve(source, "--files", "weights")
    assert server.predict([1, 2], plus=10) == [[13, "cpu"], [16, "cpu"]]
    assert "needs the parameter 'plus'" in server.post([1]).json()["error"]


@pytest.mark.parametrize("model", ["shop.prices:f", "shop/prices.py:f"])
def test_a_module_in_a_package_with_an_async_function(serve, tmp_path, model):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "__init__.py").write_text("RATE = 2")
    (tmp_path / "shop" / "prices.py").write_text("from . import RATE\nasync def f(xs): return [x * RATE for x in xs]")
    assert serve(model).predict([1, 2]) == [2, 4]


@pytest.mark.parametrize(
    "load",
    [
        "async def load(self, path): self.word = 'loaded'",
        "load = classmethod(lambda cls, path: cls('loaded'))",
        "def load(self): self.word = __import__('pickle').loads(b'c__main__\\nWORD\\n.')",
    ],
    ids=["async", "returns the model", "a pickle from a script"],
)
def test_other_ways_to_write_load(serve, load):
    server = serve(f"""
        import argparse
        argparse.ArgumentParser().parse_args()
        WORD = "loaded"

        class Model:
            def __init__(self, word=None): self.word = word
            {load}
            def predict(self, instances): return [self.word]
    """)
    assert server.predict([0]) == ["loaded"]


def test_a_file_named_like_a_standard_module_with_a_bom_and_a_neighbour(serve, tmp_path):
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code" / "helper.py").write_text("WORD = 'é'")
    source = "import types, helper\r\ndef predict(xs): return [types.SimpleNamespace(a=helper.WORD).a]\r\n"
    (tmp_path / "my code" / "types.py").write_text(source, encoding="utf-8-sig")
    server = serve("my code/types.py:predict")
    assert server.run_printed_curl() == {"predictions": ["é"]}


def test_an_ai_platform_class_runs_unchanged(serve, tmp_path):
    (tmp_path / "greeting.txt").write_text("hello")
    server = serve("""
        import os

        class Model(object):
            def __init__(self, greeting):
                self._greeting = greeting

            @classmethod
            def from_path(cls, model_dir):
                return cls(open(os.path.join(model_dir, "greeting.txt")).read())

            def predict(self, instances, **kwargs):
                return [[self._greeting, instance, kwargs] for instance in instances]
    """)
    assert server.predict(["a"], loud=True) == [["hello", "a", {"loud": True}]]
    response = server.http.post(f"{server.url}/predict", json={"instances": ["a"], "probabilities": True})
    assert response.json() == {"predictions": [["hello", "a", {"probabilities": True}]]}


def test_results_become_json_or_a_clear_error(serve):
    server = serve("""
        import numpy as np, pandas, torch

        def predict(instances):
            if instances[0] == "shape":
                return torch.nn.Linear(3, 1)(torch.ones(2, 2))
            return {
                "array": np.arange(4, dtype="float32").reshape(2, 2),
                "tensor": torch.ones(2, requires_grad=True).bfloat16() * 2,
                "nested": ({np.int64(1): np.float64(0.5), "b": np.bool_(True)}, [torch.tensor([1]), np.str_("s")]),
                "special": [float("nan"), b"hi"],
                "frame": pandas.DataFrame({"a": [1, 2]}),
                "short": [1],
                "dict": {"a": 1, "b": 2},
                "object": [1, object()],
            }[instances[0]]
    """)
    assert server.predict(["array", 0]) == [[0, 1], [2, 3]]
    assert server.predict(["tensor", 0]) == [2, 2]
    assert server.predict(["nested", 0]) == [{"1": 0.5, "b": True}, [[1], "s"]]
    assert server.predict(["special", 0]) == [None, "aGk="]
    assert server.predict(["frame", 0]) == [{"a": 1}, {"a": 2}]
    assert server.post(["shape", 0]).status_code == 400
    for kind, words in [("short", "1 predictions for 2"), ("dict", "not a dict"), ("object", "object has no JSON")]:
        response = server.post([kind, 0])
        assert response.status_code == 500
        assert words in response.json()["error"]


@pytest.mark.slow
def test_edits_to_code_and_weights_do_not_reach_a_served_model(serve, tmp_path):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / "w").write_text("old weights")
    (tmp_path / "helper.py").write_text("WORD = 'old helper'")
    source = """
        import helper

        class Model:
            def load(self, path):
                self.path = path

            def predict(self, instances):
                return [["old code", helper.WORD, open(self.path + "/w").read()]]
    """
    server = serve(source, "--files", "weights", "--sleep-after", "20ms")
    for name in ("model.py", "helper.py", "weights/w"):
        (tmp_path / name).write_text((tmp_path / name).read_text().replace("old", "newer"))
    os.kill(server.wait_until("sleeping")["pids"]["template"], signal.SIGKILL)
    assert server.predict([0]) == [["old code", "old helper", "old weights"]]

    server.stop()
    assert serve("model.py:Model", "--files", "weights").predict([0]) == [
        ["newer code", "newer helper", "newer weights"]
    ]
    assert len(list((server.home / "cache" / "serve" / "trees").iterdir())) == 1


def test_a_model_sees_only_the_variables_that_it_is_given_and_its_output_is_shown(serve):
    source = "import os\ndef predict(names):\n print('from the model')\n return [os.environ.get(n) for n in names]"
    own = {"AWS_SECRET_ACCESS_KEY": "a", "HF_TOKEN": "b", "PASSED": "c"}
    server = serve(source, "--env", "PASSED", "--env", "GIVEN=d=e", env=own)
    assert server.predict([*own, "GIVEN", "CUDA_VISIBLE_DEVICES"]) == [None, None, "c", "d=e", ""]
    wait_for(lambda: "m | from the model" in server.terminal)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("def predicts(instances): ...\n", "defines no predict. Did you mean predicts?"),
        ("class Model:\n    pass\n", "Model has no predict method"),
        ("class Model:\n    batch = '8'\n    def predict(self, x): ...\n", "Model.batch is '8'"),
        ("class Model:\n    def __init__(self, path): ...\n", "load(self, path)"),
        ("def predict(): ...\n", "takes no instances"),
        ("def predict(instances)\n", "SyntaxError"),
        ("import numpy.not_there\ndef predict(x): ...\n", "No module named 'numpy.not_there'"),
        ("import sys\nsys.exit('no config')\ndef predict(x): ...\n", "SystemExit: no config"),
    ],
)
def test_mistakes_in_a_model_are_named(launch, source, words):
    assert launch(source).fails().count(words) == 1
