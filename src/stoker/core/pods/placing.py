"""The keys of a pod's spec that say where it may go."""

from collections.abc import Sequence
from copy import deepcopy

from stoker.core.cluster import labels
from stoker.core.cluster.labels import Labels
from stoker.core.cluster.resources import GPU
from stoker.core.pods.card_labels import labels_for
from stoker.core.pods.draft import Draft, Object
from stoker.spec.affinity import PREFERRED, REQUIRED
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.placing import Toleration

LOST_NODE_SECONDS = 30  # Kubernetes' own default is 300

_SIGNS_OF_GPUS = (*labels.CARD, "nvidia.com/gpu.present", "kubernetes.azure.com/accelerator")


def placing(draft: Draft, pool: KubernetesPoolSpec, nodes: Sequence[Labels]) -> Object:
    selector = {key: value for key, value in pool.node_selector.items() if not draft.roams or _is_platform(key)}
    affinity = {} if draft.roams else deepcopy(pool.affinity)
    if not draft.gpus:
        _prefer_no_gpus(affinity, nodes)
    elif types := types_wanted(draft, pool):
        _require_any(affinity, labels_for(types, pool, nodes))
    return {
        "nodeSelector": selector,
        "affinity": affinity,
        "tolerations": [_written(each) for each in _tolerations(draft, pool)],
        "runtimeClassName": pool.runtime_class if draft.gpus else None,
    }


def types_wanted(draft: Draft, pool: KubernetesPoolSpec) -> tuple[str, ...]:
    """No node is labelled with a simulated card."""
    return draft.spec.gpu.types if draft.gpus and not pool.simulate_gpus else ()


def _is_platform(key: str) -> bool:
    """What one pod installs, another has to be able to run."""
    return key in (labels.ARCH, labels.OS)


def _require_any(affinity: Object, choices: dict[str, list[str]]) -> None:
    """Terms are alternatives, so each of the pool's is paired with each label."""
    required = affinity.setdefault("nodeAffinity", {}).setdefault(REQUIRED, {})
    cards = [{"key": key, "operator": "In", "values": values} for key, values in choices.items()]
    required["nodeSelectorTerms"] = [
        {**term, "matchExpressions": [*term.get("matchExpressions", ()), card]}
        for term in required.get("nodeSelectorTerms", [{}])
        for card in cards
    ]


def _prefer_no_gpus(affinity: Object, nodes: Sequence[Labels]) -> None:
    """The pool's tolerations open its GPU nodes to such a pod, which would keep one from being scaled away."""
    if signs := [key for key in _SIGNS_OF_GPUS if any(key in node for node in nodes)]:
        absent = {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in signs]}
        affinity.setdefault("nodeAffinity", {}).setdefault(PREFERRED, []).append({"weight": 100, "preference": absent})


def _tolerations(draft: Draft, pool: KubernetesPoolSpec) -> list[Toleration]:
    """Nodes that offer slices of NVIDIA's cards are tainted as those that offer whole ones."""
    resources = [pool.gpu_resource, *[GPU] * pool.gpu_resource.startswith("nvidia.com/")] if draft.gpus else []
    of_gpus = [Toleration(name, "Exists", effect="NoSchedule") for name in resources]
    states = (f"node.kubernetes.io/{state}" for state in ("not-ready", "unreachable"))
    unsaid = (key for key in states if all(each.key != key for each in pool.tolerations))
    of_states = [Toleration(key, "Exists", effect="NoExecute", seconds=LOST_NODE_SECONDS) for key in unsaid]
    return list(dict.fromkeys([*pool.tolerations, *of_gpus, *of_states]))


def _written(toleration: Toleration) -> Object:
    words = {name: getattr(toleration, name) for name in ("key", "operator", "value", "effect")}
    seconds = {} if toleration.seconds is None else {"tolerationSeconds": toleration.seconds}
    return {name: word for name, word in words.items() if word} | seconds
