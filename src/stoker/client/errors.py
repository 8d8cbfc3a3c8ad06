"""The client's one error."""

from collections.abc import Mapping
from typing import Any


class StokerError(Exception):
    """The message gives the cause and the fix. Programs should go by `code`, and by `status` if a server answered."""

    def __init__(
        self, message: str, code: str, status: int | None = None, body: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self._body = body or {}
