"""YAML or JSON text to documents. They are built from the parser's events, so limits hold before any work piles up.

libyaml does the parsing: it is twenty times as fast as a parser in Python, and Kubernetes' own is a port of it.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import yaml

from stoker.core.findings import Finding, Place, Rule, error, warning
from stoker.manifests.part import Items, Keys, Part
from stoker.manifests.syntax import explain, unfilled

MOST_DEPTH = 100
MOST_VALUES, MOST_DOCUMENTS = 2_000_000, 20_000
MOST_ALIASED_VALUES = 200_000
MOST_ALIASED_CHARACTERS = 20_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_SEPARATOR = re.compile(r"^---(?=\s|$)", re.MULTILINE)
_DIRECTIVES = re.compile(r"^%(?:YAML|TAG) .*", re.MULTILINE)
_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_ESCAPED_PAIR = re.compile(r"(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)


class _Refused(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def read_documents(text: str, file: str, first_line: int = 1) -> Iterator[Part | Finding]:
    """Each document is parsed alone, so a broken one costs only itself."""
    if text.lstrip().startswith(("{", "[")):  # JSON's escapes for a character outside the first plane are not YAML
        text = _ESCAPED_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
    text = _DIRECTIVES.sub("", text)
    spans = document_spans(text)
    if len(spans) > MOST_DOCUMENTS:
        yield _too_much(Place(file, first_line), f"{MOST_DOCUMENTS:,} documents")
        return
    if _values_by_marks(text) > MOST_VALUES:
        yield _too_much(Place(file, first_line), f"{MOST_VALUES:,} keys and values, by its commas, colons and dashes")
        return
    budget = _Budget(MOST_VALUES)
    for number, (start, end) in enumerate(spans):
        builder = _Builder(text[start:end], file, first_line, budget)
        try:
            yield from list(builder.documents(number))  # or the start of a broken one would pass for the whole
        except yaml.YAMLError as problem:
            yield explain(problem, text[start:end], Place(file, first_line))
        except _Refused as refused:
            yield refused.finding
        if budget.written < 0:
            return
        first_line += text.count("\n", start, end)


def document_spans(text: str) -> list[tuple[int, int]]:
    """Where each starts and ends, up to one more than the limit."""
    starts = [0, *islice((match.start() for match in _SEPARATOR.finditer(text) if match.start()), MOST_DOCUMENTS)]
    return list(zip(starts, [*starts[1:], len(text)], strict=True))


def events_of(text: str) -> Iterator[Any]:
    """For their positions. What `read_documents` takes out is covered up here, so that nothing moves."""
    text = _ESCAPED_PAIR.sub("_" * 12, _DIRECTIVES.sub(lambda line: "#" * len(line[0]), text))
    return iter(_LOADER(text).get_event, None)


def read_embedded(part: Part) -> Part:
    """A document inside a string, as Argo's podSpecPatch. Empty if it can't be read until it has been filled in."""
    first_line = part.line + ("\n" in part.text)
    found = (each for each in read_documents(part.text, part.file, first_line) if isinstance(each, Part))
    return next((Part(each.value, each.file, each.line) for each in found), Part(None, part.file, part.line))


def _values_by_marks(text: str) -> int:
    """About how many it has at least. Parsing up to the limit would take seconds to tell the same."""
    keys = max(text.count(": ") + text.count(":\n"), text.count('":'))
    return max(2 * keys + text.count("- "), text.count(","))


def _too_much(place: Place, limit: str) -> Finding:
    return error(Rule.UNREADABLE, place, f"This file has more than the limit of {limit}.", "Split it into several.")


@dataclass
class _Budget:
    """How many values a whole file may still hold, and what its aliases may still stand for."""

    written: int
    values: int = MOST_ALIASED_VALUES
    characters: int = MOST_ALIASED_CHARACTERS


class _Builder:
    def __init__(self, text: str, file: str, first_line: int, budget: _Budget) -> None:
        self._text, self._file, self._first_line, self._budget = text, file, first_line, budget
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}  # with its values, characters and depth
        self._values = self._characters = self._deepest = 0
        self._findings: list[Finding] = []

    def documents(self, number: int) -> Iterator[Part | Finding]:
        self._next = _LOADER(self._text).get_event
        while not isinstance(event := self._next(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                yield Part(value, self._file, self._line(event), key=number)
        yield from self._findings

    def _line(self, event: Any) -> int:
        line: int = self._first_line + event.start_mark.line
        return line

    def _refusal(self, event: Any, message: str, fix: str) -> _Refused:
        return _Refused(error(Rule.UNREADABLE, Place(self._file, self._line(event)), message, fix))

    def _value(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is yaml.AliasEvent:
            return self._aliased(event, depth)
        if event.anchor is None:
            return self._plain(event, depth)
        values, characters, deepest, self._deepest = self._values, self._characters, self._deepest, depth
        value = self._plain(event, depth)
        sizes = self._values - values, self._characters - characters, self._deepest - depth
        self._anchors[event.anchor] = (value, *sizes)
        self._deepest = max(deepest, self._deepest)
        return value

    def _plain(self, event: Any, depth: int) -> Any:
        self._values += 1
        self._budget.written -= 1
        if self._budget.written < 0:
            raise _Refused(_too_much(Place(self._file, self._line(event)), f"{MOST_VALUES:,} keys and values"))
        if type(event) is yaml.ScalarEvent:
            text = event.value
            self._characters += len(text)
            if event.style or (event.tag or "").endswith(":str"):
                return text
            return int(text) if _WHOLE_NUMBER.fullmatch(text) else _WORDS.get(text, text)
        self._reach(event, depth + 1)
        return self._keys(depth + 1) if type(event) is yaml.MappingStartEvent else self._items(depth + 1)

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MOST_DEPTH:
            raise self._refusal(event, f"This is nested more than {MOST_DEPTH} levels deep.", "Check the brackets.")

    def _aliased(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            fix = "Define it first with `&`, in the same document, or put the value in quotes."
            raise self._refusal(event, "This `*` names no finished anchor above it.", fix)
        value, values, characters, levels = self._anchors[event.anchor]
        self._reach(event, depth + levels)
        self._values += values
        self._characters += characters
        self._budget.values -= values
        self._budget.characters -= characters
        if self._budget.values < 0 or self._budget.characters < 0:
            limit = f"{MOST_ALIASED_VALUES:,} values or {MOST_ALIASED_CHARACTERS:,} characters"
            fix = "Take out aliases that repeat other aliases, or split the file."
            raise self._refusal(event, f"This file's aliases stand for more than the limit of {limit}.", fix)
        return value

    def _items(self, depth: int) -> Items:
        items = Items()
        items.lines = []
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            items.lines.append(self._line(event))
            items.append(self._value(event, depth))
        return items

    def _keys(self, depth: int) -> Keys:
        keys, merged = Keys(), []
        keys.lines = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            line, key = self._line(event), self._value(event, depth)
            if isinstance(key, dict | list):  # as `{{ name }}` reads
                raise _Refused(unfilled(self._text, Place(self._file, self._first_line), line))
            key = event.value if type(event) is yaml.ScalarEvent else str(key)
            value = self._value(self._next(), depth)
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                continue
            if key in keys and keys[key] != value:
                message = f"This key is also on line {keys.lines[key]}. Tools refuse that, or drop the first."
                self._findings.append(warning(Rule.INVALID, Place(self._file, line), message, "Join the two."))
            keys[key], keys.lines[key] = value, line
        for source in merged:
            for key in [key for key in source if key not in keys] if isinstance(source, Keys) else ():
                keys[key], keys.lines[key] = source[key], source.lines[key]
        return keys
