"""Jobs, pipelines, sweeps and gangs as Jobs of the real cluster."""

import json
import os
import subprocess
import sys
import sysconfig
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.clouds.spending import spent
from tests.harness import wait_for
from tests.jobs.conftest import output_of, until
from tests.kube.cluster import NODES, PLAIN, TAINTED, kubectl, scarce_gpus
from tests.kube.proxy import ApiProxy

pytestmark = pytest.mark.kube

SCRIPTS = Path(__file__).parents[1] / "training" / "scripts"


def image(name):
    return f"{os.environ['TESTBED_REGISTRY']}/{name}"


def submit(lab, name, *options):
    return lab.client.run(lab.run("run", name, "--detach", *options).strip().splitlines()[-1])


def ended(lab, run):
    return until(lab, run, lambda found: found.exit_code is not None)


def pods_of(lab, name):
    return lab.namespace.find("pods", f"stoker.dev/workload={name}")


@contextmanager
def pods_seen(lab):
    """Gives all tasks' pods by name, as they last were, once it is left."""
    pods, file = {}, lab.folder / "pods"
    watch = ["get", "pods", "--selector=stoker.dev/role=task", "--watch", r'--output=jsonpath={@}{"\n"}']
    with (
        open(file, "w") as output,
        subprocess.Popen(["kubectl", "-n", lab.namespace.name, *watch], stdout=output) as watcher,
    ):
        try:
            yield pods
        finally:
            watcher.kill()
    pods.update((pod["metadata"]["name"], pod) for pod in map(json.loads, file.read_text().split("\n")[:-1]))


def let_on(lab, name):
    [pod] = pods_of(lab, name)
    lab.namespace.kubectl("exec", pod["metadata"]["name"], "--container=main", "--", "touch", "/tmp/go")


def files_of(lab, run, checkpoint=False):
    folder = lab.home / "runs" / str(run.id) / ("checkpoint" if checkpoint else "output")
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def require_no_leftovers(lab):
    wait_for(lambda: not lab.namespace.find("pods,jobs,services,secrets", "stoker.dev/role=task"))
    wait_for(lambda: not any((lab.home / "tasks").glob(".crews/*")))


def test_jobs_go_on_with_no_server_and_are_found_again(lab):
    gate = "until [ -e /tmp/go ]; do sleep 0.1; done"
    (lab.project / "code.txt").write_text("shipped")
    (lab.project / "set").mkdir()
    (lab.project / "set" / "a").write_text("data")
    trap = 'trap "echo saved > $STOKER_CHECKPOINT/late; exit 0" TERM'
    lab.pool |= {"gpu_resource": scarce_gpus(node_2=1), "price": 36}
    lab.write(
        jobs={
            "train": {
                "image": image("busybox"),
                "run": "echo before $KEY; cat code.txt /set/a > $STOKER_OUTPUT/both; chmod 600 $STOKER_OUTPUT/both; "
                f"{gate}; seq 2000 >&2; echo after $KEY; exit 3",
                "data": {"/set": "set"},
                "secrets": ["KEY"],
                "gpu": 1,
            },
            "next": {"run": f"({trap}; echo waiting; sleep 600 & wait) & wait", "gpu": 1, "timeout": "1s"},
            "never": {"run": "true", "gpu": 1},
        }
    )
    with closing(ApiProxy()) as proxy:
        env = {"KUBECONFIG": proxy.kubeconfig(lab.folder / "kubeconfig")}
        lab.start(env=env).client.set_secret("KEY", "the-first-value")
        lab.apply()
        train = submit(lab, "train")
        wait_for(lambda: output_of(lab, train))
        waiter, never = submit(lab, "next"), submit(lab, "never")
        for run in (waiter, never):
            assert until(lab, run, lambda found: "GPU" in found.detail).state == "queued"
        until(lab, never, lambda found: f"held by {lab.namespace.name}/train" in (found.notice or ""))
        lab.client.cancel(never.id)
        assert ended(lab, never).state == "cancelled"
        lab.client.set_secret("KEY", "the-second-value")
        assert wait_for(lambda: lab.client.cost("7d", workload="train").busy)
        lab.kill()
        let_on(lab, "train")
        wait_for(lambda: [pod["status"]["phase"] for pod in pods_of(lab, "next")] == ["Failed"])

        proxy.cut()
        lab.start(env=env)
        assert [lab.client.run(run.id).state for run in (train, waiter)] == ["running", "queued"]
        proxy.restore()
        assert [(run.exit_code, run.attempts) for run in (ended(lab, train), ended(lab, waiter))] == [(3, 1), (124, 1)]
        assert output_of(lab, train) == ["before ***", *map(str, range(1, 2001)), "after ***"]
        assert files_of(lab, train) == {"both": "shippeddata"}
        assert (output_of(lab, waiter), files_of(lab, waiter, checkpoint=True)) == (["waiting"], {"late": "saved\n"})
        assert wait_for(lambda: lab.client.cost("7d", workload="next").total)
        assert spent(lab, "lab", 36).keys() == {"train", "next"}
        require_no_leftovers(lab)


