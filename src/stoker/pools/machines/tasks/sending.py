"""Sends a folder of the server's to a machine."""

from collections.abc import Callable
from pathlib import Path

from stoker.background import in_thread
from stoker.pools.interface import StartFailed
from stoker.pools.machines.calling.link import Link
from stoker.pools.outpost.tasks import calls
from stoker.pools.outpost.tasks.listing import Entry
from stoker.pools.outpost.tasks.transfer import read_slices
from stoker.spec.errors import SpecError

OnBytes = Callable[[int, int], None]  # so many of so many

_TRIES = 3


async def send(link: Link, key: str, root: Path, lister: Callable[[], list[Entry]], what: str, tell: OnBytes) -> bool:
    """Returns False if the machine had it already. Raises StartFailed."""
    try:
        for _ in range(_TRIES):
            entries = await in_thread(lister)
            if (wanted := await link.call(calls.Lend(key, entries, f"The machine's copy of {what}"))) is None:
                return False
            offered, done, total, is_whole = set(entries), 0, sum(entry.size for entry in entries), True
            while wanted:
                if not all(each.entry in offered for each in wanted):
                    raise StartFailed(f"The machine asked for a file that is not in {what}.")
                contents = await in_thread(read_slices, root, wanted)
                done, is_whole = done + sum(each.length for each in wanted), is_whole and None not in contents
                wanted = await link.call(calls.Give(key, wanted, contents))
                tell(done, total)
            if is_whole:
                return True
    except (OSError, SpecError) as error:
        raise StartFailed(f"The server could not read {what}: {error}") from None
    raise StartFailed(f"Files in {what} kept changing while they were sent to the machine. Try again when they rest.")
