"""What a cluster's nodes cost its pools."""

import math

import pytest

from stoker.core.cluster.slices import cards_in, cards_on
from stoker.core.cost.bills import BilledCards
from stoker.core.pods.billing import Held, Scene, cluster_bills, nodes_for
from stoker.core.pods.draft import Draft, Part
from stoker.core.pods.writing import written
from stoker.manifests.own_pods import cluster_from_nodes, pod_of
from stoker.spec.pools import read_pool
from stoker.spec.workload import WorkloadSpec

GPU, TYPE, NOW = "nvidia.com/gpu", "node.kubernetes.io/instance-type", 10_000
ASKING = Draft("", "", "", WorkloadSpec(), (Part("main", "image", gpus=1),))


def node(name, labels, offered, **spec):
    status = {"allocatable": {"cpu": "8", **{key: str(count) for key, count in offered.items()}}}
    return {"kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": spec, "status": status}


def bills_of(nodes, held=(), others=None, born=0, **pools):
    """With no `others`, there are known to be none."""
    pools = {name: read_pool({"kind": "kubernetes", **keys}, name) for name, keys in (pools or {"lab": {}}).items()}
    cluster = cluster_from_nodes(nodes)
    selected = {name: nodes_for(pool, pod_of(written(ASKING, pool, [])), cluster) for name, pool in pools.items()}
    by_name = {each.name: each for each in cluster.nodes}
    others = dict.fromkeys(by_name, ()) if others is None else others
    return cluster_bills(Scene(pools, selected, by_name, dict.fromkeys(by_name, born), held, others), NOW)


def prices(bills):
    return {bill.machine: bill.price for bill in bills.bills}


def test_each_gpu_node_that_a_pool_can_use_has_its_list_price():
    t4 = {"cloud.google.com/gke-accelerator": "nvidia-tesla-t4", "cloud.google.com/gke-accelerator-count": "1"}
    nodes = [
        node("eks", {TYPE: "g6.12xlarge"}, {GPU: 3}),  # one of its cards is broken
        node("gke", {TYPE: "n1-standard-4", **t4}, {GPU: 1}),
        node("aks", {TYPE: "Standard_NC24ads_A100_v4"}, {GPU: 1}, unschedulable=True),
        node("own", {}, {GPU: 2}),
        node("cpu", {TYPE: "m5.large"}, {}),
        node("amd", {}, {"amd.com/gpu": 1}),
        node("reserved", {TYPE: "p5.48xlarge"}, {GPU: 8}, taints=[{"key": "team", "effect": "NoSchedule"}]),
    ]
    bills = bills_of(nodes)["lab"]
    assert prices(bills) == {"aks": 3.67, "eks": 4.6016, "gke": 0.54, "own": None}
    assert (bills.card_price, bills.unseen_cards) == (0.54, 0)
    assert {(bill.ran, bill.is_lasting) for bill in bills.bills} == {(((0, math.inf),), False)}
    assert prices(bills_of(nodes, lab={"price": 2})["lab"]) == {"aks": 2, "eks": 8, "gke": 2, "own": 4}
    assert bills_of([], lab={"node_selector": {TYPE: "g6.12xlarge"}})["lab"].card_price == 4.6016 / 4


@pytest.mark.parametrize(("age", "power"), [(60, "starting"), (3600, "running")])
def test_a_node_bills_before_it_has_a_driver(age, power):
    (bill,) = bills_of([node("new", {TYPE: "g6.xlarge"}, {})], born=NOW - age)["lab"].bills
    assert (bill.price, bill.power) == (0.8048, power)


def test_other_peoples_gpus_are_left_out_and_an_empty_shared_card_is_not():
    nodes = [node("a", {TYPE: "g6.12xlarge"}, {GPU: 4}), node("b", {TYPE: "g6.xlarge"}, {GPU: 1})]
    held = [Held("a", {GPU: 1}, 500, "lab", "POD-lab-0", 24 << 30)]
    (bill,) = bills_of(nodes, held, {"a": [{GPU: 1}], "b": [{GPU: 1}]})["lab"].bills
    assert bill.cards == (BilledCards("POD-lab-0", 1, 24 << 30), BilledCards(count=2))
    assert bill.price == pytest.approx(4.6016 * 3 / 4)


def test_without_sight_of_pods_or_nodes_only_what_is_held_counts_and_no_bill_is_said_to_stop():
    nodes, held = [node("a", {TYPE: "g6.12xlarge"}, {GPU: 4})], [Held("a", {GPU: 1}, 500, "lab")]
    bills = bills_of(nodes, held, {})["lab"]
    assert (prices(bills), bills.bills[0].ran, bills.unseen_cards) == ({"a": 4.6016 / 4}, ((500, math.inf),), 3)
    blind = bills_of([], held)["lab"]
    assert (prices(blind), blind.bills[0].cards, blind.unseen_cards) == ({"a": None}, (BilledCards(),), math.inf)


def test_a_node_in_two_pools_is_billed_once():
    nodes = [node("a", {"team": "x"}, {GPU: 1}), node("b", {}, {GPU: 1})]
    found = bills_of(nodes, all={"price": 1}, team={"price": 3, "node_selector": {"team": "x"}}, unpriced={})
    assert {name: prices(each) for name, each in found.items()} == {"all": {"b": 1}, "team": {"a": 3}, "unpriced": {}}


@pytest.mark.parametrize(
    ("labels", "offered", "part", "cards"),
    [
        ({f"{GPU}.replicas": "4"}, {GPU: 8}, 1 / 4, 2),
        ({f"{GPU}.replicas": "4"}, {f"{GPU}.shared": 4}, 1 / 4, 1),
        ({f"{GPU}.sharing-strategy": "time-slicing", f"{GPU}.count": "2"}, {GPU: 10}, 1 / 5, 2),
        (
            {
                "cloud.google.com/gke-gpu-sharing-strategy": "mps",
                "cloud.google.com/gke-max-shared-clients-per-gpu": "3",
            },
            *({GPU: 3}, 1 / 3, 1),
        ),
        ({}, {"nvidia.com/mig-3g.20gb": 2}, 3 / 7, 1),
        ({f"{GPU}.product": "A100-SXM4-40GB-MIG-1g.5gb", f"{GPU}.count": "14"}, {GPU: 14}, 1 / 7, 2),
        ({f"{GPU}.product": "NVIDIA-A30-MIG-2g.12gb"}, {GPU: 2}, 1 / 2, 1),
        ({"cloud.google.com/gke-gpu-partition-size": "3g.20gb", TYPE: "a2-highgpu-8g"}, {GPU: 16}, 3 / 7, 8),
        ({}, {"habana.ai/gaudi": 8}, 1, 8),
    ],
)
def test_a_slice_is_its_part_of_a_card(labels, offered, part, cards):
    (there,) = cluster_from_nodes([node("a", labels, offered)]).nodes
    assert cards_in(dict.fromkeys(offered, 1), there, offered) == pytest.approx(part)
    assert cards_on(there, offered) == cards
