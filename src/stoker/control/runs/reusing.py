"""Gives a step the output of an earlier run in place of running it."""

import asyncio
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stoker.control.errors import NotFound
from stoker.control.runs.chores import Chores
from stoker.control.runs.folders import RunFolders
from stoker.control.runs.run import Run, label_of
from stoker.core.runs.pipeline import Making
from stoker.files import remove_folder
from stoker.snapshots.step_files import share
from stoker.snapshots.tree import Progress
from stoker.spec.errors import SpecError
from stoker.store import cached
from stoker.store.runs import RunRecord


def maker_of(part: RunRecord) -> int:
    """The run that first made its output."""
    return int(part.progress.get("reuses", part.id))


@dataclass(frozen=True)
class Past:
    """The steps of the run that a pipeline resumes, and of those which that resumed."""

    latest: dict[str, RunRecord]  # by step
    makers: dict[int, int]

    @classmethod
    async def of(cls, pipeline: Run) -> "Past":
        runs, parts = pipeline.runs, list[RunRecord]()
        for earlier in await runs.resumed_by(pipeline.record):
            parts = await runs.parts_of(earlier.id) + parts
        return cls({part.part: part for part in parts}, {part.id: maker_of(part) for part in parts})

    def making(self, part: RunRecord) -> Making:
        return Making(part.document, part.parameters, {step: self.makers.get(n, n) for step, n in part.inputs.items()})


class Reuser:
    """The files are laid ready in the pipeline's own folder, so that no step is ever stored with half of them."""

    def __init__(self, pipeline: Run, chores: Chores) -> None:
        self._pipeline = pipeline
        self._chores = chores
        self._staging = pipeline.folders.root / "reused"

    async def reuse(self, step: str, source: RunRecord, why: str, **fields: Any) -> Run | None:
        """None if its output can't be had."""
        pipeline, runs, ready = self._pipeline, self._pipeline.runs, RunFolders(self._staging / step)
        folders = runs.folders_of(source.id)

        def lay_ready(progress: Progress) -> None:
            remove_folder(ready.root)
            share(folders.output, ready.output, folders.root.parent, lambda: progress("", 0, 0))
            with suppress(FileNotFoundError):
                shutil.copy(folders.output_key, ready.output_key)

        try:
            await self._chores.do(f"the output of {label_of(source)} to be linked", lay_ready)
            await runs.record(source.id)  # if it is being removed, some files may have gone first
        except (OSError, SpecError, NotFound, RecursionError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is no longer whole"
            pipeline.output(f"{step} | The output of {label_of(source)} can't be reused: {cause}.")
            await self._chores.do("a folder to be cleared", lambda _: remove_folder(ready.root))
            return None
        now, made_by = time.time(), source.progress.get("made_by", label_of(source))
        fields |= {"state": "succeeded", "started_at": now, "ended_at": now, "exit_code": 0}
        progress = {"reuses": maker_of(source), "made_by": made_by}
        part = await pipeline.begin_part(step, **fields, detail=f"from {made_by}", progress=progress)
        self.hand_over(step)
        runs.services.store.note(cached.pass_on, source.id, part.record.id)
        part.output(f"Reused the output of {made_by}, {why}.")
        part.event(f"reused the output of {made_by}")
        if pipeline.record.state == "queued":
            await pipeline.save(state="running", started_at=now)
        return part

    def hand_over(self, step: str) -> None:
        """Also after a restart, which may have come between storing the step and this."""
        part = self._pipeline.parts[step]
        if "reuses" in part.record.progress and (ready := self._staging / step).is_dir():
            part.folders.root.mkdir(exist_ok=True)
            for path in ready.iterdir():
                path.rename(part.folders.root / path.name)

    async def clear_up(self) -> None:
        for step in self._pipeline.parts:
            with suppress(OSError):
                self.hand_over(step)
        if self._staging.is_dir():
            await asyncio.to_thread(remove_folder, self._staging)
