"""YAML as a tree that knows its lines. It is built from the parser's events, so limits hold before any work piles up.

No message here quotes the file, since any line may hold a password.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from stoker.spec.errors import Mistake, Mistakes, shown
from stoker.spec.reading.plain import MOST_CHARACTERS, MOST_DEPTH, MOST_VALUES, TOO_DEEP, TOO_MUCH
from stoker.spec.reading.syntax import in_plain_words

_WORDS = {"": None, "~": None, "null": None, "Null": None, "NULL": None, "true": True, "false": False}
_CURLY = "\u201c\u201d\u201e\u2018\u2019"
_STANDARD_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}


@dataclass(eq=False, slots=True)
class Node:
    line: int
    value: Any = None  # plain JSON; what aliases share is shared here too
    text: str | None = None  # of a scalar, as typed
    parts: dict[str | int, tuple["Node", "Node"]] = field(default_factory=dict)  # where each starts, and its value
    values: int = 1  # these two count what aliases stand for
    characters: int = 0


def read_tree(text: str) -> tuple[Node, list[Mistake]]:
    """The tree, and the mistakes that did not stop the reading."""
    builder = _Builder(YAML(typ="safe", pure=True).parse(text))
    try:
        return builder.document(), builder.mistakes
    except YAMLError as error:
        raise Mistakes([*builder.mistakes, in_plain_words(error, text)]) from None
    except Mistakes:
        raise
    except (AssertionError, OverflowError, ValueError):  # the parser's own, for %YAML 1.9 or "\UFFFFFFFF"
        builder.stop("This is not valid YAML. Check the backslashes and `%` lines from here on.", builder.line)


class _Builder:
    def __init__(self, stream: Iterator[Any]) -> None:
        self.mistakes: list[Mistake] = []
        self.line = 1
        self._stream = stream
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        root = Node(1)
        for event in self._stream:
            if isinstance(event, events.NodeEvent) and (node := self._node(event, 0)).value is not None:
                if root.value is not None:
                    self.stop("A second document starts here. Take out the `---` above, and join the two.", node.line)
                root = node
        return root

    def stop(self, message: str, line: int) -> NoReturn:
        raise Mistakes([*self.mistakes, Mistake((), message, line)]) from None

    def _note(self, message: str, line: int) -> None:
        self.mistakes.append(Mistake((), message, line))

    def _node(self, event: Any, depth: int) -> Node:
        self.line = line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                self.stop("This `*` names no anchor above it. Define it first with `&`, or quote the value.", line)
            return self._anchors[event.anchor]
        if depth > MOST_DEPTH:
            self.stop(TOO_DEEP, line)
        if event.ctag is not None and event.tag not in _STANDARD_TAGS:
            self._note("A value that starts with `!` is a YAML tag, which Stoker doesn't read. Put it in quotes.", line)
        if isinstance(event, events.ScalarEvent):
            node = self._scalar(event, line)
        elif isinstance(event, events.SequenceStartEvent):
            node = Node(line)
            node.parts = {index: (item, item) for index, item in enumerate(self._children(node, depth))}
            node.value = [item.value for item, _ in node.parts.values()]
        else:
            node = self._mapping(Node(line), depth)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self, parent: Node, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            child = self._node(event, depth + 1)
            parent.values += child.values
            parent.characters += child.characters
            if parent.values > MOST_VALUES or parent.characters > MOST_CHARACTERS:
                self.stop(TOO_MUCH, self.line)
            yield child

    def _scalar(self, event: Any, line: int) -> Node:
        text = event.value
        if event.style or (event.ctag is not None and event.tag.endswith(":str")):
            # JSON writes a character outside the first plane as two escapes.
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
            return Node(line, text, text, characters=len(text))
        if text.startswith(tuple(_CURLY)):
            self._note('This has curly quotes, which YAML takes as part of the text. Use straight ones: ".', line)
            text = text.strip(_CURLY)
        return Node(line, _typed(text), text, characters=len(text))

    def _mapping(self, node: Node, depth: int) -> Node:
        merged: dict[str | int, tuple[Node, Node]] = {}
        lines: dict[str, int] = {}
        children = self._children(node, depth)
        for key, value in zip(children, children, strict=True):
            if key.text is None:
                self.stop("A key must be plain text. Put a value with `{{` or `[` in quotes.", key.line)
            if key.text in lines:
                name = shown(re.split(r"[=:]", key.text)[0])
                fix = "Merge several with `<<: [*one, *other]`." if key.text == "<<" else "Keep one of them."
                self._note(f"{name} is given twice, on lines {lines[key.text]} and {key.line}. {fix}", key.line)
            lines.setdefault(key.text, key.line)
            if key.text == "<<":
                merged = self._merged(value, key.line) | merged
            else:
                node.parts[key.text] = (key, value)
        node.parts = merged | node.parts
        node.value = {name: value.value for name, (_, value) in node.parts.items()}
        return node

    def _merged(self, value: Node, line: int) -> dict[str | int, tuple[Node, Node]]:
        sources = [item for item, _ in value.parts.values()] if isinstance(value.value, list) else [value]
        if not all(isinstance(source.value, dict | None) for source in sources):
            self.stop("`<<` merges keys. Give it an alias of some, as in `<<: *defaults`.", line)
        return {name: part for source in reversed(sources) for name, part in source.parts.items()}


def _typed(text: str) -> object:
    """A number only if writing it out again gives the same text, so that 3.10 and 007 lose nothing."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]{1,15}\.[0-9]{1,15}", text) and repr(float(text)) == text:
        return float(text)
    return _WORDS.get(text, text)
