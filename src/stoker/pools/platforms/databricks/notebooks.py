"""A notebook's session, as a time for which its cluster runs. The cluster outlasts it, terminated and free."""

import time

from stoker.core.holdup import Holdup
from stoker.core.hosted.limits import Limits
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.platforms.databricks.api import SETTINGS_TAG, Cluster, Workspace
from stoker.pools.platforms.databricks.choosing import idle_minutes
from stoker.pools.platforms.databricks.reasons import end_of_a_cluster
from stoker.pools.platforms.databricks.records import ClusterRecord, TaskRecord
from stoker.pools.platforms.databricks.sites import Sites, is_passing
from stoker.pools.platforms.databricks.task import Supply, WorkspaceTask

# A request to create a cluster has no token. If it went unanswered, its cluster is looked for this long before another.
_DOUBT_SECONDS = 180
_NO_ANSWER = Holdup("Databricks, which has not said whether it made the cluster")


class NotebookTask(WorkspaceTask):
    """Implements Hosted."""

    longest_pause = 15.0

    def __init__(self, sites: Sites, record: TaskRecord, supply: Supply | None = None) -> None:
        assert record.session is not None
        self._session, self._own = record.session, sites.clusters.by_key[record.name]
        self._has_terminated = False
        self._limits: Limits | None = None
        super().__init__(sites, record, supply)

    async def link(self) -> str:
        return f"{self._session.host}/compute/clusters/{self._own.cluster_id}"

    def keep_to(self, limits: Limits) -> None:
        """To change a running cluster would restart it."""
        earlier, self._limits = self._limits, limits
        minutes = idle_minutes(limits.idle, limits.ends_at and limits.ends_at - time.time())
        if earlier not in (None, limits) and minutes != self._minutes:
            news = f"keeps its cluster's auto-termination, after {self._minutes} idle minutes, until its next start"
            self._sites.event(f"{self._record.workload} {news}")

    async def _step(self) -> None:
        record = self._record
        cluster = await find(self._sites, self._own)
        if cluster is None and is_in_doubt(self._own):
            self._wait_for(_NO_ANSWER)
        elif record.stopped_at:
            await self._terminate(cluster)
        elif cluster is None and not self._own.cluster_id:
            await self._create()
        elif cluster is None and not record.is_asked:  # Databricks forgets one after thirty days without use
            self._own.cluster_id = None
            self._pace.hurry()
        elif cluster and (not record.is_asked or self._is_as_before(cluster)):
            await self._start(cluster)
        elif cluster is None or cluster.state in ("TERMINATED", "ERROR"):
            if cluster and cluster.state == "ERROR":
                await self._envoy.call(Workspace.terminate, cluster.id)
            self._end(end_of_a_cluster(cluster, record.settings.node, bool(record.began_at), self._end_of(cluster)))
        elif cluster.state == "RUNNING":
            self._begin(time.time())
        else:
            self._wait_for_a_node(cluster.message)

    def _is_as_before(self, cluster: Cluster) -> bool:
        is_same_end = cluster.state == "TERMINATED" and cluster.ended_at == self._session.ended_before
        return is_same_end and not self._record.began_at

    async def _create(self) -> None:
        record, own = self._record, self._own
        record.is_asked, own.asked_at = True, time.time()
        self._save()
        self._sites.clusters.put(own)
        try:
            own.cluster_id = await self._envoy.call(Workspace.create, self._title, record.settings, self._minutes)
            own.asked_at = None
        except CloudError as error:
            if error.fault is not Fault.UNSURE:
                record.is_asked, own.asked_at = False, None
            raise
        finally:
            self._sites.clusters.put(own)

    async def _start(self, cluster: Cluster) -> None:
        """One that someone has started in the workspace is restarted only if it has to be."""
        record, is_off = self._record, cluster.state == "TERMINATED"
        is_outdated = cluster.tags.get(SETTINGS_TAG) != record.settings.tags[SETTINGS_TAG] or not cluster.idle_minutes
        if cluster.state == "ERROR":
            await self._envoy.call(Workspace.terminate, cluster.id)
        if not is_off and cluster.state != "RUNNING":
            self._wait_for_a_node(cluster.message)
            return
        if is_outdated or (is_off and cluster.idle_minutes != self._minutes):
            await self._envoy.call(Workspace.edit, cluster.id, self._title, record.settings, self._minutes)
        record.is_asked, self._session.ended_before = True, cluster.ended_at if is_off else None
        self._save()
        try:
            if is_off:
                await self._envoy.call(Workspace.start, cluster.id)
        except CloudError as error:
            record.is_asked = is_passing(error)
            raise

    async def _terminate(self, cluster: Cluster | None) -> None:
        """Also one that shows as terminated, since a start may not show yet."""
        if cluster and not (self._has_terminated and cluster.state in ("TERMINATING", "TERMINATED")):
            await self._envoy.call(Workspace.terminate, cluster.id)
            self._has_terminated = True
            self._pace.hurry()
        elif cluster is None or cluster.state == "TERMINATED":
            self._end_as_stopped()

    @property
    def _title(self) -> str:
        return f"{self._record.workload} (Stoker)"

    @property
    def _minutes(self) -> int:
        return self._session.idle_minutes


def is_in_doubt(own: ClusterRecord) -> bool:
    return own.asked_at is not None and abs(time.time() - own.asked_at) < _DOUBT_SECONDS


async def find(sites: Sites, own: ClusterRecord) -> Cluster | None:
    """By its tag, while its id is not known. Raises CloudError or OSError."""
    envoy = sites.envoy(own.access)
    if own.cluster_id:
        return await envoy.call(Workspace.cluster, own.cluster_id)
    if not (found := await envoy.call(Workspace.clusters_named, own.key)):
        return None
    for extra in found[1:]:
        await envoy.call(Workspace.delete_cluster, extra.id)
    own.cluster_id, own.asked_at = found[0].id, None
    sites.clusters.put(own)
    return found[0]


async def purge(sites: Sites, own: ClusterRecord) -> bool:
    """Returns whether Databricks says that it has gone. Raises CloudError or OSError."""
    envoy = sites.envoy(own.access)
    found = {each.id for each in await envoy.call(Workspace.clusters_named, own.key)}
    if not found and is_in_doubt(own):
        return False
    for cluster_id in found | ({own.cluster_id} if own.cluster_id else set()):
        await envoy.call(Workspace.delete_cluster, cluster_id)
        if await envoy.call(Workspace.cluster, cluster_id):
            return False
    await envoy.call(Workspace.put_secrets, own.key, {})
    sites.clusters.drop(own)
    return True
