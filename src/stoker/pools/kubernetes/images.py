"""A revision's exact images in a cluster: what its tags meant at first, and what was built from its folders."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from weakref import WeakValueDictionary

import msgspec

from stoker.core.models.payload import Program
from stoker.home import Storage
from stoker.host.containers.engine import connect
from stoker.host.containers.errors import EngineError
from stoker.host.containers.image import Image, read_image, repository
from stoker.pools.imaging import build_image, content_key, image_pin, login_of
from stoker.pools.interface import Blueprint, Observer, StartFailed
from stoker.pools.kubernetes.api import Object
from stoker.pools.planning import containers_of
from stoker.probes.payload import declared_programs
from stoker.probes.registry import published
from stoker.probes.web import Unread
from stoker.spec.container import BuildSpec
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin
from stoker.spec.places.kubernetes import KubernetesPoolSpec

ALONE = "main"  # the container of a workload that is not a group
_BUILDS = "stoker-builds"  # one repository for all, since some registries want each made beforehand
_NO_REGISTRY = (
    "`build` needs a place from which the cluster can pull the image. Give the pool a `registry`, as in "
    "example.com/acme, or push the image yourself and name it in `image`."
)
_NO_ENGINE = "Nothing is built in the cluster. Or push the image yourself, and name it in `image`."
_building = WeakValueDictionary[str, asyncio.Lock]()  # a sweep's trials all want the same


@dataclass(frozen=True)
class Config:
    """What planning needs of an image's own settings."""

    ports: tuple[int, ...] = ()
    variables: tuple[str, ...] = ()
    user: str = ""
    entrypoint: tuple[str, ...] = ()


_UNKNOWN = Config(variables=("HF_HOME", "NVIDIA_DRIVER_CAPABILITIES"))  # overruling these could break it


@dataclass(frozen=True)
class Exact:
    key: str  # its digest in hex, or the hash of what it is built from. Empty until a pod has told
    reference: str
    config: Config | None = None  # None if the server can't read its registry
    is_public: bool = False


