"""The node pool that a cloud is to make, and all that was assumed for it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stoker.core.cluster import labels
from stoker.core.cluster.matching import allowed_values, holds
from stoker.core.cluster.nodes import Taint
from stoker.core.cluster.pods import Requirement
from stoker.core.wording import counted, listed
from stoker.exporting.nodes import machines
from stoker.exporting.nodes.demand import Demand, demands_on
from stoker.exporting.nodes.marks import labels_meeting, requirements_of, taints_of
from stoker.exporting.nodes.remarking import account_for_pool, as_cluster, remark_on_pods_without_gpus
from stoker.exporting.nodes.rented import rental_of
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.facts.machines import Cloud, Machine, machine_named
from stoker.spec.errors import SpecError, did_you_mean
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.pool import PoolSpec

_MOST_NODES = 1000
_OF_KUBERNETES = r"([a-z0-9.-]+\.)?(kubernetes|k8s)\.io/.*"


@dataclass(frozen=True)
class Platform:
    name: str
    cloud: Cloud
    reserved: str  # a pattern for the labels that only it may set, beside Kubernetes' own
    settings: str  # a pattern for those of them that the format has a way to ask for
    mixes_machines: bool = False
    taints: tuple[Taint, ...] = ()  # that it adds by itself
    spot: tuple[str, str] | None = None  # the label that asks for spare capacity


@dataclass(frozen=True)
class Plan:
    pool: KubernetesPoolSpec
    requirements: list[Requirement]
    labels: dict[str, str]  # those that it has to be given
    taints: list[Taint]
    types: list[str]  # of its machines
    machines: list[Machine]  # the same, or none if the catalogue lacks them
    demands: list[Demand]  # of the pods that have GPUs
    most_nodes: int
    most_gpus: int  # on all of them. 0 if the machines are not known

    def wanted(self, *keys: str) -> tuple[str, ...]:
        """The values that the pool allows for a label that goes by any of `keys`. None, if it lists none."""
        return allowed_values(self.requirements, *keys) or ()

    @property
    def most_cards(self) -> int:
        """On one node. For a machine that is not known, the most that a pod asks for."""
        return max([each.cards for each in self.machines] or [each.cards for each in self.demands] or [1])


def plan_nodes(subject: Subject[PoolSpec], platform: Platform, remarks: Remarks) -> Plan:
    pool, demands = as_cluster(subject.spec), demands_on(subject.name, subject.project)
    requirements, taints = requirements_of(pool, remarks), taints_of(pool)
    # With no label to hold them here, the pods that have no GPU go to other nodes.
    is_selective = bool(labels_meeting(requirements))
    without_gpus = [each for each in demands if not each.cards and is_selective]
    demands = [each for each in demands if each.cards]
    rental = rental_of(subject.spec, platform.cloud, platform.spot, subject.machine)
    requirements += rental.requirements
    demands += rental.demands
    types, known = _choose(rental.machine, platform, requirements, [*demands, *without_gpus], remarks)
    _report_misfits(known, demands, platform, remarks)
    own = _own_labels(requirements, platform, known, remarks)
    limits = _limits(subject.most_nodes, known, demands, remarks)
    account_for_pool(subject.spec, remarks, rental.held)
    remark_on_pods_without_gpus(without_gpus, pool, [*taints, *platform.taints], remarks)
    return Plan(pool, requirements, own, taints, types, known, demands, *limits)


def name_on(platform: Platform, wanted: Sequence[str], own: str, shape: str, fitted: str) -> str:
    """The name that the selector asks for, else the pool's own, else that as it is `fitted` to the platform's rule."""
    if wanted and not re.fullmatch(shape, wanted[0]):
        raise SpecError(
            f"The pool selects the node pool {wanted[0]!r}, which is no name on {platform.name}. Change it."
        )
    return next(name for name in (*wanted, own, fitted) if re.fullmatch(shape, name))


def _choose(
    given: str | None, platform: Platform, requirements: list[Requirement], demands: list[Demand], remarks: Remarks
) -> tuple[list[str], list[Machine]]:
    selected = allowed_values(requirements, *labels.INSTANCE_TYPE) or ()
    everything = machines.cheapest_first(platform.cloud)
    candidates = [each for each in everything if machines.is_allowed(each, requirements)]
    if given is not None or (selected and not candidates):
        name = selected[0] if given is None else given.strip()
        machines.require_cloud(name, platform.cloud)
        if machine := machine_named(name):
            if machine not in candidates:
                raise SpecError(f"The pool's selector or affinity rules out {_described(machine)}. Change one of them.")
            return [machine.api_name], [machine]
        if not all(holds(each, name) for each in requirements if each.key in labels.INSTANCE_TYPE):
            raise SpecError(f"The pool's selector or affinity rules out {name}. Change one of them.")
        hint = "" if name.startswith("n1-") else did_you_mean(name, [each.name for each in everything])
        remarks.need(f"Check that {name} has the cards that the workloads ask for. Stoker doesn't know it.{hint}")
        return [name], []
    if not candidates:
        cloud = machines.CLOUD_NAMES[platform.cloud]
        raise SpecError(f"Stoker knows no machine of {cloud} that the pool's labels allow. Name one with --machine.")
    is_mixed = platform.mixes_machines
    chosen = machines.one_for_each(candidates, demands) if is_mixed else [machines.one_for_all(candidates, demands)]
    if len(selected) != 1:
        is_told = len(candidates) < len(everything) or any(each.types for each in demands)
        why = "the cheapest for the pool's workloads" if is_told else "the cheapest, since nothing names a card"
        remarks.note(f"Assumed {listed(list(map(_described, chosen)), 8)}: {why}. --machine chooses another.")
    return list(dict.fromkeys(each.api_name for each in chosen)), chosen


def _report_misfits(chosen: list[Machine], demands: list[Demand], platform: Platform, remarks: Remarks) -> None:
    for demand in (each for each in demands if chosen and not any(map(each.pods_on, chosen))):
        if other := next(filter(demand.pods_on, machines.cheapest_first(platform.cloud)), None):
            fix = f"Give it a pool of its own, with {other.name}."
        else:
            fix = f"Stoker knows no machine of {machines.CLOUD_NAMES[platform.cloud]} for it. Change its `gpu`, `cpu`"
            fix += " or `memory`, or name one with --machine."
        kinds = " or ".join(demand.types) or "card" + "s" * (demand.cards > 1)
        where = listed([each.name for each in chosen])
        remarks.lose(demand.path, f"Its pod, with {demand.cards} {kinds}, does not fit {where}. {fix}")


def _own_labels(
    requirements: list[Requirement], platform: Platform, chosen: list[Machine], remarks: Remarks
) -> dict[str, str]:
    given = {*labels.INSTANCE_TYPE, labels.ARCH, labels.OS, *(machines.labels_on(chosen[0]) if chosen else ())}
    given = {key for key in given if not key.startswith(labels.AWS_PREFIXES)}  # only Karpenter gives these
    own = {}
    for key, value in labels_meeting(requirements).items():
        if key == labels.HOSTNAME:
            raise SpecError(
                f"The pool selects a node by {key}, and a new node has a new name. Use a label of your own."
            )
        if _may_be_set(key, platform):
            own[key] = _naming_the_card(key, requirements, chosen) or value
        elif key not in given and not re.fullmatch(platform.settings, key):
            why = f"{platform.name} does not let a node pool set this label, and pods wait for a node that has it."
            remarks.lose(f"node_selector.{key}", why)
    return own


def _may_be_set(key: str, platform: Platform) -> bool:
    is_exempt = platform.cloud == "aws" and key.startswith("node.kubernetes.io/") and key not in labels.INSTANCE_TYPE
    return is_exempt or not re.fullmatch(f"{_OF_KUBERNETES}|{platform.reserved}", key)


def _naming_the_card(key: str, requirements: list[Requirement], chosen: list[Machine]) -> str | None:
    """Of several values that the pool allows, the one that is true of its machine."""
    values = allowed_values(requirements, key) or () if chosen else ()
    return next((each for each in values if machines.is_allowed(chosen[0], [Requirement(key, "In", (each,))])), None)


def _limits(given: int | None, chosen: list[Machine], demands: list[Demand], remarks: Remarks) -> tuple[int, int]:
    """The most nodes, and the most cards on them."""
    largest = max((each.cards for each in chosen), default=0)
    if given:
        return given, given * largest
    needed: Counter[int] = Counter()  # nodes, in thousandths, by their number of cards
    for demand in demands:
        machine = next(filter(demand.pods_on, chosen), None)
        cards, fitting = (machine.cards, demand.pods_on(machine)) if machine else (largest, 1)
        needed[cards] += 1000 * demand.pods // fitting
    nodes = {cards: math.ceil(parts / 1000) for cards, parts in needed.items()} or {largest: 1}
    most = min(sum(nodes.values()) + 1, _MOST_NODES)
    why = "all of the pool's pods at once, and one more for an update" if demands else "nothing in the pool has a GPU"
    remarks.note(f"Assumed at most {counted(most, 'node')}: {why}. --max-nodes sets it.")
    return most, min(sum(cards * count for cards, count in nodes.items()) + largest, most * largest)


def _described(machine: Machine) -> str:
    return f"{machine.api_name} ({machine.cards} {machine.card.name})"
