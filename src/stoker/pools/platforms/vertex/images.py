"""A revision's image in Artifact Registry, by its digest. What has none is built by `stoker build`."""

import asyncio
import json
import os
import tempfile
from collections import deque
from pathlib import Path

from stoker.core.hosted.vertex import hardware_for
from stoker.files import remove_folder
from stoker.home import Storage
from stoker.host.installing import wanted_for
from stoker.host.output import Lines
from stoker.host.process import Lifeline
from stoker.host.remote.fetcher import Fetcher
from stoker.pools.clouds.envoy import Envoy
from stoker.pools.imaging import SHORT, copy_writable, hash_of, in_snapshot, tell_of_build
from stoker.pools.interface import Blueprint, Observer
from stoker.pools.platforms.vertex.calls import Calls
from stoker.pools.platforms.vertex.definition import definition_of, timeouts_of
from stoker.spec.errors import SpecError
from stoker.spec.model import HubModel
from stoker.spec.pins import Pin
from stoker.spec.places.vertex import VertexPoolSpec

_FILE = ".stoker-build.yaml"
_LAST_LINES = 6


def reference_in(pin: Pin) -> str:
    assert pin.origin is not None
    return str(pin.origin[""]["digest"])


async def pin_of(name: str, image: str, envoy: Envoy[Calls]) -> Pin | None:
    """As it is in the registry now. Raises CloudError."""
    if not (digest := await envoy.call(Calls.digest_of, image)):
        return None
    reference, key = f"{image.partition('@')[0].partition(':')[0]}@{digest}", digest.removeprefix("sha256:")
    origin = {"": {"key": key, "digest": reference, "named": image}}  # in the shape that other pools read
    return Pin("image", hash_of([name, reference]), 0, version=key[:SHORT], origin=origin)


async def provide(storage: Storage, blueprint: Blueprint, envoy: Envoy[Calls], observer: Observer) -> Pin:
    """Raises SpecError or CloudError."""
    spec, pool, pins = blueprint.spec, blueprint.pool, blueprint.pins
    assert isinstance(pool, VertexPoolSpec)
    definition = definition_of(spec, hardware_for(spec, pool))
    source = hash_of([definition, *(pin and (pin.key, pin.entry) for pin in (pins.code, pins.model, pins.files))])
    image = spec.image or f"{pool.registry}/{blueprint.name}:stoker-{source[:24]}"
    if pins.image and (pins.image.origin or {}).get("", {}).get("named") == image:
        return pins.image
    if not (pin := await pin_of(blueprint.name, image, envoy)) and not spec.image:
        await _build(storage, blueprint, definition, image, observer)
        pin = await pin_of(blueprint.name, image, envoy)
    if not pin:
        raise SpecError(f"Artifact Registry has no {image}. Check the name, or push it.")
    return pin


async def _build(
    storage: Storage, blueprint: Blueprint, definition: dict[str, object], tag: str, observer: Observer
) -> None:
    if not blueprint.spec.build:
        definition = definition | timeouts_of(blueprint.spec) | await _weights(storage, blueprint, observer)
    storage.work.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=storage.work))
    try:
        project = scratch / "project"
        if blueprint.pins.code:
            await asyncio.to_thread(copy_writable, in_snapshot(storage, blueprint, "."), project)
        project.mkdir(exist_ok=True)
        document = {"endpoints": {blueprint.name: definition}}
        (project / _FILE).write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
        arguments = ("build", blueprint.name, "--file", _FILE, "--tag", tag, "--push")
        await _run(arguments, project, {**os.environ, "STOKER_HOME": str(scratch / "home")}, observer)
    finally:
        await asyncio.to_thread(remove_folder, scratch)


async def _weights(storage: Storage, blueprint: Blueprint, observer: Observer) -> dict[str, object]:
    """Named so that they are just those that the revision has pinned."""
    key = "files" if blueprint.spec.files else "model"
    if not (pin := getattr(blueprint.pins, key)):
        return {}
    if isinstance(reference := getattr(blueprint.spec, key), HubModel):
        return {key: f"hf:{reference.repository}@{pin.key}"}
    if pin.kind == "tree":
        return {key: str(storage.trees / pin.key / pin.entry)}
    wanted = wanted_for(blueprint.spec, key)
    folder = await Fetcher(storage.downloads).fetch(wanted, pin, blueprint.credentials, observer.progress)
    return {key: str(folder / pin.entry)}


async def _run(arguments: tuple[str, ...], folder: Path, env: dict[str, str], observer: Observer) -> None:
    last_lines, lifeline = deque[str](maxlen=_LAST_LINES), Lifeline()

    def on_line(line: str) -> None:
        last_lines.append(line.strip())
        tell_of_build(observer, line)

    try:
        process = await lifeline.start_module(
            "stoker.pools.platforms.vertex.tied",
            *arguments,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            cwd=folder,
            env=env,
        )
        assert process.stdout is not None
        lines = Lines(on_line)
        while data := await process.stdout.read(1 << 16):
            lines.feed(data)
        lines.feed(b"")
        if await process.wait():
            host = arguments[-2].partition("/")[0]
            login = f"To push, the server's container engine needs `gcloud auth configure-docker {host}`."
            raise SpecError("\n".join(["Its image could not be built and pushed:", *last_lines, login]))
    finally:
        lifeline.cut()
