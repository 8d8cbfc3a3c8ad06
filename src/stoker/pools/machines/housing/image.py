"""The outpost's image: the pool's `runtime_image`, or the same built on the machine."""

import asyncio
import hashlib
import io
import os
import re
import sys
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path

from stoker.host.envs.hiding import hide_passwords
from stoker.host.envs.recipe import SERVERS_PYTHON
from stoker.pools.imaging import is_build_news
from stoker.pools.interface import StartFailed
from stoker.pools.machines.housing.housing import Housing
from stoker.pools.machines.housing.source import PACKAGE
from stoker.pools.machines.ssh.errors import last_words
from stoker.spec.places.machine import MachinePoolSpec

_NEWS_SECONDS = 20  # each becomes an event
_PROXIES = re.compile(r"(https?|no)_proxy", re.IGNORECASE)


def image_for(pool: MachinePoolSpec) -> str:
    return pool.runtime_image or f"stoker-outpost:{_recipe()}"


@cache
def _recipe() -> str:
    """All that the image is made from but Stoker's source, which the outpost does not take from it."""
    digest = hashlib.sha256(repr((SERVERS_PYTHON, sorted(metadata.requires("stoker") or ()))).encode())
    for name in ("runtime_image.py", "inside/runtime.sh", "inside/runtime_base.sh"):
        digest.update((PACKAGE / "images" / name).read_bytes())
    return digest.hexdigest()[:16]


async def provide_image(housing: Housing, pool: MachinePoolSpec, tell: Callable[[str, str], None]) -> None:
    """`tell` gets what is waited for, and the latest word on that."""
    image, shell = image_for(pool), housing.shell
    if not (await shell.run("docker", "image", "inspect", "--format", "{{.Id}}", "--", image)).code:
        return
    doing = f"its machine, which is {'pulling' if pool.runtime_image else 'building'} Stoker's image"
    tell(doing, "")

    clock = asyncio.get_running_loop().time
    told_at = clock()

    def on_line(line: str) -> None:
        nonlocal told_at
        if is_build_news(line) and clock() - told_at > _NEWS_SECONDS:
            told_at = clock()
            tell(doing, hide_passwords(last_words(line)))

    if not pool.runtime_image:
        await _build(housing, image, pool.env, on_line)
    elif (result := await shell.run("docker", "pull", "--", image, on_line=on_line)).code:
        raise StartFailed(
            f"Its machine could not pull {image}: {last_words(result.complaint)} Check the name, and that its user "
            "has run `docker login`. Or leave `runtime_image` out, and the image is built there."
        )


async def _build(housing: Housing, image: str, env: Mapping[str, str], on_line: Callable[[str], None]) -> None:
    folder, secrets = await _build_folder(env)
    index = env.get("UV_DEFAULT_INDEX") or env.get("UV_INDEX_URL") or env.get("PIP_INDEX_URL", "")
    lent = {name: index if name == "PIP_INDEX_URL" else env.get(name, "") for name in secrets}
    proxies = {name: value for name, value in env.items() if _PROXIES.fullmatch(name)}
    options = [word for name in lent for word in ("--secret", f"id={name},env={name}")]
    options += [word for name in proxies for word in ("--build-arg", name)]
    variables = lent | proxies | ({"DOCKER_BUILDKIT": "1"} if lent else {})
    result = await housing.call("build", image, *options, variables=variables, given=folder, on_line=on_line)
    if result.code:
        raise StartFailed(
            f"Its machine could not build Stoker's image: {hide_passwords(last_words(result.output, 4))}. It needs "
            f"python:{SERVERS_PYTHON}-slim from Docker Hub, and PyPI or a PIP_INDEX_URL in the pool's `env`. Or push "
            "the image of `stoker build --runtime`, and name it in `runtime_image`."
        )


async def _build_folder(env: Mapping[str, str]) -> tuple[bytes, list[str]]:
    """As an archive, with the names of the secrets that it takes. The server's own mirrors may be out of its reach."""
    own = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_", "SSL_"))}
    settings = {name: value for name, value in env.items() if name.startswith(("PIP_", "UV_"))}
    with tempfile.TemporaryDirectory(prefix="stoker-image-") as parent:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "stoker", "build", "--runtime", "--folder", f"{parent}/image"),
            env=own | {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1"} | settings,
            cwd=parent,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            line, complaint = (each.decode(errors="replace") for each in await process.communicate())
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode:
            raise StartFailed(f"The build folder of Stoker's image could not be written: {last_words(complaint)}")
        return await asyncio.to_thread(_packed, Path(parent, "image")), re.findall(r"--secret id=(\w+),", line)


def _packed(folder: Path) -> bytes:
    packed = io.BytesIO()
    # After a PAX header, BuildKit takes the archive for a Dockerfile.
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for entry in folder.iterdir():
            archive.add(entry, entry.name)
    return packed.getvalue()
