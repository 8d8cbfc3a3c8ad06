"""Starts an attempt that has its room, here or elsewhere, and records when its command runs."""

import time
from typing import TYPE_CHECKING

from stoker.control.runs.attempt import Attempt
from stoker.control.runs.orders import orders_for, orders_in_a_cluster
from stoker.control.runs.run import label_of
from stoker.core.gpus.cards import cards_in_pod
from stoker.core.queue.destinations import gpus_of
from stoker.core.runs.ranks import ports_needed, ranks_of
from stoker.core.wording import listed
from stoker.pools.interface import StartFailed
from stoker.store.runs import RunRecord

if TYPE_CHECKING:
    from stoker.control.runs.job import JobRun


def make_folders(run: "JobRun", earlier: list[RunRecord]) -> None:
    """A resumed run that ended before it started has left the checkpoint with the one before it."""
    places = [run.folders, *(run.runs.folders_of(each.id) for each in earlier)]
    holder = next((each for each in places if each.checkpoint.is_dir()), None)
    try:
        run.folders.make(holder)
    except OSError as error:
        raise StartFailed(f"Its folders can't be made: {error}. Check the server's disk.") from None
    if not holder and (ran := next((each for each in earlier if each.attempts), None)):
        run.output(f"It starts with no checkpoint, since another run has taken over that of {label_of(ran)}.")


async def start_here(run: "JobRun", attempt: Attempt) -> None:
    seats, now = attempt.ticket.cards, time.time()
    ports = attempt.held.enter_context(run.runs.services.tasks.take_ports(ports_needed(run.spec)))
    await run.save(
        state="running",
        started_at=run.record.started_at or now,
        attempts=run.record.attempts + 1,
        cards=_seated(attempt),
        progress=run.so_far.stored_with(seats=seats, seated_at=now),
    )
    await attempt.start(list(zip(run.outfit.workbenches, orders_for(run, run.spec, seats, ports), strict=True)))
    attempt.set_running(run.is_idle)
    _tell_of_the_start(run)


async def start_elsewhere(run: "JobRun", attempt: Attempt) -> None:
    """It stays queued until its command runs."""
    progress = run.so_far.stored_with(seats=attempt.ticket.cards, seated_at=time.time())
    await run.save(attempts=run.record.attempts + (not run.so_far.refusals), progress=progress)
    if attempt.ticket.request.destination:
        orders = orders_in_a_cluster(run, run.spec)
    else:
        ports = attempt.held.enter_context(run.runs.services.tasks.take_ports(ports_needed(run.spec)))
        orders = orders_for(run, run.spec, attempt.ticket.cards, ports)
    await attempt.start(list(zip(run.outfit.workbenches, orders, strict=True)))


async def set_begun_elsewhere(run: "JobRun", attempt: Attempt, at: float) -> None:
    attempt.set_running(run.is_idle, at)
    is_simulated = bool(run.outfit.pool and run.outfit.pool.simulate_gpus)
    pods = ((task.pod, gpus_of(rank.spec)) for rank, task in zip(ranks_of(run.spec), attempt.tasks, strict=True))
    cards = tuple(card for pod, count in pods if pod for card in cards_in_pod(pod, count, is_simulated))
    pins = run.outfit.pinned(run.record.pins)
    await run.save(state="running", started_at=run.record.started_at or at, cards=_seated(attempt) or cards, pins=pins)
    _tell_of_the_start(run)
    if cards and run.spec.idle_notice and "idle_notice" in run.record.document:
        run.event("gets no `idle_notice`, since the server can't read a cluster's cards")


def _seated(attempt: Attempt) -> tuple[str, ...]:
    return tuple(dict.fromkeys(card for seat in attempt.ticket.cards for card in seat))


def _tell_of_the_start(run: "JobRun") -> None:
    cards, again = run.record.cards, f", attempt {run.record.attempts}" * (run.record.attempts > 1)
    run.event(f"started{f' on {listed(cards)}' * bool(cards)}{again}")
