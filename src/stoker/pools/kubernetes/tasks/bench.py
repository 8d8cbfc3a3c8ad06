"""A task whose image, or code and environment, the cluster can get."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from stoker.core.models.payload import Program
from stoker.core.pods.draft import Draft
from stoker.pod.kit import Kit
from stoker.pools.interface import Blueprint, Observer
from stoker.pools.kubernetes.depot.depots import Depot, runtime_image
from stoker.pools.kubernetes.images import PodImages
from stoker.pools.kubernetes.servers.drafting import cards_of
from stoker.pools.kubernetes.sites import Site
from stoker.pools.kubernetes.supplies import Supplies
from stoker.pools.kubernetes.tasks.drafting import Post, draft_of, kept_by, with_mounts
from stoker.pools.tasks import Order, Task
from stoker.spec.pins import Pin
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.task import TaskSpec

Enlist = Callable[["PodBench", Order], Task]


class PodBench:
    """Implements Workbench."""

    def __init__(
        self, supplies: Supplies, site: Site, spec: TaskSpec, blueprint: Blueprint, observer: Observer, enlist: Enlist
    ) -> None:
        assert isinstance(blueprint.pool, KubernetesPoolSpec)
        self.environment: str | None = None
        self.programs: tuple[Program, ...] = ()
        self.site, self.spec, self.observer = site, spec, observer
        self.blueprint = replace(blueprint, folder=None)
        self.pool, self.storage = blueprint.pool, supplies.storage
        self.runtime_image = runtime_image(self.pool)
        self.pod_images = PodImages(self.storage, self.blueprint) if blueprint.spec.is_in_containers else None
        self._supplies, self._enlist = supplies, enlist

    @property
    def images(self) -> Pin | None:
        return self.pod_images.pin if self.pod_images else None

    @property
    def depot(self) -> Depot:
        return self._supplies.depots.of(self.site, self.pool)

    @property
    def project(self) -> Path:
        code = self.blueprint.pins.code
        return self.storage.trees / (code.key if code else ".none")

    async def prepare(self) -> None:
        if self.pod_images:
            await self.pod_images.obtain(self.observer)
            self.programs = self.pod_images.programs
        await self._kit(self.observer)

    async def start(self, order: Order) -> Task:
        return self._enlist(self, order)

    def release(self) -> None:
        """Its files are the depot's to keep, and its image the registry's."""

    async def draft(self, post: Post, parcels: Mapping[str, str], observer: Observer) -> Draft:
        kit = await self._kit(observer)
        draft = draft_of(post, kit, self.pod_images, self.runtime_image)
        return with_mounts(
            self.depot.supplied(draft, kit, parcels, post.parcels if kept_by(post.order) else ()), post, kit
        )

    async def _kit(self, observer: Observer) -> Kit:
        stock = await self.depot.stock(self.blueprint, cards_of(self.blueprint.name, self.blueprint), observer)
        if not self.pod_images:
            self.environment, self.programs = stock.environment, stock.programs
        return stock.kit
