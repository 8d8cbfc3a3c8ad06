"""Notices a job that holds cards and does not use them."""

import asyncio
from collections.abc import Callable
from time import monotonic

from stoker.control.runs.attempt import Attempt
from stoker.core.gpus.cards import are_simulated

_LOOK_SECONDS = 5
_AT_WORK = 0.05  # of a core


async def watch_use(attempt: Attempt, patience: float, on_change: Callable[[bool], None]) -> None:
    """Tells when its cards have been unused for this long, and when they are used again."""
    is_simulated = all(map(are_simulated, attempt.ticket.cards))
    pause, used_at, cpu_before, was_idle = min(_LOOK_SECONDS, max(patience / 4, 0.1)), monotonic(), 0.0, False
    while True:
        await asyncio.sleep(pause)
        is_used = attempt.ticket.is_using_cards()
        if is_simulated:  # these compute on the CPU
            cpu = sum([process.cpu_seconds for task in attempt.tasks for process in await task.processes()])
            is_used, cpu_before = abs(cpu - cpu_before) > _AT_WORK * pause, cpu
        if is_used is not False:
            used_at = monotonic()
        if (is_idle := monotonic() - used_at >= patience) != was_idle:
            on_change(was_idle := is_idle)
