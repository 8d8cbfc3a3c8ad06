"""Has the cluster run a site's depot."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from stoker.core.holdup import Holdup
from stoker.core.pods.belongings import quantity, secret_names
from stoker.core.pods.status import condition, is_over, name_of, quoted, statuses
from stoker.core.pods.unstarted import has_failed_to_pull
from stoker.pools.interface import PodLost, StartFailed
from stoker.pools.kubernetes.api import ClusterError, Object
from stoker.pools.kubernetes.depot import objects
from stoker.pools.kubernetes.depot.objects import MARK
from stoker.pools.kubernetes.pods.launching import OnHoldup, until_started
from stoker.pools.kubernetes.pods.surroundings import surroundings_of
from stoker.pools.kubernetes.sites import Site
from stoker.spec.places.kubernetes import KubernetesPoolSpec

BUILD_COMMAND = "`stoker build --runtime --tag REGISTRY/stoker:1 --push`"
_IMAGE_VARIABLE = "STOKER_RUNTIME_IMAGE"
_SECONDS_FOR_A_POD = 3  # after which its Deployment is asked why there is none
_CLAIM = "PersistentVolumeClaim"


def runtime_image(pool: KubernetesPoolSpec) -> str:
    """Raises StartFailed."""
    if image := named_image(pool):
        return image
    raise StartFailed(
        f"Its pool has no `runtime_image`, which pods need to get their files. Make one with {BUILD_COMMAND}, "
        "and name it in that key."
    )


def named_image(pool: KubernetesPoolSpec) -> str:
    return pool.runtime_image or os.environ.get(_IMAGE_VARIABLE, "").strip()


class Housing:
    """Its calls raise ClusterError and StartFailed."""

    def __init__(self, site: Site, token: str, pools: Callable[[], Sequence[KubernetesPoolSpec]]) -> None:
        """`pools` gives those that use the site. A new depot follows the first."""
        self._site, self._token, self._pools = site, token, pools
        self._name = objects.depot_name(site.owner)
        self.mark: str | None = None  # of the one that is there
        self.is_to_be_replaced = False
        self.is_newly_wanted = False

    @property
    def is_outdated(self) -> bool:
        marks = (objects.mark_of(pool, named_image(pool), self._token) for pool in self._pools())
        return self.mark is not None and self.mark not in marks

    async def provide(self) -> None:
        site, pool, name = self._site, self._pools()[0], self._name
        found, _ = await asyncio.gather(site.api.get("Deployment", name), self.mend())
        if found and self.is_to_be_replaced:
            await site.removed("Deployment", name)
        elif found and (mark := found["metadata"].get("annotations", {}).get(MARK)) and found["spec"]["replicas"]:
            self.mark = mark
            if not self.is_outdated:
                await site.ensure(self._objects(pool)[0])
            return
        secret, deployment = self._objects(pool)
        await asyncio.gather(site.ensure(secret), self._provide_volume(pool))
        self.mark = (await site.ensure(deployment))["metadata"]["annotations"][MARK]
        self.is_to_be_replaced = False

    async def mend(self) -> None:
        """Only pods would notice if the Service were deleted."""
        await self._site.ensure(objects.service(self._site.owner))

    async def running_pod(self, on_holdup: OnHoldup) -> Object | None:
        """None if there is none for now."""
        if not (pod := await self._pod()):
            deployment = await self._site.api.get("Deployment", self._name)
            if deployment and (said := condition(deployment, "ReplicaFailure").get("message")):
                fix = "Have the quota raised." if "exceeded quota" in said else "Change the pool or the namespace."
                on_holdup(Holdup("its pod to be allowed", f"{quoted(said)} {fix}", is_blocked=True))
            return None
        name = name_of(pod)
        is_newly_wanted, self.is_newly_wanted = self.is_newly_wanted, False
        if is_newly_wanted and has_failed_to_pull(pod):
            # The image may have been pushed since, and a kubelet waits up to five minutes between its tries.
            await self._site.removed("Pod", name)
            await self._site.pods.until(name, lambda _: not self.is_live(pod))
            return None
        starting = asyncio.create_task(until_started(self._site, self._pools()[0], name, on_holdup))
        failing = asyncio.create_task(self._site.pods.until(name, lambda each: each and _why_failing(each)))
        try:
            await asyncio.wait([starting, failing], return_when="FIRST_COMPLETED")
            if why := _why_failing(self._site.pods.objects.get(name, pod)):
                raise StartFailed(why)
            return starting.result() if starting.done() else None
        except PodLost:
            return None
        finally:
            for task in (starting, failing):
                task.cancel()
            await asyncio.gather(starting, failing, return_exceptions=True)

    def is_live(self, pod: Object) -> bool:
        metadata = self._site.pods.objects.get(name_of(pod), {}).get("metadata", {})
        is_ours = self.mark is not None and metadata.get("annotations", {}).get(MARK) == self.mark
        return is_ours and not is_over(pod) and not metadata.get("deletionTimestamp")

    def has_failed(self, pod: Object) -> bool:
        return bool(_why_failing(self._site.pods.objects.get(name_of(pod), pod)))

    async def _pod(self) -> Object | None:
        changed = asyncio.Event()
        with self._site.pods.listening(lambda _: changed.set()), suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_A_POD):
                while not (pod := next(filter(self.is_live, self._site.pods.objects.values()), None)):
                    await changed.wait()
                    changed.clear()
                return pod
        return None

    def _objects(self, pool: KubernetesPoolSpec) -> tuple[Object, Object]:
        nodes = surroundings_of(self._site).labels()
        return objects.secret_and_deployment(self._site.owner, pool, runtime_image(pool), self._token, nodes)

    async def _provide_volume(self, pool: KubernetesPoolSpec) -> None:
        if not pool.storage:
            if self.is_to_be_replaced:
                self._site.remove(_CLAIM, self._name)
            return
        wanted = objects.claim(self._site.owner, pool.storage, pool.storage_class)
        found = await self._site.api.get(_CLAIM, self._name)
        if found and self.is_to_be_replaced and found.get("status", {}).get("phase") == "Pending":
            await self._site.removed(_CLAIM, self._name)  # it holds nothing, and its class may have been the trouble
            await self._site.ensure(wanted)
        elif not found or found["metadata"].get("deletionTimestamp"):
            await self._site.ensure(wanted)
        elif found["spec"]["resources"]["requests"]["storage"] != quantity(pool.storage):
            with suppress(ClusterError):  # none shrinks, and not every class grows. The depot sees what it has
                await self._site.ensure(wanted | {"spec": {"resources": wanted["spec"]["resources"]}})


def remove_depot(site: Site) -> None:
    name = objects.depot_name(site.owner)
    for kind in ("Deployment", "Service", _CLAIM):
        site.remove(kind, name)
    site.remove("Secret", secret_names(name)[0])


def _why_failing(pod: Object) -> str | None:
    """One that has ended once is started again at once, which may well do."""
    for status in statuses(pod):
        end = status["state"].get("terminated") or status.get("lastState", {}).get("terminated")
        waiting = status["state"].get("waiting", {}).get("message", "")
        no_runtime = f"{status['image']} is not a runtime image of this Stoker. Make one with {BUILD_COMMAND}."
        if "runAsNonRoot and image" in waiting:
            return no_runtime
        if end and end["exitCode"] and status["restartCount"] and "running" not in status["state"]:
            said = (end.get("message") or "").strip().splitlines()[-1:] or [""]
            if end.get("reason") == "OOMKilled":
                return "Its pod runs out of memory. Raise the limit that the namespace's LimitRange gives it."
            if end.get("reason") == "StartError" or "No module named" in said[0]:
                return no_runtime
            return f"Its pod keeps ending with code {end['exitCode']}. {quoted(said[0], 'Its log')}".strip()
    return None
