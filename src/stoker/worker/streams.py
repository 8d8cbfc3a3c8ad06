"""A replica's streams. They take turns on its one thread, a piece each."""

from collections.abc import Generator

# Yields each chunk to send, or None for a step that has nothing to show, and returns the answer that ends it.
Work = Generator[bytes | None, None, bytes]


class Streams:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self.works: dict[int, Work] = {}  # in order of arrival; the first `at_once` may run
        self._paused: set[int] = set()
        self._begun: set[int] = set()

    @property
    def has_the_model_to_itself(self) -> bool:
        """A model that takes one caller at a time may keep state from piece to piece."""
        return self._at_once == 1 and bool(self._begun)

    def add(self, request_id: int, work: Work) -> None:
        self.works[request_id] = work

    def pause(self, request_id: int) -> None:
        if request_id in self.works:
            self._paused.add(request_id)

    def resume(self, request_id: int) -> None:
        self._paused.discard(request_id)

    def due(self) -> list[int]:
        """A paused stream keeps its place, because it keeps its memory."""
        return [request_id for request_id in list(self.works)[: self._at_once] if request_id not in self._paused]

    def step(self, request_id: int) -> bytes | None:
        """Raises StopIteration with the answer."""
        self._begun.add(request_id)
        return next(self.works[request_id])

    def remove(self, request_id: int) -> Work | None:
        self._paused.discard(request_id)
        self._begun.discard(request_id)
        return self.works.pop(request_id, None)
