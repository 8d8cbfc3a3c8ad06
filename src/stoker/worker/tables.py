"""A table's rows as instances."""

from typing import Any

from . import bodies
from .calls import MAX_INSTANCES, Score
from .errors import Refused
from .models.interface import Model


def to_instances(model: Model, call: Score) -> list[Any]:
    table, columns = bodies.decode(call.table), call.columns
    if isinstance(table, dict):
        columns, table = list(table), _rows_of_columns(table)
    if isinstance(table[0], dict):
        places = {name: at for at, name in enumerate(table[0])}  # a model that goes by position needs one order
        rows = (sorted(row.items(), key=lambda cell: places.get(cell[0], len(places))) for row in table)
        return [model.from_record(dict(row)) for row in rows]
    if columns is None:
        return [row[0] if len(row) == 1 and isinstance(row[0], str) else row for row in table]
    for position, row in enumerate(table):
        if len(row) != len(columns):
            raise Refused(f"Row {position} has {len(row)} values for {len(columns)} columns.")
    return [model.from_record(dict(zip(columns, row, strict=True))) for row in table]


def _rows_of_columns(columns: dict[str, Any]) -> list[Any]:
    """Values that are not all lists are one row."""
    if not columns or not all(isinstance(column, list) for column in columns.values()):
        return [list(columns.values())]
    counts = set(map(len, columns.values()))
    if len(counts) > 1 or 0 in counts:
        raise Refused('The lists in "inputs" have a value for each row, so they must be equally long, and not empty.')
    if max(counts) > MAX_INSTANCES:
        raise Refused(f"The table has over {MAX_INSTANCES:,} rows. Split the request.", 413, "too_many_instances")
    return list(zip(*columns.values(), strict=True))
