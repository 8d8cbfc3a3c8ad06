"""What to say of an endpoint, a run, a notebook, a machine and an expiry, and how soon."""

from typing import Literal

from stoker.core.cost.entries import DAY, HOUR
from stoker.core.notices.concerns import Reading
from stoker.core.wording import capitalised
from stoker.spec.notify import NoticeKind
from stoker.spec.units import format_duration

Expiring = Literal["endpoint", "preview", "notebook"]

_STEADY_SECONDS = 120  # one that keeps crashing looks well in between
_HICCUP_SECONDS = 60  # a provider's errors often pass
_SLOW_STOP_SECONDS = 1200
_LONGEST_LEAD = 3 * DAY
_RENEWALS = {
    "endpoint": "To keep it, raise or remove its `expires`, and run `stoker apply`.",
    "preview": "To keep it, run the `stoker preview` or the pipeline that made it again.",
    "notebook": "Its files are kept, except on Databricks. To keep it too, raise its `expires` and apply, or give "
    "`stoker notebook {name}` a longer `--expires`.",
}


def of_workload(kind: str, name: str, revision: int, failure: str | None, has_run: bool) -> Reading:
    """Of an endpoint or a notebook. `has_run` is whether it has been up since it last failed."""
    subject = f"{kind} {name}"
    if failure is None:
        recovery = f"The {subject} works again." if has_run else None
        return Reading(subject, name, recovery=recovery, patience=_STEADY_SECONDS)
    fix = f"`stoker logs {name}` has its output, and `stoker restart {name}` tries again."
    return Reading(subject, name, f"The {subject} has failed. {_ended(failure)} {fix}", occasion=revision)


def of_rollout(name: str, revision: int, failure: str, serving: int) -> Reading:
    what = f"Revision {revision} of {name} failed to roll out, so revision {serving} keeps serving."
    fix = f"`stoker logs {name}` has its output. Put it right, and run `stoker apply`."
    return Reading(f"rollout {name}", name, f"{what} {_ended(failure)} {fix}", occasion=revision)


def failed_run(kind: str, label: str, owner: str, detail: str | None) -> str:
    why = f" {_ended(capitalised(detail))}" if detail else ""
    return f"The {kind} {label} of {owner} has failed.{why} `stoker logs {label}` has its output."


def of_cron(name: str, failure: str | None = None, succeeded: str | None = None) -> Reading:
    """From the last of its runs: what `failed_run` says, or its label."""
    problem = failure and f"{failure} Its `cron` goes on; while it keeps failing, this is repeated daily."
    recovery = succeeded and f"{name} works again: {succeeded} succeeded."
    return Reading(f"cron {name}", name, problem, recovery, repeat_after=DAY)


def of_start(pool: str, kind: str, state: str, problem: str | None) -> Reading:
    subject = f"start {pool}"
    if problem is None or state in ("stopping", "deleting"):
        recovery = f"The machine of pool {pool} works again." if state == "running" else None
        return Reading(subject, pool, recovery=recovery)
    may_bill = kind != "ssh" and state in ("running", "unknown")
    what = "can't be reached" if kind == "ssh" else "can't be managed" if may_bill else "can't be started"
    text = f"The machine of pool {pool} {what}. {_ended(problem)} `stoker machines` shows how it stands."
    return Reading(subject, pool, text, patience=_HICCUP_SECONDS, is_urgent=may_bill)


def of_stop(pool: str, state: str, problem: str | None, whereabouts: str) -> Reading:
    """`problem` is that of the last call to the provider. `whereabouts` finds it in the provider's console."""
    subject = f"stop {pool}"
    if state not in ("stopping", "deleting"):
        ends = {"stopped": "has now stopped", "none": "is now gone"}
        recovery = f"The machine of pool {pool} {ends[state]}." if state in ends else None
        return Reading(subject, pool, recovery=recovery, is_urgent=True)
    verb = "stopped" if state == "stopping" else "deleted"
    why = _ended(problem) if problem else "The provider took the order, and has not carried it out."
    fix = f"Stoker keeps trying. Check `stoker machines`, or see to it in the provider's console: {whereabouts}."
    text = f"The machine of pool {pool} can't be {verb}, and may still be billed. {why} {fix}"
    patience = _HICCUP_SECONDS if problem else _SLOW_STOP_SECONDS
    return Reading(subject, pool, text, patience=patience, repeat_after=6 * HOUR, is_urgent=True)


def of_expiry(kind: Expiring, name: str, expires_at: float, life: float, now: float) -> Reading | None:
    """In the last quarter of its life."""
    if not 0 < (left := expires_at - now) <= min(life / 4, _LONGEST_LEAD):
        return None
    rounded = round(left, 0) if left < 120 else 60 * round(left / 60)
    text = f"The {kind} {name} expires in {format_duration(max(rounded, 1))}, and is then removed."
    fix = _RENEWALS[kind].format(name=name)
    return Reading(f"expiry {name}", name, f"{text} {fix}", occasion=expires_at, kind=NoticeKind.EXPIRY)


def _ended(text: str) -> str:
    text = text.strip()
    return text if text.endswith((".", "!", "?")) else f"{text}."
