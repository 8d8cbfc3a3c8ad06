"""Managed platforms' limits, against their stand-ins, with the server and its bridges capped."""

import json
import random
from contextlib import closing

import psutil

from tests.clouds.aws_sagemaker import Notebooks
from tests.limits.capping import ONLY_WHEN_ASKED, cap_server
from tests.limits.excesses import MIB
from tests.platforms import test_sagemaker, test_vertex
from tests.platforms.databricks import TOKEN, VOLUME, Workspace

pytestmark = ONLY_WHEN_ASKED
cloud = test_vertex.cloud


def assert_takes_at_most(stack, name, most, words):
    def post(size):
        body = b'{"instances": ["%b"]}' % (b"a" * (size - 19))
        assert len(body) == size
        return stack.http.post(f"{stack.gateway}/endpoints/{name}/predict", content=body)

    assert stack.post(name).status_code == 200
    capped = cap_server(stack)
    assert any("bridge" in " ".join(each.cmdline()) for each in capped)
    for size in (most + 1, 512 * MIB):
        assert ((answer := post(size)).status_code, words in answer.text) == (413, True), answer.text
    assert (answer := post(most)).status_code == 200, answer.text
    assert psutil.Process(stack.process.pid).children(recursive=True) == capped


def test_a_request_for_vertex_ai(stack, cloud):
    cloud[1].push("ocr:3", "first")
    test_vertex.apply(stack, ocr=test_vertex.OCR)
    assert_takes_at_most(stack, "ocr", 1_500_000, "at most 1.5 MB")


def test_a_request_for_databricks(stack, tmp_path_factory):
    with closing(Workspace(tmp_path_factory.mktemp("workspace"))) as workspace:
        workspace.add_endpoint("prod", is_running=True)
        pools = {"lake": {"kind": "databricks", "host": workspace.host, "volume": VOLUME}}
        stack.start(env={"DATABRICKS_TOKEN": TOKEN})
        stack.write(json.dumps({"pools": pools, "endpoints": {"m": {"pool": "lake", "serving_endpoint": "prod"}}}))
        stack.apply()
        assert_takes_at_most(stack, "m", 16_000_000, "at most 16 MB")


def test_a_lifecycle_script_for_sagemaker(stack):
    stack.start(env=Notebooks().aws.env)
    cap_server(stack)
    notebook = {"pool": "lab", "gpu": "L4", "setup": "sh setup.sh"}
    stack.write(json.dumps({"pools": {"lab": test_sagemaker.POOL}, "notebooks": {"eda": notebook}}))
    for size in (4000, 1_000_000, 250 * MIB):
        with open(stack.project / "setup.sh", "wb") as file:
            file.write(random.Random(0).randbytes(min(size, MIB)))
            file.truncate(size)
        assert "16,384 characters" in " ".join(stack.apply(code=1).split())
    (stack.project / "setup.sh").write_bytes(random.Random(0).randbytes(1000))
    stack.apply()
    assert "eda" in stack.states()
