"""`stoker backup` and `restore`. They work on this machine's home."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from stoker.cli.progress import Progress
from stoker.cli.text import fail, say
from stoker.core.wording import counted
from stoker.spec.units import format_size


def backup(file: Annotated[Path | None, typer.Argument(metavar="[FILE]", dir_okay=False)] = None) -> None:
    """Write the server's state to a new file, secrets included. The server may keep running."""
    from stoker.home import Home
    from stoker.store.backup import write

    file = file or Path(f"stoker-backup-{time.strftime('%Y%m%d-%H%M%S')}.tar")
    if file.exists():
        fail(f"{file} exists. Choose another name, or remove it first.")
    home = Home()
    with _working() as progress:
        count = write(home, file, progress.bytes)
    size = format_size(file.stat().st_size)
    say(f"Wrote {file} ({size}) with {counted(count, 'workload')}. It holds the secrets' values, so keep it private.")
    if left_out := [str(folder) for folder in (home.storage.runs, home.storage.notebooks) if any(folder.glob("*"))]:
        say(f"It leaves out runs' outputs and notebooks' files. To keep those, copy {' and '.join(left_out)}.")


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False)],
    replace: Annotated[bool, typer.Option("--replace", help="Set aside the state that the home has now.")] = False,
) -> None:
    """Bring a backup's state into this home. No server may be running in it."""
    from stoker.home import Home
    from stoker.store.backup import restore as read

    with _working() as progress:
        count, aside = read(Home(), file, replace, progress.bytes)
    say(
        f"Restored {counted(count, 'workload')}. Start them with `stoker server`."
        + f" The old state is {aside}." * bool(aside)
    )


@contextmanager
def _working() -> Iterator[Progress]:
    import sqlite3

    from stoker.home import HomeInUse
    from stoker.store.schema import StoreError

    try:
        with Progress() as progress:
            yield progress
    except HomeInUse:
        fail("A server is running in this home. Stop it first, with `stoker server stop`.")
    except (StoreError, OSError, sqlite3.DatabaseError) as error:
        fail(error)
