"""Python models in pods: on their own, and several on one card."""

import subprocess
from contextlib import closing

import pytest

from tests.clouds.spending import spent
from tests.environments.wheels import repack_the_workers_needs, write_wheel
from tests.harness import wait_for
from tests.kube.cluster import scarce_gpus
from tests.kube.proxy import ApiProxy

pytestmark = pytest.mark.kube

MODEL = """
import os, pathlib, socket

class Model:
    def load(self, path):
        print("loading", os.environ.get("NAME"))
        self.weight = int(pathlib.Path(path, "weight").read_text())
        self.loaded_in = os.getpid()

    def to(self, device):
        if usage := os.environ.get("STANDIN_USAGE"):
            import ctypes
            cuda = ctypes.CDLL("libcuda.so.1")
            cuda.cuInit(0)
            cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
            pathlib.Path(usage, str(os.getpid())).write_text(os.environ["CUDA_VISIBLE_DEVICES"] + " 3000")

    def predict(self, instances):
        here = {"pod": socket.gethostname(), "template": self.loaded_in, "cards": os.environ["CUDA_VISIBLE_DEVICES"]}
        return [{"weight": self.weight, **here} if each else self.weight for each in instances]
"""


@pytest.fixture
def lab(lab):
    (lab.project / "model.py").write_text(MODEL)
    (lab.project / "weights").mkdir()
    lab.weigh = lambda text: (lab.project / "weights" / "weight").write_text(str(text))
    lab.weigh(1)
    lab.pods = lambda: [pod["metadata"]["name"] for pod in lab.namespace.pods("models")]
    return lab


@pytest.fixture
def proxy(cluster):
    with closing(ApiProxy()) as proxy:
        yield proxy


def model(gpu, **more):
    return {"files": "weights", "gpu": gpu, **more}


def test_a_model_with_a_pod_for_each_replica(lab):
    lab.start().apply(a=model(1, sleep_after="1s", env={"NAME": "it"}))
    lab.until_state("a", "sleeping")
    wait_for(lambda: not lab.pods())
    seen = lab.predict("a", 1)
    assert (seen["weight"], seen["cards"]) == (1, f"SIM-{seen['pod']}-0")
    assert {"pod", "agent", "files", "load"} <= lab.client.workload("a").last_wake.phases.keys()
    assert "loading it" in lab.run("logs", "a")

    with lab.traffic("a", "a") as answers:
        lab.weigh(2)
        lab.apply(a=model(0))
        wait_for(lambda: ("a", 2) in answers)
        lab.weigh("heavy")
        shown = lab.apply(code=1)
    assert set(answers) == {("a", 1), ("a", 2)}
    assert "ValueError: invalid literal" in shown
    assert 'File "model.py", line 7, in load' in shown + lab.run("logs", "a")

    pod = lab.predict("a", 1)["pod"]
    lab.namespace.kubectl("delete", "pod", pod, "--wait=false")
    lab.until("a", lambda workload: workload.state == "running" and pod not in workload.pods)
    assert lab.predict("a", 1)["pod"] != pod

    lab.kill()
    lab.start()
    wait_for(lambda: not lab.pods())
    lab.run("rm", "a")
    wait_for(lambda: not lab.namespace.left_by_stoker())


