"""What the server and the downloading process tell each other, and what a pin's `origin` holds."""

from collections.abc import Callable

import msgspec

from stoker.spec.pins import Pin

Progress = Callable[[str, int, int], None]  # what is going on, bytes done, bytes in all


class File(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str  # inside the download's folder
    size: int | None
    tag: str = ""  # changes when the content does, as an ETag
    version: str = ""  # what the store keeps this content under, once it has been replaced
    checksums: dict[str, str] = {}  # in hex, by algorithm
    part_size: int = 0  # for the checksum "md5-of-parts"


class Origin(msgspec.Struct, omit_defaults=True):
    address: str  # with no password and no query
    files: list[File]
    is_file: bool = False  # the address names the first file, not a folder
    is_archive: bool = False


class Order(msgspec.Struct):
    address: str
    is_model: bool
    needs_task: bool
    trust_remote_code: bool
    store: str
    scratch: str  # a folder beside the finished downloads, which the server removes afterwards
    pin: Pin | None  # the one to fetch; None asks for one


class Advanced(msgspec.Struct, tag=True):
    what: str
    done: int
    total: int


class Finished(msgspec.Struct, tag=True):
    pin: Pin


class Failed(msgspec.Struct, tag=True):
    message: str
    cause: str  # in another library's words, which may hold secrets
    is_unreachable: bool
