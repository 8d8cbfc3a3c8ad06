"""What `stoker build --folder` writes."""

import json
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version
from pathlib import Path

import joblib
import pytest
from sklearn.dummy import DummyRegressor

from stoker.core.torch_builds import suitable_labels
from stoker.host import envs
from stoker.host.envs.recipe import SERVERS_PYTHON
from stoker.images.cards import drivers_for
from stoker.images.inside.__main__ import _IN_AN_IMAGES_WORDS
from stoker.spec.gpu import parse_gpu
from tests import hub_models
from tests.environments.wheels import write_wheel
from tests.images.harness import MODEL, TRIPLER, run_build, write_folder, write_project
from tests.serving.test_model_files import save_linear_onnx


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def order(folder):
    return json.loads((folder / "install/order.json").read_text())


def test_an_edit_changes_only_its_own_part_of_the_folder(project):
    files = {**TRIPLER, "requirements.txt": "alpha", "fetch.py": "", ".env": "KEY=1"}
    keys = {"requirements": "requirements.txt", "setup": "python fetch.py"}

    def changed_by(edits, **more):
        before = contents(write_folder(write_project(project, files, **keys)))
        after = contents(write_folder(write_project(project, files | edits, **keys | more)))
        assert "project/.env" not in after
        return {name for name in before | after if before.get(name) != after.get(name) and "/src/" not in name}

    edits = {"model.py": MODEL + "# faster", "requirements.txt": "alpha  # a comment"}
    assert changed_by(edits, env={"A": "1"}) == {"project/model.py", "project/requirements.txt", "model.json"}
    assert changed_by({"numbers/factor": "4"}) == {"weights/factor"}
    assert changed_by({"fetch.py": "pass"}) == {"project/fetch.py", "install/project/fetch.py"}


def test_another_endpoints_weights_stay_out(project):
    file = write_project(project, {**TRIPLER, "others/factor": "4"}) / "stoker.yaml"
    document = json.loads(file.read_text())
    for name in ("others", "missing"):
        document["endpoints"][name] = {"model": "model.py:Model", "files": name}
    file.write_text(json.dumps(document))
    assert [name for name in contents(write_folder(project)) if name.endswith("factor")] == ["weights/factor"]


def test_stoker_comes_from_the_running_copy_and_the_users_text_is_not_in_the_dockerfile(project):
    folder = write_folder(write_project(project, setup="echo one\nFROM two", env={"A": "three\nRUN four"}))
    assert (folder / "install/src/stoker/worker/launch.py").is_file()
    assert "stoker" not in (folder / "install/server.txt").read_text() + str(order(folder)["contents"]["needs"])
    assert not {"one", "two", "three", "four"} & set((folder / "Dockerfile").read_text().split())


def test_code_that_names_no_packages_gets_those_that_it_imports(project):
    files = {"model.py": "import os, stoker, absent, parts.text\n", "unused.py": "import onnx"}
    files |= {"parts/text.py": "from . import more\nimport torch", "parts/more.py": "def f(): from PIL import Image"}
    needs = order(write_folder(write_project(project, files)))["contents"]["needs"]
    assert needs[2:] == [f"pillow=={version('pillow')}", "torch"]
    assert len(order(write_folder(write_project(project, files, requirements=[])))["contents"]["needs"]) == 2


def test_all_can_read_it_whatever_the_originals_allow(project):
    before = os.umask(0o077)
    try:
        folder = write_folder(write_project(project))
    finally:
        os.umask(before)
    assert [path for path in folder.rglob("[!.]*") if not path.stat().st_mode & 0o004] == []
    assert (project / "numbers/factor").stat().st_mode & 0o777 == 0o600


