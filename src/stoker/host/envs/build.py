"""Environments, each built once and then found by its key."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from stoker.background import in_thread
from stoker.files import remove_folder
from stoker.host.envs.hiding import hide
from stoker.host.envs.recipe import Contents, Recipe, read_recipe
from stoker.host.envs.steps import PREFIX, Steps
from stoker.host.envs.variables import activated
from stoker.spec.errors import SpecError

# An environment can't be moved, so it is built in place, and this file is written last.
_MARKER = "finished.json"

Listener = Callable[[str], None]


@dataclass(frozen=True)
class Environment:
    key: str
    python: Path
    variables: dict[str, str]  # for the worker, to be set last


@dataclass(frozen=True)
class _Build:
    task: asyncio.Task[dict[str, str]]
    listeners: list[Listener]  # one for each caller that is waiting


class Environments:
    def __init__(self, store: Path, cache: Path) -> None:
        self._store, self._cache = store.resolve(), cache.resolve()
        self._builds: dict[str, _Build] = {}

    async def ensure(self, recipe: Recipe, variables: dict[str, str], on_output: Listener) -> Environment:
        """`variables` are the endpoint's `env` and `secrets`. Those not in the recipe's `env` are never shown."""
        contents = await asyncio.to_thread(read_recipe, recipe)
        key = contents.key
        while (build := self._builds.get(key)) and not build.listeners:
            await asyncio.wait([build.task])  # abandoned, and clearing up
        activation = None if build else self._finished(key)
        if activation is None:
            activation = await self._wait_for(build or self._start(contents, variables), on_output)
        prefix = self._store / key / PREFIX
        return Environment(key, prefix / "bin/python", activated(prefix, activation, variables))

    def has(self, key: str) -> bool:
        return self._finished(key) is not None

    def _finished(self, key: str) -> dict[str, str] | None:
        try:
            (self._store / key / PREFIX / "bin/python").stat()  # a link, to a Python that may have been removed
            return dict(json.loads((self._store / key / _MARKER).read_text()))
        except (OSError, ValueError):
            return None

    def _start(self, contents: Contents, variables: dict[str, str]) -> _Build:
        listeners: list[Listener] = []
        task = asyncio.create_task(self._build(contents, variables, listeners))
        task.add_done_callback(lambda _: self._builds.pop(contents.key))
        self._builds[contents.key] = _Build(task, listeners)
        return self._builds[contents.key]

    async def _wait_for(self, build: _Build, on_output: Listener) -> dict[str, str]:
        build.listeners.append(on_output)
        try:
            return await asyncio.shield(build.task)
        finally:
            build.listeners.remove(on_output)
            if not build.listeners and build.task.cancel():
                await asyncio.wait([build.task])

    async def _build(self, contents: Contents, variables: dict[str, str], listeners: list[Listener]) -> dict[str, str]:
        folder = self._store / contents.key
        secrets = [value for name, value in variables.items() if name not in contents.recipe.env]

        def say(line: str) -> None:
            for listener in list(listeners):
                listener(hide(line, secrets))

        try:
            say("Building the environment")
            await in_thread(_discard, folder)
            activation = await Steps(contents, folder, self._cache, variables, say).run()
            (folder / _MARKER).write_text(json.dumps(activation))  # half of it would not parse
        except BaseException as error:
            await in_thread(_discard, folder)
            if isinstance(error, SpecError):
                raise SpecError(hide(str(error), secrets)) from None
            if isinstance(error, OSError):
                raise SpecError(
                    f"The environment could not be built: {error}. Check the disk's space and rights."
                ) from error
            raise
        return activation


def _discard(folder: Path) -> None:
    if (folder / _MARKER).exists():
        (folder / _MARKER).unlink()  # first, so that half of an environment is never taken for a whole one
    remove_folder(folder)
