"""Each test here runs as processes, as Docker's containers, as pods and over SSH. None may ask which it has."""

import json
import os
import shlex
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from tests.engines.conftest import named_engine
from tests.engines.stack import EngineStack
from tests.kube.cluster import Namespace
from tests.kube.conftest import cluster, runtime_image  # noqa: F401
from tests.kube.stack import PATIENT, KubeStack
from tests.machines.conftest import outpost_image  # noqa: F401
from tests.machines.rig import Box, SshStack, usual_images
from tests.server.stack import Stack


class Place:
    """All that differs between pools: the keys that put a workload there, and how to see what it has there."""

    def __init__(self, stack, pools, keys, app, leftovers):
        self.stack, self.leftovers = stack, leftovers
        self._pools, self._keys, self._app = pools, keys, app

    def write(self, endpoints=None, jobs=None, steps=None):
        """Each endpoint runs app.py. The steps are those of the pipeline `flow`."""

        def here(named, **more):
            return {name: {**self._keys, **more, **keys} for name, keys in (named or {}).items()}

        sections = {
            "pools": self._pools,
            "endpoints": here(endpoints, health="/health", **self._app),
            "jobs": here(jobs),
            "pipelines": steps and {"flow": {"steps": here(steps)}},
        }
        (self.stack.project / "stoker.yaml").write_text(json.dumps({k: v for k, v in sections.items() if v}, indent=1))


@contextmanager
def _processes(folder, _):
    def leftovers():
        """Commands run in the server's home, and jobs in the project."""
        found = psutil.process_iter(["cwd"])
        own = (os.getpid(), stack.process.pid)
        return [each for each in found if (each.info["cwd"] or "").startswith(f"{folder}/") and each.pid not in own]

    with closing(Stack(folder)) as stack:
        yield Place(stack, {}, {}, {"run": f"exec {shlex.quote(sys.executable)} app.py"}, leftovers)


@contextmanager
def _containers(folder, _):
    docker = named_engine("docker")
    app = {"run": "exec python /srv/app.py", "volumes": ["./app.py:/srv/app.py"], "port": 8000}
    with closing(EngineStack(folder, docker)) as stack:
        yield Place(stack, {"local": stack.pool}, {"image": f"{docker.registry}/python"}, app, stack.containers)


@contextmanager
def _pods(folder, request):
    image = request.getfixturevalue("runtime_image")
    with closing(Namespace()) as namespace, closing(KubeStack(folder, namespace, image)) as stack:

        def leftovers():
            made = namespace.find("pods,jobs,services,secrets,configmaps", "stoker.dev/home,stoker.dev/role!=depot")
            return [f"{each['kind']}/{each['metadata']['name']}" for each in made]

        yield Place(stack, {"lab": stack.pool}, {"pool": "lab"}, {"run": "exec python app.py", **PATIENT}, leftovers)


@contextmanager
def _over_ssh(folder, request):
    image = request.getfixturevalue("outpost_image")
    with closing(Box(usual_images(image))) as box, closing(SshStack(folder, box.boot(), image)) as stack:
        yield Place(stack, {"lab": stack.pool}, {"pool": "lab"}, {"run": "exec python app.py"}, box.workloads)


@pytest.fixture(
    scope="package",
    params=[
        pytest.param(_processes, id="processes"),
        pytest.param(_containers, id="containers", marks=pytest.mark.engine),
        pytest.param(_pods, id="pods", marks=pytest.mark.kube),
        pytest.param(_over_ssh, id="ssh", marks=pytest.mark.machine),
    ],
)
def running_place(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("behaviour"), request) as place:
        yield place


@pytest.fixture
def place(running_place, monkeypatch):
    """Its server is shared, so a test ends by removing what it has applied."""
    stack = running_place.stack
    monkeypatch.setenv("STOKER_HOME", str(stack.home))
    monkeypatch.chdir(stack.project)
    if stack.process is None:
        stack.start()
        stack.client.set_secret("KEY", "open sesame")
    yield running_place
    for workload in stack.client.workloads():
        stack.client.remove(workload.name, purge=True)
