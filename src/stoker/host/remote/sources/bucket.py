"""What S3, Google Cloud Storage and Azure Blob have in common, through fsspec."""

import posixpath
from abc import abstractmethod
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from stoker.host.remote.errors import changed, some_of
from stoker.host.remote.messages import File
from stoker.host.remote.sources.interface import Source
from stoker.spec.errors import SpecError

_BLOCK_BYTES = 8 << 20
_BLOCKS_AT_ONCE = 4  # one connection to a bucket gives a fraction of a fast link


class Bucket(Source):
    def __init__(self, address: str, path: str, filesystem: Any) -> None:
        """`path` is BUCKET/KEY."""
        super().__init__(address)
        self._is_folder = path.endswith("/") or "/" not in path
        self._path = path.rstrip("/")
        self._filesystem = filesystem
        self._refusal: Exception | None = None

    @abstractmethod
    def _look_at(self, path: str, name: str) -> File:
        """Describes an object as it is now, or raises FileNotFoundError."""

    @abstractmethod
    def _read(self, path: str, version: str | None, start: int, end: int) -> bytes: ...

    def find(self) -> list[str]:
        name = posixpath.basename(self._path)
        # An empty object may only mark a folder.
        if not self._is_folder and self._size_of(self._path):
            self.is_file = True
            beside = ["_data", ".data"] if name.lower().endswith(".onnx") else []  # as exporters name its weights
            return [name, *(name + ending for ending in beside if self._size_of(self._path + ending))]
        if names := self._list():
            return names
        raise self._refusal or self._not_found()

    def _list(self) -> list[str]:
        prefix = f"{self._path}/"
        try:
            found = self._filesystem.find(prefix, detail=True)
        except FileNotFoundError:
            found = {}
        sizes = {
            path.removeprefix(prefix): info["size"]
            for path, info in (found.items() if isinstance(found, dict) else [])
            if path.startswith(prefix) and not path.endswith("/") and info["type"] == "file"
        }
        folders = {posixpath.dirname(name) for name in sizes}
        return sorted(name for name, size in sizes.items() if size or name not in folders)

    def describe(self, name: str) -> File:
        return self._look_at(self._path_of(name), name)

    def save(self, file: File, folder: Path) -> None:
        assert file.size is not None
        path, what = self._path_of(file.name), self.shown_as if self.is_file else f"{file.name} in {self.shown_as}"
        # A version is asked for only if need be, since that takes a permission of its own.
        version = None if self._is_current(file) else file.version
        if version == "":
            raise changed(what)
        try:
            with open(folder / file.name, "wb") as target, ThreadPoolExecutor(_BLOCKS_AT_ONCE) as pool:
                blocks: deque[Future[bytes]] = deque()
                for start in range(0, file.size, _BLOCK_BYTES):
                    blocks.append(pool.submit(self._read, path, version, start, min(start + _BLOCK_BYTES, file.size)))
                    if len(blocks) == _BLOCKS_AT_ONCE:
                        target.write(blocks.popleft().result())
                target.writelines(block.result() for block in blocks)
        except FileNotFoundError:
            raise changed(what) from None
        if version is None and not self._is_current(file):
            raise changed(what)

    def _path_of(self, name: str) -> str:
        return f"{posixpath.dirname(self._path) if self.is_file else self._path}/{name}"

    def _size_of(self, path: str) -> int | None:
        try:
            return self._look_at(path, "").size
        except FileNotFoundError:
            return None
        except Exception as error:  # whoever may not list a folder is refused what is not in it
            if type(self.explain(error)) is not SpecError:
                raise
            self._refusal = error
            return None

    def _is_current(self, file: File) -> bool:
        try:
            return self.describe(file.name).tag == file.tag
        except FileNotFoundError:
            return False

    def _not_found(self) -> SpecError:
        bucket, folder = self._path.partition("/")[0], self._path
        while True:
            folder = posixpath.dirname(folder) or bucket
            with suppress(FileNotFoundError):
                if paths := self._filesystem.ls(folder, detail=False):
                    names = sorted(posixpath.basename(path.rstrip("/")) for path in paths)
                    return SpecError(f"There is nothing at {self.shown_as}. In {folder}/ there is: {some_of(names)}.")
                if folder == bucket:
                    return SpecError(f"There is nothing at {self.shown_as}: {bucket} is empty.")
            if folder == bucket:
                return SpecError(f"There is nothing at {self.shown_as}: no bucket is named {bucket}. Check the name.")
