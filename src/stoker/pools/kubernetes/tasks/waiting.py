"""A rank's wait for its pod to run."""

import asyncio
import time
from collections.abc import Callable

from stoker.background import wait_at_most
from stoker.core.holdup import Holdup
from stoker.core.pods.status import name_of, statuses
from stoker.core.pods.writing import as_pod
from stoker.pod.task.gathering import PORT
from stoker.pools.interface import PodLost, StartFailed
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.pods.launching import over_quota, until_started
from stoker.pools.kubernetes.tasks.drafting import GATHERER, QUEUE
from stoker.pools.kubernetes.tasks.endings import KILLED, TAKEN_BACK, has_finished, has_given_up, is_suspended
from stoker.pools.kubernetes.tasks.sighting import Sighting
from stoker.pools.tasks import Ending
from stoker.spec.places.kubernetes import KubernetesPoolSpec

FOR_THE_OTHERS = Holdup("its other ranks")
APART = Holdup(
    "its ranks to reach each other",
    "Each has its node and its files. Check that the cluster's DNS works, that the run's Service is still there, and "
    f"that no NetworkPolicy keeps its pods from each other's port {PORT}.",
    is_blocked=True,
)
APART_SECONDS = 45  # a cluster's DNS remembers for 30 that a name was unknown

_ASK_AFTER_SECONDS, _ASK_AGAIN_SECONDS = 2, 15


async def why_it_wont_start(
    seen: Sighting, pool: KubernetesPoolSpec, on_holdup: Callable[[Holdup], None]
) -> Ending | None:
    """None once it has started."""
    try:
        if pod := await _until_it_has_a_pod(seen, pool, on_holdup):
            await until_started(seen.site, pool, name_of(pod), on_holdup)
            return None
        return Ending(KILLED, "lost", time.time(), "Its Job was deleted from the cluster, or has ended without it.")
    except StartFailed as failure:
        if seen.was_suspended:
            return Ending(KILLED, "displaced", time.time(), TAKEN_BACK)
        if seen.pod and has_given_up(seen.pod):
            return Ending(KILLED, "displaced", time.time(), "gave its cards back, as its ranks did not all come")
        return Ending(1, "lost" if isinstance(failure, PodLost) else "unstarted", time.time(), str(failure))


def is_gathering(pod: Object | None) -> bool:
    first = statuses(pod or {}, "initContainerStatuses")
    return any(each["name"] == GATHERER and "running" in each.get("state", {}) for each in first)


def as_a_rank(holdup: Holdup, pod: Object | None) -> Holdup:
    """To the cluster, its wait for the others is one more init container."""
    return FOR_THE_OTHERS if is_gathering(pod) and not holdup.explanation else holdup


def has_failed_to_pull(pod: Object, image: str) -> bool:
    own = (each for each in (*statuses(pod), *statuses(pod, "initContainerStatuses")) if each.get("image") == image)
    return any(each["state"].get("waiting", {}).get("reason") in ("ErrImagePull", "ImagePullBackOff") for each in own)


async def _until_it_has_a_pod(
    seen: Sighting, pool: KubernetesPoolSpec, on_holdup: Callable[[Holdup], None]
) -> Object | None:
    changed, ask_at = asyncio.Event(), time.monotonic() + _ASK_AFTER_SECONDS
    with seen.site.pods.listening(lambda _: changed.set()), seen.site.jobs.listening(lambda _: changed.set()):
        while not seen.pod and (job := seen.job) and not has_finished(job):
            changed.clear()
            if is_suspended(job):
                on_holdup(_in_a_queue(job))
                await changed.wait()
                ask_at = time.monotonic() + _ASK_AFTER_SECONDS
            elif time.monotonic() < ask_at:
                await wait_at_most(ask_at - time.monotonic(), changed)
            else:
                on_holdup(await _why_no_pod(seen, pool, job))
                ask_at = time.monotonic() + _ASK_AGAIN_SECONDS
    return seen.pod


async def _why_no_pod(seen: Sighting, pool: KubernetesPoolSpec, job: Object) -> Holdup:
    """A Job's controller tries for ever, so the API is asked what it says to such a pod. Raises StartFailed."""
    try:
        await seen.site.api.create(as_pod(name_of(job), job["spec"]["template"]), dry_run=True)
    except ClusterError as error:
        if not (error.is_passing or seen.pod):
            raise StartFailed(str(error)) from None
        if error.cause == "quota":
            return over_quota(seen.site, pool, str(error))
        return Holdup("the cluster's API", str(error))
    return Holdup("its Job to make its pod")


def _in_a_queue(job: Object) -> Holdup:
    metadata = job["metadata"]
    if not (queue := metadata["labels"].get(QUEUE)):
        return Holdup("its Job to be resumed", f"Something in the cluster has suspended Job {name_of(job)}.")
    look = f"kubectl describe workloads.kueue.x-k8s.io -n {metadata['namespace']} -l kueue.x-k8s.io/job-uid="
    return Holdup(
        f"Kueue to admit it from queue {queue}",
        f"`{look}{metadata['uid']}` says why it has not. If that finds nothing, Kueue does not manage this namespace: "
        "install it, or take `queue` out of the pool.",
    )
