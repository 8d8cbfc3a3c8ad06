"""Finds the earlier output of a step that has `cache`, and files a new one."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stoker.control.errors import NotFound
from stoker.control.runs.chores import Chores
from stoker.control.runs.folders import RunFolders
from stoker.control.runs.preparing import blueprint_of
from stoker.control.runs.run import Run
from stoker.core.queue.destinations import pools_elsewhere
from stoker.core.runs.caching import Ingredients, key_for, recipe_of
from stoker.snapshots import code
from stoker.snapshots.step_files import all_files, files_at, stamp_of
from stoker.snapshots.tree import Progress, read_tree
from stoker.spec.errors import SpecError
from stoker.spec.model import PathModel
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.pipeline_step import WHOLE_PROJECT, Step
from stoker.store import cached
from stoker.store.runs import RunRecord

_KEY_LENGTH = 64


class Reading(NamedTuple):
    """What a step was about to be made from."""

    recipe: str
    stamp: str  # of the project's files


class Cache:
    def __init__(self, pipeline: Run, chores: Chores) -> None:
        self._pipeline = pipeline
        self._services = pipeline.runs.services
        self._chores = chores
        self._keys: dict[str, str] = {}  # of the project's files, by their stamp
        self._one_at_a_time = asyncio.Lock()  # steps that read the same files then hash them once

    async def read(self, name: str, step: Step, inputs: dict[str, int]) -> Reading:
        """Raises SpecError if what it reads can't be told."""
        record, runs = self._pipeline.record, self._pipeline.runs

        def hash_all(progress: Progress) -> tuple[dict[str, str], str, str]:
            keys = {earlier: _key_of_output(runs.folders_of(run), progress) for earlier, run in inputs.items()}
            root, files = self._files(step)
            if (stamp := stamp_of(root, files)) not in self._keys:
                self._keys[stamp] = read_tree(root, files, progress).key
            return keys, self._keys[stamp], stamp

        async with self._one_at_a_time:
            keys, files, stamp = await self._chores.do(f"what {name} reads to be hashed", hash_all)
        set_at = {name: secret.updated_at for name, secret in self._services.secrets.by_name.items()}
        secrets = {secret: set_at.get(secret, 0) for secret in _job(step).secrets.values()}
        what = Ingredients(record.owner, record.project, name, step.document, record.parameters, keys, files, secrets)
        return Reading(recipe_of(what), stamp)

    async def find(self, step: Step, reading: Reading) -> RunRecord | None:
        runs, key = self._pipeline.runs, key_for(reading.recipe, await self._image(_job(step)))
        for run in await self._services.store.run(cached.find, key):
            with suppress(NotFound):
                if runs.folders_of(run).output.is_dir():
                    return await runs.record(run)
        return None

    async def keep(self, part: RunRecord, step: Step, reading: Reading) -> None:
        """Raises SpecError if it may have been made from other files than were hashed."""
        stamp = await self._chores.do("the project's files to be listed", lambda _: stamp_of(*self._files(step)))
        if stamp != reading.stamp and self._pipeline.record.folder:
            raise SpecError(
                "The project's files changed while it waited or ran. If a step writes there, list those files in "
                ".stokerignore, or give `cache` the paths that this one reads."
            )
        spec = _job(step)
        image = part.pins.image.key if part.pins.image else await self._image(spec)
        if image or not (spec.image or spec.build):
            self._services.store.note(cached.put, part.id, key_for(reading.recipe, image))

    def _files(self, step: Step) -> tuple[Path, list[Path]]:
        record, storage = self._pipeline.record, self._pipeline.runs.control.storage
        is_elsewhere = _job(step).pool in pools_elsewhere(self._services.room.layout.pools)
        if record.folder and not (is_elsewhere and record.pins.code):
            root = Path(record.folder)
        elif record.pins.code:
            root = storage.trees / record.pins.code.key
        elif step.cache in (WHOLE_PROJECT, ()):
            return storage.trees, []
        else:
            raise SpecError("The server has none of the project's files.")
        named = [need.path for need in code.needs(_job(step).as_command(), root)]
        named += [data.source.path for data in _job(step).data if isinstance(data.source, PathModel)]
        return root, files_at(root, [*(step.cache or ()), *named], [storage.root])

    async def _image(self, spec: JobSpec) -> str | None:
        """As the engine has it now."""
        record, layout = self._pipeline.record, self._services.room.layout
        if (spec.image or spec.build) and spec.pool in layout.pools:
            with suppress(NotFound):  # the step itself says which secret is missing
                blueprint = blueprint_of(self._services, spec, record.name, record.pins, record.folder, False, layout)
                return pin.key if (pin := await self._services.pool.images_now(blueprint)) else None
        return None


def _job(step: Step) -> JobSpec:
    assert isinstance(step.work, JobSpec)
    return step.work


def _key_of_output(folders: RunFolders, progress: Progress) -> str:
    """An output never changes, so it is hashed once."""
    with suppress(OSError):
        if len(key := folders.output_key.read_text()) == _KEY_LENGTH:
            return key
    key = read_tree(folders.output, all_files(folders.output), progress).key
    with suppress(OSError):
        folders.output_key.write_text(key)
    return key
