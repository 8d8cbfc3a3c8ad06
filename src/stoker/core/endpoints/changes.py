"""What a change of its pool or its revision means for an endpoint that is running."""

from collections.abc import Mapping

from stoker.core.elsewhere import is_proxied
from stoker.core.endpoints.addresses import host_port
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.shared_cards import NOT_IN_A_POD
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pins
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.pool import PoolSpec

_NOT_IN_A_REPLICA = ("price", "stop_after", "gpu", "cards")


def is_displaced(spec: EndpointSpec, pins: Pins, before: Layout, after: Layout) -> bool:
    """Whether it could be running somewhere that the pools, as they are about to be, don't allow."""
    if before.declared == after.declared:
        return False
    was, will_be = (_placing(each.pools.get(spec.pool), spec) for each in (before, after))
    if was != will_be:
        return True
    try:
        old = before.cards_for(spec, pins)
    except SpecError:
        return False
    try:
        new = after.cards_for(spec, pins)
    except SpecError:
        return True
    return bool(old) != bool(new) or any(card not in new for card in old)


def against_a_canary(serving: EndpointSpec, canary: EndpointSpec, pools: Mapping[str, PoolSpec]) -> str | None:
    if is_proxied(serving, pools) != is_proxied(canary, pools):
        return "One revision is a Python model and the other a server"
    port = host_port(canary, pools)
    return f"Both revisions need port {port}" if port and port == host_port(serving, pools) else None


def _placing(pool: PoolSpec | None, spec: EndpointSpec) -> object:
    """All of a pool's settings that go into one of the endpoint's replicas, other than its cards."""
    if isinstance(pool, KubernetesPoolSpec):
        return {key: value for key, value in vars(pool).items() if key not in NOT_IN_A_POD}
    if pool and pool.kind != "local":
        return {key: value for key, value in vars(pool).items() if key not in _NOT_IN_A_REPLICA}
    return pool.container_engine if pool and spec.is_in_containers else None
