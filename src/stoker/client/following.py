"""Follows changes until they hold or fail, and says how each ended."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from stoker import views
from stoker.client.client import Client

WITH_RUNS = ("job", "pipeline")


@dataclass(frozen=True)
class Outcome:
    name: str
    text: str
    has_failed: bool = False
    output: Sequence[str] = ()  # the last lines that a failed revision printed


def outcomes(
    client: Client, plan: views.Plan, on_progress: Callable[[Sequence[views.Workload]], None]
) -> Iterator[Outcome]:
    """Each change's, as it comes. An unchanged endpoint counts only while an earlier apply's change is unfinished."""
    open_ = {
        change.name: change.revision
        for change in plan.changes
        if change.kind not in ("pool", "server", *WITH_RUNS) and change.action != "remove"
    }
    if changed := {each.name for each in plan.changes if each.kind in WITH_RUNS and each.revision}:
        yield from (outcome_of(workload, None) for workload in client.workloads() if workload.name in changed)
    is_first_look, pause = True, 0.05
    while open_:
        began = time.monotonic()
        workloads = {workload.name: workload for workload in client.workloads()}
        took = time.monotonic() - began
        for name, revision in list(open_.items()):
            workload = workloads.get(name)
            if is_first_look and workload and revision is None and not is_unfinished(workload):
                del open_[name]
            elif workload is None or workload.is_settled:
                del open_[name]
                yield outcome_of(workload, revision) if workload else Outcome(name, "was removed meanwhile", True)
        is_first_look = False
        if open_:
            on_progress([workloads[name] for name in open_])
            pause = min(1.05 * pause, 0.5)
            time.sleep(min(max(pause, 5 * took), 1))  # asking must not slow a large rollout down


def _next_run(workload: views.Workload) -> str:
    if workload.due_at:
        return f"runs next at {workload.due_at}"
    if workload.cron:
        return f"is stored. Its cron is paused until `stoker start {workload.name}`."
    return f"is stored. `stoker run {workload.name}` runs it."


def is_unfinished(workload: views.Workload) -> bool:
    is_rolling_out = workload.rollout is not None and workload.rollout.state != "failed"
    return is_rolling_out or workload.is_blocked or workload.state == "failed"


def outcome_of(workload: views.Workload, revision: int | None) -> Outcome:
    """Of a workload that has settled. With no revision, of whichever is to serve."""
    name, rollout = workload.name, workload.rollout
    if workload.kind in WITH_RUNS:
        return Outcome(name, f"revision {workload.revision} {_next_run(workload)}")
    if rollout and revision is None and rollout.state == "failed" and workload.revision:
        rollout = None
    if revision not in (None, rollout.revision if rollout else workload.revision):
        return Outcome(name, f"revision {revision} was overtaken by a later change", True)
    if rollout is None:
        if workload.state == "failed" or workload.is_blocked:
            return Outcome(
                name,
                f"{'failed' if workload.state == 'failed' else 'not running'}: {workload.detail}",
                True,
                workload.output,
            )
        if workload.kind == "notebook" and workload.replicas and workload.detail:
            return Outcome(name, f"is running at {workload.url}: {workload.detail}")
        until = f" until {workload.opens_at}" if workload.opens_at else ""
        return Outcome(name, f"revision {workload.revision} is {workload.state}{until} at {workload.url}")
    subject = f"revision {rollout.revision}"
    old = f" Revision {workload.revision} keeps serving." if workload.revision else ""
    if rollout.state == "canary":
        then = f"`stoker promote {name}` gives it all; `stoker rollback {name}` ends it."
        return Outcome(name, f"{subject} takes {rollout.canary_percent}% of requests. {then}")
    detail = rollout.detail or ""
    detail += "" if detail.endswith((".", "?", "!")) else "."
    if rollout.state == "deferred":
        old *= workload.state != "closed"
        return Outcome(name, f"{subject} is stored, but has not started: {detail}{old}", workload.is_blocked)
    return Outcome(name, f"{subject} failed: {detail}{old}", True, rollout.output)
