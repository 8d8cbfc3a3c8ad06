"""Which cards a Kubernetes pool offers for shares, and how the room places on them."""

import asyncio
import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from stoker.control.room import Room
from stoker.core.endpoints.lifecycle import Stage
from stoker.core.gpus.cards import Card
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.shared_cards import Sighting, footing_of, types_for_pod
from stoker.core.room.placement import allocate
from stoker.core.room.turns import Holder, Rank, Waiter
from stoker.pools.kubernetes.models.lookout import Lookout
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pins
from stoker.spec.pools import read_pool
from stoker.spec.project import parse_endpoint

GIB, MIB = 2**30, 2**20
PRODUCT = "nvidia.com/gpu.product"
OWN = Card("GPU-own", "NVIDIA T4", 16 * GIB)


def pool(**keys):
    return read_pool({"kind": "kubernetes", **keys})


def model(gpu="auto", pool="lab"):
    return parse_endpoint({"model": "model.py:Model", "pool": pool, "gpu": gpu})


def node(labels=None, resource="nvidia.com/gpu"):
    return {"labels": labels or {}, "allocatable": {"cpu": "4"} | ({resource: "1"} if resource else {})}


@pytest.fixture
def see(tmp_path):
    def layout(spec, *nodes):
        objects = {
            f"n{at}": {
                "metadata": {"name": f"n{at}", "labels": each["labels"]},
                "status": {"allocatable": each["allocatable"]},
            }
            for at, each in enumerate(nodes)
        }
        seen = Lookout(tmp_path, lambda: None)._look(
            SimpleNamespace(key="k", nodes=SimpleNamespace(objects=objects)), spec
        )
        return Layout(declared={"lab": spec}, sightings={"lab": seen})

    return layout


