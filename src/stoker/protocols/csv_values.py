"""Gives a CSV's columns their types: numbers, truth values or text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from stoker.protocols.errors import bad_request

_MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"])  # among numbers only
_FAILED_SUMS = frozenset(["#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!", "inf", "-inf", "Inf", "-Inf", "Infinity"])
_TRUTH = {"true": True, "false": False, "": None}
_SPACES = " '\u00a0\u202f\u2019"  # between thousands
_MINUS, _POINTS = "\u2212\uff0d", ".\uff0e"  # East Asian keyboards type the wide ones, and digits to match
_LOOKS_NUMERIC = re.compile(
    rf"[-+{_MINUS}(]?[$€£¥]? ?[{_POINTS},]?\d[\d{_POINTS},{_SPACES}]*([eE][-+]?\d+)?\s?[%$€£¥)]?"
)
_OWED = re.compile(r"\(\d[\d.,]*\)|\d[\d.,]*-")  # as accounts write a negative number


@dataclass(eq=False)
class _Notation:
    column: re.Pattern[str]  # matches cells that each end in a newline
    to_plain: dict[int, int | None]


def _notation(decimal: str, thousands: str) -> _Notation:
    # Leading zeros, and more digits than a 64-bit number has, mark an identifier.
    first = "[1-9\uff11-\uff19]"
    whole = rf"[0\uff10]|{first}\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}}){{1,5}}|{first}\d{{0,17}}"
    number = rf"[-+{_MINUS}]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?[0-9]{{1,3}})?"
    plain = str.maketrans(decimal + _MINUS, "." * len(decimal) + "-" * len(_MINUS), thousands + _SPACES)
    return _Notation(re.compile(rf"(?>{number}\n)*+"), plain)


_POINT, _COMMA = _notation(_POINTS, ","), _notation(",", ".")
_decode_numbers = msgspec.json.Decoder(list[int | float]).decode


def is_number(cell: str) -> bool:
    return _LOOKS_NUMERIC.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Not a number, nor anything that stands in the place of one."""
    return not is_number(cell) and cell not in _MISSING and cell not in _FAILED_SUMS


def typed(rows: list[list[str]], lines: list[int], delimiter: str) -> Sequence[Sequence[Any]]:
    if delimiter != ";" and (numbers := _as_json_numbers(rows)):
        return numbers
    columns = list(zip(*rows, strict=True))
    joined = ["".join(f"{cell}\n" for cell in column if cell not in _MISSING) for column in columns]
    fits = [[notation for notation in (_POINT, _COMMA) if notation.column.fullmatch(text)] for text in joined]
    shown = {notations[0] for notations in fits if len(notations) == 1}  # by the columns that leave no doubt
    values = []
    for column, text, notations in zip(columns, joined, fits, strict=True):
        if not notations or not text or any("\n" in cell for cell in column):
            values.append(_as_text(column, lines))
            continue
        if len(notations) > 1 and len(shown) == 1:
            notations = list(shown)
        elif len(notations) > 1 and ("," in text or ("." in text and delimiter == ";")):
            line, cell = next(pair for pair in zip(lines, column, strict=True) if re.search("[.,]", pair[1]))
            raise bad_request(
                f"On line {line}, {cell} could have a decimal mark or a thousands separator. Write numbers without "
                "thousands separators, and fractions with other than three digits."
            )
        values.append([None if cell in _MISSING else _number(cell.translate(notations[0].to_plain)) for cell in column])
    return list(zip(*values, strict=True))


def _as_json_numbers(rows: list[list[str]]) -> list[list[int | float]] | None:
    """The usual table, quickly."""
    try:
        numbers = [_decode_numbers(f"[{','.join(row)}]") for row in rows]
    except ValueError:
        return None
    return numbers if all(len(row) == len(rows[0]) for row in numbers) else None


def _number(plain: str) -> int | float:
    return int(plain) if plain.lstrip("+-").isdigit() else float(plain)


def _as_text(column: Sequence[str], lines: list[int]) -> list[Any]:
    if not _FAILED_SUMS.isdisjoint(column) and any(map(is_number, column)):
        line, cell = next(pair for pair in zip(lines, column, strict=True) if pair[1] in _FAILED_SUMS)
        raise bad_request(f"On line {line}, {cell} is among numbers. Replace it, or leave the cell empty.")
    owed = next((pair for pair in zip(lines, column, strict=True) if _OWED.fullmatch(pair[1])), None)
    others = [cell for cell in column if cell not in _MISSING and not _OWED.fullmatch(cell)] if owed else []
    if owed and others and all(map(is_number, others)):
        raise bad_request(f"On line {owed[0]}, {owed[1][:40]} is among numbers. If it is negative, put a minus first.")
    if all(cell.lower() in _TRUTH for cell in column):
        return [_TRUTH[cell.lower()] for cell in column]
    return [cell or None for cell in column]
