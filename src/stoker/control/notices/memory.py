"""What the next server needs, so that it neither loses a notice nor repeats one."""

from dataclasses import dataclass, field
from sqlite3 import Connection

import msgspec

from stoker.core.notices.concerns import Concern
from stoker.core.notices.idling import Spell
from stoker.core.notices.outbox import Outbox
from stoker.store import memos

_MEMO = "notices"


@dataclass
class Memory:
    """Stored as JSON, so a new field needs a default. In one document, nothing counts as told without its notice."""

    outboxes: dict[str, Outbox] = field(default_factory=dict)  # by a digest of each webhook's `url`
    concerns: dict[str, Concern] = field(default_factory=dict)
    spells: dict[str, Spell] = field(default_factory=dict)
    told_of_idling: dict[str, float] = field(default_factory=dict)


def read(database: Connection) -> Memory:
    return msgspec.convert(memos.read(database, _MEMO) or {}, Memory)


def write(database: Connection, memory: Memory) -> None:
    memos.write(database, _MEMO, msgspec.to_builtins(memory))
