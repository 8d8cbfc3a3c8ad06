import json
import re

import jsonschema
import pytest
import typer
from ruamel.yaml import YAML
from typer.testing import CliRunner

from stoker.cli.init import init
from stoker.cli.schema import schema
from stoker.spec.file import read_project
from stoker.spec.model import CodeModel, HubModel, PathModel, RemoteModel

app = typer.Typer(rich_markup_mode=None)
app.command()(init)
app.command()(schema)

CLASS = "raise SystemExit\nclass Ranker:\n    def predict(self, instances): ...\n"
FUNCTION = "def predict(instances): ...\n"
ODD_NAME = '- it\'s #1: "é" {a}\\.onnx'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "007").mkdir()
    monkeypatch.chdir(tmp_path / "007")
    return tmp_path / "007"


def stoker(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("files", "arguments", "name", "model"),
    [
        ({}, [], "sentiment", HubModel("distilbert/distilbert-base-uncased-finetuned-sst-2-english")),
        ({"a.onnx": "", "bad.py": "(", "rank.py": CLASS}, [], "rank", CodeModel("rank.py", "Ranker")),
        ({"app.py": CLASS, "model.py": FUNCTION}, [], "model", CodeModel("model.py", "predict")),
        ({"test_a.py": CLASS, ".venv/a.py": CLASS, "out/null.joblib": ""}, [], "null", PathModel("out/null.joblib")),
        ({ODD_NAME: ""}, [], "it-s-1-e-a", PathModel(f"./{ODD_NAME}")),
        ({"rank.py": CLASS}, ["rank.py"], "rank", CodeModel("rank.py", "Ranker")),
        ({"rank.py": CLASS}, ["../007/rank.py:Other"], "rank", CodeModel("rank.py", "Other")),
        ({"rank.py": CLASS}, ["s3://b/123?sig=hunter2"], "123", RemoteModel("s3://b/123?sig=hunter2")),
    ],
)
def test_the_file_is_valid_and_names_the_model(folder, files, arguments, name, model):
    for file, text in files.items():
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(text)
    result = stoker("init", *arguments)
    assert result.exit_code == 0
    assert "hunter2" not in result.output
    project = read_project(folder / "stoker.yaml").project
    assert (project.project, list(project.endpoints), project.endpoints[name].model) == ("007", [name], model)


def test_the_commented_keys_work_and_fit_the_schema_beside_the_file(folder):
    (folder / "model.py").write_text(FUNCTION)
    (folder / "requirements.txt").touch()
    stoker("init")
    path = folder / "stoker.yaml"
    path.write_text(re.sub(r"(?m)^    # ", "    ", path.read_text()))
    spec = read_project(path).project.endpoints["model"]
    assert (spec.requirements, spec.replicas.max) == ("requirements.txt", 4)
    saved = (folder / re.match(r"# yaml-language-server: \$schema=(.+)", path.read_text())[1]).read_text()
    assert saved == stoker("schema").output
    jsonschema.Draft7Validator(json.loads(saved)).validate(YAML(typ="safe").load(path))


def test_nothing_is_overwritten(folder):
    (folder / "stoker.yaml").write_text("mine")
    result = stoker("init")
    assert (result.exit_code, "already exists" in result.output) == (1, True)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"stoker.yaml": "mine"}


@pytest.mark.parametrize(
    ("model", "words"),
    [("gone.onnx", "does not exist"), ("google/bert", "hf:google/bert"), ("../m.py:M", "outside this folder")],
)
def test_a_model_that_could_not_be_applied_is_refused(folder, model, words):
    (folder.parent / "m.py").touch()
    result = stoker("init", model)
    assert (result.exit_code, list(folder.iterdir())) == (2, [])
    assert words in result.output
