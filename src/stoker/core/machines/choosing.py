"""The cheapest machine that can run all of a pool's workloads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stoker.core.compat.weights import HEADROOM
from stoker.core.findings import Rule
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.misfit import Misfit
from stoker.core.machines.cards import in_the_catalogue
from stoker.core.machines.offers import fits, offers
from stoker.core.machines.refusals import host_needs
from stoker.core.models.payload import Payload, payload_of_files
from stoker.core.pods.outline import Spec
from stoker.core.queue.allowances import require_possible
from stoker.core.queue.requests import Request
from stoker.core.room.admission import Demand, admit
from stoker.core.runs.ranks import specs_of
from stoker.core.wording import listed
from stoker.facts.machines import Machine, machine_named, machines
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.errors import SpecError, did_you_mean
from stoker.spec.pins import Pins
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.project import Project

_LOOK = "`stoker offers` lists what there is. For another type, give the pool its `machine`."


@dataclass(frozen=True)
class Tenant:
    name: str
    spec: Spec
    pins: Pins = field(default_factory=Pins)  # they tell the size of its weights


def tenants_in(project: Project, pool: str, pins: Mapping[str, Pins] | None = None) -> list[Tenant]:
    found = [Tenant(name, spec, (pins or {}).get(name, Pins())) for name, spec in project.endpoints.items()]
    found += [Tenant(path[1], task) for path, task in project.tasks()]
    return [each for each in found if each.spec.pool == pool]


def with_machine(name: str, pool: RentedPoolSpec, tenants: Sequence[Tenant], now: float) -> RentedPoolSpec:
    """Raises Misfit, whose `setting` is a key of the pool."""
    if pool.machine:
        _require_known(pool)
        return pool
    if not (candidates := offers(pool.gpu, pool.kind)):
        raise Misfit(Rule.NO_MATCHING_NODE, f"No machine of {pool.kind} has these cards.", _LOOK, ("gpu",))

    def can_hold(machine: Machine, these: Sequence[Tenant]) -> bool:
        return _can_hold(name, pool, machine, these, now)

    if machine := next((each for each in candidates if can_hold(each, tenants)), None):
        return pool.model_copy(update={"machine": machine.name})
    if alone := [each.name for each in tenants if not any(can_hold(machine, [each]) for machine in candidates)]:
        raise Misfit(Rule.NO_MATCHING_NODE, f"No machine of {pool.kind} can run {listed(alone)}.", _LOOK, ())
    cause = f"No one machine of {pool.kind} can run {listed(sorted({each.name for each in tenants}))}."
    raise Misfit(Rule.NO_MATCHING_NODE, cause, "A pool is one machine: divide them among several.", ())


def _require_known(pool: RentedPoolSpec) -> None:
    if (known := in_the_catalogue(pool)) and not fits(known, pool.gpu):
        cause = f"{known.name} has {known.cards} x {known.card.name}, which is not what the pool's `gpu` asks for."
        raise Misfit(Rule.NO_MATCHING_NODE, cause, "Leave out `machine` or `gpu`.", ("gpu",))
    if (named := machine_named(pool.machine or "")) and named.cloud != pool.kind:
        cause = f"{pool.machine} is a machine of {named.cloud}, not of {pool.kind}."
        fix = f"Leave it out, or choose one from `stoker offers --cloud {pool.kind}`."
        raise Misfit(Rule.NO_MATCHING_NODE, cause, fix, ("machine",))
    if known or pool.gpu.count or pool.simulate_gpus:
        return
    hint = did_you_mean(pool.machine or "", [each.name for each in machines() if each.cloud == pool.kind])
    cause = f"Stoker knows no GPU machine {pool.machine} of {pool.kind}.{hint}"
    fix = "If that is its name, say what it has in the pool's `gpu`, as in L4:2."
    raise Misfit(Rule.NO_MATCHING_NODE, cause, fix, ("machine",))


def _payload(spec: EndpointSpec, pins: Pins) -> Payload:
    """A card that only just holds the weights is no choice."""
    payload = payload_of_files(spec, pins)
    if (weights := payload.weights) and not spec.gpu.memory:
        weights = replace(weights, size_bytes=int(weights.size_bytes * HEADROOM))
    return replace(payload, weights=weights, is_binding=True)


def _can_hold(name: str, pool: RentedPoolSpec, machine: Machine, tenants: Sequence[Tenant], now: float) -> bool:
    trial = pool.model_copy(update={"machine": machine.name, "simulate_gpus": ()})
    layout, demands = Layout(declared={name: trial}), []
    for tenant in tenants:
        spec, (cpu, memory) = tenant.spec, host_needs(tenant.spec)
        if cpu > machine.vcpus or memory > machine.memory_bytes:
            return False
        try:
            if not isinstance(spec, EndpointSpec):
                needs = tuple(layout.need(rank.as_command(), Pins(), None) for rank in specs_of(spec))
                require_possible(Request(tenant.name, "", needs, now), layout.cards(), None)
            elif need := layout.need(spec, tenant.pins, None, _payload(spec, tenant.pins)):
                demands.append(Demand(tenant.name, "", spec, need))
        except SpecError:
            return False
    return not admit(demands, [each.name for each in demands], layout.cards(), {}, now)[1]
