"""The line that times a request to a model with no replica."""

import os
import signal
import time
from typing import Any

from bench import contenders, distilbert, processes
from bench.contenders import Contender
from bench.options import Options
from bench.results import Failure, Row, Table
from bench.rounds import interleave
from bench.server import Server, running

TEMPLATE_GONE = "Stoker, template gone"
_FORKS_PER_VISIT = 3
_TEXT = distilbert.PROBES[0]


def measure_wake(tables: dict[str, Table], options: Options) -> None:
    table = tables["wake"]

    def visit(contender: Contender) -> None:
        row = table.rows[contender.name]
        if contender.peer == "ray":
            _scale_ray_from_zero(contender, row)
        elif contender.peer:
            _launch(contender, row)
        elif contender.name == contenders.STOKER_SPAWN:
            _spawn_stoker(contender, row)
        else:
            _fork_stoker(contender, row, table.row(TEMPLATE_GONE, is_peer=False))

    interleave(contenders.for_wake(options), visit, [table], options)
    from_base = table.rows[TEMPLATE_GONE]
    from_base.failure = from_base.failure or table.rows[contenders.STOKER].failure  # they share a server


def _launch(contender: Contender, row: Row) -> None:
    if not row.samples:
        with running(contender) as server:  # untimed: it fills the page cache and writes the bytecode
            server.first_answer(_TEXT)
    with running(contender) as server:
        answer = server.first_answer(_TEXT)
        _record(row, server.launched, answer, memory_mib=0)


def _scale_ray_from_zero(contender: Contender, row: Row) -> None:
    with running(contender) as server:
        server.first_answer(_TEXT)
        server.wait_for("its replica to end", lambda: not processes.any_titled("ray::ServeReplica"))
        _time_request(server, row)


def _spawn_stoker(contender: Contender, row: Row) -> None:
    with running(contender) as server:
        server.first_answer(_TEXT)
        _wait_until_asleep(server)
        _wake_stoker(server, row, "spawn")


def _fork_stoker(contender: Contender, from_template: Row, from_base: Row) -> None:
    with running(contender) as server:
        server.first_answer(_TEXT)
        for _ in range(_FORKS_PER_VISIT):
            _wait_until_asleep(server)
            _wake_stoker(server, from_template, "template")
        try:
            for _ in range(_FORKS_PER_VISIT):
                if template := _wait_until_asleep(server)["pids"]["template"]:
                    os.kill(template, signal.SIGKILL)
                    server.wait_for("its template to go", lambda: server.status()["pids"]["template"] is None)
                _wake_stoker(server, from_base, "base")
        except Failure as failure:
            from_base.failure = str(failure)


def _wait_until_asleep(server: Server) -> dict[str, Any]:
    health = f"/endpoints/{contenders.ENDPOINT}/health"
    server.wait_for("it to sleep", lambda: server.request(health)["state"] == "sleeping")
    return server.wait_for("its replica to end", lambda: (now := server.status())["pids"]["replica"] is None and now)


def _wake_stoker(server: Server, row: Row, source: str) -> None:
    _time_request(server, row)
    status = server.status()
    wake = status["last_wake"]
    if wake["source"] != source:
        raise Failure(f"woke from {wake['source']}, not from {source}")
    row.note(device=status["device"])
    # Mostly the first inference, which on a GPU also loads the kernels.
    rest = row.samples[-1] / 1000 - sum(wake["phases"].values())
    for phase, seconds in {**wake["phases"], "rest of the request": rest}.items():
        row.phases.setdefault(phase, []).append(seconds * 1000)


def _time_request(server: Server, row: Row) -> None:
    server.wait_for("it to settle", processes.are_idle)
    memory_mib = processes.total_pss_mib()
    started = time.perf_counter()
    _record(row, started, server.ask(_TEXT), memory_mib)


def _record(row: Row, started: float, answer: Any, memory_mib: float) -> None:
    row.samples.append((time.perf_counter() - started) * 1000)
    row.memory_mib.append(memory_mib)
    distilbert.check(_TEXT, answer)
