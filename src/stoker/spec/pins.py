"""The exact code and weights that an apply found behind the names in a file. Revisions store them."""

import re
from dataclasses import dataclass
from typing import Any, Literal

_FILE_NAME = re.compile(r"(?!\.\.?$)[^/\0\ud800-\udfff]*")  # half of a surrogate pair can't be stored


@dataclass(frozen=True)
class Pin:
    # Uploaded from the user's folder, fetched by Stoker, in the Hub's cache, or in a container engine.
    kind: Literal["tree", "download", "hub", "image"]
    key: str  # names the folder that holds it: a SHA-256 in hex, or the Hub's commit
    size: int  # in bytes
    entry: str = ""  # the file in that folder, if the name was a file's
    version: str = ""  # as people know it, such as "version 3"
    origin: dict[str, Any] | None = None  # what it takes to fetch just these files again

    @property
    def is_snapshot(self) -> bool:
        """And nothing else, which is all that a client may name."""
        is_plain = re.fullmatch(r"[0-9a-f]{64}", self.key) and _FILE_NAME.fullmatch(self.entry)
        return self == Pin("tree", self.key, self.size, self.entry) and bool(is_plain) and 0 <= self.size < 1 << 60


@dataclass(frozen=True)
class Pins:
    code: Pin | None = None  # the project's folder
    model: Pin | None = None
    files: Pin | None = None
    image: Pin | None = None  # of all its containers. Known only once they have been pulled

    def all(self) -> list[Pin]:
        return [pin for pin in (self.code, self.model, self.files, self.image) if pin]
