"""The labels and taints that make a node one of a pool's."""

import re
from collections.abc import Sequence

from stoker.core.cluster.matching import allowed_values, can_all_hold, holds
from stoker.core.cluster.nodes import Taint
from stoker.core.cluster.pods import Requirement
from stoker.core.cluster.resources import GPU
from stoker.exporting.remarks import Remarks
from stoker.spec.affinity import REQUIRED
from stoker.spec.errors import SpecError, shown
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.placing import Toleration

ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
GPU_TAINT = Taint(GPU, "present")  # every pod that Stoker writes tolerates it if it has a GPU

_VALUE = re.compile(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_SET_BY_THE_SYSTEM = re.compile(
    r"(node(-role|\.cloudprovider)?\.kubernetes\.io|karpenter\.sh|kubernetes\.azure\.com|cloud\.google\.com"
    r"|eks\.amazonaws\.com)/.*|CriticalAddonsOnly"
)


def requirements_of(pool: KubernetesPoolSpec, remarks: Remarks) -> list[Requirement]:
    """Its selector's, and those of the first term of its affinity that goes with them. A node needs only one term."""
    selected = [Requirement(key, "In", (value,)) for key, value in pool.node_selector.items()]
    for term in pool.affinity.get("nodeAffinity", {}).get(REQUIRED, {}).get("nodeSelectorTerms", [{}]):
        expressions = term.get("matchExpressions", ())
        found = [*selected, *(Requirement(e["key"], e["operator"], tuple(e.get("values", ()))) for e in expressions)]
        for value in (value for each in found for value in each.values if not _VALUE.fullmatch(value)):
            raise SpecError(f"affinity: No label can have the value {shown(value)}. Correct it.")
        if all(can_all_hold(about(each.key, found)) for each in found):
            if any(each["operator"] == "In" for each in term.get("matchFields", ())):
                remarks.lose("affinity", "`matchFields` names nodes, and a new node has a new name.")
            return found
    raise SpecError("No node can have the labels that both `node_selector` and `affinity` ask for. Correct one.")


def about(key: str, requirements: Sequence[Requirement]) -> list[Requirement]:
    return [each for each in requirements if each.key == key]


def labels_meeting(requirements: Sequence[Requirement]) -> dict[str, str]:
    """As few as will do."""
    labels = {}
    for key in dict.fromkeys(each.key for each in requirements):
        own = about(key, requirements)
        if not all(holds(each, None) for each in own):
            numbers = (int(value) for each in own for value in each.values if value.isdecimal())
            beside = (str(number + step) for number in numbers for step in (1, -1) if number + step >= 0)
            candidates = allowed_values(own, key) or ("true", "yes", *beside)
            labels[key] = next((value for value in candidates if all(holds(each, value) for each in own)), "")
    return labels


def taints_of(pool: KubernetesPoolSpec) -> list[Taint]:
    """One for each key, which is all that gcloud and the autoscaler's tags can hold. At least one keeps pods out."""
    taints: dict[str, Taint] = {}
    for each in filter(_asks_for_a_taint, pool.tolerations):
        any_value = GPU_TAINT.value if each.key == GPU else "true"
        value = any_value if each.operator == "Exists" else each.value
        taints.setdefault(each.key, Taint(each.key, value, each.effect or "NoSchedule"))
    if all(each.effect == "PreferNoSchedule" for each in taints.values()):
        taints[GPU] = GPU_TAINT
    return list(taints.values())


def is_tolerated(taint: Taint, pool: KubernetesPoolSpec) -> bool:
    """By the pool's own tolerations, which are all that a pod with no GPU has."""
    return taint.effect == "PreferNoSchedule" or any(
        each.key in ("", taint.key)
        and each.effect in ("", taint.effect)
        and (each.operator == "Exists" or each.value == taint.value)
        for each in pool.tolerations
    )


def as_written(taint: Taint) -> dict[str, str]:
    return {"key": taint.key, **({"value": taint.value} if taint.value else {}), "effect": taint.effect}


def _asks_for_a_taint(toleration: Toleration) -> bool:
    """One that runs out would have the pods evicted."""
    return bool(toleration.key) and toleration.seconds is None and not _SET_BY_THE_SYSTEM.fullmatch(toleration.key)
