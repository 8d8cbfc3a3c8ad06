"""Through the real server, its command line and Google's SDK, against a stand-in for Vertex AI."""

import hashlib
import json
import os
from contextlib import ExitStack, closing
from copy import deepcopy

import pytest

from stoker.home import Home
from stoker.pools.platforms.vertex.records import still_billing
from tests.clouds.google import PROJECT, REGION, Google, Raw
from tests.clouds.google_vertex import REGISTRY, VertexAi, echo
from tests.clouds.spending import spent
from tests.harness import wait_for
from tests.images.harness import Runtime

POOL = {"kind": "vertex", "project": PROJECT, "region": REGION, "registry": REGISTRY}
OCR = {"image": f"{REGISTRY}/ocr:3", "gpu": "L4", "sleep_after": "1h", "args": ["$(date)"]}

# It keeps each build folder as the image, and a push leaves that folder's path where the stand-in registry looks.
DOCKER = """#!/bin/sh
[ "$1" = --host ] && shift 2
for last; do :; done
case $1 in
  context) echo standin:// ;;
  build) cp -R "$last" "$IMAGES/${3##*:}" ;;
  push) printf %s "$IMAGES/${2##*:}" > "$PUSHED/${2##*/}" ;;
  image) echo '[{"Id": "sha256:0"}]' ;;
esac
"""
MODEL = """
class Model:
    def load(self, path):
        self.word = open(f"{path}/word.txt").read()

    def predict(self, instances):
        return [f"{self.word} {each}" for each in instances]

    def stream(self, instance):
        yield from (self.word, instance)
"""


@pytest.fixture
def cloud(stack, tmp_path):
    folders = {name: tmp_path / name for name in ("IMAGES", "PUSHED", "bin")}
    for folder in folders.values():
        folder.mkdir()
    (folders["bin"] / "docker").write_text(DOCKER)
    (folders["bin"] / "docker").chmod(0o755)

    with ExitStack() as containers:

        def run(container):
            built = (each for each in folders["IMAGES"].iterdir() if _digest(each) in container["imageUri"])
            if not (folder := next(built, None)):
                return echo(container)
            variables = {"AIP_PREDICT_ROUTE": container["predictRoute"], "CUDA_VISIBLE_DEVICES": "SIM-0"}
            runtime = Runtime(folder, tmp_path, **variables)
            containers.callback(lambda: (runtime.http.close(), runtime.process.kill(), runtime.process.wait()))

            def answer(content_type, body):
                url = runtime.url + container["predictRoute"]
                found = runtime.http.post(url, content=body, headers={"content-type": content_type})
                return Raw(found.status_code, {"content-type": found.headers["content-type"]}, [found.content])

            return answer

        vertex = VertexAi(folders["PUSHED"], run)
        with closing(Google(tmp_path, vertex)) as google:
            google.env |= {name: str(folders[name]) for name in ("IMAGES", "PUSHED")}
            google.env |= {"PATH": f"{folders['bin']}:{os.environ['PATH']}", "DOCKER_HOST": "", "CONTAINER_HOST": ""}
            stack.start(env=google.env)
            yield google, vertex


def _digest(folder):
    return hashlib.sha256(str(folder).encode()).hexdigest()


def apply(stack, *options, code=0, **endpoints):
    document = {"pools": {"ai": POOL}, "endpoints": {name: {"pool": "ai", **keys} for name, keys in endpoints.items()}}
    stack.write(json.dumps(document))
    return stack.run("apply", *options, code=code)


