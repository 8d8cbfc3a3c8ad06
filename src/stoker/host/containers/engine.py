"""An engine, and its images."""

import asyncio
import base64
import json
import os
import re
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from stoker.host.containers.errors import EngineUnavailable, Missing
from stoker.host.containers.finding import find_program
from stoker.host.containers.image import Image, in_full, login_key, read_image, registry
from stoker.host.containers.program import PATIENCE, Program
from stoker.host.containers.progress import Progress, PullMeter, open_terminal
from stoker.host.output import Lines

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


async def connect(setting: str | None) -> "Engine":
    """`setting` is docker, podman or a unix:// address. With none, it is the engine that the user has."""
    return Engine(await find_program(setting))


class Engine:
    """Each method raises EngineError."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.name = program.name
        self.setting = program.address or program.name  # finds this same engine again

    @property
    def is_on_this_machine(self) -> bool:
        return (self.program.address or "unix://").startswith("unix://")

    async def image(self, reference: str) -> Image | None:
        try:
            found = await self.program.call(f"inspect {reference}", "image", "inspect", reference)
        except Missing:
            return None
        return read_image(json.loads(found)[0])

    async def pull(self, reference: str, progress: Progress, login: str | None = None) -> None:
        """`login` is USER:PASSWORD. Without it, the engine uses its own."""
        doing, pull, name = f"pull {reference}", self.program.stream, in_full(reference)
        meter = PullMeter(reference, progress)
        if login is None:
            await self._watched(pull(doing, ["pull", name], meter.feed, open_terminal))
            return
        key = login_key(registry(name))
        logins = json.dumps({"auths": {key: {"auth": base64.b64encode(login.encode()).decode()}}}).encode()
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "config.json")
            os.symlink("/dev/stdin", file)
            arguments = ["--config", folder, "pull"] if self.name == "docker" else ["pull", "--authfile", str(file)]
            await self._watched(pull(doing, [*arguments, name], meter.feed, open_terminal, secret_input=logins))

    async def build(
        self,
        folder: Path,
        tag: str,
        on_output: Callable[[str], None],
        dockerfile: str = "Dockerfile",
        args: Mapping[str, str] | None = None,
        target: str | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> None:
        """`secrets` are for the Dockerfile's `--mount=type=secret`, by id."""
        folder = folder.absolute()  # noqa: ASYNC240
        arguments = ["build", "--tag", tag, "--file", str(folder / dockerfile), "--force-rm"]
        arguments += [f"--build-arg={name}={value}" for name, value in (args or {}).items()]
        arguments += [f"--target={target}"] if target else []
        # Podman's own format drops SHELL and HEALTHCHECK, and some platforms refuse it.
        arguments += ["--format=docker", "--layers"] if self.name == "podman" else []
        with tempfile.TemporaryDirectory() as private:  # as variables, they reach Podman's service empty
            for name, value in (secrets or {}).items():
                Path(private, name).write_text(value)  # noqa: ASYNC240
                arguments.append(f"--secret=id={name},src={private}/{name}")
            variables = {"DOCKER_BUILDKIT": "1"} if secrets else {}
            await self._tell("build the image", [*arguments, str(folder)], on_output, variables)

    async def push(self, reference: str, on_output: Callable[[str], None]) -> None:
        await self._tell(f"push {reference}", ["push", reference], on_output)

    async def tag(self, image: str, tag: str) -> None:
        await self.program.call(f"tag {image}", "tag", image, tag)

    async def untag(self, tag: str, keeps_layers: bool = False) -> None:
        """The image goes with its last name, unless a container uses it. Its layers are the next build's cache."""
        with suppress(Missing):
            await self.program.call(f"remove {tag}", "rmi", *["--no-prune"] * keeps_layers, tag)

    async def _tell(
        self,
        doing: str,
        arguments: Sequence[str],
        on_output: Callable[[str], None],
        variables: Mapping[str, str] | None = None,
    ) -> None:
        lines = Lines(lambda line: on_output(_COLOURS.sub("", line)))
        try:
            await self._watched(self.program.stream(doing, arguments, lines.feed, variables=variables))
        finally:
            lines.feed(b"")

    async def _watched(self, work: Awaitable[None]) -> None:
        """Work on an image may be silent for any time, so a hung engine is told by asking it something else."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=2 * PATIENCE))[0]:
                try:
                    await self.program.call("tell its version", "version", patience=4 * PATIENCE)
                except EngineUnavailable:
                    if not task.done():
                        raise
            task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])
