"""Calls to the API. Each raises ClusterError, and is repeated for a few seconds while that is passing."""

import asyncio
import os
import secrets
import sys
from collections.abc import AsyncIterator, Sequence

from stoker.host.running import Launch
from stoker.pools.kubernetes.api.connection import ANSWER_SECONDS, Connection
from stoker.pools.kubernetes.api.errors import ClusterError
from stoker.pools.kubernetes.api.executing import OUTPUT, executing
from stoker.pools.kubernetes.api.kinds import KINDS, Object
from stoker.pools.kubernetes.api.kubeconfig import Access
from stoker.pools.kubernetes.api.logs import follow
from stoker.pools.kubernetes.api.mirror import Mirror, list_all
from stoker.pools.kubernetes.api.tunnels import Tunnel

MARK = "stoker.dev/creation"  # an annotation, by which a creation whose answer was lost knows its own object
_MOST_OUTPUT = 16 << 20


def mark_of(found: Object) -> str | None:
    mark: str | None = (found["metadata"].get("annotations") or {}).get(MARK)
    return mark


class Api:
    def __init__(self, access: Access, namespace: str) -> None:
        self.namespace = namespace
        self.is_inside = access.context is None  # the server is in this cluster, and reaches its pods directly
        self.connection = Connection(access, namespace)
        self.pods: Mirror | None = None  # spares `logs` from asking after those that are in it
        self.tunnels: set[Tunnel] = set()

    async def get(self, kind: str, name: str) -> Object | None:
        """Kinds are written as in manifests: Pod, Job, PersistentVolumeClaim."""
        try:
            return KINDS[kind].whole(await self.connection.call("GET", KINDS[kind].path(self.namespace, name)))
        except ClusterError as error:
            if error.status == 404 and error.cause != "config":
                return None
            raise

    async def find(self, kind: str, labels: str = "") -> list[Object]:
        return (await list_all(self.connection, KINDS[kind], self.namespace, labels))[0]

    async def pods_on(self, node: str, labels: str = "") -> list[Object]:
        """Those of all namespaces that hold room there."""
        fields = f"spec.nodeName={node},status.phase!=Succeeded,status.phase!=Failed"
        return (await list_all(self.connection, KINDS["Pod"], None, labels, fields))[0]

    async def create(self, made: Object, dry_run: bool = False, mark: str = "") -> Object:
        kind, metadata, mark = KINDS[made["kind"]], made.get("metadata", {}), mark or secrets.token_hex(8)
        metadata = {**metadata, "annotations": {**(metadata.get("annotations") or {}), MARK: mark}}
        body = {"apiVersion": kind.version, **made, "metadata": metadata}
        query = {"timeout": f"{ANSWER_SECONDS - 1:g}s"} | ({"dryRun": "All"} if dry_run else {})
        try:
            return kind.whole(await self.connection.call("POST", kind.path(self.namespace), query, body))
        except ClusterError as error:
            if dry_run or not (error.cause == "exists" or (error.cause == "quota" and error.may_have_acted)):
                raise
            try:
                found = await self.get(kind.name, metadata["name"])
            except ClusterError as second:
                second.may_have_acted = error.may_have_acted
                raise second from None
            if found and mark_of(found) == mark:
                return found
            raise

    async def patch(self, kind: str, name: str, merge: Object) -> Object:
        return KINDS[kind].whole(await self.connection.call("PATCH", KINDS[kind].path(self.namespace, name), (), merge))

    async def delete(self, kind: str, name: str, uid: str, grace: float | None = None) -> None:
        """With what it owns. `Site.remove` is the one that checks whose it is."""
        options: Object = {"preconditions": {"uid": uid}, "propagationPolicy": "Background"}
        if grace is not None:
            options["gracePeriodSeconds"] = -int(-grace // 1)
        await self.connection.call("DELETE", KINDS[kind].path(self.namespace, name), (), options)

    async def may(self, verb: str, resource: str) -> bool:
        """As in may("create", "pods/portforward") or may("create", "jobs.batch")."""
        whole, _, subresource = resource.partition("/")
        plural, _, group = whole.partition(".")
        asked = {"verb": verb, "resource": plural, "group": group, "subresource": subresource}
        if all(kind.is_namespaced for kind in KINDS.values() if kind.plural == plural):
            asked["namespace"] = self.namespace
        kind = KINDS["SelfSubjectAccessReview"]
        review = {"apiVersion": kind.version, "kind": kind.name, "spec": {"resourceAttributes": asked}}
        return bool((await self.connection.call("POST", kind.path(None), (), review))["status"].get("allowed"))

    def logs(self, pod: str, container: str, since: str | None = None) -> AsyncIterator[tuple[str, str]]:
        """Each line after `since` once, across outages, until the container has ended or gone.

        It gives (timestamp, line), with no line break, and waits for a container that has not started.
        """
        return follow(self, pod, container, since)

    async def tunnel(self, pod: Object, port: int, through_api: bool = False) -> Tunnel:
        """It asks nothing of the API until something connects. Close it, even if its pod has gone."""
        if self.pods and (latest := self.pods.objects.get(pod["metadata"]["name"])):
            pod = latest if latest["metadata"]["uid"] == pod["metadata"].get("uid") else pod
        tunnel = Tunnel(self.connection, pod, port, self.is_inside and not through_api, self.tunnels.discard)
        self.tunnels.add(tunnel)
        return tunnel

    def entering(self, pod: str, container: str, arguments: Sequence[str], has_terminal: bool) -> Launch:
        """A process for this machine that does what `kubectl exec -i` does."""
        access = self.connection.access
        place = (access.context or "", access.server, self.namespace, pod, container)
        program = (sys.executable, "-P", "-m", f"{__package__}.enter")
        return Launch((*program, *place, "terminal" if has_terminal else "pipes", *arguments), dict(os.environ))

    async def run(self, pod: str, container: str, arguments: Sequence[str]) -> tuple[int, bytes]:
        """A short command's exit code and standard output, up to 16 MiB. It is never repeated."""
        output = bytearray()

        async def keep(stream: int, data: bytes) -> None:
            if stream == OUTPUT:
                output.extend(data[: _MOST_OUTPUT - len(output)])

        async with executing(self.connection, pod, container, arguments, ("stdout", "stderr")) as execution:
            return await execution.finish(keep), bytes(output)

    async def close(self) -> None:
        tunnels = list(self.tunnels)
        for tunnel in tunnels:
            tunnel.close()
        await asyncio.gather(*(tunnel.closed for tunnel in tunnels))
        await self.connection.close()
