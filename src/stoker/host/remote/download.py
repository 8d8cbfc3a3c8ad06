"""Pins and fetches the files of any `Source`."""

import hashlib
import time
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import msgspec

from stoker.core.models.huggingface import METADATA_FILES, read_task
from stoker.host import hf_folder, mlflow_folder
from stoker.host.remote import archives, checksums, contents, disk
from stoker.host.remote.errors import Unreachable
from stoker.host.remote.messages import File, Order, Origin, Progress
from stoker.host.remote.sources.interface import Source
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin

_FILES_AT_ONCE = 4
_LOOKS_AT_ONCE = 10
_REPORT_SECONDS = 0.2
_FIND_SECONDS = 30
_DESCRIPTIONS = {"hf": METADATA_FILES, "mlflow": ["MLmodel"], "file": []}


def carry_out(order: Order, source: Source, progress: Progress) -> Pin:
    download = _Download(order, source, progress)
    try:
        return download.fetch(order.pin) if order.pin else download.pin()
    except SpecError:
        raise
    except Exception as error:
        if explained := source.explain(error):
            raise explained from error
        raise


class _Download:
    def __init__(self, order: Order, source: Source, progress: Progress) -> None:
        self._order = order
        self._source = source
        self._progress = progress
        self._store, self._scratch = Path(order.store), Path(order.scratch)

    def pin(self) -> Pin:
        source, is_model = self._source, self._order.is_model
        names = _find(source)
        contents.check_names(names, source.shown_as)
        is_archive = is_model and source.is_file and contents.is_archive(names[0])
        chosen = self._choose(names) if is_model and not is_archive else None
        with ThreadPoolExecutor(_LOOKS_AT_ONCE) as pool:
            files = list(pool.map(source.describe, chosen.names if chosen and not source.is_file else names))
        origin = Origin(source.address, files, source.is_file, is_archive)
        if is_archive or not all(_is_identified(file) and file.size is not None for file in files):
            return self._pin_by_downloading(origin)
        if chosen:
            self._check(chosen, self._descriptions(origin, chosen))
        entry = names[0] if source.is_file else chosen.entry if chosen else ""
        return self._as_pin(origin, sum(file.size or 0 for file in files), entry)

    def fetch(self, pin: Pin) -> Pin:
        origin = msgspec.convert(pin.origin, Origin)
        self._source.resume(origin)
        disk.publish(self._finish(origin, self._bring(origin.files)), self._store / pin.key)
        return pin

    def _pin_by_downloading(self, origin: Origin) -> Pin:
        is_identified = all(map(_is_identified, origin.files))
        if not (is_identified and (self._store / self._key(origin)).is_dir()):
            folder = self._bring(origin.files)
            if not is_identified:
                origin.files = [_measured(folder, file.name) for file in origin.files]
            disk.publish(self._finish(origin, folder), self._store / self._key(origin))
        folder = self._store / self._key(origin)
        sizes, entry = disk.sizes_under(folder), origin.files[0].name if origin.is_file else ""
        if self._order.is_model:
            chosen = self._choose(sizes)
            self._check(chosen, folder)
            entry = chosen.entry
        return self._as_pin(origin, sum(sizes.values()), entry)

    def _as_pin(self, origin: Origin, size: int, entry: str) -> Pin:
        key = self._key(origin)
        return Pin("download", key, size, entry, self._source.version or key[:12], msgspec.to_builtins(origin))

    def _key(self, origin: Origin) -> str:
        """Files that a checksum identifies have the same key wherever they come from."""
        files = [
            (file.name, file.checksums["sha256"])
            if "sha256" in file.checksums
            else (file.name, self._source.identity, file.size, file.tag, file.checksums)
            for file in origin.files
        ]
        unpacking = [self._order.trust_remote_code] if origin.is_archive else []
        return hashlib.sha256(msgspec.json.encode([files, unpacking], order="sorted")).hexdigest()

    def _choose(self, names: Iterable[str]) -> contents.Contents:
        return contents.choose(set(names), self._order.trust_remote_code, self._source.shown_as)

    def _descriptions(self, origin: Origin, chosen: contents.Contents) -> Path:
        """A folder with the small files in which the model says what it is."""
        if (whole := self._store / self._key(origin)).is_dir():
            return whole
        return self._bring([file for file in origin.files if file.name in _DESCRIPTIONS[chosen.kind]], quietly=True)

    def _check(self, chosen: contents.Contents, folder: Path) -> None:
        if chosen.kind == "mlflow":
            mlflow_folder.read_flavour(folder, self._source.shown_as)
        elif chosen.kind == "hf":
            metadata = hf_folder.read_metadata(folder, self._source.shown_as)
            if self._order.needs_task:
                read_task(metadata)

    def _bring(self, files: list[File], quietly: bool = False) -> Path:
        shown_as, folder = self._source.shown_as, self._scratch / "files"
        total, verified = sum(file.size or 0 for file in files), list[int]()
        folder.mkdir(parents=True)
        disk.require_room(folder, total, shown_as)
        for file in files:
            (folder / file.name).parent.mkdir(parents=True, exist_ok=True)

        def each(what: str, work: Callable[[File], None], done: Callable[[], int]) -> None:
            pool = ThreadPoolExecutor(_FILES_AT_ONCE)
            pending = {pool.submit(work, file) for file in files}
            while pending:
                finished, pending = wait(pending, _REPORT_SECONDS, FIRST_EXCEPTION)
                for future in finished:
                    future.result()
                if not quietly:
                    self._progress(f"{what} {shown_as}", (so_far := done()), max(total, so_far))

        each(
            "Downloading",
            lambda file: self._source.save(file, folder),
            lambda: sum(disk.sizes_under(folder).values()),
        )
        each(
            "Verifying",
            lambda file: checksums.verify(folder / file.name, file, shown_as, verified.append),
            lambda: sum(verified) + sum(file.size or 0 for file in files if not file.checksums),
        )
        return folder

    def _finish(self, origin: Origin, folder: Path) -> Path:
        if not origin.is_archive:
            return folder
        shown_as, archive = self._source.shown_as, folder / origin.files[0].name
        size, next_report = archive.stat().st_size, 0.0

        def report(done: int) -> None:
            nonlocal next_report
            if time.monotonic() > next_report:
                next_report = time.monotonic() + _REPORT_SECONDS
                self._progress(f"Unpacking {shown_as}", done, size)

        folder = archives.unpack(archive, self._scratch / "unpacked", shown_as, report)
        self._progress(f"Unpacking {shown_as}", size, size)
        names = disk.sizes_under(folder).keys()
        for name in names - self._choose(names).names:
            (folder / name).unlink()
        return folder


def _find(source: Source) -> list[str]:
    """With a deadline, since some SDKs keep trying for minutes."""
    finding = ThreadPoolExecutor(1).submit(source.find)
    if wait([finding], _FIND_SECONDS).not_done:
        raise Unreachable(
            f"{source.shown_as} was not listed within {_FIND_SECONDS} seconds. Check the address and the network."
        )
    return finding.result()


def _is_identified(file: File) -> bool:
    return bool(file.tag or file.checksums)


def _measured(folder: Path, name: str) -> File:
    sha256 = checksums.digest(folder / name, "sha256", lambda _: None)
    return File(name, (folder / name).stat().st_size, checksums={"sha256": sha256})
