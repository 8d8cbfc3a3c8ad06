"""Each way to install, on each Python that scripts/test-install names. These download packages."""

import json
import re
import uuid

import pytest

from tests.harness import wait_for
from tests.images import wheelhouse
from tests.install.installation import PYTHONS, ROOT, Installation, check_dashboard, make_repository, run

IN_THE_TESTBED = [ROOT / "testbed/cluster.sh", "exec"]
ASK = """
from urllib.request import urlopen
print(urlopen("http://127.0.0.1:8080/predict", b'{"instances": [21]}').read().decode())
"""
OF_EXTRAS = {
    *("aiohttp", "boto3", "botocore", "databricks", "google", "google_auth_httplib2", "googleapiclient", "httplib2"),
    *("adlfs", "gcsfs", "s3fs"),
    *("huggingface_hub", "joblib", "mlflow", "numpy", "onnxruntime", "optuna", "pandas", "PIL"),
    *("sentence_transformers", "soundfile", "torch", "transformers", "tqdm"),
}

pytestmark = [pytest.mark.timeout(1200), pytest.mark.skipif(not PYTHONS, reason="run scripts/test-install")]


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("repository"))


def check_image(installed):
    registry = run(*IN_THE_TESTBED, "printenv", "TESTBED_REGISTRY").strip()
    name = f"installed-{uuid.uuid4().hex[:12]}"
    settings = [f"STOKER_HOME={installed.home}", "PIP_NO_INDEX=1", f"PIP_FIND_LINKS={wheelhouse.FOLDER}"]
    build = [installed.program, "build", "doubler", "--file", installed.project, "--base", f"{registry}/python"]
    installed.run(*IN_THE_TESTBED, "env", *settings, *build, "--tag", name)
    run(*IN_THE_TESTBED, "docker", "run", "--detach", "--name", name, name)
    try:
        wait_for(lambda: "listening on" in run(*IN_THE_TESTBED, "docker", "logs", name))
        assert json.loads(run(*IN_THE_TESTBED, "docker", "exec", name, "python3", "-c", ASK))["predictions"][0][0] == 42
    finally:
        run(*IN_THE_TESTBED, "docker", "rm", "--force", name)


def check_everything(installed):
    print(f"{len(installed.packages())} packages, {installed.megabytes():.0f} MB")
    assert installed.missing_imports() <= OF_EXTRAS
    for command in ("--help", "schema", "offers --gpu L4", "compat --gpu L4 --driver 580 --torch 2.13.0"):
        installed.stoker(*command.split())
    assert "Missing argument" in installed.stoker("stop", code=2)

    doubler = {"model": "model.py:predict", "gpu": 1, "schedule": "Mon-Sun 00:00-24:00 Europe/Kyiv"}
    installed.write(
        endpoints={"doubler": doubler}, jobs={"hello": {"run": "echo $STOKER_PARAM_TO", "parameters": {"to": "x"}}}
    )
    installed.stoker("check", "stoker.yaml")
    with installed.running("server", "--api-port", "0", "--simulate-gpus", "2xL4") as api:
        installed.stoker("apply")
        assert "42" in installed.stoker("call", "doubler", "21")
        assert "world" in installed.stoker("run", "hello", "-p", "to=world")
        assert "adhoc" in installed.stoker("run", "--gpu", "1", "--", "echo", "adhoc")
        assert json.loads(installed.stoker("cost", "--json"))["workloads"] is not None
        assert re.search("http.+code=", installed.stoker("ui", "--link"))
        check_dashboard(api, "doubler")
    with installed.running("serve", "model.py:predict", "--name", "alone", "--gpu", "0") as api:
        installed.check_answer(api, "alone")

    installed.write(endpoints={"doubler": doubler | {"gpu": 0}})
    check_image(installed)


@pytest.mark.parametrize("python", PYTHONS)
def test_a_wheel_by_uv(python, wheel, tmp_path):
    (installed := Installation(tmp_path, python)).install(wheel)
    check_everything(installed)


@pytest.mark.parametrize("python", PYTHONS)
def test_a_git_url_by_pip(python, repository, tmp_path):
    (installed := Installation(tmp_path, python, with_pip=True)).install(repository)
    check_everything(installed)


def test_the_lowest_versions_that_are_allowed(wheel, tmp_path):
    installed = Installation(tmp_path, PYTHONS[0])
    installed.install("--resolution", "lowest-direct", "--requirement", ROOT / "pyproject.toml")
    installed.install("--no-deps", wheel)
    check_everything(installed)
