"""What holds for pools of any kind that are not the server's own machine."""

import math
from collections.abc import Mapping, Sequence

from stoker.core import hosted
from stoker.core.machines import refusals
from stoker.core.machines.cards import in_the_catalogue
from stoker.core.pods.objections import Objection, Weight
from stoker.core.pods.outline import Spec
from stoker.core.wording import counted, format_figure, listed
from stoker.spec.endpoint import ONLY_ON_DATABRICKS, EndpointSpec
from stoker.spec.hours import HoursKeys
from stoker.spec.places.machine import MachinePoolSpec, RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.units import format_duration

_PLATFORMS = {"sagemaker": "SageMaker", "vertex": "Vertex AI", "databricks": "Databricks"}


def refusals_of(spec: Spec, pool: PoolSpec) -> list[Objection]:
    """On a machine or a platform."""
    if isinstance(spec, EndpointSpec) and spec.serving_endpoint and pool.kind != "databricks":
        return [Objection(Weight.REFUSAL, ("pool",), ONLY_ON_DATABRICKS)]
    if isinstance(pool, PlatformPoolSpec):
        return hosted.refusals_of(spec, pool)
    return refusals.refusals_of(spec, pool) if isinstance(pool, MachinePoolSpec) else []


def is_proxied(spec: EndpointSpec, pools: Mapping[str, PoolSpec]) -> bool:
    """Whether its replicas speak HTTP, as on a platform even a Python model's do."""
    return spec.is_server or isinstance(pools.get(spec.pool), PlatformPoolSpec)


def what_starts(pool: PoolSpec | None) -> str:
    """Follows "waiting for"."""
    return "its machine" if isinstance(pool, MachinePoolSpec) else _PLATFORMS.get(pool.kind if pool else "", "its pod")


def price_of_pool(name: str, pool: RentedPoolSpec, always_on: Sequence[str] = ()) -> str:
    machine = in_the_catalogue(pool)
    cards = machine.cards if machine else pool.gpu.count or 0
    has = f" ({cards} x {machine.card.name})" if machine else ""
    if pool.price is not None and cards:
        price = f"{format_figure(pool.price * cards)} an hour, by its `price` for {counted(cards, 'card')}"
    elif machine and machine.price is not None:
        when = f"of {machine.priced_on}" if machine.priced_on else "not verified"
        spot = "; spot costs less" * pool.spot
        price = f"${format_figure(machine.price)} an hour (list price in {machine.region}, {when}{spot})"
    else:
        price = "a price that Stoker does not know"
    if always_on:
        stops = f"It is kept running round the clock, for {listed(always_on)}."
    elif pool.stop_after == math.inf:
        stops = "Once started, it runs until it is stopped by hand."
    else:
        stops = f"It stops after {format_duration(pool.stop_after)} with no work."
    return f"Pool {name}: {pool.machine}{has} at {price}. {stops}"


def price_on_platform(name: str, spec: Spec, pool: PlatformPoolSpec) -> str:
    machine, price = hosted.hourly_price(spec, pool)
    cost = (
        f"at least ${format_figure(price)} an hour (list price)"
        if price is not None
        else "a price that Stoker does not know"
    )
    return f"{name}: {machine or 'a machine'} on {what_starts(pool)} for {cost}."


def prices(pools: Mapping[str, PoolSpec], workloads: Mapping[str, Spec], changed_pools: set[str]) -> list[str]:
    """Of all that these workloads and pools may have started."""
    used = changed_pools | {spec.pool for spec in workloads.values()}
    found = [
        price_of_pool(
            name, pool, [each for each, spec in workloads.items() if spec.pool == name and _never_rests(spec)]
        )
        for name, pool in pools.items()
        if name in used and isinstance(pool, RentedPoolSpec)
    ]
    for name, spec in workloads.items():
        if isinstance(pool := pools.get(spec.pool), PlatformPoolSpec):
            found.append(price_on_platform(name, spec, pool))
    return found


def _never_rests(spec: Spec) -> bool:
    if not isinstance(spec, HoursKeys) or spec.schedule or spec.expires:
        return False
    return bool(spec.least_replicas) or spec.sleep_after == math.inf
