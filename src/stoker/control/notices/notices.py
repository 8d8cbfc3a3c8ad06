"""Takes the server's notices."""

from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from stoker.control.control import Control

Kind = Literal["budget", "failure", "idle", "expiry"]


class Notices:
    def __init__(self, control: "Control") -> None:
        self._control = control
        self._taken: dict[object, tuple[Kind, str]] = {}

    def send(self, kind: Kind, text: str, *, key: str | None = None) -> None:
        """Returns at once. `text` is plain, with commands in backticks. With a `key` it is sent once only."""
        self._taken.setdefault(key or object(), (kind, text))
