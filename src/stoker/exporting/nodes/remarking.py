"""What a node pool leaves to others."""

from collections.abc import Collection, Sequence

from stoker.core.cluster.nodes import Taint
from stoker.core.cluster.resources import GPU
from stoker.core.wording import listed
from stoker.exporting.nodes.demand import Demand
from stoker.exporting.nodes.marks import is_tolerated
from stoker.exporting.remarks import Remarks
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.pool import PoolSpec

_HELD = ("kind", "context", "node_selector", "affinity", "tolerations")
_REASONS = {
    "price": "Only Stoker counts costs.",
    "cards": "A node offers all of its cards.",
    "simulate_gpus": "The nodes have real cards.",
    "gpu_resource": f"The nodes offer {GPU}. Set up MIG or time-slicing in the device plugin yourself.",
}


def as_cluster(pool: PoolSpec) -> KubernetesPoolSpec:
    """A pool of another kind selects and tolerates nothing."""
    return pool if isinstance(pool, KubernetesPoolSpec) else KubernetesPoolSpec()


def account_for_pool(pool: PoolSpec, remarks: Remarks, held: Collection[str] = ()) -> None:
    others = Remarks()
    others.account_for(pool, {*_HELD, *_REASONS, *held})
    remarks.account_for(pool, {*_HELD, *others.losses, *held}, reasons=_REASONS)
    why = "For the pool's workloads, and no setting of a node."
    if pool.kind not in ("local", "kubernetes"):
        why = f"For a pool of kind {pool.kind}, and not carried to a node pool."
    if others.losses:
        remarks.lose(", ".join(others.losses), why)


def remark_on_pods_without_gpus(
    demands: Sequence[Demand], pool: KubernetesPoolSpec, taints: Sequence[Taint], remarks: Remarks
) -> None:
    """`demands` are theirs, where the pool's labels hold them to its nodes."""
    if names := listed(list(dict.fromkeys(each.path for each in demands))):
        barred = next((each for each in taints if not is_tolerated(each, pool)), None)
        then = f"the taint {barred} keeps them out" if barred else "they would start a GPU node and keep it"
        remarks.need(f"Give another pool to what has no GPU ({names}). Its pods select these nodes, and {then}.")


def remark_on_device_plugin(taints: Sequence[Taint], remarks: Remarks) -> None:
    """Its own manifest tolerates only the usual taint."""
    others = listed([str(each) for each in taints if each.key != GPU or each.effect == "NoExecute"], 64)
    tolerating = f", and have it tolerate {others}" if others else ""
    remarks.need(f"Run NVIDIA's device plugin, unless the nodes' image has it{tolerating}.")
