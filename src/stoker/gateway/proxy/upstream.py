"""The gateway's way to one replica that is an HTTP server."""

from collections.abc import Callable, Sized

from stoker.gateway.answers import Answer, Caller


class Upstream:
    def __init__(self, port: int, on_news: Callable[[], None]) -> None:
        """`on_news` is called when it has drained."""
        self.is_lost = False
        self.is_admitting = True
        self.description: bytes | None = None
        self.owed: dict[int, Caller] = {}
        self.last_progress = 0.0

    def feed_from(self, held: Sized, on_room: Callable[[], None]) -> None:
        pass

    def forward(self, request_id: int, body: bytes, caller: Caller) -> bool:
        return False

    def cancel(self, request_id: int) -> None:
        pass

    def stop_admitting(self) -> None:
        self.is_admitting = False

    def close(self, answer: Answer) -> None:
        self.is_admitting = False
