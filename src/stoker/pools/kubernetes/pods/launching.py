"""Creates pods, and waits for them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from stoker.background import wait_at_most
from stoker.core.holdup import Holdup
from stoker.core.pods.belongings import claims_of, secret_names, secrets_of
from stoker.core.pods.draft import Draft
from stoker.core.pods.endings import Ending, ending_of, has_started, imposed_on, is_node_lost
from stoker.core.pods.quotas import why_over_quota
from stoker.core.pods.status import is_over, name_of, node_of
from stoker.core.pods.unstarted import Failure
from stoker.core.pods.writing import as_pod, labels_of, written
from stoker.pools.interface import PodLost, StartFailed
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.pods.surroundings import surroundings_of
from stoker.pools.kubernetes.pods.vigil import Vigil, Wait
from stoker.pools.kubernetes.sites import Site
from stoker.spec.places.kubernetes import KubernetesPoolSpec

OnHoldup = Callable[[Holdup], None]

# The kubelet tells that a container runs up to a second late, so a pod is called from the moment that it has a node.
EARLY_SECONDS = 10  # one that takes longer is pulling an image, and a second more is of no account
EARLY_PAUSE = 0.05

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 15.0
_RECOUNT_SECONDS = 5  # a quota counts a pod for a moment after it has gone


class PullFailed(StartFailed):
    """Its node can't get one of its images, and trying again won't help."""


async def template(site: Site, pool: KubernetesPoolSpec, draft: Draft) -> Object:
    """Its `metadata` and `spec`, once the Secrets and volumes that those name are there. Raises StartFailed."""
    try:
        await _provide(site, pool, draft)
    except ClusterError as error:
        raise StartFailed(str(error)) from None
    return written(draft, pool, surroundings_of(site).labels())


async def tie_secrets(site: Site, draft: Draft, owner: Object) -> None:
    """Has the cluster delete the draft's Secrets with this pod or Job. It never raises."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {k: owner["metadata"][k] for k in ("name", "uid")}
    for secret in secrets_of(draft, {}):
        with suppress(ClusterError):  # `clear_away` removes them too
            await site.api.patch("Secret", name_of(secret), {"metadata": {"ownerReferences": [reference]}})


async def launch(site: Site, pool: KubernetesPoolSpec, draft: Draft, on_holdup: OnHoldup) -> Object:
    """A pod of its own, as `until_started` gives it. It waits out outages and quotas.

    If it raises StartFailed or is cancelled, nothing is left.
    """
    try:
        await tie_secrets(site, draft, await _created(site, pool, draft, _only_news(on_holdup)))
        return await until_started(site, pool, draft.name, on_holdup)
    except BaseException:
        clear_away(site, draft.name, grace=1)
        raise


async def until_placed(site: Site, name: str) -> Object:
    """On a node. It may not have been created yet."""
    return await site.pods.until(name, lambda found: found and node_of(found)) or {}


async def until_started(site: Site, pool: KubernetesPoolSpec, name: str, on_holdup: OnHoldup) -> Object:
    """Returns once each container runs or has ended. Raises StartFailed if that will never be, and removes nothing."""
    wait, tell = Wait(site, name, pool.gpu_resource), _only_news(on_holdup)
    with wait.kept():
        while not (wait.pod and has_started(wait.pod)):
            if end := wait.ending() or (wait.pod and imposed_on(wait.pod)):
                raise _failure(end)
            if isinstance(found := await wait.explained(), Failure):
                raise (PullFailed if found.is_of_an_image else StartFailed)(found.message)
            tell(found)
            await wait.next_change()
    return wait.pod


async def ending(site: Site, name: str) -> Ending:
    """Returns once a container has ended, or the pod or its node has gone."""
    vigil = Vigil(site, name)
    with vigil.kept():
        while not (end := vigil.ending()):
            await vigil.next_change()
    return end


def is_running(site: Site, pod: Object) -> bool:
    """All of it, and with nothing that is about to end it."""
    return has_started(pod) and not imposed_on(pod) and not ending_of(pod, site.nodes.objects.get(node_of(pod)))


def has_lost_its_node(site: Site, pod: Object) -> bool:
    return is_node_lost(pod, site.nodes.objects.get(node_of(pod)))


def clear_away(site: Site, name: str, grace: float | None = None) -> None:
    """The pod of that name, if there is one, and the Secrets of the draft of that name."""
    if pod := site.pods.objects.get(name):
        # No kubelet would confirm the deletion. One that comes back ends what the API no longer has.
        site.remove("Pod", name, 0 if has_lost_its_node(site, pod) else grace)
    for secret in secret_names(name):
        if not pod or secret in str(pod["spec"]):
            site.remove("Secret", secret)


async def see_off(site: Site, name: str) -> None:
    """After `clear_away`. If its node is lost before it has gone, nothing else would complete its deletion."""
    if await site.pods.until(name, lambda found: found is None or has_lost_its_node(site, found)):
        clear_away(site, name)


def over_quota(site: Site, pool: KubernetesPoolSpec, refusal: str, is_room_new: bool = False) -> Holdup:
    """For a refusal that has the API's `exceeded quota` in it."""
    return why_over_quota(refusal, surroundings_of(site).own(), pool.gpu_resource, is_room_new)


async def _provide(site: Site, pool: KubernetesPoolSpec, draft: Draft) -> None:
    for claim in claims_of(draft, pool):
        if not await site.api.get("PersistentVolumeClaim", name_of(claim)):
            try:
                await site.create(claim)
            except ClusterError as error:
                if error.cause != "exists":  # another replica was first
                    raise
    for secret in secrets_of(draft, labels_of(draft)):
        await site.ensure(secret)


async def _created(site: Site, pool: KubernetesPoolSpec, draft: Draft, on_holdup: OnHoldup) -> Object:
    """It is the same pod at each try, so that one whose answer was lost is known again."""
    pod = as_pod(draft.name, written(draft, pool, surroundings_of(site).labels()))
    is_provided, pause, left_at, has_left = False, _FIRST_PAUSE, -float(_RECOUNT_SECONDS), asyncio.Event()

    def on_pod(other: Object) -> None:
        nonlocal pause, left_at
        if name_of(other) not in site.pods.objects or is_over(other):
            pause, left_at = _FIRST_PAUSE, monotonic()
            has_left.set()

    with site.pods.listening(on_pod):
        while True:
            has_left.clear()
            try:
                if not is_provided:
                    await _provide(site, pool, draft)
                is_provided = True
                return await site.create(pod)
            except ClusterError as error:
                if not error.is_passing:
                    raise StartFailed(str(error)) from None
                if error.cause == "quota":
                    on_holdup(over_quota(site, pool, str(error), monotonic() < left_at + _RECOUNT_SECONDS))
                else:
                    on_holdup(Holdup("the cluster's API", str(error)))
            await wait_at_most(pause, has_left)
            pause = min(2 * pause, _LONGEST_PAUSE)


def _failure(end: Ending) -> StartFailed:
    """The last line of an init container is its cause."""
    words = (f"Its pod {end.how}.", *end.last_lines.splitlines()[-1:], end.advice)
    return (PodLost if end.is_imposed else StartFailed)(" ".join(filter(None, words)), end.last_lines)


def _only_news(on_holdup: OnHoldup) -> OnHoldup:
    told: Holdup | None = None

    def tell(holdup: Holdup) -> None:
        nonlocal told
        if holdup != told:
            on_holdup(told := holdup)

    return tell
