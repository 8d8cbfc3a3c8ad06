"""Gets the code and weights that the machine lacks, from the server or from where they are published."""

import os
import secrets
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from stoker.background import in_thread
from stoker.files import remove_folder
from stoker.home import Storage
from stoker.host.remote.disk import publish, require_room
from stoker.host.remote.errors import Unreachable
from stoker.host.remote.fetcher import Fetcher, Wanted
from stoker.pools.interface import StartFailed
from stoker.pools.outpost.wire import Call
from stoker.spec.pins import Pin

if TYPE_CHECKING:
    from stoker.pools.outpost.outpost import Outpost
    from stoker.pools.outpost.session import Caller


@dataclass(frozen=True)
class HasTree(Call[bool, None]):
    key: str


@dataclass(frozen=True)
class TakeTree(Call[None, None]):
    """Its stream is the folder."""

    key: str
    size: int
    is_a_download: bool


@dataclass(frozen=True)
class Download(Call[None, None]):
    wanted: Wanted
    pin: Pin
    credentials: dict[str, str] = field(repr=False)


def attend(outpost: "Outpost") -> None:
    outpost.answer(HasTree, partial(_has, outpost.storage))
    outpost.answer(TakeTree, partial(_take, outpost.storage))
    outpost.answer(Download, partial(_download, Fetcher(outpost.storage.downloads)))


async def _has(storage: Storage, call: HasTree, caller: "Caller[None]") -> bool:
    try:
        os.utime(storage.trees / call.key)  # what has just been asked for is not cleared away
    except FileNotFoundError:
        return False
    return True


async def _take(storage: Storage, call: TakeTree, caller: "Caller[None]") -> None:
    root = storage.downloads if call.is_a_download else storage.trees
    require_room(root, call.size, "The copy on its machine")
    (unfinished := root / f".{secrets.token_hex(8)}").mkdir(parents=True)
    try:
        await caller.stream.receive_folder(unfinished)
        await in_thread(publish, unfinished, root / call.key)
    finally:
        await in_thread(remove_folder, unfinished)


async def _download(fetcher: Fetcher, call: Download, caller: "Caller[None]") -> None:
    try:
        os.utime(await fetcher.fetch(call.wanted, call.pin, call.credentials, caller.progress))
    except Unreachable as error:
        raise StartFailed(str(error)) from None
