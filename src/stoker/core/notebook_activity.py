"""Whether a notebook is idle, and whether it may end. Times are POSIX seconds."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from stoker.core.notebook_processes import Process, work_among
from stoker.core.schedules.duty import Duty, Mode
from stoker.spec.units import format_duration

_BENEFIT_OF_DOUBT = 3600  # for which a notebook that can't be asked counts as working
_REPLAY_SECONDS = 1  # a terminal that is joined again is sent its last screen, which Jupyter counts as activity
_AUTOSAVE_SECONDS = 150  # JupyterLab saves every two minutes, and only a tab can save a cell's output
_TAB_SECONDS = 90  # browsers let a hidden tab poll once a minute


@dataclass(frozen=True)
class Jupyter:
    """What it says of itself. The times are by its own clock, so only their changes count."""

    busy_kernels: int = 0
    kernels_active_at: float = 0
    terminals_active_at: float = 0


@dataclass(frozen=True)
class Evidence:
    at: float
    jupyter: Jupyter | None  # None: it did not answer
    processes: Sequence[Process] | None  # None: they could not be listed
    is_using_cards: bool | None = None
    used_at: float = -math.inf  # when someone last opened a page, saved, or started a kernel or a terminal
    terminal_joined_at: float = -math.inf
    is_cut_off: bool = False  # its cluster did not answer, which says nothing of the notebook
    is_in_a_cluster: bool = True  # or else that was its machine


@dataclass(frozen=True)
class Activity:
    at: float  # of the last sign of life
    signs: tuple[str, ...] = ("it started",)  # those that were seen then
    is_working: bool = False  # so that ending it now would lose something
    worked_at: float = -math.inf
    silent_since: float | None = None
    evidence: Evidence | None = None
    jupyter: Jupyter | None = None  # its last answer


def judge(before: Activity, evidence: Evidence, ports: Collection[int] = ()) -> Activity:
    now, is_silent = evidence.at, not evidence.is_cut_off and (evidence.jupyter is None or evidence.processes is None)
    silent_since = (now if before.silent_since is None else before.silent_since) if is_silent else None
    work = list(dict.fromkeys(_work(before.evidence, evidence, ports)))
    if silent_since is not None and now - silent_since < _BENEFIT_OF_DOUBT:
        work.append("it can't be asked what it is doing")
    signs = (*work, *_touches(before, evidence))
    return Activity(
        *((now, signs) if signs else (before.at, before.signs)),
        is_working=bool(work),
        worked_at=now if work else before.worked_at,
        silent_since=silent_since,
        evidence=evidence,
        jupyter=evidence.jupyter or before.jupyter,
    )


def reason_to_end(activity: Activity, duty: Duty, closed_at: float, tab_seen_at: float, now: float) -> str | None:
    """As an event. `closed_at` is when its hours last ended."""
    if activity.is_working:
        return None
    if duty.mode is Mode.CLOSED:
        time_to_save = min(_AUTOSAVE_SECONDS, duty.sleep_after) if now - tab_seen_at < _TAB_SECONDS else 0
        is_over = now >= max(closed_at, activity.worked_at) + time_to_save
        return f"ended with its hours: {idleness(activity, now)}" if is_over else None
    if duty.floor or now < activity.at + duty.sleep_after:
        return None
    return f"went to sleep: {idleness(activity, now)}"


def idleness(activity: Activity, now: float) -> str:
    is_card_read = activity.evidence is not None and activity.evidence.is_using_cards is False
    state = "no kernel is busy" if activity.silent_since is None else "it has not answered for over an hour"
    cards = ", its card is unused" * is_card_read
    seconds = max(1, round(now - activity.at))
    last = f"{format_duration(seconds if seconds < 120 else seconds // 60 * 60)} ago ({activity.signs[0]})"
    return f"{state}{cards}, no process is working, and the last sign of life was {last}"


def time_between_looks(sleep_after: float) -> float:
    return min(max(sleep_after / 10, 0.5), 10)


def _work(earlier: Evidence | None, evidence: Evidence, ports: Collection[int]) -> Iterator[str]:
    if evidence.is_cut_off:
        yield f"its {'cluster' if evidence.is_in_a_cluster else 'machine'} can't be reached"
    if evidence.jupyter and evidence.jupyter.busy_kernels:
        yield "a kernel is busy"
    if evidence.is_using_cards:
        yield "its card is in use"
    listed_before, seconds = (earlier.processes, evidence.at - earlier.at) if earlier else (None, 0)
    yield from work_among(evidence.processes or (), listed_before, seconds, ports)


def _touches(before: Activity, evidence: Evidence) -> Iterator[str]:
    if evidence.used_at > before.at:
        yield "someone opened, saved or started something"
    if (old := before.jupyter) and (new := evidence.jupyter):
        if new.kernels_active_at > old.kernels_active_at:
            yield "a kernel ran something"
        is_replay = abs(new.terminals_active_at - evidence.terminal_joined_at) < _REPLAY_SECONDS
        if new.terminals_active_at > old.terminals_active_at and not is_replay:
            yield "a terminal was used"
