"""Reads CSV as programs, people and spreadsheets write it. What can be read in two ways is refused, not guessed."""

import csv
import io
import itertools
import json
import re
from collections.abc import Sequence

import msgspec

from stoker.protocols import csv_values, json_body
from stoker.protocols.errors import BadRequest, bad_request
from stoker.worker.calls import MAX_INSTANCES

# The server reads the cells itself, and every other caller waits meanwhile.
MAX_BYTES = 6 << 20  # as on SageMaker
MAX_DELIMITERS = 250_000
MAX_COLUMNS = 4096
_MAX_LINES = 16 * MAX_INSTANCES  # empty ones included
_DELIMITERS = "\t;,|"
_CHARSETS = r"(utf-?(8|16|32)|windows|cp|iso|latin|mac|koi8|gb|big5|euc|shift)[ -~]*|(us-)?ascii"
_SAMPLE_LINES = 20
_SAY_WHICH = "Say which with `Content-Type: text/csv; header=present` or `header=absent`."

Row = list[str]


def read(body: bytes, charset: str | None, has_header: bool | None, expects_header: bool) -> tuple[Row | None, bytes]:
    """The columns' names, and the rows as JSON. `expects_header` settles what the cells themselves don't."""
    if len(body) > MAX_BYTES:
        raise _too_large(f"{MAX_BYTES >> 20} MiB")
    text = _decode(body, charset)
    if sum(map(text.count, _DELIMITERS)) > MAX_DELIMITERS:
        raise _too_large(f"{MAX_DELIMITERS:,} commas and other delimiters")
    if text.startswith("```"):  # copied from Markdown
        text = text[text.find("\n") :].rstrip().removesuffix("```")
    if told := re.match(r'"?sep=([^"\r\n])"?[ \t,;]*(?=\r|\n)', text):  # Excel's own hint
        text = text[told.end() :]
    delimiter = told[1] if told else _delimiter(text)
    lines, rows = _rectangle(_rows(text, delimiter))
    if has_header is None:
        has_header = _starts_with_header(rows, expects_header)
    columns = None
    if has_header:
        if len(rows[0]) > 1 and not rows[0][0]:  # the index that pandas and R write
            rows = [row[1:] for row in rows]
        columns, lines, rows = names(rows[0]), lines[1:], rows[1:]
    if not rows:
        raise bad_request(f"The CSV has a header and no rows, or one row and no header. {_SAY_WHICH}")
    if len(rows) > MAX_INSTANCES:
        raise json_body.too_many("The CSV")
    return columns, msgspec.json.encode(csv_values.typed(rows, lines, delimiter))


def names(header: Row) -> Row | None:
    """None for the numbers that pandas gives to columns with no names."""
    if _is_numbering(header):
        return None
    if "" in header:
        fix = "Name it, or remove it. If that row is a title, remove the row."
        raise bad_request(f"Column {header.index('') + 1} has no name in the header. {fix}")
    if len(set(header)) < len(header):
        raise bad_request("Two columns have the same name. Rename one.")
    return header


def _too_large(limit: str) -> BadRequest:
    return BadRequest(413, "too_large", f"The CSV has over {limit}. Split it, or send JSON.")


def _decode(body: bytes, charset: str | None) -> str:
    if body.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise BadRequest(415, "bad_request", "The body is a workbook or is compressed. Save it as CSV UTF-8.")
    detected = json.detect_encoding(body)
    encoding = charset if charset and detected == "utf-8" else detected
    if not re.fullmatch(_CHARSETS, encoding):
        raise BadRequest(415, "bad_request", f"The charset {encoding[:40]!r} is not read. Use UTF-8.")
    try:
        return body.decode(encoding).rstrip("\x1a\0")
    except LookupError:
        raise BadRequest(415, "bad_request", f"The charset {encoding[:40]!r} is not known. Use UTF-8.") from None
    except UnicodeDecodeError as error:
        line = body.count(b"\n", 0, error.start) + 1
        raise bad_request(
            f"Line {line} is not valid {encoding.upper()}. Save the file as CSV UTF-8, or name its encoding, as in "
            "`Content-Type: text/csv; charset=windows-1252`."
        ) from None


