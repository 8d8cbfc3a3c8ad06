"""`data`: folders and buckets that are copied to scratch space before a task starts."""

import posixpath
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.model import HubModel, PathModel, RemoteModel, parse_place
from stoker.spec.reading import shapes
from stoker.spec.reading.values import read_text, refuse_too_many

DATA_SHAPE = {"type": "object", "additionalProperties": shapes.TEXT}
_MOST_ENTRIES = 32
_FORM = "Give each path as a key, with its folder or bucket: {/data/train: s3://acme/train/}."


@dataclass(frozen=True)
class Data:
    path: str
    source: PathModel | RemoteModel

    @property
    def place(self) -> PurePosixPath:
        """Under $STOKER_DATA."""
        return PurePosixPath(self.path.lstrip("/"))


def read_data(value: object) -> tuple[Data, ...]:
    if not isinstance(value, dict):
        raise SpecError(_FORM)
    refuse_too_many(len(value), _MOST_ENTRIES)
    found, entries = Collector(), list[Data]()
    for path, source in value.items():
        with found.at(path):
            entry = Data(_parse_path(read_text(path)), _parse_source(read_text(source)))
            for other in entries:
                if entry.place.is_relative_to(other.place) or other.place.is_relative_to(entry.place):
                    raise SpecError(f"This overlaps {shown(other.path)}. Give each a folder of its own.")
            entries.append(entry)
    found.raise_any()
    return tuple(entries)


def _parse_path(text: str) -> str:
    path = re.sub("^/+", "/", posixpath.normpath(text.strip()))
    if path in ("/", ".") or ".." in text.split("/") or len(path) > 255 or re.search(r"^[~$]|[:\x00-\x1f]", path):
        raise SpecError(f"{shown(text)} is not a path for the copy. {_FORM}")
    return path


def _parse_source(text: str) -> PathModel | RemoteModel:
    source = parse_place(text, "is not a folder or a bucket. Give a path, or an address such as s3://acme/train/.")
    if isinstance(source, HubModel):
        raise SpecError("`data` takes a folder or a bucket. Have the command itself download from the Hub.")
    if isinstance(source, PathModel) and source.path.startswith(("~", "$")):
        raise SpecError(f"Stoker substitutes nothing in {shown(text)}. Give the whole path on the server.")
    return source
