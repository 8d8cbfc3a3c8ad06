"""What a message says about a missing extra. test_extras.py runs the commands."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from stoker.extras import how_to_install
from stoker.host import sources
from stoker.images import own_copy
from stoker.images.staging import Stage
from stoker.spec.errors import SpecError


def test_the_command_names_this_python_and_the_packages_and_never_stoker():
    command = shlex.split(how_to_install("gcp", "kubernetes").split("`")[1])
    assert command[:4] == [sys.executable, "-m", "pip", "install"]
    assert [each.partition(">")[0] for each in command[4:]] == ["aiohttp", "google-api-python-client", "google-auth"]


@pytest.mark.parametrize(("has_driver", "package"), [(False, "onnxruntime>"), (True, "onnxruntime-gpu>")])
def test_an_onnx_model_asks_for_the_runtime_that_can_use_its_card(has_driver, package, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SpecError, match=package):
        sources.require_extra("onnx", has_driver)


def test_the_copy_in_an_image_asks_for_another_build(tmp_path):
    own_copy.add_source(Stage(tmp_path, False, lambda *_: None), Path("code"), with_requirements=True)
    code = "from stoker.extras import how_to_install; print(how_to_install('s3'))"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path / "code", text=True)
    assert printed == "Build the runtime image with `--extra s3`.\n"