def _delimiter(text: str) -> str:
    """The one that gives the largest share of rows the same number of cells. Quotes make their number differ."""

    def agreement(delimiter: str) -> float:
        sample = csv.reader(io.StringIO(text[: 1 << 17], newline=""), delimiter=delimiter, skipinitialspace=True)
        widths = [len(row) for row in itertools.islice(filter(None, sample), _SAMPLE_LINES)]
        most = max((widths.count(width) for width in widths if width > 1), default=0)
        return most / len(widths) if 2 * most >= len(widths) and (most > 1 or len(widths) == 1) else 0

    best = max(_DELIMITERS, key=agreement)
    return best if agreement(best) else ","


def _rows(text: str, delimiter: str) -> dict[int, Row]:
    """Those that are not empty, by the line on which they end."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = {}
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                raise _too_large(f"{MAX_COLUMNS:,} columns")
            if any(cells := [cell.strip() for cell in row]):
                rows[reader.line_num] = cells
            if reader.line_num > _MAX_LINES:
                raise _too_large(f"{_MAX_LINES:,} lines")
    except (csv.Error, ValueError) as error:
        raise bad_request(f"The CSV is broken at line {reader.line_num}: {error}. Check its quotes.") from None
    if not rows:
        raise bad_request("The CSV is empty.")
    return rows


def _rectangle(numbered: dict[int, Row]) -> tuple[list[int], list[Row]]:
    """Without titles above the header, and without columns that are empty from top to bottom at either side."""
    lines, rows = list(numbered), list(numbered.values())
    filled = [len(row) - row.count("") for row in rows]
    start = next((at for at, count in enumerate(filled) if count > 1), 0)
    above = [cell for row in rows[: start + 1] for cell in row]
    if start and filled[start] == max(filled) and start + 1 < len(rows) and not any(map(csv_values.is_number, above)):
        has_numbers = any(map(csv_values.is_number, rows[start + 1]))
        lines, rows = (lines[start:], rows[start:]) if has_numbers else (lines, rows)
    width = max(len(row) - _empty_at_start(row[::-1]) for row in rows)
    for line, row in zip(lines, rows, strict=True):
        if len(row) < width:
            widest = next(line for line, row in zip(lines, rows, strict=True) if len(row) >= width)
            raise bad_request(
                f"Line {widest} has {width} cells, and line {line} has {len(row)}. Put quotes around cells that hold "
                "the delimiter, and remove titles and notes."
            )
    if len({len(row) for row in rows}) == 1 and any(map(csv_values.is_number, rows[0])):
        return lines, rows  # with no header to say otherwise, an empty cell is a missing value
    margin = min(map(_empty_at_start, rows))
    return lines, [row[margin:width] for row in rows]


def _empty_at_start(row: Sequence[str]) -> int:
    return next(at for at, cell in enumerate(row) if cell)


def _starts_with_header(rows: list[Row], is_expected: bool) -> bool:
    first, below = rows[0], rows[1:_SAMPLE_LINES]
    if _is_numbering(first) or (not first[0] and _is_numbering(first[1:])):
        return is_expected and bool(below)
    if not any(map(csv_values.is_word, first)):
        return False
    numbers = list(filter(csv_values.is_number, first))
    names_numbers = any(
        csv_values.is_word(name) and cells and all(map(csv_values.is_number, cells))
        for name, *cells in zip(first, *below, strict=True)
    )
    if names_numbers and all(map(str.isdigit, numbers)):  # such as years. A fraction is more likely data
        return True
    if names_numbers or (is_expected and below and numbers):
        raise bad_request(f"The CSV's first row could be a header or data. {_SAY_WHICH}")
    return is_expected


def _is_numbering(row: Row) -> bool:
    return bool(row) and all(cell == str(at) for at, cell in enumerate(row))
