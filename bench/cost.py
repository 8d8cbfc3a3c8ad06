"""The line that times `stoker cost` over a year, and weighs its store."""

import json
import math
import random
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import get_args

import psutil

from bench import contenders
from bench.options import Options
from bench.project import Project, fresh_home, serving
from bench.results import Failure, Table
from stoker.core.cost.entries import DAY, HOUR, SPENT, Account, Entry, Payer, Use
from stoker.core.cost.periods import Grain, iso
from stoker.store import ledger, schema, traffic
from stoker.store.ledger_rolling import WITH_PARTS
from stoker.views.cost import Grouping

ENDPOINTS, JOBS, PIPELINES, CARDS = 160, 30, 10, 16
LISTING, PLAIN = "`stoker ls`", "SQLite alone, summing one plain table by workload"

_STEPS = ("prepare", "train", "judge")
_PRICE, _TRAFFIC_DAYS, _TICKS = 0.8, 28, 20
_ROUNDS_PER_REPEAT = 2


def measure_cost(tables: dict[str, Table], options: Options) -> None:
    table, store = tables["cost"], tables["cost_store"]
    contender = contenders.stoker_server("Stoker", "--simulate-gpus", f"{CARDS}xL4")
    today = int(time.time() // DAY) * DAY
    with table.attempt("`stoker cost`"), fresh_home() as home, closing(sqlite3.connect(home / "plain.db")) as plain:
        with serving(home, contender) as project:
            _apply(project)
        path = home / "state" / "stoker.db"
        plain.execute("CREATE TABLE plain (hour, workload, use, seconds, cost)")
        _write_traffic(path, today)
        total = _write_days(path, today - 365 * DAY, today, plain)
        store.record("The database after 1 year, MiB", path.stat().st_size / 2**20)
        with serving(home, contender) as project:
            project.server.wait_for("it to settle", lambda: all(w.is_settled for w in project.client.workloads()))
            period = ("--since", iso(today - 365 * DAY), "--until", iso(today))
            for _ in range(_ROUNDS_PER_REPEAT * options.repeats):
                _time_round(project, table, period, plain)
            for by in get_args(Grouping):
                _check(json.loads(project.server.stoker("cost", *period, "--by", by, "--json")), total)
        _write_days(path, today, today + 2 * 365 * DAY)
        store.record("The database after 3 years, MiB", path.stat().st_size / 2**20)
        _time_ticks(path, today + 2 * 365 * DAY, store)


def _apply(project: Project) -> None:
    folder, job = project.server.home / "project", {"run": "true", "gpu": 1}
    folder.mkdir()
    shutil.copy(contenders.SERVERS / "noop.py", folder)
    endpoint = {"model": "noop.py:predict", "gpu": {"memory": "1GiB"}, "sleep_after": "1h", "threads": 1}
    kept = {**endpoint, "replicas": {"min": 1, "max": 1}}
    document = {
        "pools": {"local": {"price": _PRICE}},
        "endpoints": {f"model-{number}": endpoint if number % 4 else kept for number in range(ENDPOINTS)},
        "jobs": {f"job-{number}": job for number in range(JOBS)},
        "pipelines": {f"pipeline-{number}": {"steps": dict.fromkeys(_STEPS, job)} for number in range(PIPELINES)},
    }
    (folder / "stoker.yaml").write_text(json.dumps(document))
    project.server.stoker("apply", str(folder / "stoker.yaml"))


def _write_traffic(path: Path, today: int) -> None:
    """In working hours, so that each endpoint has a schedule to be worked out."""
    chance = random.Random(0)
    with closing(schema.connect(path)) as database, database:
        for moment in range(today - _TRAFFIC_DAYS * DAY, today, HOUR // 4):
            when = time.gmtime(moment)
            most = 40 * (when.tm_wday < 5 and 8 <= when.tm_hour < 18)
            traffic.add(database, moment, {f"model-{number}": chance.randint(0, most) for number in range(ENDPOINTS)})


def _write_days(path: Path, since: int, until: int, plain: sqlite3.Connection | None = None) -> float:
    """Days whose hours will have been rolled up by the end are written at one go. Returns what was spent."""
    total = 0.0
    with closing(schema.connect(path)) as database:
        for day in range(since, until, DAY):
            step = HOUR if day >= until - WITH_PARTS[Grain.DAY] * DAY else DAY
            for start in range(day, day + DAY, step):
                entries = list(_entries(start, step))
                total += sum(entry.cost or 0 for entry in entries if entry.use in SPENT)
                with database:
                    ledger.add(database, entries)
                if plain:
                    rows = ((each.hour, each.account.payer.workload, *each[2:]) for each in entries)
                    plain.executemany("INSERT INTO plain VALUES (?, ?, ?, ?, ?)", rows)
    if plain:
        plain.commit()
    return total


def _entries(start: int, seconds: int) -> Iterator[Entry]:
    """Every workload works in every hour. It is on two cards in a day, and on any of them in time."""
    chance, day = random.Random(start), start // DAY
    payers = [(f"model-{number}", "endpoint", "") for number in range(ENDPOINTS)]
    payers += [(f"job-{number}", "job", "") for number in range(JOBS)]
    payers += [(f"pipeline-{number}", "pipeline", step) for number in range(PIPELINES) for step in _STEPS]

    def entry(account: Account, use: Use, most: float) -> Entry:
        held = chance.uniform(0, most) * seconds
        return Entry(start, account, use, held, None if use is Use.FREED else held * _PRICE / HOUR)

    def card(number: int, payer: Payer) -> Account:
        return Account("local", "local", f"SIM-server-{number % CARDS}", payer, is_simulated=True)

    for number, (name, kind, step) in enumerate(payers):
        payer = Payer(name, kind, "project", f"owner-{sum(name.encode()) % 8}", step)
        for place in (number + day, number + day + 1):
            yield from (entry(card(place, payer), use, 0.02) for use in (Use.BUSY, Use.IDLE, Use.STARTING))
        if kind == "endpoint":
            yield entry(Account("local", "", "", payer, is_simulated=True), Use.FREED, 0.02)
    yield from (entry(card(number, Payer()), Use.UNALLOCATED, 0.3) for number in range(CARDS))


def _time_round(project: Project, table: Table, period: tuple[str, ...], plain: sqlite3.Connection) -> None:
    for by in get_args(Grouping):
        _time_command(project, table, f"`stoker cost --by {by}`", "cost", *period, "--by", by)
    _time_command(project, table, LISTING, "ls", is_peer=True)
    started = time.perf_counter()
    plain.execute("SELECT workload, use, sum(seconds), sum(cost) FROM plain GROUP BY 1, 2").fetchall()
    table.row(PLAIN, is_peer=True).samples.append((time.perf_counter() - started) * 1000)


def _time_command(project: Project, table: Table, name: str, *arguments: str, is_peer: bool = False) -> None:
    def cpu_seconds() -> float:
        own, server = psutil.Process().cpu_times(), psutil.Process(project.server.process.pid).cpu_times()
        return own.children_user + own.children_system + server.user + server.system

    started, used = time.perf_counter(), cpu_seconds()
    project.server.stoker(*arguments)
    row = table.row(name, is_peer)
    row.samples.append((time.perf_counter() - started) * 1000)
    row.details.setdefault("CPU ms, with the server's", []).append(f"{(cpu_seconds() - used) * 1000:.0f}")


def _check(cost: dict, total: float) -> None:
    if not all(math.isclose(each, total) for each in (cost["total"], sum(line["total"] for line in cost["groups"]))):
        raise Failure(f"by {cost['by']}, it does not add up to the {total:,.2f} that was written")
    if len(cost["workloads"]) != ENDPOINTS + JOBS + PIPELINES or not (cost["waste"] and cost["proposals"]):
        raise Failure(f"by {cost['by']}, it lacks workloads, waste or proposals")


def _time_ticks(path: Path, hour: int, table: Table) -> None:
    entries = list(_entries(hour, 5))
    with closing(schema.connect(path)) as database:
        for tick in range(_TICKS):
            started = time.perf_counter()
            with database:
                ledger.add(database, entries)
            what = f"Storing {len(entries):,} entries" if tick else "The same as an hour and a day end"
            table.record(f"{what}, ms", (time.perf_counter() - started) * 1000)
