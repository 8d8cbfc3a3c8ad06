"""Parameters filled in as a document is read, within a limit, since references can make a small file stand for much."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from stoker.core.cluster.pods import Amount, Pod, Requirement
from stoker.core.findings import Finding, Rule, warning
from stoker.manifests.part import Part

MOST_READS = 250_000
MOST_NESTING = 30

_CHARACTERS_A_READ = 100
_PLACEHOLDER = re.compile(r"\$[({]|\{\{")

Fill = Callable[[Part], Part]


class TooLarge(Exception):
    pass


class Budget:
    """What may still be read of one document and of all that it refers to."""

    def __init__(self) -> None:
        self._left = MOST_READS

    def spend(self, reads: int) -> None:
        self._left -= reads
        if self._left < 0:
            raise TooLarge

    def view(self, part: Part, fill: Fill | None = None) -> Part:
        """The same part, with each text filled in and each read counted."""
        self.spend(1)
        if isinstance(part.value, dict | list):
            return _View(part, self, fill)
        if isinstance(part.value, str):
            self.spend(len(part.value) // _CHARACTERS_A_READ)
            if fill and (filled := fill(part)).value != part.value:
                return filled
        return part

    def filler(self, pattern: re.Pattern[str], values: Mapping[str, Part]) -> Fill:
        """The pattern's last group names a value. A text that is only a placeholder moves to that value's line."""
        self.spend(len(values))

        def text_for(match: re.Match[str]) -> str:
            value = values.get(match[match.lastindex or 0])
            if value is None or not isinstance(value.value, str | int | float):
                return match[0]
            self.spend(1 + len(value.text) // _CHARACTERS_A_READ)
            return value.text

        def fill(part: Part) -> Part:
            text = pattern.sub(text_for, part.value)
            whole = text != part.value and pattern.fullmatch(part.value)
            source = values[whole[whole.lastindex or 0]] if whole else part
            return Part(text, source.file, source.line)

        return fill


class _View(Part):
    __slots__ = ("_budget", "_fill", "_part")

    def __init__(self, part: Part, budget: Budget, fill: Fill | None) -> None:
        super().__init__(part.value, part.file, part.line)
        self._part, self._budget, self._fill = part, budget, fill

    def __getitem__(self, key: str) -> Part:
        return self._budget.view(self._part[key], self._fill)

    @property
    def as_written(self) -> Part | None:
        return self._part.as_written

    def names(self) -> list[str]:
        self._budget.spend(len(self.value))
        return self._part.names()

    def items(self) -> list[Part]:
        return [self._budget.view(each, self._fill) for each in self._part.items()]


def too_deep(called: Part) -> Finding:
    message = f"This is more than the limit of {MOST_NESTING} calls deep, so the count of GPUs may be too low."
    return warning(Rule.NOT_EXAMINED, called.place, message, "Nest fewer calls.")


def is_open(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text))


def without_placeholders(pod: Pod) -> Pod:
    """A constraint that is only filled in for a run can't be held against any node."""
    terms = [each for term in pod.affinity or () for each in term]
    known = replace(
        pod,
        containers=tuple(
            replace(each, requests=_named(each.requests), limits=_named(each.limits)) for each in pod.containers
        ),
        selector=tuple(filter(_is_known, pod.selector)),
        affinity=pod.affinity if all(map(_is_known, terms)) else None,
        tolerations=tuple(each for each in pod.tolerations if not is_open(each.key + each.value + each.effect)),
        node_name=None if pod.node_name and is_open(pod.node_name.value) else pod.node_name,
    )
    return pod if known == pod else replace(known, is_partial=True)


def _is_known(requirement: Requirement) -> bool:
    return not any(map(is_open, (requirement.key, requirement.operator, *requirement.values)))


def _named(amounts: Mapping[str, Amount]) -> dict[str, Amount]:
    return {name: each for name, each in amounts.items() if not is_open(name)}
