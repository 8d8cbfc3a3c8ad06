"""Reads a schedule's text, as people type it."""

import re
import unicodedata
from dataclasses import dataclass, field

from stoker.spec.errors import SpecError, did_you_mean, shown
from stoker.spec.schedules.expressions import parse_pair
from stoker.spec.schedules.rules import CronPair, Dates, Shift
from stoker.spec.schedules.times import DATES, DAY_WORDS, DAYS, HOURS, parse_dates, parse_days, parse_hours
from stoker.spec.schedules.zones import parse_zone, suggest_zone

EXAMPLE = "Mon-Fri 08:00-18:00 Europe/Berlin"

_ALL_DAY = "00:00-24:00"
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")
_CRON_NAMES = "mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|lw|l"
_CRON_FIELD = rf"(?:[\d*?/#,-]|{_CRON_NAMES})+(?![^\s;\"'])"
_TOKEN = re.compile(
    "|".join(
        f"(?P<{kind}>{pattern})"
        for kind, pattern in {
            "end": r"[;\n]",
            "cron": rf"(?:start|stop)\b[:=]?\s*[\"']?(?:{_CRON_FIELD}[ \t]*)*[\"']?",
            "skip": rf"(?:except|excluding|skip)\b:?(?:(?:[\s,]|and\b|on\b)*{DATES})*",
            "always": r"(?:24/7|24x7|always|all\s+day)\b",
            "hours": HOURS,
            "days": DAYS,
            "filler": r"[\s,&/():]|\.(?!\S)|(?:and|at|each|every|from|in|on)\b",
            "word": r"[^\s,;()]+",
        }.items()
    ),
    re.IGNORECASE | re.ASCII,
)


@dataclass
class Draft:
    """What has been read so far. A zone or a skipped date, wherever it stands, holds for the whole schedule."""

    shifts: set[Shift] = field(default_factory=set)
    crons: set[CronPair] = field(default_factory=set)
    zones: set[str] = field(default_factory=set)
    skip: set[Dates] = field(default_factory=set)

    def read(self, text: str) -> None:
        text = unicodedata.normalize("NFKC", text).translate(_DASHES)  # as pasted from a calendar or a web page
        crons: dict[str, list[str]] = {"start": [], "stop": []}
        group: dict[str, list[str]] = {}  # days and hours that belong together, in the order they came
        for token in _TOKEN.finditer(text):
            kind, words = token.lastgroup, token[0]
            if kind == "always":
                kind, words = "hours", _ALL_DAY
            if kind == "end" or (len(group) == 2 and kind == next(iter(group))):
                self._add_shifts(group)
                group = {}
            if kind in ("days", "hours"):
                group.setdefault(kind, []).append(words)
            elif kind == "cron":
                key = "start" if words.lower().startswith("start") else "stop"
                crons[key].append(words[len(key) :].strip(" \t\n:=,\"'"))
            elif kind == "skip":
                self._add_skip(words)
            elif kind == "word":
                self.zones.add(_zone(words, text[token.start() :]))
        self._add_shifts(group)
        if len(crons["start"]) != len(crons["stop"]):
            raise SpecError("Each `start` needs a `stop`, as in: start 0 8 * * 1-5; stop 0 18 * * 1-5")
        self.crons.update(map(parse_pair, crons["start"], crons["stop"]))

    def _add_shifts(self, group: dict[str, list[str]]) -> None:
        if group:
            days = {day for words in group.get("days", ["daily"]) for day in parse_days(words)}
            end = 0
            for words in group.get("hours", [_ALL_DAY]):
                start, end = parse_hours(words, after=end)
                self.shifts.update(Shift(day, start, end) for day in days)

    def _add_skip(self, words: str) -> None:
        dates = re.findall(DATES, words, re.IGNORECASE)
        if not dates:
            raise SpecError(
                "`except` takes dates, as in: except 2026-12-25, 2026-12-31..2027-01-02. "
                "To leave out a day of the week, name the others."
            )
        self.skip.update(map(parse_dates, dates))


def _zone(word: str, rest: str) -> str:
    """Any word that is no day, time or date should be the zone. If it isn't, guess what it was meant to be."""
    if re.match(DATES, rest):
        raise SpecError(
            f"{shown(word)} is a date. A schedule names days of the week, and dates to skip after `except`."
        )
    if re.match(r"[\d*@]\S*(\s+[\d*]\S*){3}\s+\S|@", rest):
        raise SpecError("One cron expression names moments, not hours. Give a pair: start 0 8 * * *; stop 0 18 * * *")
    if word[0].isdigit():
        raise SpecError(
            f"{shown(word)} is not a window. Give its start and end, as in 08:00-18:00 or 9am-5:30pm. "
            "One that spans days takes a cron pair: start 0 8 * * Mon; stop 0 18 * * Fri"
        )
    try:
        return parse_zone(word.rstrip("."))
    except SpecError as error:
        if "/" in word or "is not a time zone" not in str(error):
            raise
    unknown = [part for part in word.split("-") if not re.fullmatch(DAYS, part, re.IGNORECASE)]
    city = re.match(r"[^\W\d]+ [^\W\d]+", rest)
    hint = suggest_zone(word) or (city and suggest_zone(city[0])) or (unknown and did_you_mean(unknown[0], DAY_WORDS))
    raise SpecError(f"{shown(word)} is not a day, a window or a time zone.{hint or ''} Write it like this: {EXAMPLE}")