def test_credentials_are_lent_to_the_build_and_written_nowhere(project, tmp_path):
    (tmp_path / "pip.conf").write_text(
        "[global]\nextra-index-url = https://me:in-pip-conf@example.com/simple\nindex-url = https://example.com/mirror"
    )
    (tmp_path / "both.pem").write_text("in-a-key\n-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
    write_project(
        project,
        requirements=["--extra-index-url https://ci:${TOKEN}@example.com/private"],
        secrets={"TOKEN": "INDEX_TOKEN", "AT_RUN_TIME": "OTHER"},
        env={"UV_INDEX": "https://example.com/in-a-path-0123456789/simple"},
    )
    env = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_CERT": str(tmp_path / "both.pem"), "OTHER": "in-another"}
    assert "needs the secret INDEX_TOKEN" in run_build(project, "--folder", tmp_path / "built", code=1, env=env).output
    result = run_build(project, "--folder", tmp_path / "built", env=env | {"INDEX_TOKEN": "in-the-shell"})
    everything = b"".join(contents(tmp_path / "built").values()).decode() + result.output
    assert [
        place for place in ("pip-conf", "a-key", "a-path", "another", "the-shell") if f"in-{place}" in everything
    ] == []
    assert order(tmp_path / "built")["secrets"] == ["PIP_EXTRA_INDEX_URL", "TOKEN", "UV_INDEX"]
    assert "--secret id=TOKEN,env=INDEX_TOKEN" in result.stdout
    assert "PIP_INDEX_URL=https://example.com/mirror" in (tmp_path / "built/install/settings.sh").read_text()


def test_wheel_folders_and_constraints_of_this_machine_go_in(project, tmp_path):
    wheels = [write_wheel(tmp_path / name, name, "1.0") for name in ("pips", "uvs", "named")]
    (tmp_path / "limits.txt").write_text("pips<2")
    env = {"PIP_FIND_LINKS": f"{tmp_path}/pips {tmp_path}/gone", "UV_FIND_LINKS": (tmp_path / "uvs").as_uri()}
    env |= {"PIP_CONSTRAINT": str(tmp_path / "limits.txt"), "PIP_NO_INDEX": "true"}
    folder = write_folder(write_project(project, requirements=[f"--find-links {tmp_path}/named"]), env=env)
    assert sorted(os.listdir(folder / "install/wheels")) == sorted(wheel.name for wheel in wheels)
    assert order(folder)["contents"]["requirements"]["constraints"] == ["pips<2"]
    assert str(tmp_path) not in str(order(folder))
    assert (folder / "install/settings.sh").read_text() == "export PIP_NO_INDEX=1\n"


@pytest.mark.parametrize(
    ("keys", "options", "base"),
    [
        ({"python": "3.13"}, [], "docker.io/library/python:3.13-slim"),
        ({"python": "3.10"}, [], f"docker.io/library/python:{SERVERS_PYTHON}-slim"),
        ({"python": "3.12", "requirements": ["a @ git+https://example.com/a"]}, [], "docker.io/library/python:3.12"),
        ({"gpu": "L4"}, ["--base", "example.com/cuda:12"], "example.com/cuda:12"),
    ],
)
def test_the_base(project, keys, options, base):
    dockerfile = (write_folder(write_project(project, **keys), *options) / "Dockerfile").read_text()
    assert f"\nFROM {base}\n" in dockerfile
    assert ("/usr/local/nvidia/lib64" in dockerfile) == ("gpu" in keys)


@pytest.mark.parametrize(
    ("gpu", "label"),
    [(1, "cu126"), ("V100", "cu126"), ("K80", "cu118"), ("B200", "cu128"), (["A100-80GB", "RTX5090"], "cu128")],
)
def test_torch_is_chosen_for_the_card_and_for_old_drivers_first(gpu, label):
    drivers = drivers_for(parse_gpu(gpu))
    assert suitable_labels(drivers[0])[0] == label
    assert None not in drivers


@pytest.mark.parametrize(
    ("files", "keys", "words"),
    [
        ({}, {"model": "modle.py:Model"}, "stoker.yaml:5: endpoints.m.model: modle.py does not exist"),
        ({}, {"gpu": "lots"}, "stoker.yaml:6: endpoints.m.gpu:"),
        ({}, {"python": "3.9"}, "3.10 or later"),
        ({}, {"requirements": ["-i https://me:hunter2@example.com"]}, "has a password in https://***@example.com"),
        ({"r.txt": "/bin/sh"}, {"requirements": "r.txt"}, "which a build can't see"),
        ({"keys.json": "hunter2-hunter2"}, {"secrets": "KEY"}, "keys.json holds the secret KEY"),
        ({"m.joblib": ""}, {"model": "m.joblib", "files": None, "gpu": 1}, "can't use a GPU"),
    ],
)
def test_a_mistake_is_explained_and_leaves_nothing(project, tmp_path, files, keys, words):
    write_project(project, TRIPLER | files, **keys)
    output = run_build(project, "--folder", tmp_path / "built", code=1, env={"KEY": "hunter2-hunter2"}).output
    assert words in output
    assert "hunter2" not in output
    assert os.listdir(tmp_path) == ["shop"]


@pytest.mark.parametrize(
    "options",
    [["--tag", "Capitals"], ["--base", "a\nRUN b"], ["--push"], ["--push", "--tag", "a/b", "--folder", "out"]],
)
def test_bad_usage(project, options):
    run_build(write_project(project), *options, code=2)


def test_only_its_own_folders_are_replaced_and_they_never_become_code(project):
    write_project(project)
    assert "Did you mean `m`?" in run_build(project, "--folder", project / "one", name="mm", code=1).output
    assert "did not write" in run_build(project, "--folder", project / "numbers", code=1).output
    for name in ("one", "two", "two"):
        run_build(project, "--folder", project / name)
    assert os.listdir(project / "two/project") == ["model.py"]
    (project / "two/notes.txt").touch()
    assert "did not write" in run_build(project, "--folder", project / "two", code=1).output


@pytest.mark.slow
def test_an_onnx_file_from_the_web_is_in_the_folder_and_its_signed_address_is_not(project, run, tmp_path):
    (tmp_path / "site").mkdir()
    save_linear_onnx(tmp_path / "site/net.onnx")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{site.server_port}/net.onnx?signature=hunter2"
        folder = write_folder(write_project(project, {}, model=address, gpu="auto"))
        site.shutdown()
    assert b"hunter2" not in b"".join(contents(folder).values())
    assert order(folder)["contents"]["requirements"]["wanted"] == ["onnxruntime-gpu[cuda,cudnn]>=1.21"]
    assert run(folder).ready().get("/v2/models/m").json()["inputs"]


@pytest.mark.slow
@pytest.mark.thorough
def test_a_joblib_file_and_another_that_is_handed_over(project, run, tmp_path):
    for folder, answer in ((project, 1), (tmp_path / "given", 2)):
        folder.mkdir()
        joblib.dump(DummyRegressor().fit([[0]], [answer]), folder / f"version-{answer}.joblib")
    folder = write_folder(write_project(project, {}, model="version-1.joblib", gpu="auto"))
    assert order(folder)["drivers"] == [None]
    assert run(folder).predict([0]) == 1
    assert run(folder, "--model_dir", tmp_path / "given").predict([0]) == 2


@pytest.mark.slow
@pytest.mark.thorough
def test_an_mlflow_model_brings_its_python_and_its_requirements(project, run, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    import mlflow.sklearn

    model = DummyRegressor().fit([[0]], [5])
    mlflow.sklearn.save_model(model, project / "saved", pip_requirements=["scikit-learn==1.5.0"])
    folder = write_folder(write_project(project, {}, model="saved"))
    assert "scikit-learn==1.5.0" in order(folder)["contents"]["requirements"]["wanted"]
    assert order(folder)["contents"]["recipe"]["python"] == SERVERS_PYTHON
    assert run(folder, MLFLOW_DISABLE_TELEMETRY="true").predict([0]) == 5


@pytest.mark.slow
def test_a_hugging_face_model_starts_with_no_hub_and_no_cache(project, run, tmp_path):
    folder = write_folder(write_project(project, {}, model=f"hf:{hub_models.EMBEDDINGS}"))
    assert not any(path.is_symlink() for path in folder.rglob("*"))
    runtime = run(folder, HOME=str(tmp_path), HF_HUB_OFFLINE="1").ready()
    answer = runtime.http.post(f"{runtime.url}/v1/embeddings", json={"model": "m", "input": "hello"}).json()
    assert len(answer["data"][0]["embedding"]) == 384


def test_the_advice_that_a_build_rewords_is_still_what_environments_give():
    source = "".join(file.read_text() for file in Path(envs.__file__).parent.glob("*.py"))
    assert [phrase for phrase in _IN_AN_IMAGES_WORDS if phrase not in source] == []
