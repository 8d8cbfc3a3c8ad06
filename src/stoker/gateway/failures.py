"""Tells of requests that failed, but not so often that callers could flood a log."""

import asyncio
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from stoker.gateway import tracing
from stoker.gateway.answers import Answer

MOST_IN_A_SPELL = 10  # of the callers' faults, and as many of the others
SPELL_SECONDS = 60
_LONGEST_BODY = 8 << 10
_EXCEPTION = re.compile(r"(?<=[.:] )([A-Z]\w*): .*")  # its words may quote the caller's data, so only its name is kept


class Failure(NamedTuple):
    endpoint: str
    message: str
    is_callers_fault: bool
    status: int | None = None
    request_id: str | None = None
    trace_id: str | None = None
    traceback: str = ""

    def lines(self) -> list[str]:
        """For the endpoint's own log, which a caller's mistake enters only if the model's code raised."""
        return [self.message, *self.traceback.splitlines()] if self.traceback or not self.is_callers_fault else []


class Failures:
    def __init__(self, endpoint: str) -> None:
        self.report: Callable[[Failure], None] = lambda _: None
        self._endpoint = endpoint
        self._counts: dict[bool, int] = {}  # in the present spell, by whether the caller was at fault

    def add(self, trace: bytes | None, answer: Answer, traceback: str = "") -> None:
        """One with a traceback is always told, since a replica sends each only once."""
        status, is_callers_fault = answer.status, answer.status < 500
        if not (traceback or self._has_room(is_callers_fault)):
            return
        request_id, trace_id = tracing.ids_in(trace) if trace else (None, None)
        subject = f"request {request_id}" if request_id else "a request whose caller had left"
        reason = _reason_in(answer.body)
        message = f"{subject}{f' (trace {trace_id})' if trace_id else ''} failed with {status}"
        message += f": {reason}" if reason else ""
        self.report(Failure(self._endpoint, message, is_callers_fault, status, request_id, trace_id, traceback))

    def _has_room(self, is_callers_fault: bool) -> bool:
        if is_callers_fault not in self._counts:
            asyncio.get_running_loop().call_later(SPELL_SECONDS, self._end_spell, is_callers_fault)
        count = self._counts[is_callers_fault] = self._counts.get(is_callers_fault, 0) + 1
        return count <= MOST_IN_A_SPELL

    def _end_spell(self, is_callers_fault: bool) -> None:
        if (untold := self._counts.pop(is_callers_fault) - MOST_IN_A_SPELL) > 0:
            more = f"{untold:,} more request{'s' * (untold > 1)} failed with {4 if is_callers_fault else 5}xx"
            self.report(Failure(self._endpoint, f"{more} in the last {SPELL_SECONDS} s", is_callers_fault))


def _reason_in(body: bytes) -> str:
    """Stoker's own words, in whichever platform's shape they are."""
    try:
        found: Any = msgspec.json.decode(body) if len(body) <= _LONGEST_BODY else None
    except ValueError:
        return ""
    while isinstance(found, dict):
        found = found.get("error") or found.get("message") or found.get("Message")
    return _EXCEPTION.sub(r"\1", " ".join(found.split())) if isinstance(found, str) else ""
