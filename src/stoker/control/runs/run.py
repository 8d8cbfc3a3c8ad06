"""What all kinds of run have in common: a record that is stored before it is acted on, parts, and one end."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stoker import views
from stoker.core.cost.entries import Payer
from stoker.pools.interface import StartFailed
from stoker.pools.tasks import Log, Task
from stoker.spec.errors import SpecError
from stoker.spec.reading.section import Section
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.pipeline import PipelineSpec
from stoker.spec.runs.pipeline_step import DeploySpec
from stoker.store import logs
from stoker.store.runs import RunRecord

if TYPE_CHECKING:
    from stoker.control.runs.runs import Runs

CANCELLED = 130  # as after Ctrl-C


@dataclass(frozen=True)
class Outcome:
    code: int
    detail: str | None = None
    at: float | None = None  # when its work ended, which may have been long before a server was there to see


def label_of(record: RunRecord) -> str:
    return f"{record.name}{f'.{record.part}' * bool(record.part)}#{record.id}"


def kind_of(spec: Section) -> views.RunKind:
    if isinstance(spec, PipelineSpec | DeploySpec):
        return "pipeline" if isinstance(spec, PipelineSpec) else "deploy"
    return "sweep" if isinstance(spec, JobSpec) and spec.sweep else "job"


class Run(ABC):
    def __init__(self, record: RunRecord, parent: "Run | None", runs: "Runs") -> None:
        self.record = record
        self.parent = parent
        self.runs = runs
        self.label = label_of(record)
        self.folders = runs.folders_of(record.id)
        self.parts: dict[str, Run] = {}  # all that it has begun, also before a restart, finished or not
        self.notice: str | None = None
        self.notes: list[str] = []  # from the checks of its submission
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()  # wait for it with `wait`
        self._working: asyncio.Task[Outcome] | None = None
        if record.is_over:
            self.ended.set_result(None)

    @abstractmethod
    async def work(self) -> Outcome:
        """Carries on from the record and the parts, since it is called again after a restart.

        It is cancelled when the run is, and also when the server stops, so it must end nothing on its way out.
        SpecError and StartFailed fail the run with their message.
        """

    def adopt(self, found: dict[str, Task]) -> None:
        """After a restart: takes its own out of these, and reserves their cards."""
        return

    def mind_the_pools(self) -> None:
        """They have changed."""
        return

    async def clear_up(self) -> None:
        """Once its end is stored."""
        return

    async def wind_down(self) -> None:
        """Ends whatever it still holds, once its parts have ended. It is not called when the server stops."""
        return

    @property
    def payer(self) -> Payer:
        """A sweep's trials count as its own time, or as that of the step that it is."""
        record = self.record
        if self.parent is None:
            return Payer(record.name, "pipeline" if record.kind == "pipeline" else "job", record.project, record.owner)
        above = self.parent.payer
        return above._replace(step=record.part) if self.parent.record.kind == "pipeline" else above

    @property
    def waiting_for(self) -> str | None:
        """Follows "waiting for"."""
        return None

    @property
    def explanation(self) -> str:
        """Follows its label: why it or one of its parts waits, where a cluster has more to say."""
        waiting = (part for part in self.parts.values() if not (part.record.is_over or part.record.is_cancelled))
        return next((f"is held up: {part.record.part} {why}" for part in waiting if (why := part.explanation)), "")

    @property
    def watched_file(self) -> str | None:
        """One in its parts' outputs, which it reads while they run."""
        return None

    @property
    def tasks(self) -> Iterable[JobSpec]:
        """All that it may start, itself or through its parts."""
        return ()

    @cached_property
    def secret_names(self) -> set[str]:
        return {name for task in self.tasks for name in task.as_command().secret_names}

    @classmethod
    def described(cls, view: views.Run, record: RunRecord, parts: list[RunRecord]) -> views.Run:
        """With what only this kind can tell, also of a run that ended long ago. `view.parts` has those that began."""
        return view

    @property
    def logs(self) -> tuple[Log, ...]:
        """Its own, and those of the runs that it is a part of."""
        above = self.parent.logs if self.parent else ()
        return (Log(self.folders.log), *(Log(log.folder, f"{log.prefix}{self.record.part} | ") for log in above))

    def event(self, text: str, *, is_warning: bool = False) -> None:
        self.runs.services.journal.event(self.record.name, f"{self.label} {text}", is_warning=is_warning)

    def output(self, line: str) -> None:
        """A line for its logs from the server itself."""
        masked, targets = self.runs.services.secrets.mask.apply(line), self.logs

        def write(_: object) -> None:
            for log in targets:
                logs.append(log.folder, f"{log.prefix}{masked}\n")

        self.runs.services.store.note(write)

    async def save(self, **changes: Any) -> None:
        """Returns once they are on the disk, however long that is full. Its parents start when it does."""
        changed = [self]
        self.record = replace(self.record, **changes)
        while self.record.started_at and (above := changed[-1].parent) and above.record.state == "queued":
            above.record = replace(above.record, state="running", started_at=self.record.started_at)
            changed.append(above)
        await self.runs.save(changed)

    async def begin_part(self, part: str, kind: views.RunKind, document: dict[str, Any], **fields: Any) -> "Run":
        """It has this run's code and parameters, unless `fields` say otherwise. They may make it a finished one."""
        own = self.record
        record = RunRecord(
            *(self.runs.next_id(), own.name, kind, own.project, own.owner, document, time.time()),
            *(own.folder, own.pins, own.parameters, own.skips_checks, own.id, part, own.inputs),
        )
        return await self.runs.begin(replace(record, **fields), self)

    async def wait(self) -> RunRecord:
        await asyncio.shield(self.ended)
        return self.record

    async def cancel(self, why: str) -> None:
        """Returns once that is stored. `wait` says when it has ended."""
        if not (self.record.is_over or self.record.is_cancelled):
            if self._working:
                self._working.cancel()
            await self.save(is_cancelled=True, detail=why)

    async def live(self) -> None:
        outcome = None if self.record.is_cancelled else await self._outcome()
        parts = [part for part in self.parts.values() if not part.ended.done()]
        await asyncio.gather(*(part.cancel(self.record.detail or f"{self.label} has ended") for part in parts))
        await asyncio.gather(*(part.wait() for part in parts))
        await self.wind_down()
        state = "cancelled" if outcome is None else "failed" if outcome.code else "succeeded"
        outcome = outcome or Outcome(CANCELLED, self.record.detail)
        detail = outcome.detail and self.runs.services.secrets.mask.apply(outcome.detail)
        await self.save(state=state, ended_at=outcome.at or time.time(), exit_code=outcome.code, detail=detail)
        self.event(state + f": {detail}" * bool(detail), is_warning=state == "failed")
        self.ended.set_result(None)

    async def _outcome(self) -> Outcome | None:
        """None if it is cancelled."""
        self._working = working = asyncio.create_task(self.work())
        try:
            await asyncio.wait([working])
        finally:
            working.cancel()
        if working.cancelled():
            return None
        if isinstance(failure := working.exception(), SpecError | StartFailed):
            return Outcome(1, str(failure))
        if failure:
            asyncio.get_running_loop().call_exception_handler({"message": self.label, "exception": failure})
            return Outcome(1, f"Stoker itself failed: {failure!r}")
        return working.result()