def test_a_pipeline_across_pools_in_which_one_pod_asks_for_a_gpu(lab):
    lab.pool["gpu_resource"] = resource = scarce_gpus(node_2=1)
    lab.pool["run_as_user"] = 4321
    kubectl("label", "namespace", lab.namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    lab.write_model(answer="self.weights", loading="self.weights = open(f'{path}/weights').read()")
    (lab.project / "first").mkdir()
    (lab.project / "first" / "weights").write_text("none")
    trial = (
        "for epoch in 1 2 3; do echo loss=$STOKER_PARAM_LOSS >> $STOKER_OUTPUT/metrics; done; "
        "[ $STOKER_PARAM_LOSS = 1 ] || { sed -i 2,3d $STOKER_OUTPUT/metrics; sleep 600; }"
    )
    sweep = {"minimize": "loss", "file": "metrics", "space": {"loss": [1, 9]}, "prune": {"after": 1}}
    steps = {
        "prepare": {"pool": "local", "run": "printf prepared > $STOKER_OUTPUT/data"},
        "train": {
            "run": "cd $STOKER_CHECKPOINT; [ -e gone ] || { printf ' and resumed' > kept; touch gone; exit 1; }; "
            "cat $STOKER_INPUT_PREPARE/data kept > $STOKER_OUTPUT/weights; rm gone",
            "gpu": 1,
            "retries": 1,
            "retry_after": "1ms",
            "after": ["prepare"],
        },
        "evaluate": {
            "pool": "plain",
            "image": image("busybox"),
            "run": "cat $STOKER_INPUT_TRAIN/weights; ! touch $STOKER_INPUT_TRAIN/more 2>/dev/null",
            "after": ["train"],
        },
        "tune": {"pool": "plain", "run": trial, "sweep": sweep},
        "ship": {"deploy": "ranker", "output": "train", "after": ["evaluate"]},
    }
    lab.write(ranker={"pool": "local", "files": "first", "gpu": 0}, pipelines={"release": {"steps": steps}})
    document = json.loads((lab.project / "stoker.yaml").read_text())
    document["pools"]["plain"] = {**lab.pool, "tolerations": []}
    (lab.project / "stoker.yaml").write_text(json.dumps(document))
    lab.start().apply()

    with pods_seen(lab) as pods:
        run = ended(lab, submit(lab, "release"))
    assert run.state == "succeeded", (run.detail, output_of(lab, run))
    assert "evaluate | prepared and resumed" in output_of(lab, run)
    assert lab.predict("ranker") == "prepared and resumed"
    train, tune = (lab.client.run(f"release.{step}") for step in ("train", "tune"))
    assert (train.attempts, files_of(lab, train, checkpoint=True)) == (2, {"kept": " and resumed"})
    assert [(part.state, part.value) for part in tune.parts] == [("succeeded", 1), ("pruned", 9)]

    def asks_for_a_gpu(pod):
        return any(resource in json.dumps(each) for each in pod["spec"]["containers"] + pod["spec"]["initContainers"])

    placed = sorted((pod["spec"]["nodeName"], asks_for_a_gpu(pod)) for pod in pods.values())
    assert placed == [(PLAIN, False)] * 3 + [(TAINTED, True)] * 2  # the two are the attempts of one step
    require_no_leftovers(lab)


def test_a_gang_gives_a_lone_card_back_and_then_trains_across_both_nodes(lab):
    lab.pool["gpu_resource"] = scarce_gpus(node_1=1, node_2=1)
    (lab.project / "ddp.py").write_text((SCRIPTS / "ddp.py").read_text())
    lab.write(
        jobs={
            "hog": {"run": "echo here; sleep 600", "gpu": 1},
            "ddp": {
                "image": image("python"),
                "run": "python3 ddp.py && echo $RANK > $STOKER_OUTPUT/$RANK",
                "volumes": [f"{sysconfig.get_path('purelib')}:/packages:ro"],
                "env": {"PYTHONPATH": "/packages", "SCALE": "1", "GATE": "true"},
                "distributed": 2,
                "gpu": 1,
                "cpu": 0.5,  # or other tests' pods leave it next to none for importing torch
            },
        }
    )
    # The ranks can't write bytecode, so each would compile whatever has none yet.
    subprocess.run([sys.executable, "-c", "import psutil, torch._dynamo"], check=True)
    lab.start().apply()
    said = lab.run("run", "hog", "--detach", "--gpu", "2GiB")
    assert "takes one whole" in said
    hog = lab.client.run("hog")
    wait_for(lambda: output_of(lab, hog))
    gang = submit(lab, "ddp")
    wait_for(lambda: "for only 1 of its 2 ranks" in lab.run("events", "ddp") and not pods_of(lab, "ddp"))
    assert (lab.client.run(gang.id).state, output_of(lab, gang)) == ("queued", [])

    with pods_seen(lab) as pods:
        lab.namespace.kubectl("delete", "pod", "--selector=stoker.dev/workload=hog", "--wait=false")
        assert "was lost. Its pod was deleted" in ended(lab, hog).detail
        run = ended(lab, gang)
    lines = output_of(lab, gang)
    assert (run.state, run.attempts, len(run.gpus)) == ("succeeded", 1, 2), (run.detail, lines)
    results = [json.loads(line.partition(" | result ")[2]) for line in lines if " | result " in line]
    assert [(each["weight"], each["LOCAL_RANK"]) for each in results] == [(6, "0")] * 2
    assert {pod["spec"].get("nodeName") for name, pod in pods.items() if name.startswith("ddp")} >= set(NODES)
    assert files_of(lab, gang) == {"0": "0\n", "1": "1\n"}
    require_no_leftovers(lab)
