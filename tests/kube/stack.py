"""A server outside the cluster, with the pool `lab` in a namespace of its own."""

import json

from tests.harness import PATIENCE
from tests.kube.cluster import TAINT
from tests.server.stack import Stack

PATIENT = {"hold_timeout": f"{PATIENCE}s"}  # a request waits for its pod as long as a test does


class KubeStack(Stack):
    def __init__(self, folder, namespace, runtime_image):
        super().__init__(folder)
        self.namespace = namespace
        self.pool = {
            "kind": "kubernetes",
            "namespace": namespace.name,
            "runtime_image": runtime_image,
            "tolerations": [TAINT],
            "simulate_gpus": "1xL4",  # the testbed's GPUs are only counted
        }

    def write(self, jobs=None, pipelines=None, notebooks=None, **endpoints):
        """Everything is put in `lab`. An endpoint that names nothing to run is model.py."""

        def in_lab(named):
            return {name: keys if "deploy" in keys else {"pool": "lab", **keys} for name, keys in (named or {}).items()}

        runnable = {"model", "run", "image", "build", "containers"}
        endpoints = {
            name: {**PATIENT, **keys} if runnable & keys.keys() else {"model": "model.py:Model", **PATIENT, **keys}
            for name, keys in endpoints.items()
        }
        sections = {
            "pools": {"lab": self.pool},
            "endpoints": in_lab(endpoints),
            "jobs": in_lab(jobs),
            "pipelines": {name: {**keys, "steps": in_lab(keys["steps"])} for name, keys in (pipelines or {}).items()},
            "notebooks": in_lab(notebooks),
        }
        document = {name: section for name, section in sections.items() if section}
        (self.project / "stoker.yaml").write_text(json.dumps(document, indent=1))
