"""One namespace, and the objects that this home owns in it."""

import asyncio
import re
import secrets
import time
from contextlib import ExitStack, suppress

from stoker.pools.kubernetes.api.anchor import Anchor
from stoker.pools.kubernetes.api.client import Api
from stoker.pools.kubernetes.api.connection import ANSWER_SECONDS
from stoker.pools.kubernetes.api.errors import ClusterError
from stoker.pools.kubernetes.api.kinds import Object
from stoker.pools.kubernetes.api.kubeconfig import Access
from stoker.pools.kubernetes.api.ledger import Ledger, Record, Removal
from stoker.pools.kubernetes.api.mirror import Mirror
from stoker.pools.kubernetes.api.removals import Removals

OWNER = "stoker.dev/home"

_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_KINDS_MADE = ("Pod", "Job", "PersistentVolumeClaim", "Deployment", "Service", "Secret", "ConfigMap")
_SETTLE_SECONDS = 3.0


class Site:
    """One namespace of one cluster, which several pools may share. Its calls raise ClusterError."""

    def __init__(self, access: Access, record: Record, owner: str, ledger: Ledger) -> None:
        self.api = api = Api(access, record.namespace)
        self.key = record.key  # the same after a restart, and fit for a file's name
        self.owner = owner  # the value of OWNER on all that this home makes. Eight characters, fit for an object's name
        self.pods = api.pods = Mirror(api.connection, "Pod", f"{OWNER}={owner}")  # only this home's. It is ready
        self.jobs = Mirror(api.connection, "Job", f"{OWNER}={owner}")  # only this home's. Call `ready` first
        self.events = Mirror(api.connection, "Event")  # of the namespace. Call `ready` first
        self.nodes = Mirror(api.connection, "Node")  # ready, or else empty and with a problem, if they may not be read
        self.record, self._ledger = record, ledger
        self._is_recorded = ledger.file_of(record).exists()
        self._is_closed = False
        self._mirrors = {"Pod": self.pods, "Job": self.jobs, "Event": self.events, "Node": self.nodes}
        self._removals = Removals(api, self._is_ours, self._note_removals)
        self._anchor = Anchor(api)
        self._doubts: dict[str, Object] = {}  # by mark: the creations whose answers were lost
        self._listening = ExitStack()

    def new_name(self, stem: str) -> str:
        """A DNS label of at most 52 characters that starts with the stem, and has not been used."""
        stem = re.sub(r"[^a-z0-9-]+", "-", stem.lower())[:44].strip("-") or "stoker"
        return f"{stem}-{''.join(secrets.choice(_LETTERS) for _ in range(7))}"

    async def create(self, made: Object) -> Object:
        """With this home's label, also on its pods. If the answer is lost or this is cancelled, nothing is left."""
        made = await self._anchor.tied(self._labelled(made))
        kind, name = made["kind"], made["metadata"]["name"]
        if not self._is_recorded:
            await asyncio.shield(self._ledger.save(self.record))
            self._is_recorded = True
        await self._removals.wait(kind, name, through_outages=False)  # or that would take the new one
        earlier = self._take_up(made)
        mark = earlier or secrets.token_hex(8)
        try:
            return self._noted(await self.api.create(made, mark=mark))
        except (ClusterError, asyncio.CancelledError) as error:
            if (earlier or not isinstance(error, ClusterError) or error.may_have_acted) and not self._is_closed:
                self._doubts[mark] = made
                self._removals.add(Removal(kind, name, None, mark, time.time() + ANSWER_SECONDS))
            raise

    async def ensure(self, made: Object) -> Object:
        """Creates it, or brings up to date the one of that name if that is this home's.

        That is a merge, which drops no key but those of a Secret's or a ConfigMap's data.
        """
        made = self._labelled(made)
        kind, name = made["kind"], made["metadata"]["name"]
        await self._removals.wait(kind, name, through_outages=False)
        for mark, doubted in list(self._doubts.items()):
            if (doubted["kind"], doubted["metadata"]["name"]) == (kind, name):
                self._removals.call_off(kind, name, mark)  # it is wanted after all
        if not (found := await self.api.get(kind, name)):
            try:
                return await self.create(made)
            except ClusterError as error:
                if error.cause != "exists" or not (found := await self.api.get(kind, name)):
                    raise
        place = f"{kind} {name} in namespace {self.api.namespace}"
        if not self._is_ours(found):
            fix = "Delete it, or give the pool another namespace."
            raise ClusterError(
                f"{place} was not made by this server, which leaves it alone. {fix}", 409, False, "exists"
            )
        if found["metadata"].get("deletionTimestamp"):
            raise ClusterError(f"{place} is still being deleted. Try again once it has gone.", 409, True, "conflict")
        if _holds(found, merge := _merge_for(found, made)):
            return found
        return self._noted(await self.api.patch(kind, name, merge))

    async def find(self, kind: str, labels: str = "") -> list[Object]:
        """Only this home's."""
        return await self.api.find(kind, ",".join(filter(None, (f"{OWNER}={self.owner}", labels))))

    async def names(self, kind: str, labels: str = "") -> list[str]:
        """Of this home's. None if it may not list them, since plain containers need no more than pods."""
        try:
            return [each["metadata"]["name"] for each in await self.find(kind, labels)]
        except ClusterError as error:
            if error.cause != "permission":
                raise
            return []

    def remove(self, kind: str, name: str, grace: float | None = None) -> None:
        """Only if it is this home's, with what it owns. It is tried until it works, and by the next server too."""
        if not self._is_closed:
            self._removals.add(Removal(kind, name, grace))

    async def removed(self, kind: str, name: str) -> None:
        """Returns once the API has accepted that. It waits out outages, and calls `remove` if that is not under way."""
        if not self._removals.has(kind, name):
            self.remove(kind, name)
        await self._removals.wait(kind, name, through_outages=True)

    async def start(self) -> None:
        results = await asyncio.gather(self.pods.ready(), self._try_nodes(), self._check(), return_exceptions=True)
        for failure in filter(None, results):
            raise failure
        self._listening.enter_context(self.pods.listening(self._on_pod))
        self._listening.enter_context(self.nodes.listening(self._on_node))
        for removal in list(self.record.removals):
            self._removals.add(removal)

    async def is_empty(self) -> bool:
        await self._removals.settle(_SETTLE_SECONDS)
        for kind in _KINDS_MADE:
            try:
                if any(not each["metadata"].get("deletionTimestamp") for each in await self.find(kind)):
                    return False
            except ClusterError as error:
                if error.cause != "permission":
                    return False
        return not self._removals

    async def close(self) -> None:
        await self._removals.settle(_SETTLE_SECONDS)
        self._is_closed = True
        self._listening.close()
        await asyncio.gather(self._removals.close(), *(mirror.close() for mirror in self._mirrors.values()))
        await self.api.close()
        await self._ledger.flush()

    async def _try_nodes(self) -> None:
        with suppress(ClusterError):
            await self.nodes.ready()

    async def _check(self) -> None:
        """A namespace that is missing has no pods, and seems in order. Not everyone may ask after it."""
        if not self._is_recorded:
            try:
                await self.api.connection.call("GET", f"/api/v1/namespaces/{self.api.namespace}")
            except ClusterError as error:
                if error.cause == "namespace":
                    raise

    def _labelled(self, made: Object) -> Object:
        def owned(part: Object) -> Object:
            metadata = part.get("metadata") or {}
            return {**part, "metadata": {**metadata, "labels": {**(metadata.get("labels") or {}), OWNER: self.owner}}}

        made = owned(made)
        if "template" in made.get("spec", {}):
            made["spec"] = {**made["spec"], "template": owned(made["spec"]["template"])}
        return made

    def _take_up(self, made: Object) -> str | None:
        """The mark of an earlier try at the same, whose object will do if there is one."""
        mark = next((mark for mark, doubted in self._doubts.items() if doubted == made), None)
        if mark:
            self._removals.call_off(made["kind"], made["metadata"]["name"], mark)
        return mark

    def _is_ours(self, found: Object) -> bool:
        return bool((found["metadata"].get("labels") or {}).get(OWNER) == self.owner)

    def _noted(self, found: Object) -> Object:
        if mirror := self._mirrors.get(found["kind"]):
            mirror.note(found)
        return found

    def _note_removals(self, removals: list[Removal]) -> None:
        self.record.removals = removals
        if self._doubts:
            self._doubts = {it.mark: self._doubts[it.mark] for it in removals if it.mark and it.mark in self._doubts}
        if self._is_recorded:
            self._ledger.save_soon(self.record)

    def _on_pod(self, pod: Object) -> None:
        has_gone = pod["metadata"]["name"] not in self.pods.objects
        for tunnel in self.api.tunnels:
            if tunnel.pod["metadata"].get("uid") == pod["metadata"]["uid"]:
                tunnel.pod = pod
                if has_gone:
                    tunnel.cut()

    def _on_node(self, node: Object) -> None:
        name, conditions = node["metadata"]["name"], node.get("status", {}).get("conditions", ())
        is_silent = any(each["type"] == "Ready" and each["status"] == "Unknown" for each in conditions)
        for tunnel in self.api.tunnels:
            pod = self.pods.objects.get(tunnel.pod["metadata"]["name"])
            if pod and (pod["metadata"]["uid"], pod["spec"].get("nodeName")) == (tunnel.pod["metadata"]["uid"], name):
                tunnel.cut(is_silent or name not in self.nodes.objects)


def _merge_for(found: Object, made: Object) -> Object:
    """Its uid makes sure that it lands on the object whose label was looked at."""
    merge = {**made, "metadata": {**made["metadata"], "uid": found["metadata"]["uid"]}}
    if stale := found.get("data", {}).keys() - made.get("data", {}).keys() - made.get("stringData", {}).keys():
        merge["data"] = {**made.get("data", {}), **dict.fromkeys(stale)}
    return merge


def _holds(found: object, wanted: object) -> bool:
    if isinstance(found, dict) and isinstance(wanted, dict):
        return all(_holds(found.get(key), value) for key, value in wanted.items())
    return found == wanted
