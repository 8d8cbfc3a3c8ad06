"""Every stated limit on a file refuses, and says so, in a process whose memory is capped."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.limits.excesses import CASES

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a memory cap")


@pytest.mark.slow
def test_each_file_that_is_over_a_limit_is_refused_within_the_cap(tmp_path):
    command = [sys.executable, "-m", "tests.limits.excesses", tmp_path]
    lines = subprocess.check_output(command, cwd=Path(__file__).parents[2]).splitlines()
    said = {each["name"]: each["words"] for each in map(json.loads, lines)}
    assert said["the cap"] == "MemoryError"
    assert {name: said[name] for name, (words, _) in CASES.items() if words not in said[name]} == {}
