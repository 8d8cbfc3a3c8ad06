"""What is done for a task while it runs: its stop, a spot notice, and copies of what must not be lost."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from stoker.background import in_thread
from stoker.pools.interface import StartFailed
from stoker.pools.machines.calling.exchange import Gone
from stoker.pools.machines.calling.link import Link
from stoker.pools.machines.tasks.loan import Loan
from stoker.pools.machines.tasks.post import Post
from stoker.pools.machines.tasks.record import CHECKPOINT
from stoker.pools.outpost.tasks import calls

COPY_SECONDS, AGAIN_SECONDS, WATCH_SECONDS = 60.0, 3.0, 1.0
_NOTICE = "The cloud is taking its spot machine back, so Stoker sends it SIGTERM."


@asynccontextmanager
async def meanwhile(post: Post, link: Link) -> AsyncIterator[None]:
    record = post.record
    chores = [_stop_when_told(post, link)]
    if record.is_interactive:
        chores += [_keep_copying(post, link, loan, loan.fetch_finished) for loan in post.loans.values()]
    elif record.is_spot and (loan := post.loans.get(CHECKPOINT)):
        chores.append(_keep_copying(post, link, loan, loan.fetch_checkpoint))
    if record.watched:
        chores.append(_watch(link, post.loans[record.watched[0]], record.watched[1]))
    running = list(map(asyncio.create_task, chores))
    try:
        yield
    finally:
        for chore in running:
            chore.cancel()
        await asyncio.gather(*running, return_exceptions=True)


async def _stop_when_told(post: Post, link: Link) -> None:
    record, told = post.record, asyncio.create_task(post.is_to_stop.wait())
    awaited: list[asyncio.Future[object]] = [told, link.uptime.notice]  # type: ignore[list-item]
    try:
        await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
    finally:
        told.cancel()
    record.is_preempted |= link.uptime.notice.done()
    checkpoint = post.loans.get(CHECKPOINT) if record.is_preempted else None
    link.open(calls.Stop(record.id, checkpoint.key if checkpoint else None))
    if record.is_preempted:
        await in_thread(post.log.remark, _NOTICE)
        await post.save_if_possible()


async def _keep_copying(post: Post, link: Link, loan: Loan, fetch: Callable[[Link], Awaitable[bool]]) -> None:
    """Ranks take turns, since each sees when any last did it. After a notice, each moment may be the last."""
    notice, complaint = link.uptime.notice, ""
    while True:
        if not notice.done() and (left := loan.copied_at + COPY_SECONDS - time.monotonic()) > 0:
            await asyncio.wait([notice], timeout=left)
            continue
        try:
            if not await fetch(link) or notice.done():
                await asyncio.sleep(AGAIN_SECONDS)
        except Gone:
            return
        except StartFailed as failure:
            if not complaint:
                complaint = f"Stoker could not copy {loan.what} to the server, and keeps trying. {failure}"
                await in_thread(post.log.remark, complaint)
            await asyncio.sleep(COPY_SECONDS)


async def _watch(link: Link, loan: Loan, name: str) -> None:
    while True:
        with suppress(StartFailed):  # the file comes back at the end all the same
            await loan.fetch_one(link, name)
        await asyncio.sleep(WATCH_SECONDS)
