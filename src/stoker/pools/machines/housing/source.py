"""Stoker as the server runs it. The outpost runs the same, so an upgrade needs no new image."""

import hashlib
import io
import sys
import tarfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from stoker.extras import IMAGE_BUILDER

PACKAGE = Path(__file__).parents[3]


@dataclass(frozen=True)
class Source:
    digest: str
    files: dict[str, bytes]

    def archive(self) -> bytes:
        """With the bytecode that is at hand, which saves the first start some seconds. It blocks."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=3) as archive:

            def add(name: str, content: bytes, changed_at: int = 0) -> None:
                entry = tarfile.TarInfo(name)
                entry.size, entry.mtime = len(content), changed_at
                archive.addfile(entry, io.BytesIO(content))

            for name, content in self.files.items():
                bytecode, changed_at = _compiled(name, content)
                add(name, content, changed_at)
                if bytecode:
                    add(_bytecode_of(name), bytecode)
        return packed.getvalue()


def _bytecode_of(name: str) -> str:
    return str(Path(name).parent / "__pycache__" / f"{Path(name).stem}.{sys.implementation.cache_tag}.pyc")


def _compiled(name: str, content: bytes) -> tuple[bytes, int]:
    """With the time of its source, by which Python tells whether it is stale."""
    with suppress(OSError):
        path = PACKAGE.parent / name
        if path.suffix == ".py" and path.read_bytes() == content:
            return (PACKAGE.parent / _bytecode_of(name)).read_bytes(), int(path.stat().st_mtime)
    return b"", 0


@cache
def own_source() -> Source:
    """It blocks."""
    paths = (path for path in PACKAGE.rglob("*") if path.is_file() and path.parent.name != "__pycache__")
    files = {str(path.relative_to(PACKAGE.parent)): path.read_bytes() for path in sorted(paths)}
    # From this it learns what each kind of model needs.
    described = metadata.distribution("stoker")
    files[f"stoker-{described.version}.dist-info/METADATA"] = (described.read_text("METADATA") or "").encode()
    files[f"stoker-{described.version}.dist-info/INSTALLER"] = IMAGE_BUILDER.encode()
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(f"{name} {len(content)} ".encode() + content)
    return Source(digest.hexdigest()[:16], files)
