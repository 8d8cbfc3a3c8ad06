import json

import pytest

from stoker.core.hosted.vertex import Hardware, container_of, hardware_for, refusals_of
from stoker.core.pods.objections import Weight
from stoker.facts.machines import machines
from stoker.pools.platforms.vertex.calls import Site
from stoker.pools.platforms.vertex.crossing import ToVertex
from stoker.pools.platforms.vertex.definition import definition_of, timeouts_of
from stoker.spec.endpoint import read_endpoint
from stoker.spec.errors import SpecError
from stoker.spec.pools import read_pool
from stoker.spec.runs.job import JobSpec
from tests.clouds.google_discovery import discovery

REGISTRY = "us-central1-docker.pkg.dev/acme-ml/models"
POOL = {"kind": "vertex", "project": "acme-ml", "region": "us-central1", "registry": REGISTRY}
IMAGE = {"image": f"{REGISTRY}/ocr:3"}
MODEL = {"model": "model.py:Model"}


def pool(**keys):
    return read_pool({key: value for key, value in (POOL | keys).items() if value}, "ai")


@pytest.mark.parametrize(
    ("endpoint", "keys", "setting", "words"),
    [
        (IMAGE | {"secrets": ["KEY"]}, {}, "secrets", "Secret Manager"),
        (MODEL | {"gpu": "2GiB"}, {}, "gpu", "whole cards"),
        (IMAGE | {"gpu": "A10G"}, {}, "gpu", "No machine of Google's"),
        (IMAGE | {"gpu": 2}, {"machine": "g2-standard-4"}, "gpu", "lacks the cards"),
        (IMAGE | {"gpu": 1}, {"machine": "n1-standard-4"}, "gpu", "lacks the cards"),
        ({"image": "example.com/acme/ocr:3"}, {}, "image", f"and name {REGISTRY}/ocr:3"),
        ({"image": "europe-west4-docker.pkg.dev/acme-ml/models/ocr"}, {}, "image", "in us-central1"),
        ({"containers": {"a": IMAGE | {"port": 80}}}, {}, "containers", "one container"),
        (IMAGE | {"volumes": ["cache:/cache"]}, {}, "volumes", "mounts nothing"),
        (IMAGE | {"files": "s3://acme/weights"}, {}, "files", "mounts nothing"),
        (IMAGE | {"env": {"AIP_HTTP_PORT": "1"}}, {}, "env", "sets AIP_HTTP_PORT itself"),
        (MODEL, {"registry": None}, "pool", "Give the pool a `registry`"),
    ],
)
def test_what_is_refused(endpoint, keys, setting, words):
    (refusal,) = refusals_of(read_endpoint(endpoint), pool(**keys))
    assert (refusal.weight, refusal.setting, words in refusal.text) == (Weight.REFUSAL, (setting,), True)


def test_a_job_is_sent_to_compute_engine():
    (refusal,) = refusals_of(JobSpec(run="true"), pool())
    assert (refusal.weight, "kind gcp" in refusal.text) == (Weight.REFUSAL, True)


def test_a_registry_must_be_in_the_region():
    with pytest.raises(SpecError, match="only from the model's own region"):
        pool(region="europe-west4")


@pytest.mark.parametrize(
    ("endpoint", "hardware"),
    [
        (MODEL, Hardware("g2-standard-4", 1, "NVIDIA_L4")),
        (IMAGE | {"gpu": "T4"}, Hardware("n1-standard-4+t4", 1, "NVIDIA_TESLA_T4")),
        (IMAGE | {"gpu": "A100:8"}, Hardware("a2-highgpu-8g", 8, "NVIDIA_TESLA_A100")),
        (IMAGE | {"memory": "16GiB"}, Hardware("n1-standard-8")),
    ],
)
def test_the_cheapest_machine_that_fits(endpoint, hardware):
    assert hardware_for(read_endpoint(endpoint), pool()) == hardware


def test_every_machine_and_a_full_container_are_as_the_discovery_document_allows():
    read, spec = discovery("aiplatform").read, read_endpoint(MODEL)
    for machine in (each for each in machines() if each.cloud == "gcp"):
        cards = {"acceleratorType": hardware_for(spec, pool(machine=machine.name)).accelerator}
        body = {"deployedModel": {"dedicatedResources": {"machineSpec": cards, "minReplicaCount": 1}}}
        read("POST", "v1/projects/p/locations/l/endpoints/e:deployModel", "", json.dumps(body))

    keys = {"platform": "sagemaker", "port": 9000, "shm": "1GiB", "env": {"A": "$(B)", "EMPTY": ""}}
    container = container_of(read_endpoint(IMAGE | keys), "image")
    read(
        "POST",
        "v1/projects/p/locations/l/models:upload",
        "",
        json.dumps({"model": {"displayName": "m", "containerSpec": container}}),
    )
    assert (container["args"], container["healthRoute"], container["predictRoute"]) == (
        ["serve"],
        "/ping",
        "/invocations",
    )
    assert container["env"][1:] == [
        {"name": "SAGEMAKER_BIND_TO_PORT", "value": "9000"},
        {"name": "A", "value": "$$(B)"},
    ]


@pytest.mark.parametrize(
    "endpoint",
    [
        MODEL | {"gpu": "L4:2", "requirements": ["numpy"], "python": "3.12", "setup": "true", "env": {"A": "é"}},
        MODEL | {"cpu": 0.5, "threads": 2, "kernel": "stock", "aliases": ["a/b"], "predict_timeout": "never"},
        {"run": "python app.py", "port": 9000, "conda": "environment.yml"},
        {"build": {"context": "app", "args": {"A": "1"}, "target": "last"}},
        {"build": "."},
    ],
)
def test_the_image_is_built_from_what_the_user_wrote(endpoint):
    spec = read_endpoint(endpoint)
    written = definition_of(spec, hardware_for(spec, pool())) | timeouts_of(spec)
    assert read_endpoint(json.loads(json.dumps(written))) == spec


def test_googles_errors_are_told_from_the_models_own():
    explain = ToVertex(Site("acme-ml", "us-central1"), "e", "ocr", "/predict").explain
    googles = {"error": {"code": 403, "message": "Permission denied", "status": "PERMISSION_DENIED"}}
    assert explain(403, {}, json.dumps([googles]).encode())[:2] == (502, "platform_credentials")
    assert explain(403, {"x-vertex-ai-deployed-model-id": "1"}, json.dumps(googles).encode()) is None
    assert explain(403, {}, b'{"error": "Not for you."}') is None
