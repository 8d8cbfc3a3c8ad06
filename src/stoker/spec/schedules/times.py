"""The words for days, times of day and dates."""

import re
from datetime import date

from stoker.spec.errors import SpecError, shown
from stoker.spec.schedules.rules import DAY_MINUTES, DAY_NAMES, Dates, format_hours

_NOON = DAY_MINUTES // 2
_YEARS = range(1970, 3000)
_DAYS = {name.lower()[:size]: day for day, name in enumerate(DAY_NAMES) for size in range(2, len(name) + 1)}
_DAYS |= {f"{name.lower()}s": day for day, name in enumerate(DAY_NAMES)} | {"weds": 2}
_GROUPS = {
    **dict.fromkeys(["daily", "everyday", "day"], range(7)),
    **dict.fromkeys(["weekdays", "weekday", "workdays", "workday"], range(5)),
    **dict.fromkeys(["weekends", "weekend"], range(5, 7)),
}
DAY_WORDS = [*DAY_NAMES, *(name[:3] for name in DAY_NAMES), "daily", "weekdays", "weekends"]

_TO = r"(?:\s*(?:-|\.\.)\s*|\s+(?:to|until|till|through|thru)\s+)"
_DAY = rf"(?:{'|'.join(_DAYS)})\b(?:\.(?!\.))?"
_TIME = r"(?:noon|midnight|\d{1,2}(?:[:.h]?\d\d(?::00)?|h)?(?:\s*[ap]\.?m\b\.?)?)"
_DATE = r"\d{4}-\d{1,2}-\d{1,2}"
DAYS = rf"(?:{_DAY}(?:{_TO}{_DAY})?|(?:{'|'.join(_GROUPS)})\b)(?![\w-]|/(?!{_DAY}))"
HOURS = rf"{_TIME}{_TO}{_TIME}(?![\w:-])"
DATES = rf"{_DATE}(?:{_TO}{_DATE})?(?![\w-])"


def parse_days(text: str) -> list[int]:
    """Takes what DAYS matches. A range may run over the week's end."""
    words = [word.rstrip(".") for word in re.split(_TO, text.lower())]
    if words[0] in _GROUPS:
        return list(_GROUPS[words[0]])
    first, last = _DAYS[words[0]], _DAYS[words[-1]]
    return [(first + later) % 7 for later in range((last - first) % 7 + 1)]


def parse_hours(text: str, after: int) -> tuple[int, int]:
    """Takes what HOURS matches, and gives minutes from midnight. `after` is the end of the window written before it."""
    first, last = re.split(_TO, text.lower())
    starts, ends = _readings(first), _readings(last)
    if starts == [DAY_MINUTES]:
        raise SpecError(f"{shown(text)} starts at 24:00. Start at 00:00 of the next day instead.")
    if not re.search(r"[ap]\.?m|noon", f"{first} {last}"):
        if len(ends) > 1 and not re.fullmatch(r"\d\d\D?\d\d.*", last):
            _refuse_if_unclear(text, starts[0], ends[0], after)
        starts, ends = starts[:1], ends[:1]
    # Where only one side says am or pm, as in 9-5pm, the shorter reading is the one meant.
    windows = [(start, end if end > start else end + DAY_MINUTES) for start in starts for end in ends if start != end]
    if not windows:
        raise SpecError(f"{shown(text)} is empty: it ends when it starts. For a whole day, write 00:00-24:00.")
    return min(windows, key=lambda window: window[1] - window[0])


def parse_dates(text: str) -> Dates:
    if not re.fullmatch(DATES, text.strip(), re.IGNORECASE):
        raise SpecError(
            f"{shown(text)} is not a date to skip. Write 2026-12-25, or 2026-12-24..2027-01-01 for a range."
        )
    days = [_date(part) for part in re.findall(_DATE, text)]
    if days[-1] < days[0]:
        raise SpecError(f"{shown(text)} ends before it starts. Put the earlier date first.")
    return Dates(days[0], days[-1])


def _refuse_if_unclear(text: str, start: int, end: int, after: int) -> None:
    """Hours such as 9-5, or the 1-5 of `9-12, 1-5`, were hardly meant on the 24-hour clock."""
    if end < start < _NOON + 60:
        likely = format_hours(start, end + _NOON)
    elif start < end < min(after, _NOON) and after <= start + _NOON and not text.startswith("0"):
        likely = format_hours(start + _NOON, end + _NOON)
    else:
        return
    raise SpecError(
        f"{shown(text)} may mean the afternoon or the morning. Write {likely}, or {format_hours(start, end)}."
    )


def _readings(text: str) -> list[int]:
    """The minutes from midnight that a time may mean, with the 24-hour clock's reading first."""
    if text in ("noon", "midnight"):
        return [_NOON if text == "noon" else 0]
    match = re.fullmatch(r"(\d{1,2}?)(?:[:.h]?(\d\d)(?::00)?|h)?\s*(?:([ap])\.?m\.?)?", text)
    assert match
    hour, minute, half = int(match[1]), int(match[2] or 0), match[3]
    minutes = hour * 60 + minute
    if minute > 59 or minutes > DAY_MINUTES or (half and not 1 <= hour <= 12):
        raise SpecError(f"{shown(text)} is not a time of day. Write 00:00 to 24:00, or 9am, or 5:30pm.")
    if half:
        return [minutes % _NOON + (_NOON if half == "p" else 0)]
    if hour > 12 or text.startswith("0"):
        return [minutes]
    return [minutes, (minutes + _NOON) % DAY_MINUTES]


def _date(text: str) -> date:
    year, month, day = map(int, text.split("-"))
    if year not in _YEARS:
        raise SpecError(f"{text} is too far off. Give a date from {_YEARS[0]} to {_YEARS[-1]}.")
    try:
        return date(year, month, day)
    except ValueError:
        raise SpecError(f"{text} is not in the calendar. Write dates as YEAR-MONTH-DAY.") from None
