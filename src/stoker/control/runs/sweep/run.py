"""A sweep's run: begin trials while there is room for them, read their results, and keep the best."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from stoker import views
from stoker.control.runs.chores import Chores
from stoker.control.runs.run import Outcome, Run
from stoker.control.runs.sweep.helper import Helper, require_optuna
from stoker.control.runs.sweep.outputs import hand_on
from stoker.control.runs.sweep.questions import Judge, Read, Reading, Suggest
from stoker.control.runs.sweep.resuming import carry_over
from stoker.control.runs.sweep.trials import PRUNED, Result, as_parts, in_words, is_pruned, result_of, trial_of
from stoker.core.runs import sweep as rules
from stoker.core.runs.ranks import ranks_of
from stoker.core.runs.sweep import Point, Trial
from stoker.core.wording import counted
from stoker.spec.errors import SpecError
from stoker.spec.runs.job import JobSpec, read_job
from stoker.spec.runs.sweep import Method, SweepSpec, read_sweep
from stoker.store.runs import RunRecord

if TYPE_CHECKING:
    from stoker.control.runs.runs import Runs

_LOOK_SECONDS = 1  # only to prune: nothing tells the server that a trial has printed a line


class SweepRun(Run):
    def __init__(self, record: RunRecord, parent: Run | None, runs: "Runs") -> None:
        super().__init__(record, parent, runs)
        self._helper = Helper(record.document["sweep"])
        self._chores = Chores()
        self._settled: dict[str, Trial] = {}  # by part: those whose records will change no more
        self._readings: dict[str, Reading] = {}
        self._judged: dict[str, tuple[int, int]] = {}  # how many reports and peers each had then

    @cached_property
    def spec(self) -> JobSpec:
        return read_job(self.record.document)

    @cached_property
    def sweep(self) -> SweepSpec:
        return read_sweep(self.record.document["sweep"])

    @property
    def tasks(self) -> Iterable[JobSpec]:
        return self.spec.tasks().values()

    @property
    def waiting_for(self) -> str | None:
        reasons = [part.waiting_for for part in self._unended()]
        return reasons[0] if reasons and all(reasons) else self._chores.waiting_for

    @property
    def watched_file(self) -> str | None:
        return self.sweep.file if self.sweep.prune else None

    @classmethod
    def described(cls, view: views.Run, record: RunRecord, parts: list[RunRecord]) -> views.Run:
        sweep = read_sweep(record.document["sweep"])
        return replace(view, metric=sweep.metric, parts=as_parts(sweep, view.parts, parts, record.is_over))

    async def work(self) -> Outcome:
        require_optuna(self.sweep)
        try:
            await self._search()
        finally:
            self._helper.close()
        trials = self._trials()
        if not (best := rules.best_of(self.sweep, trials)) or self._has_given_up(trials):
            return Outcome(1, self._why_it_failed(trials))
        await self._keep(best)
        return Outcome(0, rules.summary(self.sweep, best, trials))

    async def wind_down(self) -> None:
        """One that was cancelled or has failed keeps its results and the best output so far too."""
        if self.record.is_cancelled:
            with suppress(SpecError):
                await self._settle()
        self._helper.close()
        with suppress(SpecError):
            if best := rules.best_of(self.sweep, self._trials()):
                await self._keep(best)

    async def _search(self) -> None:
        interrupted = await carry_over(self, self.sweep, self._chores)
        at_once = rules.trials_at_once(self.spec, self.sweep, self.runs.services.room.layout)
        while True:
            await self._settle()
            trials = self._trials()
            if rules.has_reached_target(self.sweep, trials):
                await asyncio.gather(*(part.cancel("as the target has been reached") for part in self._unended()))
            elif number := rules.next_number(self.sweep, trials, at_once):
                await self._begin(number, trials, [each for each in interrupted if each.part not in self.parts])
                continue
            if all(trial.state != "running" for trial in trials):
                return
            await self._prune(trials)
            endings = [part.ended for name, part in self.parts.items() if name not in self._settled]
            patience = _LOOK_SECONDS if self.sweep.prune else None
            await asyncio.wait(endings, timeout=patience, return_when=asyncio.FIRST_COMPLETED)

    async def _begin(self, number: int, trials: list[Trial], interrupted: list[RunRecord]) -> None:
        """What an earlier sweep left unfinished comes first, and gets its checkpoint."""
        fields: dict[str, Any] = {}
        if interrupted:
            earlier = trial_of(self.sweep, interrupted[0])
            number, point = earlier.number, earlier.point
            fields = {} if interrupted[0].state == "succeeded" else {"resumes": interrupted[0].id}
        elif self.sweep.method == Method.GRID:
            point = rules.first_unvisited(self.sweep, trials)
        else:
            seed = int(self.record.created_at * 1000) if self.sweep.seed is None else self.sweep.seed
            point = await self._helper.ask(Suggest(seed, number, [replace(each, steps=()) for each in trials]), Point)
        document = {key: value for key, value in self.record.document.items() if key not in ("sweep", "cron")}
        name = rules.name_of(number)
        self.output(f"{name} begins with {' '.join(f'{key}={value}' for key, value in point.items())}")
        await self.begin_part(name, "job", document, parameters=self.record.parameters | point, **fields)

    async def _settle(self) -> None:
        """Stores the result of each trial that has ended in that trial's record."""
        for name, part in self.parts.items():
            if name in self._settled or not part.ended.done():
                continue
            if result_of(part.record) is None:
                found = Result()
                if part.record.state == "succeeded" or is_pruned(part.record):
                    reading = await self._read(part)
                    found = Result.of(reading.reports, bool(self.sweep.prune) and _is_comparable(part, reading))
                await part.save(progress=part.record.progress | {"trial": asdict(found)})
            self._settled[name] = trial_of(self.sweep, part.record)
            self._readings.pop(name, None)

    async def _prune(self, trials: list[Trial]) -> None:
        for part in self._unended() if self.sweep.prune else ():
            if part.record.state != "running" or part.record.is_cancelled:
                continue
            reading, name = await self._read(part), part.record.part
            steps = reading.reports.steps if _is_comparable(part, reading) else []
            peers = rules.peers_at(self.sweep, len(steps) - 1, trials)
            if peers and self._judged.get(name) != (len(steps), len(peers)):
                self._judged[name] = len(steps), len(peers)
                if await self._helper.ask(Judge(steps, peers), bool):
                    await part.cancel(PRUNED)

    async def _read(self, part: Run) -> Reading:
        name, leader = part.record.part, ranks_of(self.spec)[0].name
        question = Read(str(part.folders.root), f"{leader} | " * bool(leader), self._readings.get(name, Reading()))
        self._readings[name] = await self._helper.ask(question, Reading)
        return self._readings[name]

    async def _keep(self, best: Trial) -> None:
        part, metric = self.parts[rules.name_of(best.number)], self.sweep.metric
        about = {"run": part.record.id, "parameters": best.point, "metric": metric, "value": best.value}
        await hand_on(self._chores, part.folders, self.folders, about)

    def _has_given_up(self, trials: list[Trial]) -> bool:
        return rules.has_failed_too_often(self.sweep, trials) and not rules.has_reached_target(self.sweep, trials)

    def _why_it_failed(self, trials: list[Trial]) -> str:
        failures = [each for each in trials if each.state == "failed"]
        part = self.parts[rules.name_of((failures or trials)[0].number)]
        why = in_words(self.sweep, part.record, self._settled[part.record.part])
        if self._has_given_up(trials):
            limit = "before any had a result" if self.sweep.max_failures is None else "which is over `max_failures`"
            return f"{counted(len(failures), 'trial')} failed, {limit}. {part.label}: {why}"
        return f"No trial has a result. {part.label}: {why}"

    def _trials(self) -> list[Trial]:
        return [self._settled.get(name) or trial_of(self.sweep, part.record) for name, part in self.parts.items()]

    def _unended(self) -> list[Run]:
        return [part for part in self.parts.values() if not part.ended.done()]


def _is_comparable(part: Run, reading: Reading) -> bool:
    """Otherwise its fifth report may not be that of its fifth step."""
    return reading.is_whole and part.record.attempts == 1 and not part.record.resumes
