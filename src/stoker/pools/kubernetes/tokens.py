"""The token of an agent or a depot follows from its name and a key in the home, so the next server has it too."""

import hmac
import os
import secrets
from functools import cached_property
from pathlib import Path

from stoker.files import sync

_KEY_BYTES = 32


class Tokens:
    def __init__(self, key_file: Path) -> None:
        self.key_file = key_file

    def of(self, name: str) -> str:
        """Raises OSError."""
        return hmac.new(self._key, name.encode(), "sha256").hexdigest()

    @cached_property
    def _key(self) -> bytes:
        if self.key_file.exists() and len(key := self.key_file.read_bytes()) == _KEY_BYTES:
            return key
        self.key_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(self.key_file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(key := secrets.token_bytes(_KEY_BYTES))
        sync(self.key_file)
        return key
