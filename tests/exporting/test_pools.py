import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.exporting.dry_run import dry_run
from tests.exporting.projects import AWKWARD, POOL, export, stoker

CLOUDS = ("karpenter", "eksctl", "gke", "aks")
ZONE = "topology.kubernetes.io/zone"
WORKLOADS = {
    "endpoints": {"chat": {"pool": "lab", "image": "chat", "port": 80, "gpu": ["L4", "A100"], "replicas": 2}},
    "jobs": {
        "tune": {"pool": "lab", "image": "tune", "gpu": 2, "memory": "100GiB"},
        "elsewhere": {"image": "other", "gpu": "H100:8"},
    },
}


def pool(folder, to, *options, workloads=None, name="lab", **keys):
    return export(folder, name, to, *options, pools={name: POOL | keys}, **(workloads or {}))


def job(**keys):
    return {"jobs": {"train": {"pool": "lab", "image": "train", **keys}}}


def requiring(*terms):
    expressions = [[dict(zip(("key", "operator", "values"), each, strict=False)) for each in term] for term in terms]
    required = {"nodeSelectorTerms": [{"matchExpressions": each} for each in expressions]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def calls_of(done, folder, nodes=2, **env):
    """The words that a script gives its program, of which a stand-in makes a note."""
    assert done.code == 0, done.remarks
    for program in ("az", "microk8s"):
        (folder / program).write_text(f'#!/bin/sh\nprintf "%s\\0" "$@" "" >> "{folder}/calls"\nseq {nodes}\n')
        (folder / program).chmod(0o755)
    (folder / "calls").write_text("")
    variables = {"PATH": f"{folder}:{os.defpath}", "RESOURCE_GROUP": "rg", "CLUSTER": "lab", **env}
    subprocess.run(["sh", "-n"], input=done.text, text=True, check=True)
    subprocess.run(["sh", "-c", done.text], env=variables, check=True, capture_output=True)
    return [call.split("\0") for call in (folder / "calls").read_text().split("\0\0")[:-1]]


def options_of_aks(done, folder, **env):
    (words,) = calls_of(done, folder, **env)
    assert words[:3] == ["aks", "nodepool", "add"]
    options = {}
    for word in words[3:]:
        if word.startswith("--"):
            values = options[word] = []
        else:
            values.append(word)
    return options


def summary(to, done, folder):
    """Its machine, its labels and its taints."""
    if to == "aks":
        options = options_of_aks(done, folder)
        labels = dict(each.split("=") for each in options.get("--labels", ()))
        return *options["--node-vm-size"], labels, options["--node-taints"][0].split(",")
    (document,) = done.documents
    if to == "gke":
        taints = [f"{key}={rest}" for key, rest in document["--node-taints"].items()]
        return document["--machine-type"], document.get("--node-labels", {}), taints
    if to == "eksctl":
        (group,) = document["managedNodeGroups"]
        machine, labels, taints = group["instanceType"], dict(group["labels"]), group["taints"]
        del labels["k8s.amazonaws.com/accelerator"]
    else:
        template = document["spec"]["template"]
        machine, taints = " ".join(template["spec"]["requirements"][0]["values"]), template["spec"]["taints"]
        labels = template.get("metadata", {}).get("labels", {})
    return machine, labels, [f"{each['key']}={each.get('value', '')}:{each['effect']}" for each in taints]


def findings(*arguments):
    return json.loads(stoker("check", "--json", *arguments).text)["findings"]


@pytest.mark.parametrize("to", [*CLOUDS, "microk8s"])
def test_it_is_yaml_that_passes_the_check(tmp_path, to):
    done = pool(tmp_path, to, workloads=WORKLOADS)
    assert len(done.documents) == 1
    assert "namespace, registry: For the pool's workloads" in done.remarks
    (tmp_path / "nodes.yaml").write_text(done.text)
    assert [each for each in findings(tmp_path / "nodes.yaml") if each["severity"] != "note"] == []


@pytest.mark.parametrize(
    ("to", "machine"),
    [
        ("karpenter", "g6.xlarge g4dn.12xlarge"),
        ("eksctl", "g6.12xlarge"),
        ("gke", "g2-standard-48"),
        ("aks", "Standard_NC48ads_A100_v4"),
    ],
)
def test_it_matches_the_pool_and_suits_its_workloads(tmp_path, to, machine):
    done = pool(tmp_path, to, workloads=WORKLOADS)
    assert summary(to, done, tmp_path) == (machine, {"pool": "pool1"}, ["sku=pool1:NoSchedule"])
    assert f"Assumed {machine.split()[0]} (" in done.remarks


def test_the_pools_workloads_fit_karpenters_nodes_and_others_stay_out(tmp_path):
    (tmp_path / "nodes.yaml").write_text(pool(tmp_path, "karpenter", workloads=WORKLOADS).text)
    verdicts = {}
    for name in ("chat", "tune", "elsewhere"):
        (tmp_path / "one.yaml").write_text(export(tmp_path, name, "kubernetes", **WORKLOADS).text)
        found = findings(tmp_path / "one.yaml", "--nodes", tmp_path / "nodes.yaml")
        verdicts[name] = {each["rule"] for each in found} - {"always-on"}
    assert verdicts["chat"] == verdicts["tune"] == {"needs-scale-up"}
    assert "untolerated-taint" in verdicts["elsewhere"]


def test_each_shrinks_to_zero_and_keeps_to_the_limit(tmp_path):
    done = {to: pool(tmp_path, to, "--max-nodes", 7, workloads=job(gpu="L4:4")) for to in CLOUDS}
    karpenter, eksctl, gke = (done[to].documents[0] for to in CLOUDS[:3])
    assert karpenter["spec"]["limits"] == {"nvidia.com/gpu": 28}
    assert karpenter["spec"]["disruption"]["consolidationPolicy"] == "WhenEmpty"
    (group,) = eksctl["managedNodeGroups"]
    assert [group[key] for key in ("minSize", "desiredCapacity", "maxSize", "propagateASGTags")] == [0, 0, 7, True]
    assert {key.removeprefix("k8s.io/cluster-autoscaler/node-template/"): v for key, v in group["tags"].items()} == {
        "label/pool": "pool1",
        "label/k8s.amazonaws.com/accelerator": "nvidia-l4",
        "taint/sku": "pool1:NoSchedule",
        "resources/nvidia.com/gpu": "4",
    }
    assert [gke[f"--{key}"] for key in ("num-nodes", "total-min-nodes", "total-max-nodes")] == [0, 0, 7]
    assert gke["--accelerator"] == {"type": "nvidia-l4", "count": 4, "gpu-driver-version": "default"}
    aks = options_of_aks(done["aks"], tmp_path)
    assert [aks[f"--{key}-count"] for key in ("node", "min", "max")] == [["0"], ["0"], ["7"]]
    assert (gke["--enable-autoscaling"], aks["--enable-cluster-autoscaler"]) == (True, [])


def test_the_usual_limit_has_room_for_every_rank_of_every_trial(tmp_path):
    sweep = {"space": {"x": [1, 2, 3]}, "minimize": "loss", "max_gpus": 6}
    for more, nodes in (({}, 7), ({"parallel": 30}, 7), ({"trials": 1}, 4)):
        done = pool(tmp_path, "gke", workloads=job(gpu=1, distributed=3, sweep=sweep | more))
        assert done.documents[0]["--total-max-nodes"] == nodes


@pytest.mark.parametrize(
    ("to", "selector", "keys", "options", "machine", "said"),
    [
        ("eksctl", {}, {"gpu": 1}, "", "g4dn.xlarge", "nothing names a card"),
        ("eksctl", {}, {"gpu": "20GiB"}, "", "g6.xlarge", ""),
        ("eksctl", {}, {"gpu": 1, "cpu": 4}, "", "g4dn.2xlarge", ""),
        ("eksctl", {"cloud.google.com/gke-accelerator": "nvidia-l4"}, {"gpu": 1}, "", "g6.xlarge", ""),
        ("eksctl", {"node.kubernetes.io/instance-type": "p5e.48xlarge"}, {"gpu": 1}, "", "p5e.48xlarge", "know it"),
        ("eksctl", {"eks.amazonaws.com/instance-gpu-name": "l4"}, {"gpu": 1}, "", "g6.xlarge", "does not let"),
        ("karpenter", {"karpenter.k8s.aws/instance-family": "g5"}, {"gpu": 2}, "", "g5.12xlarge", ""),
        ("karpenter", {}, {"gpu": 1}, "--machine standard_nc4as_t4_v3", "Standard_NC4as_T4_v3", "AKSNodeClass"),
        ("gke", {}, {"gpu": 1}, "", "n1-standard-4", "(1 T4)"),
        ("gke", {}, {"gpu": "V100:3"}, "--machine n1-standard-32", "n1-standard-32", "4 nvidia-tesla-v100"),
        ("gke", {}, {"gpu": "H100"}, "", "a3-highgpu-1g", "--spot"),
        ("gke", {}, {"gpu": "A100"}, "--machine g2-standard-4", "g2-standard-4", "its own, with a2-highgpu-1g"),
        ("gke", {"pool": "gpu"}, {}, "", "n1-standard-4", "nvidia.com/gpu=present:NoSchedule keeps them out"),
        ("aks", {"pool": "gpu"}, {}, "", "Standard_NC4as_T4_v3", "would start a GPU node"),
        ("aks", {"nvidia.com/gpu.product": "NVIDIA-H100-NVL"}, {"gpu": 1}, "", "Standard_NC40ads_H100_v5", ""),
        ("aks", {}, {"gpu": "L4"}, "", "Standard_NC24ads_A100_v4", "jobs.train: Its pod, with 1 L4, does not fit"),
        ("aks", {}, {"gpu": 64}, "", "Standard_NC4as_T4_v3", "with 64 cards, does not fit"),
    ],
)
def test_where_the_machine_comes_from(tmp_path, to, selector, keys, options, machine, said):
    done = pool(tmp_path, to, *options.split(), workloads=job(**keys), node_selector=selector)
    assert summary(to, done, tmp_path)[0] == machine
    assert said in done.remarks


@pytest.mark.parametrize("to", CLOUDS)
def test_labels_and_taints_from_every_form(tmp_path, to):
    tolerations = ["any", "empty=", "soft=a:PreferNoSchedule", "any:NoExecute", "node.kubernetes.io/not-ready"]
    tolerations += [{"operator": "Exists"}, {"key": "brief", "effect": "NoExecute", "tolerationSeconds": 5}]
    wanted = [("team", "In", ["a", "b"]), ("team", "NotIn", ["a"]), ("fast", "Exists"), ("rank", "Gt", ["4"])]
    affinity = requiring([("on", "DoesNotExist")], [*wanted, ("old", "DoesNotExist")])
    selector = {"on": "no", "zero": "007", "kubernetes.io/os": "linux"}
    done = pool(tmp_path, to, node_selector=selector, tolerations=tolerations, affinity=affinity)
    assert summary(to, done, tmp_path)[1:] == (
        {"on": "no", "zero": "007", "team": "b", "fast": "true", "rank": "5"},
        ["any=true:NoSchedule", *["empty=:NoSchedule"] * (to != "aks"), "soft=a:PreferNoSchedule"],
    )
    assert ("no taint with an empty value" in done.remarks) == (to == "aks")
    plain = export(tmp_path, "local", to, pools={"local": {"price": 1}})
    assert summary(to, plain, tmp_path)[1:] == ({}, ["nvidia.com/gpu=present:NoSchedule"])


def test_a_platforms_own_labels_become_its_settings(tmp_path):
    selector = {"karpenter.sh/nodepool": "gpus", "karpenter.sh/capacity-type": "spot", ZONE: "eu-west-1a"}
    (made,) = pool(tmp_path, "karpenter", node_selector=selector).documents
    assert (made["metadata"]["name"], "metadata" in made["spec"]["template"]) == ("gpus", False)
    assert [each["values"] for each in made["spec"]["template"]["spec"]["requirements"][1:]] == [
        ["spot"],
        ["eu-west-1a"],
    ]

    selector = {"eks.amazonaws.com/nodegroup": "gpus", "eks.amazonaws.com/capacityType": "SPOT", ZONE: "eu-west-1a"}
    (made,) = pool(tmp_path, "eksctl", node_selector=selector, context="arn:aws:eks:eu-west-1:1:cluster/ML").documents
    (group,) = made["managedNodeGroups"]
    assert made["metadata"] == {"name": "ML", "region": "eu-west-1"}
    assert (group["name"], group["spot"], group["availabilityZones"]) == ("gpus", True, ["eu-west-1a"])
    assert (len(group["labels"]), {"gpus", "SPOT"} <= set(group["tags"].values())) == (1, True)

    own = {"nodepool": "gpus", "spot": "true", "accelerator": "nvidia-tesla-a100", "gpu-partition-size": "1g.5gb"}
    selector = {f"cloud.google.com/gke-{key}": value for key, value in own.items()} | {ZONE: "us-central1-a"}
    done = pool(tmp_path, "gke", node_selector=selector, context="gke_acme_us-central1_ml")
    (made,) = done.documents
    assert done.text.startswith("# gcloud container node-pools create gpus --flags-file")
    assert [*made.values()][:4] == ["acme", "us-central1", "ml", "a2-highgpu-1g"]
    assert (made["--spot"], made["--node-locations"], "--node-labels" in made) == (True, ["us-central1-a"], False)
    assert made["--accelerator"]["gpu-partition-size"] == "1g.5gb"

    selector = {"agentpool": "gpus", "kubernetes.azure.com/scalesetpriority": "spot", ZONE: "eastus-2"}
    done = pool(tmp_path, "aks", node_selector=selector)
    made = options_of_aks(done, tmp_path)
    assert (made["--name"], made["--priority"], made["--zones"], "--labels" in made) == (
        ["gpus"],
        ["Spot"],
        ["2"],
        False,
    )
    assert "to the pool's `tolerations`" in done.remarks


def test_a_name_is_fitted_to_the_platform(tmp_path):
    name = "1-" + "a" * 60
    assert options_of_aks(pool(tmp_path, "aks", name=name), tmp_path)["--name"] == ["gpu1aaaaaaaa"]
    assert f"create gpu-1-{'a' * 33} " in pool(tmp_path, "gke", name=name).text


def test_microk8s_taints_a_node_only_if_there_is_another(tmp_path):
    done = pool(tmp_path, "microk8s")
    alone, together = (calls_of(done, tmp_path, nodes, NODE="box") for nodes in (1, 2))
    assert alone[1][:2] == ["enable", "nvidia"]
    assert alone[2] == ["kubectl", "label", "node", "box", "--overwrite", "pool=pool1"]
    assert together == [*alone, ["kubectl", "taint", "node", "box", "--overwrite", "sku=pool1:NoSchedule"]]
    named = pool(tmp_path, "microk8s", node_selector={"kubernetes.io/hostname": "gpu-1"})
    assert calls_of(named, tmp_path)[-1][:4] == ["kubectl", "taint", "node", "gpu-1"]


def test_awkward_text_stays_text_or_is_refused(tmp_path):
    text = " ".join(AWKWARD)
    assert options_of_aks(pool(tmp_path, "aks"), tmp_path, CLUSTER=text)["--cluster-name"] == [text]
    assert calls_of(pool(tmp_path, "microk8s"), tmp_path, NODE=text)[-1][3] == text
    for to in ("eksctl", "gke"):
        assert pool(tmp_path, to, context="gke_a_b_" + " ".join(text.split())).text == pool(tmp_path, to).text
    for each in AWKWARD[3:]:
        assert "no machine type" in pool(tmp_path, "aks", "--machine", f"Standard_{each}x").remarks
        assert "No label can have" in pool(tmp_path, "microk8s", affinity=requiring([("a", "In", [each])])).remarks


@pytest.mark.parametrize(
    ("to", "options", "keys", "said"),
    [
        ("gke", "--machine g6.xlarge", {}, "a machine of AWS"),
        ("karpenter", "--machine g2-standard-4", {}, "export to gke"),
        ("gke", "--machine a4-highgpu-8g", {}, "Add cloud.google.com/gke-accelerator"),
        ("eksctl", "--machine g6.xlarge", {"node_selector": "nvidia.com/gpu.product=Tesla-T4"}, "rules out g6.xlarge"),
        ("eksctl", "", {"node_selector": "kubernetes.io/arch=arm64"}, "Name one with --machine"),
        ("karpenter", "", {"node_selector": "kubernetes.io/hostname=box"}, "a new node has a new name"),
        ("aks", "", {"node_selector": "agentpool=My-Pool"}, "no name on AKS"),
        ("aks", "", {"node_selector": f"{ZONE}=us-east-1a"}, "no zone of Azure's"),
        ("gke", "", {"affinity": requiring([("pool", "DoesNotExist")])}, "No node can have"),
    ],
)
def test_what_makes_no_sense_is_refused(tmp_path, to, options, keys, said):
    done = pool(tmp_path, to, *options.split(), **keys)
    assert (done.code, done.text, said in done.remarks) == (1, "", True), done.remarks


@pytest.mark.cluster
def test_the_api_server_takes_the_node_pools_and_the_preview_tasks(tmp_path):
    odd = {"karpenter.sh/nodepool": "gpus", "karpenter.sh/capacity-type": "spot", "karpenter.sh/other": "x", "a": "007"}
    exports = [
        pool(tmp_path, "karpenter", workloads=WORKLOADS),
        pool(tmp_path, "karpenter", "--machine", "Standard_NV6ads_A10_v5", node_selector={}, tolerations=[]),
        pool(tmp_path, "karpenter", node_selector=odd, tolerations=["empty="], affinity=requiring([(ZONE, "Exists")])),
        pool(tmp_path, "karpenter", node_selector={"eks.amazonaws.com/instance-gpu-name": "l4"}),
    ]
    tasks = yaml.safe_load_all((Path(__file__).parents[2] / "examples/previews/tekton.yaml").read_text())
    stored = dry_run([*(done.documents[0] for done in exports), *tasks])
    assert [each["kind"] for each in stored] == ["NodePool"] * 4 + ["Task"] * 2
