"""Which files a local `model` or `files` stands for."""

import mmap
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from stoker.core.models.huggingface import WEIGHTS, unused_files
from stoker.files import names_in
from stoker.snapshots.listing import Entry, files_under, is_clutter
from stoker.snapshots.tree import MOST_FILES, unreadable
from stoker.spec.errors import SpecError, did_you_mean
from stoker.spec.model import FORMS

# An external-data entry in ONNX's protobuf: the key "location", then a length and a file name.
_ONNX_DATA_FILE = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")


@dataclass(frozen=True)
class Selection:
    root: Path
    files: frozenset[Path]
    entry: str = ""  # the file that was named, if it was not the folder

    def paths(self) -> list[Path]:
        """What it takes up on disk."""
        return [self.root / file for file in self.files] if self.entry else [self.root]


def select(text: str, folder: Path, is_model: bool, trust_remote_code: bool, left_out: Collection[Path]) -> Selection:
    path = folder / os.path.expanduser(text)
    if os.path.isdir(path):
        wanted = _model_filter(path, text, trust_remote_code) if is_model else _is_content
        files = [Path(entry.name) for entry in islice(files_under(path, left_out, wanted), MOST_FILES + 1)]
        if len(files) > MOST_FILES:
            raise SpecError(f"{text} has over {MOST_FILES:,} files, which is the limit. Give only the model's files.")
        return Selection(path.resolve(), frozenset(files))
    if not os.path.exists(path):
        raise _missing(text, path, is_model)
    if not os.path.isfile(path):
        raise SpecError(f"{text} is neither a file nor a folder.")
    suffix = path.suffix.lower()
    if is_model and suffix not in (".onnx", ".joblib"):
        raise SpecError(f"{text} is not a kind of file that Stoker serves. Give {FORMS}.")
    data_files = _onnx_data_files(path) if suffix == ".onnx" else set()
    return Selection(path.parent.resolve(), frozenset({Path(path.name), *data_files}), path.name)


def _missing(text: str, path: Path, is_model: bool) -> SpecError:
    if re.fullmatch(r"\w[\w-]*/[\w.-]+", text) and not os.path.exists(path.parent):
        return SpecError(f"{path} does not exist. For a model on Hugging Face, write hf:{text}.")
    fix = f"Give {FORMS}." if is_model else "`files` takes the folder or file that load() is given."
    siblings = [os.path.join(os.path.dirname(text), name) for name in names_in(path.parent)]
    return SpecError(f"{path} does not exist.{did_you_mean(text, siblings)} {fix}")


def _model_filter(path: Path, shown_as: str, trust_remote_code: bool) -> Callable[[Entry], bool]:
    if os.path.isfile(path / "MLmodel"):
        return lambda entry: True
    if not any(os.path.isfile(path / name) for name in ("config.json", "modules.json")):
        raise SpecError(f"{shown_as} has no config.json. Give a model that save_pretrained() or MLflow wrote.")
    unused = unused_files(any(os.path.isfile(path / name) for name in WEIGHTS), trust_remote_code)
    return lambda entry: (
        _is_content(entry) and (entry.is_folder or not any(fnmatch(entry.name, pattern) for pattern in unused))
    )


def _is_content(entry: Entry) -> bool:
    return not is_clutter(entry) and not (entry.is_folder and entry.path.name.startswith("."))


def _onnx_data_files(model: Path) -> set[Path]:
    if model.stat().st_size == 0:
        raise SpecError(f"{model} is empty.")
    try:
        with open(model, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            texts = {data[match.end() : match.end() + match[1][0]] for match in _ONNX_DATA_FILE.finditer(data)}
    except OSError as error:
        raise unreadable(model, error) from None
    names = (Path(text.decode(errors="replace").replace("\0", "")) for text in texts)
    inside = (name for name in names if not name.is_absolute() and ".." not in name.parts)
    return {name for name in inside if os.path.isfile(model.parent / name)}
