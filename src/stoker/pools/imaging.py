"""What is the same for a revision's images wherever they run: what they are built from, and how they are pinned."""

import asyncio
import hashlib
import re
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from stoker.background import in_thread
from stoker.files import copy_folder, remove_folder
from stoker.home import Storage
from stoker.host.containers.engine import Engine
from stoker.host.containers.errors import EngineError
from stoker.host.containers.image import Image
from stoker.pools.interface import Blueprint, Observer
from stoker.snapshots.tree import read_tree
from stoker.spec.container import BuildSpec
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin

SHORT = 12
_BOOKKEEPING = re.compile(r"--->|--> [0-9a-f]+$|Removing intermediate container|Successfully (built|tagged)")


def in_snapshot(storage: Storage, blueprint: Blueprint, path: str) -> Path:
    code = blueprint.pins.code
    if code is None or not (found := storage.trees / code.key / path).exists():
        raise SpecError(f"{path} is not in the project's snapshot on the server. Apply it again.")
    return found


async def content_key(storage: Storage, blueprint: Blueprint, build: BuildSpec) -> str:
    context = in_snapshot(storage, blueprint, build.context)
    files = (path.relative_to(context) for path in context.rglob("*") if path.is_file())
    tree = await asyncio.to_thread(read_tree, context, files, lambda *_: None)
    return hash_of([tree.key, build.dockerfile, build.args, build.target])


def is_build_news(line: str) -> bool:
    """Between their steps, Docker's older builder and Podman print ids that tell nobody what is going on."""
    return bool(line.strip()) and not _BOOKKEEPING.match(line.strip())


def tell_of_build(observer: Observer, line: str) -> None:
    observer.output(line)
    if is_build_news(line):
        observer.progress(f"Building its image: {line.strip()[:100]}", 0, 0)


async def build_image(
    storage: Storage, engine: Engine, blueprint: Blueprint, build: BuildSpec, tag: str, observer: Observer
) -> Image:
    on_output = partial(tell_of_build, observer)
    storage.work.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=storage.work))
    try:
        await in_thread(copy_writable, in_snapshot(storage, blueprint, build.context), scratch / "context")
        await engine.build(scratch / "context", tag, on_output, build.dockerfile, build.args, build.target)
    finally:
        await asyncio.to_thread(remove_folder, scratch)
    if image := await engine.image(tag):
        return image
    raise EngineError("The build left no image on the engine. Choose its own builder: `docker buildx use default`.")


def login_of(blueprint: Blueprint) -> str | None:
    """Its `pull_secret`, as USER:PASSWORD."""
    if (name := blueprint.spec.pull_secret) is None:
        return None
    if ":" not in (login := blueprint.secrets_by_name[name].strip()):
        raise SpecError(f"The secret {name} is not USER:PASSWORD. Set it again with `stoker secret set {name}`.")
    return login


def image_pin(exact: Mapping[str, Any]) -> Pin:
    """`exact` has a dataclass with a `key` for each container. It is the same pin once it has been stored."""
    keys = [each.key for each in exact.values()]
    origin = msgspec.json.decode(msgspec.json.encode(exact))
    return Pin("image", hash_of(keys), 0, version=" ".join(key[:SHORT] for key in keys), origin=origin)


def hash_of(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def copy_writable(snapshot: Path, context: Path) -> None:
    """A snapshot's files are read-only, and COPY would carry that into the image."""
    copy_folder(snapshot, context)
    for path in (context, *context.rglob("*")):
        path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