def test_three_models_on_one_gpu(lab, proxy, threads):
    lab.pool |= {"gpu_resource": (resource := scarce_gpus(node_2=1))}
    lab.pool |= {"run_as_user": 4321, "price": 36}
    lab.namespace.kubectl("label", "namespace", lab.namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    write_wheel(lab.project / "wheels", "greeter", "1.2")
    repack_the_workers_needs(lab.project / "wheels")
    (lab.project / "greeting.py").write_text("import greeter\nfrom model import Model")
    own = {"model": "greeting.py:Model", "requirements": ["greeter"]}
    own["env"] = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheels"}
    models = {"a": model("7GiB"), "b": model("7GiB"), "c": model("7GiB", **own)}
    lab.start(env={"KUBECONFIG": proxy.kubeconfig(lab.folder / "config")}).apply(**models)
    first = {name: lab.predict(name, 1) for name in "abc"}
    (pod,) = lab.namespace.pods("models")
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {resource: "1"}
    assert {(each["pod"], each["cards"]) for each in first.values()} == {(pod["metadata"]["name"], "SIM-lab-0")}
    assert [(card.id, card.reserved_bytes) for card in lab.client.gpus() if "lab" in card.pools] == [
        ("SIM-lab-0", 21 << 30)
    ]

    models["large"] = model("12GiB")
    lab.apply(**models)
    assert lab.states() == {"a": "sleeping", "b": "sleeping", "c": "running", "large": "running"}
    assert lab.predict("a", 1) == first["a"]
    assert lab.client.workload("a").last_wake.source == "template"

    proxy.cut()
    awake, asleep = (threads.submit(lab.predict, name, 1) for name in "ab")
    lab.until("b", lambda workload: "the cluster" in (workload.detail or ""))
    proxy.restore()
    assert (awake.result(), asleep.result()) == (first["a"], first["b"])
    assert "replacing" not in lab.run("events", "a")

    lab.kill()
    assert lab.start().predict("b", 1) == first["b"]  # the same pod, and the same template
    assert wait_for(lambda: "SIM-lab-0" in lab.run("cost", "--period", "7d", "--by", "card"))
    assert spent(lab, "lab", 36)["b"] > 0

    with lab.traffic("b") as answers:  # the new pod can have the GPU only once the old one has gone
        lab.pool |= {"env": {"NAME": "changed"}}
        lab.apply("--prune", b=models["b"])
        second = lab.predict("b", 1)["pod"]
    assert set(answers) == {("b", 1)}
    assert second != first["b"]["pod"]

    lab.pool |= {"stop_after": "1s"}
    lab.apply(b=model("7GiB", sleep_after="1s"))
    wait_for(lambda: not lab.pods())
    assert lab.predict("b", 1)["pod"] != second

    lab.pool |= {"stop_after": "1h"}
    lab.apply(b=model("7GiB"))
    lab.predict("b")
    lab.run("rm", "b")
    wait_for(lambda: not lab.pods())


def test_a_real_cards_size_and_use_are_read_in_its_pod(lab, libraries, runtime_image):
    """Against stand-ins for the driver's libraries."""
    del lab.pool["simulate_gpus"]
    lab.start()
    assert "the NVIDIA driver shows no cards there" in lab.apply(a=model("auto"), code=1)
    wait_for(lambda: not lab.pods())

    context, image = lab.folder / "image", f"{runtime_image}-with-a-card"
    context.mkdir()
    subprocess.run(["cp", *libraries.glob("*.so.1"), context], check=True)
    (context / "cards").write_text("0\nGPU-a L4 24000 23500\n")
    variables = "LD_LIBRARY_PATH=/standins STANDIN_CARDS=/standins/cards STANDIN_USAGE=/dev/shm"
    (context / "Dockerfile").write_text(f"FROM {runtime_image}\nCOPY . /standins\nENV {variables}\n")
    for command in (["build", "--quiet", "--tag", image, context], ["push", "--quiet", image]):
        subprocess.run(["docker", *command], check=True, capture_output=True)
    lab.pool["runtime_image"] = image
    lab.apply(a=model("auto"), b=model("2GiB"))
    assert lab.predict("a", 1)["cards"] == "GPU-a"
    assert lab.client.workload("a").device == "cuda"

    def card():
        return next(card for card in lab.client.gpus() if card.id == "POD-lab-0")

    wait_for(lambda: card().reserved_bytes == (3256 + 3000) << 20)
    assert (card().name, card().memory_bytes, card().foreign_bytes) == ("L4", 24000 << 20, 500 << 20)
    assert "over its share of 2.0 GiB" in lab.run("events", "b")

    lab.run("server", "stop")
    wait_for(lambda: not lab.pods())
