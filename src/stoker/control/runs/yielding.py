"""How a job's run gives way: to other work, and to a budget that is spent. The reason is stored before it stops."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from stoker.control.runs.attempt import Attempt

if TYPE_CHECKING:
    from stoker.control.runs.job import JobRun


async def give_way(run: "JobRun", attempt: Attempt) -> None:
    if not run.so_far.preempted_for:
        for_whom = await asyncio.shield(attempt.ticket.evicted)
        await run.save(progress=run.so_far.stored_with(preempted_for=for_whom))
    attempt.stop()


async def heed_the_budgets(run: "JobRun", attempt: Attempt, has_begun: Callable[[], bool]) -> None:
    """One that still waits for a node or a machine is new work, so any spent budget withdraws it."""
    while not run.so_far.halted_since:
        if (bar := run.bar) and (bar.budget.stop_work or not has_begun()):
            await run.save(progress=run.so_far.stored_with(halted_since=bar.cause))
        else:
            await run.runs.services.bars.next_change()
    attempt.stop()


async def wait_for_a_budget(run: "JobRun") -> None:
    if bar := run.bar:
        run.event(f"is waiting for {bar.awaited}")
    while run.bar:
        await run.runs.services.bars.next_change()
