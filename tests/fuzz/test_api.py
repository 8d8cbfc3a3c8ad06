"""Schemathesis on the control API: no 5xx, and every answer is as the OpenAPI document says."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stoker.spec.pins import Pin
from tests.fuzz.effort import TIMES


def test_a_client_may_not_name_a_file_that_cannot_be_stored():
    names = ["", "mod\u00e8le.onnx", "\ud800", "a\0", "..", "a/b"]
    assert [name for name in names if Pin("tree", "a" * 64, 1, name).is_snapshot] == names[:2]


@pytest.mark.slow
@pytest.mark.timeout(600 * TIMES)
def test_generated_requests_get_the_documented_answers(tmp_path):
    """The server has no network, no account, no `ssh`, `kubectl` or engine, and for generated requests no pool."""
    cut_off = [shutil.which("unshare"), "--map-root-user", "--net"]
    cut_off += ["--pid", "--kill-child", "--mount-proc"]  # so that its server ends with it, even at a timeout
    if not cut_off[0] or subprocess.run([*cut_off, "true"], check=False).returncode:
        pytest.skip("generated requests are sent only inside a network namespace, and none can be made here")
    (tmp_path / "bin").mkdir()
    for program in ("sh", "true"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    env = {
        "PATH": str(tmp_path / "bin"),
        "HOME": str(tmp_path),
        "DOCKER_HOST": f"unix://{tmp_path}/none.sock",
        "STOKER_HOME": str(tmp_path / "home"),
        "STOKER_FUZZ": str(TIMES),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    # Not by -m, or each server that it forks would import it all again.
    command = [*cut_off, sys.executable, "-c", "from tests.fuzz.api_run import main; main()"]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    tried = json.loads(done.stdout.splitlines()[-1])
    assert tried["operations"] > 30
    assert set(tried["statuses"]) >= {200, 400, 404, 409}
    assert tried["statuses"].count(401) < len(tried["statuses"]) / 4  # a generated request may leave out its token
