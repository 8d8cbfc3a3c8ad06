"""Meets each missing extra in a base install, and runs the command that Stoker gives. These download packages."""

import os
import re
import socket
import tomllib

import pytest

from stoker import Client, StokerError
from tests.install.installation import PYTHONS, ROOT, Installation

SWEEP = {"minimize": "loss", "space": {"x": [1, 2]}, "trials": 2}
PLACES = {
    "kubernetes": ("kubernetes", {"runtime_image": "stoker.test/runtime:1"}),
    "aws": ("aws", {"region": "us-east-1", "machine": "g6.xlarge"}),
    "gcp": ("gcp", {"project": "made-up", "zone": "us-central1-a", "machine": "g2-standard-4"}),
    "sagemaker": ("aws", {"region": "us-east-1", "role": "arn:aws:iam::123456789012:role/made-up"}),
    "vertex": ("gcp", {"project": "made-up", "region": "us-central1"}),
    "databricks": ("databricks", {"profile": "made-up"}),
}
MODELS = {
    "model.onnx": "onnx",
    "model.joblib": "sklearn",
    "saved": "mlflow",
    "mlflow:ranker/1": "mlflow",
    "hf:acme/ranker": "hf",
    "s3://acme/model.onnx": "s3",
    "gs://acme/model.onnx": "gcs",
    "az://acme/model.onnx": "azure",
}
IMPORTS = {
    "onnx": "onnxruntime",
    "sklearn": "joblib, pandas, sklearn.linear_model",
    "mlflow": "mlflow.pyfunc, skops.io",
    "s3": "s3fs",
    "gcs": "gcsfs",
    "azure": "adlfs",
    "sweeps": "optuna",
    "notebooks": "jupyterlab.labapp",
    "kubernetes": "stoker.pools.kubernetes.pool",
    "aws": "stoker.pools.clouds.aws.ec2, stoker.pools.platforms.sagemaker.place",
    "gcp": "stoker.pools.clouds.gcp.compute, stoker.pools.platforms.vertex.sdk, aiohttp",
    "databricks": "stoker.pools.platforms.databricks.sdk, aiohttp",
}

pytestmark = [pytest.mark.timeout(1800), pytest.mark.skipif(not PYTHONS, reason="run scripts/test-install")]


def meetings(installed):
    """Each extra, with what a command that needs it has printed."""
    for name in ("model.onnx", "model.joblib"):
        (installed.project / name).write_text("unread")
    (installed.project / "saved").mkdir()
    (installed.project / "saved/MLmodel").write_text("flavors: {python_function: {loader_module: mlflow.sklearn}}")
    yield "hf", installed.stoker("serve", "hf:acme/ranker", "--port", "0", "--gpu", "0", code=1)
    installed.write(endpoints={"m": {"model": "s3://acme/model.onnx", "gpu": 0}})
    yield "s3", installed.stoker("build", "m", "--folder", installed.home / "built", code=1)

    def applied(**document):
        installed.write(**document)
        try:
            return f"applied: {client.apply(installed.project / 'stoker.yaml', prune=True)}"
        except StokerError as refusal:
            return str(refusal)

    def submitted(**job):
        installed.write(jobs={"j": {"run": "true", **job}})
        try:
            return str(client.wait_for_run(client.submit("j", file=installed.project / "stoker.yaml").id).detail)
        except StokerError as refusal:
            return str(refusal)

    with installed.running("server", "--api-port", "0") as api:
        client = Client(api["url"], api["token"])
        for model, extra in MODELS.items():
            yield extra, applied(endpoints={"m": {"model": model, "gpu": 0}})
        yield "s3", applied(endpoints={"m": {"model": "model.py:predict", "files": "s3://acme/weights/"}})
        yield "sweeps", applied(jobs={"j": {"run": "true", "sweep": SWEEP}})
        yield "sweeps", submitted(sweep=SWEEP)
        yield "gcs", submitted(data={"in": "gs://acme/data/"})
        yield "notebooks", applied(notebooks={"n": {}})
        for kind, (extra, keys) in PLACES.items():
            yield extra, applied(pools={"p": {"kind": kind, **keys}}, notebooks={"n": {"pool": "p", "gpu": 1}})


@pytest.mark.parametrize(("place", "resolution"), [(0, "lowest-direct"), (-1, "highest")])
def test_the_command_for_each_missing_extra_installs_it(place, resolution, wheel, tmp_path):
    (installed := Installation(tmp_path, PYTHONS[place])).install(wheel)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        installed.env |= {"HF_ENDPOINT": nowhere, "MLFLOW_TRACKING_URI": nowhere, "KUBECONFIG": os.devnull}
        printed = list(meetings(installed))
    found = [(extra, re.search(f"To add the extra {extra}, run `(.+?)`", text), text) for extra, text in printed]
    assert not (silent := [f"{extra}: {text}" for extra, command, text in found if not command]), "\n".join(silent)
    commands = {(extra, command[1]) for extra, command, _ in found}
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert sorted(extra for extra, _ in commands) == sorted(declared.keys() - {"dev", "onnx-gpu"})

    for extra, command in sorted(commands):
        options = f"--resolution {resolution} {'--dry-run' * (extra == 'hf')}"  # torch is several GB
        output = installed.run("sh", "-c", f"{command} {options}")
        if extra == "hf":
            assert " + transformers==" in output
        else:
            installed.run(installed.python, "-c", f"import {IMPORTS[extra]}")
            installed.install("--exact", wheel)
