"""The results as Markdown."""

from collections.abc import Iterable, Sequence
from statistics import median

from bench import targets
from bench.results import Row, Table

_OUTCOMES = {True: "met", False: "**missed**", None: "not compared"}


def render(tables: dict[str, Table], machine: dict[str, str]) -> str:
    parts = []
    for table in tables.values():
        parts += [f"## {table.title}", _figures(table)]
        if timed := [row for row in table.rows.values() if row.phases and not row.failure]:
            parts += ["Stoker's wake by phase, median ms:", _phases(timed)]
    verdicts = [(each.line, each.target, each.measured, _OUTCOMES[each.met]) for each in targets.judge(tables)]
    parts += ["## Targets", _markdown(["Line", "Target", "Measured", "Result"], verdicts), *targets.remarks(tables)]
    parts += ["## Machine and versions", _markdown(["Item", "Value"], machine.items())]
    return "\n\n".join(parts)


def _figures(table: Table) -> str:
    peers = table.ranked_peers()
    ours = [row for row in table.rows.values() if not row.is_peer]
    failed = [row for row in table.rows.values() if row.is_peer and row.median is None]
    rows = [_cells(table, row, peers[0] if peers else None) for row in (*ours, *peers, *failed)]
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    return _markdown(columns, ([row[column] for column in columns] for row in rows))


def _cells(table: Table, row: Row, best: Row | None) -> dict[str, str]:
    valid = row.median is not None
    ratio = table.advantage(row.name, best.name) if best else None
    details = "; ".join(f"{name}: {', '.join(map(str, values))}" for name, values in row.details.items())
    return {
        "Contender" if table.unit else "Figure": row.name,
        f"Median, {table.unit}" if table.unit else "Value": "failed" if row.median is None else _number(row.median),
        "Range": f"{_number(min(row.samples))} to {_number(max(row.samples))}" if valid and row.samples[1:] else "",
        "Samples": str(len(row.samples)) if valid else "",
        "Times less than the peer" if table.unit == "MiB" else "Times as fast as the best peer": f"{ratio:.2f}"
        if ratio
        else "",
        "Memory asleep (PSS), MiB": f"{median(row.memory_mib):,.0f}" if valid and row.memory_mib else "",
        "Notes": row.failure or details,
    }


def _phases(rows: list[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row.phases))
    cells = [
        [row.name, *(_number(median(row.phases[name])) if name in row.phases else "" for name in names)] for row in rows
    ]
    return _markdown(["Contender", *names], cells)


def _number(value: float) -> str:
    if isinstance(value, int) or value >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), line(["---"] * len(header)), *map(line, rows)])
