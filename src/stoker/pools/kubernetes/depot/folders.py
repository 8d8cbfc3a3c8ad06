"""Moves the server's folders to a depot and back. These run in threads."""

import hashlib
import socket
import tempfile
from collections.abc import Callable
from pathlib import Path

from stoker.files import remove_folder, sync, sync_all
from stoker.host.remote.disk import require_room
from stoker.pod import parcels, transfers

_REPORT_BYTES = 8 << 20


def parcel_for(folder: Path) -> str:
    """The same for as long as nothing in it changes, so that a sweep's trials share their input."""
    listing = parcels.list_folder(folder)
    digest = hashlib.sha256(listing.folder + b"\0")
    digest.update(listing.records)
    return f"given/{digest.hexdigest()}"


def send(folder: Path, parcel: str, token: str, progress: Callable[[int, int], None], to: socket.socket) -> None:
    listing, done, reported = parcels.list_folder(folder), 0, -_REPORT_BYTES

    def on_bytes(count: int) -> None:
        nonlocal done, reported
        if (done := done + count) >= reported + _REPORT_BYTES:
            progress(min(reported := done, listing.size), listing.size)

    transfers.put(to, token, parcel, listing, on_bytes)
    if done:
        progress(listing.size, listing.size)


def receive(parcel: str, into: Path, token: str, connection: socket.socket) -> bool:
    """What was in the folder stays until all of the parcel has come. Raises SpecError if the disk runs short."""
    unchecked = 0

    def on_bytes(count: int) -> None:
        nonlocal unchecked
        if (unchecked := unchecked + count) >= _REPORT_BYTES:
            require_room(into.parent, unchecked, "The rest of what its pod has left")
            unchecked = 0

    with transfers.getting(connection, token, parcel, lambda _: None) as source:
        if source is None:
            return False
        into.parent.mkdir(parents=True, exist_ok=True)
        beside = Path(tempfile.mkdtemp(prefix=".", dir=into.parent))
        try:
            (beside / "new").mkdir()
            parcels.unpack(source, beside / "new", on_bytes)
            sync_all(beside / "new")  # the depot is about to be told to discard its own
            if into.exists():
                into.rename(beside / "old")
            (beside / "new").rename(into)
            sync(into.parent)
        finally:
            remove_folder(beside)
    return True
