"""A part of a document that knows its line. Whatever is missing or has the wrong shape reads as empty."""

from typing import Any, NamedTuple

from stoker.core.findings import Place


class Keys(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class Items(list[Any]):
    __slots__ = ("lines",)
    lines: list[int]


class Address(NamedTuple):
    """Unlike a line, it tells apart the places where an alias is used, and it outlasts an edit."""

    file: str
    document: int
    path: tuple[str | int, ...] = ()


class Part:
    """Plain dicts and lists work too, as from an API server; all their parts have the line of the whole."""

    __slots__ = ("file", "key", "line", "parent", "value")
    __iter__ = None  # or a loop would go on for ever through __getitem__

    def __init__(
        self, value: Any, file: str = "", line: int = 1, parent: "Part | None" = None, key: Any = None
    ) -> None:
        """The `key` of a whole document is its number in its file."""
        self.value, self.file, self.line = value, file, line
        self.parent, self.key = parent, key

    def __getitem__(self, key: str) -> "Part":
        """Its line is that of its key, or of the nearest part above it that is there."""
        value = self.value
        if not isinstance(value, dict) or key not in value:
            return Part(None, self.file, self.line, self, key)
        return Part(value[key], self.file, value.lines[key] if isinstance(value, Keys) else self.line, self, key)

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __bool__(self) -> bool:
        """Whether it says anything. 0 and false do."""
        return self.value not in (None, "", [], {})

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)

    @property
    def root(self) -> "Part":
        return self if self.parent is None else self.parent.root

    @property
    def as_written(self) -> "Part | None":
        """Before anything was merged into it. None for what a parameter gives, and for a document inside a string."""
        return None if self.root.key is None else self

    @property
    def address(self) -> Address:
        """Only of a part as it is written."""
        if self.parent is None:
            return Address(self.file, self.key)
        above = self.parent.address
        return above._replace(path=(*above.path, self.key))

    @property
    def is_keys(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    @property
    def text(self) -> str:
        if isinstance(self.value, bool):
            return str(self.value).lower()
        return str(self.value) if isinstance(self.value, str | int | float) else ""

    @property
    def is_true(self) -> bool:
        return self.text.lower() in ("true", "yes", "on", "y")

    def count(self, default: int) -> int:
        """The default also stands in for a parameter that is filled in later. Kubernetes takes 2.0 for 2."""
        text = self.text.removesuffix(".0")
        return int(text) if text.isascii() and text.isdigit() and len(text) < 11 else default

    def names(self) -> list[str]:
        return list(self.value) if isinstance(self.value, dict) else []

    def entries(self) -> dict[str, "Part"]:
        return {key: self[key] for key in self.names()}

    def items(self) -> list["Part"]:
        if not isinstance(self.value, list):
            return []
        lines = self.value.lines if isinstance(self.value, Items) else [self.line] * len(self.value)
        return [Part(item, self.file, lines[at], self, at) for at, item in enumerate(self.value)]

    def texts(self) -> tuple[str, ...]:
        """A list's items, or the one value."""
        return tuple(item.text for item in self.items()) if self.is_list else (self.text,) * bool(self.text)

    def text_entries(self) -> dict[str, str]:
        return {key: self[key].text for key in self.names()}
