"""Copies a run's files from the server, whole or not at all."""

import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, cast

from stoker.client.client import Client, _of
from stoker.client.errors import StokerError
from stoker.snapshots.outputs import unpack


def fetch(client: Client, run: str, folder: Path, checkpoint: bool, progress: Callable[[str, int, int], None]) -> int:
    """Returns the number of files. With none, the folder is not made."""
    url, done = client._transport.url(f"{_of(run, 'runs')}/output", checkpoint=checkpoint), 0

    def count(size: int) -> None:
        nonlocal done
        progress("Fetching", min(done := done + size, total), total)

    with client._transport.download(url) as response:
        total = int(response.getheader("Stoker-Size", "0"))
        try:
            if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
                raise StokerError(
                    f"{folder} exists already, and nothing is overwritten. Name another folder.", "exists"
                )
            folder = folder.resolve()
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".stoker-", dir=folder.parent) as scratch:
                (unfinished := Path(scratch, "files")).mkdir()
                files = unpack(cast(IO[bytes], response), unfinished, count)
                if (entries := list(unfinished.iterdir())) and not folder.exists():
                    unfinished.rename(folder)
                    return files
                for entry in entries:  # it may be someone's working folder, so it stays the same one
                    entry.rename(folder / entry.name)
                return files
        except tarfile.TarError as error:
            cause = "A file changed while it was sent, or the server can't read it"
            raise StokerError(f"Nothing was fetched ({error}). {cause}.", "bad_answer") from None
        except OSError as error:
            raise StokerError(f"Nothing was fetched to {folder}: {error}.", "failed") from None
