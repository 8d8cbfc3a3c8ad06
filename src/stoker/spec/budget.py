"""The most that a pool, or the whole server, may spend in a period."""

import re
from enum import StrEnum
from typing import Annotated, Any

from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.section import Section
from stoker.spec.reading.values import read_choice, read_decimal, read_text

_MOST = 1_000_000_000
_LONGEST_TEXT = 64
_FORMS = "Write it as in 500, `50 a day` or `200 GPU-hours`."
_PERIODS = {"daily": "day", "weekly": "week", "monthly": "month", "d": "day", "wk": "week", "mo": "month"}
_PERIOD = re.compile(r"(.+?)(?:(?: ?/ ?| (?:a|an|per|each|every) )([a-z]+)| (daily|weekly|monthly))")
_AMOUNT = re.compile(r"(?P<dollar>\$|usd ?)?(?P<number>[0-9.,_ ]*[0-9](e[+-]?[0-9]+)?)(?P<k>k\b)? ?(?P<unit>\D*)")
_HOURS = re.compile(r"((gpu|card)[ _-]?)?(h|hrs?|hours?)")
_OTHER_CURRENCY = re.compile(r"[€£¥₹]|\b(eur|euros?|gbp|jpy|chf|inr|cad|aud)\b")


class Unit(StrEnum):
    MONEY = "money"
    GPU_HOURS = "gpu_hours"


class Period(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"


def format_amount(amount: float, unit: Unit | None = None) -> str:
    """Money has no sign, since a pool's `price` has no currency."""
    text = f"{amount:.6f}".rstrip("0") if 0 < amount < 0.1 else f"{amount:,.2f}"
    return text.removesuffix(".00") + " GPU-hours" * (unit is Unit.GPU_HOURS)


def _read_period(value: object) -> Period:
    text = read_text(value).strip().lower()
    return read_choice(_PERIODS.get(text, text), Period)


def _read_limit(value: object) -> dict[str, Any]:
    """Its amount, its unit, and the period if it names one."""
    text, values = " ".join(read_text(value).lower().split()), dict[str, Any]()
    if len(text) > _LONGEST_TEXT:
        raise SpecError(f"{shown(value)} is not an amount. {_FORMS}")
    if _OTHER_CURRENCY.search(text):
        raise SpecError("Stoker converts no currencies. Write a plain number: list prices are in US dollars.")
    if named := _PERIOD.fullmatch(text):
        text, values["period"] = named[1], _read_period(named[2] or named[3])
    match = _AMOUNT.fullmatch(text)
    is_hours = bool(match and _HOURS.fullmatch(match["unit"]) and not match["dollar"])
    if not match or not (is_hours or match["unit"] in ("", "$", "usd", "dollar", "dollars")):
        raise SpecError(f"{shown(value)} is not an amount. {_FORMS}")
    amount = _parse_number(match["number"]) * (1000 if match["k"] else 1)
    if not 0 < amount <= _MOST:
        raise SpecError(f"A limit is above 0 and at most {_MOST:,}. For no limit, leave `budget` out.")
    return values | {"limit": amount, "unit": Unit.GPU_HOURS if is_hours else Unit.MONEY}


def _parse_number(text: str) -> float:
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", text):
        raise SpecError(f"{text} may mean {text.replace('.', '')} or {float(text):g}. Write the one that you mean.")
    is_grouped = re.fullmatch(r"[1-9][0-9]{0,2}([, _][0-9]{3})+(\.[0-9]+)?", text)
    if (number := read_decimal(re.sub("[, _]", "", text) if is_grouped else text)) is None:
        raise SpecError(f"{shown(text)} is not a number. Write decimals with a point, as in 1500.50.")
    return number


def _read_share(value: object) -> float:
    text = read_text(value).strip()
    number = read_decimal(text.removesuffix("%"))
    if number is None or not text.endswith("%") or not 0 < number <= 100:
        raise SpecError(f"{shown(value)} is not a share of the limit. Write it as in 80%, with at most 100%.")
    return number / 100


class BudgetSpec(Section):
    limit: Annotated[
        float,
        Key(
            _read_limit,
            shapes.NUMBER,
            "Money, as in 500, `$1,500` or 2k, or time, as in 200 GPU-hours. It may name its period: `50 a day`, "
            "`50/day`.",
        ),
    ]
    unit: Unit = Unit.MONEY
    period: Annotated[
        Period,
        Key(
            _read_period,
            shapes.either(shapes.choice(Period), shapes.TEXT),
            "In UTC, with weeks from Monday. By default, month.",
        ),
    ] = Period.MONTH
    warn_at: Annotated[
        float, Key(_read_share, shapes.TEXT, "The share of the limit at which it warns. By default, 80%.")
    ] = 0.8
    stop_work: Annotated[bool, fields.boolean("At the limit, stop what runs too. By default, false.")] = False

    def __str__(self) -> str:
        return f"{format_amount(self.limit, self.unit)} a {self.period}"

    @property
    def secret_names(self) -> tuple[str, ...]:
        return ()

    def described(self) -> list[str]:
        then = "stops running work" if self.stop_work else "refuses new work"
        return [f"{self}; warns at {100 * self.warn_at:g}%, and {then} at the limit"]


BUDGET_KEYS = Keys(
    "a budget",
    "limit: 500",
    BudgetSpec.file_keys(),
    slips={
        "limit": "amount max money gpu_hours hours daily weekly monthly day week month",
        "period": "per every",
        "warn_at": "warn warning alert threshold",
        "stop_work": "stop hard enforce action",
    },
)


def read_budget(value: object) -> BudgetSpec:
    if not isinstance(value, dict | list):
        return BudgetSpec(**_read_limit(value))
    found, entries = Collector(), BUDGET_KEYS.entries(value)
    values = BUDGET_KEYS.read(entries, found)
    limit = values.pop("limit", {})
    if BUDGET_KEYS.lacks(entries, "limit"):
        found.add("A budget needs a `limit`, as in `limit: 500` or `limit: 200 GPU-hours`.")
    if "period" in limit and values.get("period", limit["period"]) != limit["period"]:
        found.add(f"`limit` is for a {limit['period']}. Keep only one of the two periods.", "period")
    found.raise_any()
    return BudgetSpec(**values | limit)


def budget_key(whose: str) -> Key:
    shape = shapes.either(shapes.NUMBER, {**BUDGET_KEYS.schema(), "required": ["limit"]})
    return Key(read_budget, shape, f"The most that {whose} may spend, as in 500 (a month) or `20 GPU-hours a day`.")
