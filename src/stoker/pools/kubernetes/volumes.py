"""Deletes a named volume, for `rm --purge`."""

import asyncio

from stoker.core.pods.belongings import claim_name
from stoker.pools.interface import StartFailed
from stoker.pools.kubernetes.api import ClusterError
from stoker.pools.kubernetes.sites import OWNER, Site, Sites
from stoker.spec.places.kubernetes import KubernetesPoolSpec

_CLAIM = "PersistentVolumeClaim"
_PATIENCE_SECONDS = 20


async def remove_volume(sites: Sites, pool: KubernetesPoolSpec, volume: str) -> None:
    """Returns once it has gone, since a pod that named it meanwhile would wait for ever. Raises StartFailed."""
    name = claim_name(volume)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await _remove(await sites.of(pool), name)
    except ClusterError as error:
        raise StartFailed(str(error)) from None
    except TimeoutError:
        raise StartFailed(f"The claim {name} has not gone yet. Its cluster is slow, or a pod still has it.") from None


async def _remove(site: Site, name: str) -> None:
    if not (claim := await site.api.get(_CLAIM, name)):
        return
    if claim["metadata"].get("labels", {}).get(OWNER) != site.owner:
        fix = f"kubectl --namespace {site.api.namespace} delete pvc {name}"
        raise StartFailed(f"This server did not make its claim. Delete that yourself: {fix}")
    # Not `site.remove`, which would go on trying after a failure, when the files may be wanted again.
    await site.api.delete(_CLAIM, name, claim["metadata"]["uid"], None)
    while await site.api.get(_CLAIM, name):  # noqa: ASYNC110
        await asyncio.sleep(0.25)
