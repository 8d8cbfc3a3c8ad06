"""From a blueprint to a depot's order."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from stoker.core.cluster.hardware import hardware_for
from stoker.core.compat.model import Target
from stoker.core.gpus.cards import Card
from stoker.core.pods.draft import Draft, Part
from stoker.core.pods.writing import written
from stoker.core.torch_builds import Driver
from stoker.facts.cuda import first_drivers
from stoker.facts.data import numbers
from stoker.host.installing import servers_packages_for
from stoker.manifests.own_pods import pod_of
from stoker.pod.depot.orders import Order, Wishes
from stoker.pools.interface import Blueprint
from stoker.pools.kubernetes.pods.surroundings import surroundings_of
from stoker.pools.kubernetes.sites import Site
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.places.kubernetes import KubernetesPoolSpec

_SAFEST_CUDA = 12  # builds for it run on all later drivers too


def plain_order(blueprint: Blueprint, pool: KubernetesPoolSpec, cards: Sequence[Card]) -> Order:
    """As far as it follows from the blueprint alone."""
    spec, pins = blueprint.spec, blueprint.pins
    return Order(
        Wishes.of(spec, pool.env),
        pins.code,
        pins.files if spec.files else pins.model,
        spec.is_in_containers,
        blueprint.secrets,
        pool.env | blueprint.credentials,
        uses_cards=bool(cards or spec.gpu.count or spec.gpu.memory),
        must_suit="no card" if blueprint.skips_checks else "one card",
    )


async def completed(order: Order, spec: EndpointSpec, site: Site, pool: KubernetesPoolSpec, trees: Path) -> Order:
    """With what the cluster's nodes and the server's own packages have to say."""
    if order.uses_cards and not (pool.simulate_gpus or order.is_in_containers):
        driver, is_known = driver_for(_targets(spec, site, pool))
        order = replace(order, driver=driver, must_suit=order.must_suit if is_known else "no card")
    if order.code:
        order = replace(order, imported=await asyncio.to_thread(servers_packages_for, spec, trees / order.code.key))
    return order


def driver_for(targets: Sequence[Target]) -> tuple[Driver, bool]:
    """One that stands for all of them, and whether that is more than a guess."""
    capabilities = tuple(sorted({each.capability for each in targets if each.capability}))
    guess = first_drivers()[_SAFEST_CUDA]
    # A bare branch stands for its latest release.
    versions = [f"{each.driver}.999" if each.driver and "." not in each.driver else each.driver for each in targets]
    oldest = min((version or guess for version in versions), key=numbers, default=guess)
    return Driver(oldest, capabilities), bool(versions) and all(versions)


def _targets(spec: EndpointSpec, site: Site, pool: KubernetesPoolSpec) -> list[Target]:
    around, draft = surroundings_of(site), Draft("any", "any", "", spec, (Part("any", "any", gpus=1),))
    pod = pod_of(written(draft, pool, around.labels()))
    return [each.target for each in hardware_for(pod, around.empty_cluster())]