class PodImages:
    """Of one revision, by the names that `containers_of` gives."""

    def __init__(self, storage: Storage, blueprint: Blueprint) -> None:
        assert isinstance(blueprint.pool, KubernetesPoolSpec)
        self.programs: tuple[Program, ...] = ()
        self._storage = storage
        self._blueprint = blueprint
        self._pool = blueprint.pool
        self._takes_copies = False
        self._exact = _read_pin(blueprint.pins.image)
        self._values: dict[str, dict[str, str]] = {}  # of the variables. They may be secret, so they are not stored

    @property
    def pin(self) -> Pin | None:
        """None until each is known."""
        return image_pin(self._exact) if self._exact and all(each.key for each in self._exact.values()) else None

    @property
    def login(self) -> str | None:
        """For a draft."""
        return login_of(self._blueprint)

    def needs_login(self, name: str) -> bool:
        """The registries of a group's public images must not see the password of its private ones."""
        return not self._exact[name].is_public or all(each.is_public for each in self._exact.values())

    def reference(self, name: str = "") -> str:
        return self._exact[name].reference

    def config(self, name: str = "") -> Config | None:
        return self._exact[name].config

    def image(self, name: str = "") -> Image:
        """For `planning.member_for`, which then names it by its reference."""
        config = self.config(name) or _UNKNOWN
        what = (config.ports, frozenset([*config.variables, *self._pool.env]), config.user, config.entrypoint)
        return Image(self.reference(name), 0, (), (), *what)

    def pull_policy(self, name: str = "") -> str:
        """A node may have an older image under a tag."""
        return "IfNotPresent" if self._exact[name].key or self._takes_copies else "Always"

    def learn(self, pod: Object) -> None:
        """What the tags meant that the server could not look up. Its containers have the members' names, or ALONE."""
        found = {each["name"]: each.get("imageID", "") for each in pod.get("status", {}).get("containerStatuses", ())}
        self._exact = {name: as_reported(each, found.get(name or ALONE, "")) for name, each in self._exact.items()}

    def take_the_nodes_copies(self) -> bool:
        """For a tag that can't be pulled, as it may have been loaded onto them. False if that changes nothing."""
        is_news, self._takes_copies = not (self._takes_copies or self.pin), True
        return is_news

    async def obtain(self, observer: Observer) -> None:
        """Looks up, or builds and pushes, what its pin does not name yet. Raises StartFailed."""
        blueprint = self._blueprint
        try:
            login_of(blueprint)
            for name, container in containers_of(blueprint.spec).items():
                if name not in self._exact and container.build:
                    self._exact[name] = await self._built(name, container.build, observer)
                elif name not in self._exact:
                    self._exact[name] = await self._newest(name, container.image or "", observer)
        except (EngineError, SpecError, OSError) as error:
            raise StartFailed(str(error)) from None
        if blueprint.spec.gpu.count != 0:
            code = blueprint.pins.code
            folder = blueprint.folder or (self._storage.trees / code.key if code else None)
            self.programs = await asyncio.to_thread(declared_programs, blueprint.spec, folder, self._values)

    async def now(self) -> Pin | None:
        """What the spec's images mean in their registries, with nothing built. None if that can't be told."""
        exact = {}
        try:
            for name, container in containers_of(self._blueprint.spec).items():
                if container.build:
                    key = await content_key(self._storage, self._blueprint, container.build)
                    exact[name] = replace(await self._look_up(name, self._tag_for(key)), key=key)
                else:
                    exact[name] = await self._look_up(name, container.image or "")
        except (SpecError, OSError):
            return None
        return image_pin(exact)

    async def _newest(self, name: str, reference: str, observer: Observer) -> Exact:
        try:
            return await self._look_up(name, reference)
        except Unread as error:
            why = re.sub(r"give --insecure-registry \S+", "list it in the pool's `insecure_registries`.", str(error))
            observer.event(
                f"the server can't read {reference}, so it goes by what the first pod pulls. {why}", is_warning=True
            )
            return Exact(reference.partition("@sha256:")[2], reference)

    async def _look_up(self, name: str, reference: str) -> Exact:
        insecure = self._pool.insecure_registries
        try:
            found = await asyncio.to_thread(published, reference, insecure)
        except Unread:  # only now, so that the registries of a group's public images never see the password
            if (login := self.login) is None:
                raise
            found = await asyncio.to_thread(published, reference, insecure, login)
        try:
            config = self._note(name, read_image({"Id": "", "Config": found.config}))
        except (AttributeError, TypeError):
            raise Unread("Its registry answered with something other than an image.") from None
        by_digest = f"{reference.partition('@')[0]}@{found.digest}"
        return Exact(found.digest.removeprefix("sha256:"), by_digest, config, found.is_public)

    async def _built(self, name: str, build: BuildSpec, observer: Observer) -> Exact:
        key = await content_key(self._storage, self._blueprint, build)
        tag = self._tag_for(key)
        async with _building.setdefault(tag, asyncio.Lock()):
            with suppress(Unread):
                return replace(await self._look_up(name, tag), key=key)
            config = self._note(name, await self._build_and_push(build, tag, observer))
        with suppress(Unread):
            return replace(await self._look_up(name, tag), key=key)
        return Exact(key, tag, config)

    async def _build_and_push(self, build: BuildSpec, tag: str, observer: Observer) -> Image:
        try:
            engine = await connect(self._pool.container_engine)
        except EngineError as error:
            raise SpecError(f"`build` needs an engine on the server's machine. {error} {_NO_ENGINE}") from None
        image = await build_image(self._storage, engine, self._blueprint, build, tag, observer)
        try:
            await engine.push(tag, lambda line: observer.progress(f"Pushing its image: {line.strip()[:100]}", 0, 0))
        finally:
            with suppress(EngineError):
                await engine.untag(tag, keeps_layers=True)
        return image

    def _tag_for(self, key: str) -> str:
        if self._pool.registry is None:
            raise SpecError(_NO_REGISTRY)
        return f"{self._pool.registry}/{_BUILDS}:{key[:32]}"

    def _note(self, name: str, image: Image) -> Config:
        self._values[name] = dict(image.values)
        return Config(image.ports, tuple(sorted(image.variables)), image.user, tuple(map(str, image.entrypoint)))


def as_reported(exact: Exact, image_id: str) -> Exact:
    """`image_id` is a container status's. It may name another repository that has the same image, or none."""
    named, _, digest = image_id.rpartition("://")[2].rpartition("sha256:")
    if exact.key or not re.fullmatch(r"[0-9a-f]{64}", digest):
        return exact
    can_be_pulled = bool(named) and repository(named) == repository(exact.reference)
    return replace(exact, key=digest, reference=exact.reference + f"@sha256:{digest}" * can_be_pulled)


def _read_pin(pin: Pin | None) -> dict[str, Exact]:
    with suppress(msgspec.ValidationError):  # it is an engine's, from before its pool became a cluster
        return msgspec.convert(pin.origin, dict[str, Exact]) if pin else {}
    return {}
