"""The part of scripts/test-install that is cheap enough for every change."""

import os
import re
import zipfile

import pytest

from tests.dashboard.browser import CHROMIUM
from tests.install.installation import ROOT, Installation, check_dashboard, listed_by_git

MOST_PACKAGES, MOST_MEGABYTES = 40, 120


@pytest.mark.slow
@pytest.mark.browser
def test_the_wheel_is_whole_and_small_and_serves_a_model_and_the_dashboard(wheel, tmp_path):
    if not CHROMIUM and not os.environ.get("CI"):
        pytest.skip("the dashboard needs Chromium")
    with zipfile.ZipFile(wheel) as archive:
        held = {f"src/{name}" for name in archive.namelist() if ".dist-info/" not in name}
    assert held == set(listed_by_git("src"))

    installed = Installation(tmp_path)
    installed.install("--constraint", ROOT / "constraints.txt", wheel)
    assert len(installed.packages()) <= MOST_PACKAGES
    assert installed.megabytes() <= MOST_MEGABYTES
    with installed.running("serve", "model.py:predict", "--name", "doubler", "--gpu", "0") as api:
        installed.check_answer(api, "doubler")
        check_dashboard(api, "doubler")

    advice = installed.run(installed.python, "-c", "from stoker.extras import *; print(how_to_install('onnx'))")
    command = re.search("run `(.+?)`", advice)[1]
    assert " + onnxruntime==" in installed.run("sh", "-c", f"{command} --dry-run")
