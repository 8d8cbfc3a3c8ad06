"""What a download needs from a source of any kind."""

import base64
from abc import ABC, abstractmethod
from pathlib import Path

from stoker.host.remote.addresses import shown
from stoker.host.remote.messages import File, Origin
from stoker.spec.errors import SpecError


class Source(ABC):
    """One of `find` and `resume` is called first."""

    is_file = False  # whether the address names the first file that `find` gives, and not a folder
    version = ""  # as people know it, if they do

    def __init__(self, address: str) -> None:
        self.shown_as = shown(address)
        self.address = self.shown_as.rstrip("/")  # goes into the pin; `find` may make it more exact

    @property
    def identity(self) -> str:
        """Tells apart files whose tags are equal by chance."""
        return self.address

    @abstractmethod
    def find(self) -> list[str]:
        """The names of the files that are there now; never none."""

    def resume(self, origin: Origin) -> None:
        """Go on from what `find` found when this pin was made."""
        self.address, self.is_file = origin.address, origin.is_file

    @abstractmethod
    def describe(self, name: str) -> File: ...

    @abstractmethod
    def save(self, file: File, folder: Path) -> None:
        """Write the file, as it was described, under its name. Called from several threads."""

    @abstractmethod
    def explain(self, error: Exception) -> SpecError | None:
        """What an SDK's error means for the user, where that is particular to this source."""


def from_base64(checksums: dict[str, str | None]) -> dict[str, str]:
    return {algorithm: base64.b64decode(value).hex() for algorithm, value in checksums.items() if value}
