"""Which templates go when host memory runs short."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

_K = TypeVar("_K")


@dataclass(frozen=True)
class Template:
    size: int
    last_used: float
    has_replicas: bool  # they share its pages, so ending it frees little


def over_budget(templates: Mapping[_K, Template], budget: int) -> list[_K]:
    """The least recently used, until the rest fit. One that is too large by itself costs the others nothing."""
    leaving = [key for key, template in templates.items() if template.size > budget]
    kept = {key: template for key, template in templates.items() if template.size <= budget}
    excess = sum(template.size for template in kept.values()) - budget
    for key in sorted(kept, key=lambda key: (kept[key].has_replicas, kept[key].last_used)):
        if excess <= 0:
            break
        leaving.append(key)
        excess -= kept[key].size
    return leaving
