"""What an exported workload leaves out of its pool, and what the pool's placing may lead to."""

from collections.abc import Collection
from typing import Any

from stoker.core.cluster.labels import platform_of
from stoker.core.pods.card_labels import labels_for
from stoker.core.pods.draft import Draft
from stoker.exporting.remarks import Remarks
from stoker.exporting.subject import Subject
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.workload import WorkloadSpec

IN_A_CLUSTER = frozenset(
    {"namespace", "node_selector", "affinity", "tolerations", "runtime_class", "service_account", "pull_secrets"}
    | {"run_as_user", "gpu_resource", "env", "storage_class", "volume_size"}
    | {"queue"}  # for jobs alone, whose formats see to it
)
_FOR_ITS_IMAGE = ("kind", "registry", "container_engine")
_FOR_THE_SERVER = ("shared_gpus", "stop_after", "runtime_image", "insecure_registries", "storage")
_REASONS = {
    "price": "Only Stoker counts costs.",
    "cards": "The cluster chooses the cards.",
    "simulate_gpus": "The export asks for real cards.",
    **dict.fromkeys(_FOR_THE_SERVER, "Only Stoker's server uses it."),
}


def account_for_pool(
    subject: Subject[Any], spec: WorkloadSpec, held: Collection[str], remarks: Remarks, otherwise: str = ""
) -> None:
    """`otherwise` is the reason for a cluster's keys that are not `held`."""
    pool = subject.pool_of(spec)
    if pool.kind not in ("local", "kubernetes"):
        keys = Remarks()
        keys.account_for(pool, {"kind", "registry", *({"env"} & set(held))})
        dropped = f" Not carried: {', '.join(keys.losses)}." * bool(keys.losses)
        why = f"The export runs wherever it is applied, and not in this pool of kind {pool.kind}.{dropped}"
        remarks.lose(f"pools.{spec.pool}", why)
        return
    context = f"Apply it to the context {getattr(pool, 'context', '')} yourself."
    reasons = dict.fromkeys((*IN_A_CLUSTER, "context"), otherwise) if otherwise else {"context": context}
    remarks.account_for(pool, {*held, *_FOR_ITS_IMAGE}, f"pools.{spec.pool}.", _REASONS | reasons)


def remark_on_placing(subject: Subject[Any], draft: Draft, remarks: Remarks) -> None:
    pool, types = subject.cluster_of(draft.spec), draft.spec.gpu.types
    if not draft.gpus and (pool.node_selector or pool.tolerations):
        remarks.note(
            f"A pod with no GPU has the selector and tolerations of the pool {draft.spec.pool} too, so it may keep "
            "a GPU node from going. Another pool would keep it off them."
        )
    if draft.gpus and types and not subject.nodes and not _tells_its_cloud(pool, types):
        remarks.note(
            "`gpu.type` became an affinity with every cloud's labels for those cards. For just your cluster's, pass "
            "--context or --nodes, or give the pool a GKE or EKS `context`, or a cloud's label in `node_selector`."
        )


def _tells_its_cloud(pool: KubernetesPoolSpec, types: tuple[str, ...]) -> bool:
    plain = labels_for(types, KubernetesPoolSpec(), ())
    return bool(platform_of(pool.node_selector)) or labels_for(types, pool, ()) != plain
