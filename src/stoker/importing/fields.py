"""A document's keys, each of which knows whether it has been read. The others are listed, so none is lost unseen."""

from dataclasses import dataclass, field

from stoker.manifests.part import Part

Path = tuple[str | int, ...]


@dataclass
class Ledger:
    """What has become of one document's keys."""

    taken: set[Path] = field(default_factory=set)  # each with all that is under it
    opened: set[Path] = field(default_factory=set)  # some of what is under these was taken
    losses: dict[Path, tuple[int, str]] = field(default_factory=dict)  # the line, and why


class Field:
    """Going to a key does not read it, and nor does looking at its `part`. A value of the wrong shape is listed."""

    __slots__ = ("ledger", "part", "path")
    __iter__ = None  # or a loop would go on for ever through __getitem__

    def __init__(self, part: Part, ledger: Ledger | None = None, path: Path = ()) -> None:
        self.part, self.ledger, self.path = part, ledger or Ledger(), path

    def __getitem__(self, key: str) -> "Field":
        return Field(self.part[key], self.ledger, (*self.path, key))

    def __contains__(self, key: str) -> bool:
        return key in self.part

    def __bool__(self) -> bool:
        return bool(self.part)

    def entries(self) -> dict[str, "Field"]:
        return {key: self[key] for key in self.part.names()}

    def items(self) -> list["Field"]:
        return [Field(item, self.ledger, (*self.path, at)) for at, item in enumerate(self.part.items())]

    def take(self) -> None:
        """All of it is accounted for."""
        if self.part.value is not None:
            self.ledger.taken.add(self.path)
            self.ledger.opened.update(self.path[:end] for end in range(len(self.path)))

    def take_if(self, *values: object) -> bool:
        """For a key that says what Stoker does anyway."""
        if is_so := self.part.value in values:
            self.take()
        return is_so

    def lose(self, why: str) -> None:
        self.take()
        self.remark(why)

    def remark(self, why: str) -> None:
        """Lists it, even if it is not there, and leaves what is under it to be read. The first reason stands."""
        self.ledger.losses.setdefault(self.path, (self.part.line, why))

    def text(self) -> str:
        if not (self.part.is_keys or self.part.is_list):
            self.take()
        return self.part.text

    def number(self) -> int | None:
        if (number := self.part.count(-1)) < 0:
            if self:
                self.lose("This is not a whole number. Write one.")
            return None
        self.take()
        return number

    def flag(self) -> bool:
        if self.part.is_true or self.part.text.lower() in ("false", "no", "off", "n"):
            self.take()
        return self.part.is_true

    def words(self) -> list[str] | None:
        """None unless it is a list of plain values."""
        if not self.part.is_list or any(each.is_keys or each.is_list for each in self.part.items()):
            return None
        self.take()
        return list(self.part.texts())
