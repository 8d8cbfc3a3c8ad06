"""A revision's exact images: pulled or built once, and held by a tag of this home's for as long as it needs them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

import msgspec

from stoker.home import Storage
from stoker.host.containers.engine import Engine, connect
from stoker.host.containers.errors import EngineError, EngineUnavailable
from stoker.host.containers.image import Image
from stoker.host.containers.ledger import Ledger
from stoker.pools.imaging import SHORT, build_image, content_key, image_pin, login_of
from stoker.pools.interface import Blueprint, Observer
from stoker.pools.planning import containers_of
from stoker.probes.payload import images_of
from stoker.spec.container import BuildSpec
from stoker.spec.pins import Pin


@dataclass(frozen=True)
class Exact:
    key: str  # an image's id, or the hash of what it is built from
    digest: str | None = None  # by which it can be pulled again


@dataclass(frozen=True)
class AtHand:
    """What an engine has already of a revision's images, by container."""

    engine: str | None = None
    variables: dict[str, Mapping[str, str]] = field(default_factory=dict)
    final: set[str] = field(default_factory=set)  # no pull will replace these


class Images:
    def __init__(self, storage: Storage, ledger: Ledger) -> None:
        self._storage = storage
        self._ledger = ledger
        self._in_use = Counter[str]()

    async def obtain(
        self, engine: Engine, blueprint: Blueprint, observer: Observer, held: ExitStack
    ) -> tuple[Pin, dict[str, Image]]:
        """What its pin names and the engine still has is taken as it is. Raises EngineError or SpecError."""
        pinned, exact, images = _read_pin(blueprint.pins.image), {}, {}
        for name, container in containers_of(blueprint.spec).items():
            if build := container.build:
                exact[name] = pinned.get(name) or await self._content(blueprint, build)
                tag = self._hold(engine, exact[name], held)
                built = await engine.image(tag)
                images[name] = built or await build_image(self._storage, engine, blueprint, build, tag, observer)
            else:
                puller = _Puller(engine, container.image or "", login_of(blueprint), observer)
                tag = self._hold(engine, pinned[name], held) if name in pinned else ""
                exact[name], images[name] = await (puller.again(pinned[name], tag) if tag else puller.newest())
                if (tag := self._hold(engine, exact[name], held)) not in images[name].tags:
                    await engine.tag(images[name].id, tag)
        return image_pin(exact), images

    async def now(self, engine: Engine, blueprint: Blueprint) -> Pin | None:
        exact = {}
        for name, container in containers_of(blueprint.spec).items():
            if container.build:
                exact[name] = await self._content(blueprint, container.build)
            elif container.image and (image := await engine.image(container.image)):
                exact[name] = _exact(image, container.image)
            else:
                return None
        return image_pin(exact)

    async def at_hand(self, engine: Engine, blueprint: Blueprint) -> AtHand:
        pinned, found = _read_pin(blueprint.pins.image), AtHand(engine.name)
        for name, reference in images_of(blueprint.spec).items():
            kept = await engine.image(pinned[name].key) if name in pinned else None
            if image := kept or await engine.image(reference):
                found.variables[name] = image.values
                if kept or _needs_no_pull(image, reference):
                    found.final.add(name)
        return found

    def hold(self, pin: Pin | None, held: ExitStack) -> None:
        """For images that have been obtained, by this server or an earlier one."""
        tags = [self._tag(exact) for exact in _read_pin(pin).values()]
        self._in_use.update(tags)
        held.callback(self._in_use.subtract, tags)

    async def keep_only(self, pins: Iterable[Pin | None]) -> None:
        """An image that has other names keeps them, and stays."""
        kept = {self._tag(exact) for pin in pins for exact in _read_pin(pin).values()}
        for setting, tags in self._ledger.engines.items():
            for tag in tags:
                if tag not in kept and not self._in_use[tag] and tag.startswith(self._repository):
                    with suppress(EngineError, OSError):  # it is tried again the next time
                        await (await connect(setting)).untag(tag)
                        if not self._in_use[tag]:
                            self._ledger.drop_tag(setting, tag)

    @property
    def _repository(self) -> str:
        return f"localhost/stoker-{self._ledger.owner}"

    def _tag(self, exact: Exact) -> str:
        return f"{self._repository}:{exact.key[:32]}"

    def _hold(self, engine: Engine, exact: Exact, held: ExitStack) -> str:
        tag = self._tag(exact)
        self._ledger.add_tag(engine.setting, tag)
        self._in_use[tag] += 1
        held.callback(self._in_use.subtract, [tag])
        return tag

    async def _content(self, blueprint: Blueprint, build: BuildSpec) -> Exact:
        return Exact(await content_key(self._storage, blueprint, build))


@dataclass(frozen=True)
class _Puller:
    engine: Engine
    reference: str
    login: str | None
    observer: Observer

    async def newest(self) -> tuple[Exact, Image]:
        image = await self.engine.image(self.reference)
        if not (image and _needs_no_pull(image, self.reference)):
            try:
                image = await self._pull(self.reference)
            except EngineError as error:
                if image is None or isinstance(error, EngineUnavailable):
                    raise
                self.observer.event(f"runs this machine's copy of {self.reference}. {error}", is_warning=True)
        return _exact(image, self.reference), image

    async def again(self, exact: Exact, tag: str) -> tuple[Exact, Image]:
        if image := await self.engine.image(tag) or await self.engine.image(exact.key):
            return exact, image
        if exact.digest:
            with suppress(EngineError):
                return exact, await self._pull(exact.digest)
        now, image = await self.newest()
        self.observer.event(
            f"image {exact.key[:SHORT]} is gone, so it runs what {self.reference} is now", is_warning=True
        )
        return now, image

    async def _pull(self, reference: str) -> Image:
        try:
            await self.engine.pull(reference, self.observer.progress)
        except EngineError as error:
            # Only now, so that the registries of a group's public images never see the password.
            if self.login is None or isinstance(error, EngineUnavailable):
                raise
            await self.engine.pull(reference, self.observer.progress, self.login)
        if image := await self.engine.image(reference):
            return image
        raise EngineError(f"{reference} was removed as soon as it had been pulled. Try again.")


def _needs_no_pull(image: Image, reference: str) -> bool:
    return "@" in reference or image.was_built_here(reference)


def _exact(image: Image, reference: str) -> Exact:
    return Exact(image.id, None if image.was_built_here(reference) else image.digest_for(reference))


def _read_pin(pin: Pin | None) -> dict[str, Exact]:
    return msgspec.convert(pin.origin, dict[str, Exact]) if pin else {}
