"""Findings that a file says are known: by a `# stoker: ignore[RULE]` comment, or a `stoker/ignore` annotation."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from stoker.core.findings import Finding, Place, Rule, warning
from stoker.spec.errors import SpecError, did_you_mean, shown

ANNOTATION = "stoker/ignore"

_COMMENT = re.compile(r"(?:^|(?<=\s))# ?stoker: ?ignore\b(?:\[([^\]]*)\])?")
_SEPARATOR = re.compile(r"---(?:\s|$)")


@dataclass
class Suppression:
    """Of one file."""

    spans: dict[Rule, list[tuple[int, float]]] = field(default_factory=dict)  # first and last lines
    mistakes: list[Finding] = field(default_factory=list)

    def covers(self, finding: Finding) -> bool:
        return any(first <= finding.place.line <= last for first, last in self.spans.get(finding.rule, ()))


def parse_rules(texts: Iterable[str]) -> frozenset[Rule]:
    names = [name for text in texts for name in text.replace(",", " ").split()]
    known = [rule.value for rule in Rule]
    for name in names:
        if name not in known:
            raise SpecError(f"There is no rule {shown(name)}.{did_you_mean(name, known)}")
    return frozenset(map(Rule, names))


def rules_named(text: str, place: Place, mistakes: list[Finding]) -> frozenset[Rule]:
    try:
        return parse_rules([text])
    except SpecError as problem:
        mistakes.append(warning(Rule.INVALID, place, f"This ignores nothing. {problem}", "Name a finding's rule."))
        return frozenset()


def read_comments(text: str, file: str) -> Suppression:
    found = Suppression()
    if "stoker:" not in text:
        return found
    lines = text.split("\n")
    for at, line in enumerate(lines):
        if comment := _COMMENT.search(line):
            place = Place(file, at + 1)
            if not comment[1]:
                fix = "Name its rules, as in `# stoker: ignore[small-shm, always-on]`."
                found.mistakes.append(warning(Rule.INVALID, place, "This ignores nothing.", fix))
            for rule in rules_named(comment[1] or "", place, found.mistakes):
                found.spans.setdefault(rule, []).append(_span(lines, at, comment.start()))
    return found


def _span(lines: list[str], at: int, column: int) -> tuple[int, float]:
    """At the left margin a comment covers its document. Otherwise its line, or the next, and all under that."""
    start = next((later for later in range(at, len(lines)) if not _is_blank(lines[later])), at)
    if column == 0:
        first = next((before for before in range(start, -1, -1) if _SEPARATOR.match(lines[before])), 0)
        ends = (later for later in range(start + 1, len(lines)) if _SEPARATOR.match(lines[later]))
        return first + 1, next(ends, math.inf)
    ends = (later for later in range(start + 1, len(lines)) if _is_outside(lines[later], lines[start]))
    return start + 1, next(ends, math.inf)


def _is_blank(line: str) -> bool:
    return line.lstrip()[:1] in ("", "#")


def _is_outside(line: str, head: str) -> bool:
    """A list may stand at the same indentation as its key."""
    depth, head_depth = len(line) - len(line.lstrip()), len(head) - len(head.lstrip())
    is_its_item = line.lstrip().startswith("- ") and not head.lstrip().startswith("- ")
    return not _is_blank(line) and (depth < head_depth or (depth == head_depth and not is_its_item))