@pytest.mark.slow
def test_an_image_is_deployed_rolled_out_adopted_undeployed_and_removed(stack, cloud):
    google, vertex = cloud
    assert "Artifact Registry has no" in apply(stack, ocr=OCR, code=1)
    first = vertex.push("ocr:3", "first")
    google.fail("endpoints.deployModel", 503, "UNAVAILABLE", after_doing_it=True)
    assert "also while the server is off" in apply(stack, ocr=OCR)
    container = stack.predict("ocr")
    assert (container["imageUri"], container["args"]) == (first, ["$$(date)"])
    (deployed,) = vertex.deployed()
    machine = {"machineType": "g2-standard-4", "acceleratorType": "NVIDIA_L4", "acceleratorCount": 1}
    assert deployed["dedicatedResources"]["machineSpec"] == machine

    url, sent = f"{stack.gateway}/endpoints/ocr", google.count("endpoints.rawPredict")
    assert "at most 1.5 MB" in stack.post("ocr", "x" * 1_500_000).text
    assert "passes on one route" in stack.http.post(f"{url}/other").text
    assert stack.http.get(f"{url}/health").status_code == 200
    google.fail("endpoints.rawPredict", 429, "RESOURCE_EXHAUSTED")
    assert stack.post("ocr").json()["code"] == "platform_busy"
    assert google.count("endpoints.rawPredict") == sent + 1

    second = vertex.push("ocr:3", "second")
    apply(stack, "--canary", "50", ocr=OCR)
    assert sorted(stack.predict("ocr")["imageUri"] for _ in range(4)) == sorted([first, second] * 2)
    stack.run("rollback", "ocr")
    wait_for(lambda: len(vertex.endpoints) == 1)
    assert stack.predict("ocr")["imageUri"] == first

    stack.kill()
    deployments = google.count("endpoints.deployModel")
    stack.start(env=google.env)
    assert stack.predict("ocr")["imageUri"] == first
    assert google.count("endpoints.deployModel") == deployments
    assert spent(stack, "ai", None)["ocr"] > 0

    (ours,) = vertex.endpoints.values()
    for name, home in (("lost", ours["labels"]["stoker-home"]), ("theirs", "another"), ("plain", None)):
        labels = {"stoker-home": home} if home else {}
        vertex.endpoints[name] = deepcopy(ours) | {
            "name": f"{ours['name'].rpartition('/')[0]}/{name}",
            "labels": labels,
        }
    stack.run("machines", "orphans", "--remove", "--yes")
    assert [vertex.endpoints.pop(name)["deployedModels"] for name in ("theirs", "plain")] == [
        ours["deployedModels"]
    ] * 2
    assert list(vertex.endpoints.values()) == [ours]

    stack.run("stop", "ocr")
    wait_for(lambda: not vertex.endpoints)
    assert vertex.models
    stack.run("rm", "ocr")
    wait_for(lambda: not vertex.models)
    assert "may still bill" not in stack.terminal


def test_no_deployment_is_left_billing_when_it_fails_or_the_server_is_killed(stack, cloud):
    google, vertex = cloud
    vertex.push("ocr:3", "first")
    vertex.deployment_error = {"code": 9, "message": "Model server exited unexpectedly. Logs are at example.com/logs"}
    assert "exited unexpectedly. Logs are at" in apply(stack, ocr=OCR, code=1)
    wait_for(lambda: not vertex.endpoints)

    vertex.deployment_error, vertex.holds_deployments = None, True
    apply(stack, "--no-wait", ocr=OCR | {"env": {"A": "1"}})
    stack.until("ocr", lambda workload: "(starting model server)" in repr(workload))
    deployments = google.count("endpoints.deployModel")
    stack.kill()
    stack.start(env=google.env)
    stack.until("ocr", lambda workload: "(starting model server)" in repr(workload))
    assert (len(vertex.endpoints), google.count("endpoints.deployModel")) == (1, deployments)

    stack.run("rm", "ocr")
    wait_for(lambda: google.count("endpoints.operations.cancel"))
    stack.kill()
    assert still_billing(Home().storage)[0].startswith("ocr still bills on Vertex AI, as the endpoint stoker-ocr-")
    vertex.holds_deployments = False
    stack.start(env=google.env)
    wait_for(lambda: not (vertex.endpoints or vertex.models))
    assert google.count("endpoints.undeployModel") == 1
    wait_for(lambda: not still_billing(Home().storage))


@pytest.mark.slow
def test_a_python_model_is_built_and_answers_on_all_of_its_routes(stack, cloud):
    google, vertex = cloud
    (stack.project / "model.py").write_text(MODEL)
    (stack.project / "weights").mkdir()
    (stack.project / "weights/word.txt").write_text("hello")
    apply(stack, greeter={"model": "model.py:Model", "files": "weights", "gpu": 1, "sleep_after": "1h"})
    gateway, post = stack.gateway, stack.http.post

    assert [stack.predict("greeter", name) for name in "ab"] == ["hello a", "hello b"]
    scored = post(f"{gateway}/serving-endpoints/greeter/invocations", json={"inputs": ["c"]})
    assert scored.json() == {"predictions": ["hello c"]}
    tensor = {"name": "text", "shape": [1], "datatype": "BYTES", "data": ["d"]}
    assert post(f"{gateway}/v2/models/greeter/infer", json={"inputs": [tensor]}).json()["outputs"][0]["data"] == [
        "hello d"
    ]
    assert stack.http.get(f"{gateway}/v2/models/greeter").json()["name"] == "greeter"
    assert "hello" in post(f"{gateway}/endpoints/greeter/stream", json={"instances": ["e"]}).text
    assert google.count("endpoints.streamRawPredict") == 1
    assert post(f"{gateway}/endpoints/greeter/predict", json={}).json()["code"] == "bad_request"

    stack.run("server", "stop")
    assert (vertex.endpoints, len(vertex.models)) == ({}, 1)
