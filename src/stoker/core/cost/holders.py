"""What is applied, as far as it bears on cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from stoker.core.gpus.cards import Card
from stoker.core.runs.ranks import specs_of
from stoker.core.schedules.duty import kept_replicas
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.hours import HoursKeys
from stoker.spec.notebook import NotebookSpec
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.pool import PoolSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.schedules.cron import Cron


@dataclass(frozen=True)
class Holder:
    """An endpoint, a notebook, a job, or one step of a pipeline."""

    name: str
    spec: EndpointSpec | NotebookSpec | JobSpec
    cards: float  # of one replica, or of all ranks. A share is its part of a card's memory
    step: str = ""
    cron: Cron | None = None
    expires_at: float | None = None
    peak_bytes: int | None = None
    cold_start_seconds: float | None = None
    is_command: bool = False  # a job from `stoker run -- COMMAND`, which has no place in the file

    @property
    def label(self) -> str:
        return f"{self.name}.{self.step}" if self.step else self.name

    @property
    def path(self) -> str:
        """In stoker.yaml."""
        if self.step:
            return f"pipelines.{self.name}.steps.{self.step}"
        if isinstance(self.spec, JobSpec):
            return f"jobs.{self.name}"
        return f"{'endpoints' if isinstance(self.spec, EndpointSpec) else 'notebooks'}.{self.name}"


def held_replicas(spec: object) -> int:
    """Those that stay up during its hours with nobody using them."""
    return max(kept_replicas(spec), spec.sleep_after == math.inf) if isinstance(spec, HoursKeys) else 0


def part_of_a_card(memory: int, cards: Sequence[Card]) -> float:
    """Of the smallest that it fits. All of one, where their size is not known."""
    return memory / min(
        (card.memory_bytes for card in cards if card.memory_bytes and card.memory_bytes >= memory), default=memory
    )


def cards_of_task(spec: JobSpec | NotebookSpec, pool: PoolSpec, cards: Sequence[Card]) -> float:
    """A cluster or a platform gives a share a whole card."""
    divided = () if isinstance(pool, KubernetesPoolSpec | PlatformPoolSpec) else cards
    return sum(
        part_of_a_card(rank.gpu.memory, divided) if rank.gpu.memory else rank.gpu.count or 0 for rank in specs_of(spec)
    )
