"""A job, a pipeline or a notebook as it was last applied."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

from stoker.core.schedules.duty import Override
from stoker.spec.kinds import DefinedSpec
from stoker.store.records import RevisionRecord, WorkloadRecord

_Spec = TypeVar("_Spec", bound=DefinedSpec, covariant=True)


@dataclass(frozen=True)
class Definition(Generic[_Spec]):
    record: WorkloadRecord
    revision: RevisionRecord
    spec: _Spec

    @property
    def name(self) -> str:
        return self.record.name

    @cached_property
    def secret_names(self) -> set[str]:
        return {name for task in self.spec.tasks().values() for name in task.as_command().secret_names}

    @property
    def paused_until(self) -> float:
        """When the last pause of its `cron` ends or ended."""
        pause = self.record.override
        return 0 if pause is None else pause.until or math.inf

    def with_pause(self, pause: Override | None) -> "Definition[_Spec]":
        return replace(self, record=replace(self.record, override=pause))

    def seen_to(self, last_due: float | None) -> "Definition[_Spec]":
        return replace(self, record=replace(self.record, last_due=last_due))
