"""How many replicas a load calls for. More come within a second; they go only after a calm spell."""

import math
from dataclasses import dataclass

SAMPLE_SECONDS = 0.25
_SAMPLES = 4  # a burst that is over sooner than this starts nothing
_CALM_SECONDS = 30
_LARGEST_DEFAULT_TARGET = 8
ENGINE_BATCH = 32  # taken for an engine, which does its own batching


@dataclass(frozen=True)
class Load:
    replicas: int = 1
    samples: tuple[int, ...] = ()  # of open requests
    sampled_at: float = -math.inf
    needed_at: float = 0  # when all of the replicas last had work
    most_since: int = 1  # the most that have had work since then

    @property
    def is_at_rest(self) -> bool:
        return not self.samples


def default_target(batch: int | None) -> int:
    return max(2, min(batch or 1, _LARGEST_DEFAULT_TARGET))


def observe(load: Load, open_requests: int, target: int, most: int, sleep_after: float, now: float) -> Load:
    if now < load.sampled_at + SAMPLE_SECONDS:
        return load
    samples = (*load.samples, open_requests)[-_SAMPLES:]
    sustained = sorted(samples)[-_SAMPLES + 1] if len(samples) >= _SAMPLES - 1 else 0
    called_for = max(1, min(most, math.ceil(sustained / target)))
    if called_for == load.replicas == 1 and max(samples) <= target:
        return Load(sampled_at=now)
    if called_for >= load.replicas:
        return Load(called_for, samples, now, now)
    most_since = max(load.most_since, called_for)
    if now - load.needed_at >= min(_CALM_SECONDS, sleep_after):
        return Load(most_since, samples, now, now)
    return Load(min(most, load.replicas), samples, now, load.needed_at, most_since)
