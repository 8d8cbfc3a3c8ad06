"""A pipeline's run: begins each step as soon as those that it comes after have succeeded."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stoker import views
from stoker.control.runs.caching import Cache, Reading
from stoker.control.runs.chores import Chores
from stoker.control.runs.reusing import Past, Reuser, maker_of
from stoker.control.runs.run import Outcome, Run, kind_of, label_of
from stoker.core.runs.pipeline import Making, next_steps, skipped, why_again
from stoker.core.wording import listed
from stoker.spec.errors import SpecError
from stoker.spec.project import parse_pipeline
from stoker.spec.runs.job import JobSpec
from stoker.spec.runs.pipeline import PipelineSpec, graph_in, wants_gpu
from stoker.spec.runs.pipeline_graph import ancestors_in
from stoker.store.runs import RunRecord

if TYPE_CHECKING:
    from stoker.control.runs.runs import Runs


class PipelineRun(Run):
    """Its progress holds a `Reading` for each step with `cache` whose output is yet to be filed."""

    def __init__(self, record: RunRecord, parent: Run | None, runs: "Runs") -> None:
        super().__init__(record, parent, runs)
        self._chores = Chores()
        self._cache = Cache(self, self._chores)
        self._reuser = Reuser(self, self._chores)

    @cached_property
    def spec(self) -> PipelineSpec:
        return parse_pipeline(self.record.document)

    @property
    def tasks(self) -> Iterable[JobSpec]:
        return self.spec.tasks().values()

    @property
    def waiting_for(self) -> str | None:
        if self._chores.waiting_for or any(part.record.state == "running" for part in self.parts.values()):
            return self._chores.waiting_for
        queued = (part for part in self.parts.values() if part.record.state == "queued")
        return next((f"{why} (step {part.record.part})" for part in queued if (why := part.waiting_for)), None)

    @classmethod
    def described(cls, view: views.Run, record: RunRecord, parts: list[RunRecord]) -> views.Run:
        graph, begun = graph_in(record.document), {part.name: part for part in view.parts}
        causes = skipped(graph, {part.part: part.state for part in parts})
        reused = {part.part for part in parts if "reuses" in part.progress}

        def shown(name: str) -> views.Part:
            if name in begun:
                return replace(begun[name], state="reused") if name in reused else begun[name]
            if name in causes and not record.is_cancelled:
                return views.Part(name, "skipped", detail=f"{causes[name]} did not succeed")
            return views.Part(name, "skipped" if record.is_over else "waiting")

        steps = [
            replace(shown(name), after=list(after), wants_gpu=wants_gpu(record.document, name))
            for name, after in graph.items()
        ]
        return replace(view, parts=steps)

    async def work(self) -> Outcome:
        graph = await asyncio.to_thread(lambda: self.spec.graph)  # a long one takes a while to read
        past = await Past.of(self)
        states: dict[str, views.RunState] = {}
        under_way: set[asyncio.Task[RunRecord]] = set()
        try:
            while (ready := next_steps(graph, states)) or under_way:
                states |= dict.fromkeys(ready, "running")
                under_way |= {asyncio.create_task(self._see_through(name, past)) for name in ready}
                ended, under_way = await asyncio.wait(under_way, return_when=asyncio.FIRST_COMPLETED)
                states |= {part.part: part.state for part in (task.result() for task in ended)}
        finally:
            for task in under_way:
                task.cancel()
        return self._result()

    async def wind_down(self) -> None:
        await self._reuser.clear_up()

    @cached_property
    def _ancestors(self) -> dict[str, frozenset[str]]:
        return ancestors_in(self.spec.graph)

    async def _see_through(self, name: str, past: Past) -> RunRecord:
        if name in self.parts:
            self._reuser.hand_over(name)
        record = await (self.parts.get(name) or await self._begin(name, past)).wait()
        if name in self.record.progress:
            if record.state == "succeeded" and "reuses" not in record.progress:
                try:
                    await self._cache.keep(record, self.spec.steps[name], Reading(*self.record.progress[name]))
                except SpecError as error:
                    self.parts[name].output(f"Its output is not cached. {error}")
            await self.save(progress={step: each for step, each in self.record.progress.items() if step != name})
        return record

    async def _begin(self, name: str, past: Past) -> Run:
        step, notes = self.spec.steps[name], list[str]()
        earlier_steps = {each: self.parts[each].record for each in sorted(self._ancestors[name])}
        inputs = {each: part.id for each, part in earlier_steps.items()}
        fields: dict[str, Any] = {"kind": kind_of(step.work), "document": step.document, "inputs": inputs}
        making = Making(step.document, self.record.parameters, {s: maker_of(p) for s, p in earlier_steps.items()})
        earlier, resumes = past.latest.get(name), None
        if earlier and earlier.state == "succeeded":
            if why := why_again(past.making(earlier), making):
                notes.append(f"It runs again, since {why}.")
            elif part := await self._reuser.reuse(name, earlier, "which succeeded before", **fields):
                return part
        elif earlier and earlier.kind == fields["kind"] != "deploy":
            if past.making(earlier).inputs != making.inputs:
                notes.append(f"It starts with no checkpoint, since {label_of(earlier)} had other inputs.")
            else:
                resumes = earlier.id if earlier.started_at or earlier.attempts else earlier.resumes  # that has it now
        if step.cache is not None and (part := await self._from_the_cache(name, fields, resumes, notes.append)):
            return part
        part = await self.begin_part(name, **fields, resumes=resumes)
        for note in notes:
            part.output(note)
        return part

    async def _from_the_cache(
        self, name: str, fields: dict[str, Any], resumes: int | None, note: Callable[[str], None]
    ) -> Run | None:
        step = self.spec.steps[name]
        try:
            reading = await self._cache.read(name, step, fields["inputs"])
        except SpecError as error:
            note(f"It runs without the cache. {error}")
            return None
        source = await self._cache.find(step, reading)
        if source and (part := await self._reuser.reuse(name, source, "from the cache", **fields)):
            return part
        if resumes is None:  # a checkpoint may come from other code than the key stands for
            await self.save(progress=self.record.progress | {name: list(reading)})
        return None

    def _result(self) -> Outcome:
        ended = sorted((part.record for part in self.parts.values()), key=lambda part: part.ended_at or 0)
        if not (failed := [part for part in ended if part.state != "succeeded"]):
            said = [part.detail for part in ended if part.kind == "deploy" and "reuses" not in part.progress]
            return Outcome(0, "; ".join(filter(None, said)) or None)
        first, others = failed[0], [part.part for part in failed[1:]]
        how = "failed" if first.state == "failed" else "was cancelled"
        why = f": {first.detail.rstrip('.')}" if first.detail else ""
        too = f" {listed(others)} did not succeed either." if others else ""
        fix = f"`stoker run {self.record.name} --resume` carries on from there."
        return Outcome(first.exit_code or 1, f"step {first.part} {how}{why}.{too} {fix}")
