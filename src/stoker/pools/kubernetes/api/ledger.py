"""The files by which the next server knows where this one made things, and what it had yet to remove."""

import asyncio
import hashlib
import logging
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from stoker.home import write_private
from stoker.pools.kubernetes.api.errors import ClusterError
from stoker.pools.kubernetes.api.kubeconfig import Access, content

_FORMAT = 1
_Shape = TypeVar("_Shape")
_log = logging.getLogger(__name__)


class Removal(msgspec.Struct):
    kind: str
    name: str
    grace: float | None = None
    mark: str | None = None  # only the object of this creation, which may never have been made
    until: float = 0  # the time up to which that may yet appear


class Record(msgspec.Struct):
    key: str
    context: str | None
    server: str
    authority: str  # a digest of its certificate, or empty
    namespace: str
    default_for: list[str | None] = []  # the `namespace` of each pool with no `context` that has led here
    removals: list[Removal] = []
    format: int = _FORMAT

    def is_of(self, access: Access) -> bool:
        """A cluster whose address has changed is known by its context and its authority."""
        has_moved = access.context == self.context and self.authority and authority_of(access) == self.authority
        return access.server == self.server or bool(has_moved)


def authority_of(access: Access) -> str:
    certificate = content(access.cluster, "certificate-authority")
    return hashlib.sha256(certificate.strip()).hexdigest() if certificate else ""


def new_record(access: Access, namespace: str) -> Record:
    key = f"{namespace}-{hashlib.sha256(access.server.encode()).hexdigest()[:10]}"
    return Record(key, access.context, access.server, authority_of(access), namespace)


class _Owner(msgspec.Struct):
    owner: str
    format: int = _FORMAT


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writing = asyncio.Lock()
        self._due: dict[str, asyncio.Task[None]] = {}
        self._saving: set[asyncio.Task[None]] = set()

    def file_of(self, record: Record) -> Path:
        return self._folder / f"site-{record.key}.json"

    def owner(self) -> str:
        """By chance and not from the home's path, which is the same in every pod of the Helm chart."""
        if not (file := self._folder / "home.json").exists():
            self._write(file, _Owner(secrets.choice("abcdef") + secrets.token_hex(4)[1:]))
        return _read(file, _Owner).owner

    def records(self, on_problem: Callable[[str], None]) -> list[Record]:
        found = []
        for file in sorted(self._folder.glob("site-*.json")):
            try:
                found.append(_read(file, Record))
            except ClusterError as error:
                on_problem(str(error))
        return found

    async def save(self, record: Record) -> None:
        async with self._writing:
            self._due.pop(record.key, None)
            await asyncio.to_thread(self._write, self.file_of(record), msgspec.to_builtins(record))

    def save_soon(self, record: Record) -> None:
        async def save() -> None:
            try:
                await self.save(record)
            except ClusterError as error:
                _log.warning("%s", error)

        if record.key not in self._due:
            self._due[record.key] = task = asyncio.create_task(save())
            self._saving.add(task)
            task.add_done_callback(self._saving.discard)

    async def flush(self) -> None:
        if self._saving:
            await asyncio.wait(self._saving)

    async def erase(self, record: Record) -> None:
        await self.flush()
        self.file_of(record).unlink(missing_ok=True)

    def _write(self, file: Path, fields: object) -> None:
        try:
            write_private(file, msgspec.to_builtins(fields))
        except OSError as error:
            raise ClusterError(f"The server can't write {file}: {error.strerror}. Make room there.") from None


def _read(file: Path, shape: type[_Shape]) -> _Shape:
    try:
        fields = msgspec.json.decode(file.read_bytes(), type=dict[str, object])
        if fields.get("format") != _FORMAT:
            raise ClusterError(f"{file} was written by a later version of Stoker. Upgrade this one.")
        return msgspec.convert(fields, shape)
    except (OSError, msgspec.DecodeError) as error:
        fix = "Restore it, or delete it and what has the label stoker.dev/home in that cluster."
        raise ClusterError(f"{file} can't be read: {error}. {fix}") from None
