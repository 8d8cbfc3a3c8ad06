"""The project's files that an environment is made from: finding, reading, hashing and copying them."""

import codecs
import hashlib
import os
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path

from stoker.files import copy_folder, names_in
from stoker.spec.errors import SpecError, did_you_mean

ROOT = Path()
_MOST_TEXT_BYTES = 2 << 20


def locate(folder: Path | None, name: str, bases: Iterable[Path], named_by: str) -> Path:
    """The path, relative to the project unless it is absolute, under the first of `bases` that has it."""
    paths = [Path(os.path.normpath(base / name)) for base in bases]
    inside = [path for path in paths if path.parts[:1] != ("..",)]
    if not inside:
        raise SpecError(f"{named_by} names {name}, which is outside the project's folder. Move it into that folder.")
    for path in inside:
        if (folder or path.is_absolute()) and os.path.exists((folder or ROOT) / path):
            return path
    if inside[0].is_absolute():
        raise SpecError(
            f"{named_by} names {name}, which is not on the server. "
            "Put it in the project and give a relative path, or name the package and its version instead."
        )
    neighbours = names_in(folder / inside[0].parent) if folder else []
    raise SpecError(
        f"{named_by} names {name}, which is not in the project.{did_you_mean(inside[0].name, neighbours)} "
        "Check the path, and that .gitignore and .stokerignore don't leave it out."
    )


def read_text(path: Path) -> str:
    """As editors and shells save it: PowerShell's `>` writes UTF-16."""
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_TEXT_BYTES + 1)
    except OSError as error:
        raise SpecError(f"{path.name} can't be read: {error.strerror}. Name a text file.") from None
    if len(data) > _MOST_TEXT_BYTES:
        raise SpecError(
            f"{path.name} is larger than the limit of {_MOST_TEXT_BYTES >> 20} MiB. Check that it is the right file."
        )
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    text = data.decode(encoding, errors="replace")  # other code pages differ only in comments
    if "\0" in text:
        raise SpecError(f"{path.name} is not text in one encoding. Save it as UTF-8.")
    if "\x1b[" in text:
        raise SpecError(f"{path.name} has a terminal's colour codes. Write it again with NO_COLOR=1 set.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def digest(path: Path) -> str:
    if path.is_dir():
        entries = [
            (entry.name, os.readlink(entry) if entry.is_symlink() and entry.is_dir() else digest(entry))
            for entry in sorted(path.iterdir())
            if entry.name not in ("__pycache__", ".git") and (entry.is_file() or entry.is_dir())
        ]
        return hashlib.sha256(repr(entries).encode()).hexdigest()
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise SpecError(f"{path.name} can't be read: {error.strerror}.") from None


def copy_writable(folder: Path, paths: Iterable[Path], copy: Path) -> None:
    for path in paths:
        if (folder / path).is_dir():
            copy_folder(folder / path, copy / path, symlinks=True, dirs_exist_ok=True)
        else:
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / path, copy / path)
    for parent, _, names in os.walk(copy):
        for entry in (Path(parent), *(Path(parent, name) for name in names)):
            if not entry.is_symlink():
                entry.chmod(entry.stat().st_mode | stat.S_IWUSR)
