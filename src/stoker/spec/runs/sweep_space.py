"""The values that a sweep may give each parameter. They are text, as the command gets them."""

import re
from dataclasses import dataclass
from decimal import Decimal

from stoker.spec.errors import Collector, SpecError, shown
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.values import read_list, read_text
from stoker.spec.runs.parameters import PARAMETERS, check_parameter_names, read_value

_NUMBER = r"[+-]?([0-9]{1,15}\.?|[0-9]{0,15}\.[0-9]{1,20})([eE][+-]?[0-9]{1,2})?"
_MOST_STEPS = 10**15  # beyond that, a float can't tell them apart


@dataclass(frozen=True)
class Choices:
    values: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.values)

    def at(self, index: int) -> str:
        return self.values[index]

    def holds(self, text: str) -> bool:
        return text in self.values


@dataclass(frozen=True)
class Range:
    low: Decimal
    high: Decimal
    step: Decimal | None  # 1 by default, for whole numbers
    is_log: bool
    is_whole: bool

    @property
    def size(self) -> int | None:
        return int((self.high - self.low) / self.step) + 1 if self.step else None

    def at(self, index: int) -> str:
        value = self.low + index * (self.step or 0)
        return str(int(value)) if self.is_whole else repr(float(value))

    def index(self, text: str) -> int:
        return round((Decimal(text) - self.low) / (self.step or 1))

    def holds(self, text: str) -> bool:
        if not re.fullmatch(_NUMBER, text) or not self.low <= Decimal(text) <= self.high:
            return False
        return not self.step or self.at(self.index(text)) == text


Dimension = Choices | Range


def parse_number(text: str) -> Decimal:
    if not re.fullmatch(_NUMBER, text.strip()):
        raise SpecError(f"{shown(text)} is not a number. Write it as in 8, 0.5 or 1e-4.")
    return Decimal(text.strip())


NUMBER = shapes.either({"type": "number"}, shapes.TEXT)
_RANGE_KEYS = Keys(
    "a range",
    "{min: 1, max: 8}",
    {
        "min": fields.text(parse_number, "The lowest value.", NUMBER),
        "max": fields.text(parse_number, "The highest value.", NUMBER),
        "step": fields.text(parse_number, "The distance between values.", NUMBER),
        "log": fields.boolean("Each order of magnitude is as likely as any other."),
    },
    slips={"min": "low lower from start", "max": "high upper to stop end", "log": "scale distribution", "step": "q by"},
    unsupported={
        **dict.fromkeys(("values", "choices", "list"), "Put the list right after the name, as in `size: [16, 32]`."),
        "type": "A range is of whole numbers unless one of its numbers has a point or an exponent.",
    },
)


def _read_range(data: object) -> Range:
    found, entries = Collector(), _RANGE_KEYS.entries(data)
    values = _RANGE_KEYS.read(entries, found)
    found.raise_any()
    if "min" not in values or "max" not in values:
        raise SpecError("A range needs both `min` and `max`.")
    low, high, step, is_log = values["min"], values["max"], values.get("step"), values.get("log", False)
    is_whole = not any(re.search("[.eE]", read_text(entries[key])) for key in entries if key != "log")
    if float(low) >= float(high):
        found.add("`max` must be above `min`. For one value, write it alone.", "max")
    elif is_whole and (low, high, step) == (0, 1, None):
        found.add("For any fraction from 0 to 1 write `max: 1.0`, and for just those two write [0, 1].", "max")
    elif step is not None and not 0 < step <= high - low:
        found.add("`step` must be above 0, and at most the distance from `min` to `max`.", "step")
    elif step and (high - low) / step > _MOST_STEPS:
        found.add("This step is too small for the range. Leave it out.", "step")
    if is_log and step is not None:
        found.add("A `log` range has no `step`. Keep one of the two, or list the values.", "step")
    if is_log and low <= 0:
        found.add("A `log` range must start above 0.", "min")
    found.raise_any()
    return Range(low, high, step or (Decimal(1) if is_whole else None), is_log, is_whole)


def _read_dimension(data: object) -> Dimension:
    if isinstance(data, dict):
        return _read_range(data)
    values = read_list(data, read_value)
    if not values:
        raise SpecError("This list is empty. Give at least one value.")
    if len(set(values)) < len(values):
        raise SpecError("A value is in this list twice. Take one out.")
    return Choices(values)


def _read_space(data: object) -> dict[str, Dimension]:
    if not isinstance(data, dict) or not data:
        raise SpecError("Write one parameter on each line, as `size: [16, 32]` or `rate: {min: 0.1, max: 0.5}`.")
    found, space = Collector(), {}
    check_parameter_names(data, found)
    for name, item in data.items():
        with found.at(name):
            space[name] = _read_dimension(item)
    found.raise_any()
    return space


SPACE = Key(
    _read_space,
    {**PARAMETERS.schema, "additionalProperties": shapes.either(shapes.ONE_OR_MORE, _RANGE_KEYS.schema())},
    "Each parameter with a list or a range. A trial gets its value as $STOKER_PARAM_NAME. Required.",
)