def kinds(layout):
    return [(card.name, card.memory_bytes and card.memory_bytes // MIB) for card in layout.cards_of("lab")]


def test_a_cluster_and_the_machine_have_nothing_to_do_with_each_others_cards():
    layout = Layout([OWN], "It is broken.", [("L4", GIB)], {"lab": pool(shared_gpus="2xL4")})
    assert [card.id for card in layout.cards_for(model(), Pins())] == ["POD-lab-0", "POD-lab-1"]
    assert [card.id for card in layout.cards_of("local")] == ["SIM-server-0"]
    assert layout.cards_for(model(1), Pins()) == []
    simulated = Layout(declared={"lab": pool(simulate_gpus="4xL4")})
    assert [(card.id, card.is_simulated) for card in simulated.cards()] == [("SIM-lab-0", True)]


@pytest.mark.parametrize(
    ("keys", "labels", "expected"),
    [
        ({}, {PRODUCT: "Tesla-T4", "nvidia.com/gpu.memory": "15360"}, ("NVIDIA T4", 15360)),
        ({}, {PRODUCT: "Tesla-T4-SHARED", "nvidia.com/gpu.memory": "15360"}, ("NVIDIA T4", 15360)),
        ({}, {PRODUCT: "A100-SXM4-40GB-MIG-1g.5gb"}, ("NVIDIA A100-40GB 1g.5gb", 5120)),
        (
            {"gpu_resource": "nvidia.com/mig-3g.20gb"},
            {"nvidia.com/mig-3g.20gb.product": "A100-SXM4-40GB-MIG-3g.20gb", "nvidia.com/mig-3g.20gb.memory": "19968"},
            ("NVIDIA A100-40GB 3g.20gb", 19968),
        ),
        ({}, {}, ("GPU of a kind not yet known", None)),
    ],
)
def test_a_card_is_what_its_nodes_labels_say(see, keys, labels, expected):
    spec = pool(**keys)
    assert kinds(see(spec, node(labels, spec.gpu_resource), node(resource=None))) == [expected]


def test_cards_take_turns_at_the_nodes_kinds_and_their_pods_are_kept_to_them(see):
    nodes = node({PRODUCT: "NVIDIA-A100-SXM4-80GB"}), node({PRODUCT: "NVIDIA-L4"})
    layout = see(spec := pool(shared_gpus=2), *nodes)
    (large,) = layout.cards_for(model({"memory": "2GiB", "type": "A100"}), Pins())
    assert large.id == "POD-lab-1"
    assert types_for_pod(spec, layout.sightings["lab"], large, ()) == ("A100-80GB",)
    with pytest.raises(SpecError, match=r"has NVIDIA L4 .*`shared_gpus` .* 1xA100"):
        see(pool(), *nodes).cards_for(model({"memory": "2GiB", "type": "A100"}), Pins())
    assert kinds(see(pool(shared_gpus="1xA100"), *nodes))[0][0] == "NVIDIA A100-80GB"


def test_auto_is_the_cpu_only_where_nothing_speaks_of_a_card(see):
    def is_a_share(spec, *nodes):
        return bool(see(spec, *nodes).cards_for(model(), Pins()))

    plain = node(resource=None)
    assert not is_a_share(pool(), plain)
    assert see(pool(), plain).cards_for(model("1GiB"), Pins())  # it waits for one
    assert is_a_share(pool())  # the nodes can't be read
    assert is_a_share(pool(node_selector={"pool": "scaled-to-zero"}), plain)
    assert is_a_share(pool(shared_gpus=1), plain)
    assert is_a_share(pool(), plain, node())
    assert is_a_share(pool(), plain)  # that node has been scaled away


def test_a_pods_reading_overrules_the_labels_but_not_the_size_of_a_slice(see):
    def read(product):
        layout = see(pool(), node({PRODUCT: product}))
        seen = replace(layout.sightings["lab"], in_pods={"POD-lab-0": Card("GPU-x", "NVIDIA A100-SXM4-40GB", 39 * GIB)})
        return kinds(replace(layout, sightings={"lab": seen}))

    assert read("NVIDIA-A100-SXM4-40GB") == [("NVIDIA A100-SXM4-40GB", 39 * 1024)]
    assert read("A100-SXM4-40GB-MIG-1g.5gb") == [("NVIDIA A100-40GB 1g.5gb", 5120)]


def test_a_card_whose_pod_is_up_is_preferred():
    spec = pool(shared_gpus="2xL4")
    layout = Layout(declared={"lab": spec}, sightings={"lab": Sighting(footing_of(spec), in_pods={"POD-lab-1": None})})
    waiter = Waiter(1, "a", layout.need(model("1GiB"), Pins(), None), Rank.ORDINARY, 0, 60)
    assert allocate(layout.cards(), {}, [], [waiter], 0).grants == {1: ("POD-lab-1",)}


class Applicant:
    stage, ready_at, is_blocked, why = Stage.WAITING, math.inf, False, None

    def as_waiter(self, claim):
        return Waiter(claim.id, str(claim.id), claim.need, Rank.ORDINARY, claim.since, 60)

    def as_holder(self, claim):
        return Holder(claim.id, str(claim.id), claim.need, claim.cards, self.stage, Rank.ORDINARY)

    def wait_for(self, why):
        self.why = why.reason


def test_nothing_more_is_packed_on_a_card_until_its_size_and_kind_are_known():
    async def scenario():
        spec = pool(shared_gpus=2)
        room = Room(None, Layout(driver_problem="This machine's is broken.", declared={"lab": spec}))
        room.queue = SimpleNamespace(roll=lambda *_, **__: None)
        asked = ("10GiB", {"memory": "1GiB", "type": "A100"}, "10GiB")
        claims = [room.claim(Applicant(), room.layout.need(model(gpu), Pins(), None)) for gpu in asked]
        room._allocate(True)
        assert [claim.cards for claim in claims] == [("POD-lab-0",), (), ()]
        assert "to tell its card's size" in claims[2].applicant.why

        reading = Card("GPU-x", "NVIDIA L4", 22 * GIB, used_bytes=GIB)
        room.take_sightings({"lab": Sighting(footing_of(spec), in_pods={"POD-lab-0": reading})})
        assert room.foreign["POD-lab-0"] == GIB  # and not the first model's
        room._allocate(True)
        assert claims[1].cards == ("POD-lab-1",)
        assert claims[2].cards == ("POD-lab-0",)

    asyncio.run(scenario())
