"""What a webhook's answer means. It may quote the URL, so only a bare word of it is ever passed on."""

import re
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime


@dataclass(frozen=True)
class Outcome:
    status: int | None = None
    problem: str | None = None  # the cause and the fix
    is_final: bool = False  # the same message would fare no better later
    retry_after: float | None = None


def outcome_of(url: str, status: int, content: bytes, retry_after: str | None, now: float) -> Outcome:
    if 200 <= status < 300:
        return Outcome(status)
    word = content.decode(errors="replace").strip()
    is_quotable = re.fullmatch(r"[a-z]{1,20}(_[a-z]{1,20}){1,5}", word) and word not in url  # as Slack's are
    said = f"It answered {status}{f' ({word})' if is_quotable else ''}"
    if status == 429:
        return Outcome(status, f"{said}: it gets too many messages.", retry_after=_seconds(retry_after, now))
    if status in (408, 425) or status >= 500:
        return Outcome(status, f"{said}. Check that it is well.", retry_after=_seconds(retry_after, now))
    if status == 407:
        return Outcome(status, f"{said}: the proxy wants a login. Put one in the server's HTTP_PROXY.")
    if 300 <= status < 400:
        fix = ", a redirect, which is not followed. Give the URL that it leads to."
    elif status in (401, 403, 404, 410):
        fix = ": its URL is wrong or revoked, or its channel is gone or closed to it. Make a new webhook, and use that."
    else:
        fix = ". Check that it takes Slack's format. For Discord, the URL has to end in /slack."
    return Outcome(status, said + fix, is_final=True)


def _seconds(retry_after: str | None, now: float) -> float | None:
    text = (retry_after or "").strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,9})?", text):
        return float(text)
    try:
        date = parsedate_to_datetime(text)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now)
    except (ValueError, OverflowError):
        return None
