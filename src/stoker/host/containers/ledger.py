"""What a home has made on which engines. It is written first, so that a restart finds whatever followed."""

import hashlib
import json
import os
import secrets
from pathlib import Path

from stoker.home import write_private


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "ledger.json"
        try:
            fields = json.loads(self._file.read_text())
        except FileNotFoundError:
            fields = {"id": secrets.token_hex(16), "engines": {}}
        self._id: str = fields["id"]
        self.engines: dict[str, list[str]] = fields["engines"]  # for each setting, the tags that hold images there
        # A copy of the home has the same id, and a new home in the old one's place the same path.
        self.owner = hashlib.sha256(self._id.encode() + os.fsencode(folder.resolve())).hexdigest()[:16]

    def add_engine(self, setting: str) -> None:
        if setting not in self.engines:
            self._set(setting, [])

    def add_tag(self, setting: str, tag: str) -> None:
        if tag not in (tags := self.engines.get(setting, [])):
            self._set(setting, [*tags, tag])

    def drop_tag(self, setting: str, tag: str) -> None:
        self._set(setting, [other for other in self.engines[setting] if other != tag])

    def _set(self, setting: str, tags: list[str]) -> None:
        engines = {**self.engines, setting: tags}
        write_private(self._file, {"id": self._id, "engines": engines})
        self.engines = engines
