"""One round of bench/faults, in which each fault strikes at least once. The run checks its own invariants."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.engines.conftest import named_engine

pytestmark = pytest.mark.timeout(600)  # a busy machine makes each restart slow

FAULTS = {"replica killed", "template killed", "base killed", "command killed", "server killed", "disk filled"}


def faults_survived(*options):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("the small disk needs a mount namespace")
    command = [sys.executable, "-m", "bench.faults", "run", "--rounds", "1", "--pause", "0.25", *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["requests"]["answered"]
    return report["faults"].keys()


@pytest.mark.slow
def test_a_round_of_faults():
    assert faults_survived("--seed", "1") >= FAULTS


@pytest.mark.engine
def test_a_round_of_faults_with_a_container():
    docker = named_engine("docker")
    survived = faults_survived("--seed", "2", "--engine", docker.address, "--image", f"{docker.registry}/python")
    assert survived >= FAULTS | {"container killed", "engine cut off"}
