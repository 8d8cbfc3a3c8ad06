"""`stoker check stoker.yaml` on a Kubernetes pool. An apply goes by the same rules."""

import textwrap
from datetime import date

import pytest

from stoker.checks.project import check_project
from stoker.control.apply.differences import pool_differences
from stoker.host import cards
from stoker.manifests.nodes import cluster_of
from stoker.manifests.part import Part
from tests.cluster.objects import node, pod, spec

L4 = {"nvidia.com/gpu.product": "NVIDIA-L4", "nvidia.com/cuda.driver-version.full": "525.60.13"}
CUDA_13 = "nvidia/cuda:13.0.1-runtime-ubuntu24.04"


@pytest.fixture
def check(tmp_path, monkeypatch):
    (tmp_path / "model.py").write_text("import torch")
    (tmp_path / "Dockerfile").write_text("FROM scratch")
    monkeypatch.setattr(cards, "find_cards", lambda: pytest.fail("this machine's cards were read"))

    def run(text, *objects):
        (tmp_path / "stoker.yaml").write_text(textwrap.dedent(text).lstrip())
        cluster = cluster_of(map(Part, objects)) if objects else None
        run.rows, findings = check_project(tmp_path / "stoker.yaml", date(2026, 12, 25), cluster=cluster)
        run.words = {each.place.line: f"{each.message} {each.fix}" for each in findings}
        return sorted((each.place.line, each.rule, each.severity) for each in findings)

    return run


def test_what_a_cluster_cannot_do_is_found_offline(check):
    assert check(f"""
        pools:
          lab: {{kind: kubernetes, context: lab}}
          mig: {{kind: kubernetes, gpu_resource: nvidia.com/mig-1g.10gb}}
          sim: {{kind: kubernetes, simulate_gpus: 1xL4}}
        endpoints:
          fine: {{pool: lab, model: "model.py:f", gpu: 2GiB}}
          dozing: {{pool: lab, run: a, gpu: 1, sleep_route: /s, wake_route: /w}}
          group: {{pool: lab, gpu: 1, port: 80, containers: {{a: {{image: a}}, b: {{image: b}}}}}}
          built: {{pool: lab, build: .}}
          slices: {{pool: mig, image: a, gpu: 2}}
          kind: {{pool: sim, image: a, gpu: T4}}
          old: {{pool: lab, image: "{CUDA_13}", gpu: V100}}
        jobs:
          many: {{pool: lab, run: a, gpu: 8}}
          part: {{pool: lab, run: a, gpu: 2GiB}}
          slice: {{pool: mig, run: a, gpu: 2GiB}}
    """) == [
        (6, "not-examined", "note"),
        *((line, "invalid", "error") for line in range(7, 12)),
        (12, "incompatible-build", "error"),
        (15, "fractional-gpu", "note"),
    ]
    assert "--context lab" in check.words[6]


def test_workloads_are_judged_against_the_nodes_at_the_lines_that_are_to_blame(check):
    nodes = [node(name, 2, L4 | {"pool": "gpu"}, ["sku=gpu", "nvidia.com/gpu=present"]) for name in "ab"]
    assert check(
        f"""
        pools:
          lab: {{kind: kubernetes, tolerations: [sku=gpu]}}
          shy: {{kind: kubernetes}}
          lost:
            kind: kubernetes
            tolerations: [sku]
            node_selector: {{pool: gup}}
        endpoints:
          fine: {{pool: lab, image: a, gpu: [L4, T4]}}
          shy: {{pool: shy, image: a, gpu: 1}}
          lost: {{pool: lost, image: a, gpu: 1}}
          kind: {{pool: lab, model: "model.py:f", gpu: {{memory: 1GiB, type: H100}}}}
          new: {{pool: lab, image: "{CUDA_13}", gpu: 1}}
          large:
            pool: lab
            image: a
            gpu: 1
            memory: 64GiB
        jobs:
          gang: {{pool: lab, run: a, gpu: 2, distributed: {{framework: torch, ranks: 3}}}}
          pair: {{pool: lab, run: a, gpu: 2, distributed: {{framework: torch, ranks: 2}}}}
        """,
        *nodes,
    ) == [
        (7, "no-matching-node", "error"),
        (10, "untolerated-taint", "error"),
        (12, "no-matching-node", "error"),
        (13, "incompatible-build", "error"),
        (18, "pod-too-large", "error"),
        (20, "gang-too-large", "error"),
    ]
    assert check.words[10].endswith("Add `sku=gpu:NoSchedule` to the pool's `tolerations`.")
    assert "the pool's nodes have L4" in check.words[12]
    assert {row.name: row.placements[0].verdict for row in check.rows}["pair"] == "fits"


def test_a_pool_at_zero_is_no_error_and_its_own_pod_is_not_in_a_workloads_way(check):
    text = "pools: {lab: {kind: kubernetes}}\nendpoints: {chat: {pool: lab, image: a, gpu: L4}}"
    assert check(text, node("cpu", labels={"cloud.google.com/gke-nodepool": "cpu"})) == [
        (2, "no-device-plugin", "warning")
    ]
    for workload, expected in (("chat", []), ("other", [(2, "busy", "warning")])):
        holder = pod(spec(nodeName="a"), labels={"stoker.dev/workload": workload})
        assert check(text, node("a", 1, L4), holder) == expected


def test_several_slices_are_refused_where_only_the_nodes_tell(check):
    sliced = node("a", 8, {"nvidia.com/gpu.product": "NVIDIA-L4-SHARED"})
    found = check("pools: {lab: {kind: kubernetes}}\njobs: {a: {pool: lab, run: a, gpu: 2}}", sliced)
    assert (2, "gpu-count-mismatch", "error") in found


def test_a_misspelt_gpu_resource_is_an_error_unless_nodes_may_be_added(check):
    text = """
        pools:
          lab: {kind: kubernetes, gpu_resource: nvidia.com/gpus}
        endpoints:
          a: {pool: lab, run: a, gpu: 1}
    """
    assert (4, "no-device-plugin", "error") in check(text, node("a", 2, L4))
    assert "Set the pool's `gpu_resource` to `nvidia.com/gpu`." in check.words[4]
    in_a_cloud = node("a", 2, L4 | {"cloud.google.com/gke-nodepool": "gpu"})
    assert (4, "no-device-plugin", "warning") in check(text, in_a_cloud)


def test_the_plan_says_what_changes_in_a_pool_but_not_its_variables_values():
    old = {"kind": "kubernetes", "namespace": "a", "queue": "q", "env": {"SAME": "1", "PROXY": "old"}}
    new = {"kind": "kubernetes", "namespace": "b", "env": {"SAME": "1", "PROXY": "new"}, "run_as_user": 5}
    changes = ["namespace: a -> b", "queue: q -> not set", "env: PROXY", "run_as_user: not set -> 5"]
    assert pool_differences(old, new) == changes
