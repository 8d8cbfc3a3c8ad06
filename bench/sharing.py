"""The line that sends skewed random traffic to more models than one simulated card can hold."""

import math
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench import contenders
from bench.options import Options
from bench.processes import MIB
from bench.project import Endpoints, Project, fresh_home, serving
from bench.results import Failure, Table

MODELS, OVERSUBSCRIPTION, RARE_MODELS = 50, 5, 10
RATE, SKEW = 40, 1.1  # requests a second, and Zipf's exponent
MOVE_SECONDS, PREDICT_SECONDS = 0.1, 0.005
CONDITIONS = (
    f"The shared card is a simulated L4: nothing ran on a GPU. {MODELS} models sleep for {MOVE_SECONDS * 1000:g} ms in "
    f"`to()` and {PREDICT_SECONDS * 1000:g} ms in `predict()`. They get {RATE} requests a second in all, with Poisson "
    f"arrivals and Zipf's exponent {SKEW}."
)

REQUESTS, BAD = "Requests", "Failed or wrong answers"
CARD, RESERVED, HELD = "The card's memory, MiB", "Most reserved, MiB", "Most held by live replicas, MiB"

_NAMES = [f"model-{rank:02}" for rank in range(1, MODELS + 1)]  # the most popular first
_RELATIVE_SIZES = (1, 1, 2, 2, 3, 4, 6, 8, 12, 20)
_SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Call:
    model: str
    ms: float
    fault: str | None


def measure_sharing(tables: dict[str, Table], options: Options) -> None:
    table = tables["sharing"]
    contender = contenders.stoker_server(contenders.STOKER, "--simulate-gpus", "1xL4")
    with table.attempt(contender.name), fresh_home() as home, serving(home, contender) as project:
        card_mib = project.client.gpus()[0].memory_bytes / MIB
        shares, ledger, done = _shares(card_mib), home / "ledger", threading.Event()
        ledger.mkdir()
        with ThreadPoolExecutor(1) as watcher:
            watching = watcher.submit(_watch_card, project, done)
            try:
                project.apply(_endpoints(shares, ledger), code="tenant.py")
                starts_before = _starts(project)
                calls = _send(project, _arrivals(options.traffic))
            finally:
                done.set()
        reserved, starts = watching.result(), _starts(project) - starts_before
        if not any(reserved) or not (ledger / "totals").exists():
            raise Failure("no model was seen on the card")
        held = [int(total) for total in (ledger / "totals").read_text().split()]

        table.record("Declared in all, MiB", sum(shares), shares=f"{min(shares):,} to {max(shares):,} MiB")
        table.record(CARD, card_mib, card="simulated")
        table.record(RESERVED, max(reserved), readings=f"{len(reserved):,}")
        table.record(HELD, max(held), readings=f"{len(held):,}")
        table.record("Starts during the traffic", starts)
        _record_calls(table, calls, options.traffic)


def _shares(card_mib: float) -> list[int]:
    """In MiB, and unrelated to popularity."""
    sizes = [_RELATIVE_SIZES[at % len(_RELATIVE_SIZES)] for at in range(MODELS)]
    random.Random(0).shuffle(sizes)
    return [math.ceil(OVERSUBSCRIPTION * card_mib * size / sum(sizes)) for size in sizes]


def _endpoints(shares: list[int], ledger: Path) -> Endpoints:
    common = {
        "TENANT_LEDGER": str(ledger),
        "TENANT_MOVE_SECONDS": MOVE_SECONDS,
        "TENANT_PREDICT_SECONDS": PREDICT_SECONDS,
    }
    return {
        name: {
            "model": "tenant.py:Tenant",
            "gpu": f"{mib}MiB",
            "env": {**common, "TENANT_NAME": name, "TENANT_MIB": mib},
        }
        for name, mib in zip(_NAMES, shares, strict=True)
    }


def _arrivals(seconds: int) -> list[tuple[float, str]]:
    chance, arrivals, at = random.Random(1), [], 0.0
    popularity = [rank**-SKEW for rank in range(1, MODELS + 1)]
    while (at := at + chance.expovariate(RATE)) < seconds:
        arrivals.append((at, chance.choices(_NAMES, popularity)[0]))
    return arrivals


def _send(project: Project, arrivals: list[tuple[float, str]]) -> list[Call]:
    """There is a thread for each open request, so that no caller waits for another."""
    started, calls = time.perf_counter(), []
    with ThreadPoolExecutor(len(arrivals)) as callers:
        for number, (at, model) in enumerate(arrivals):
            time.sleep(max(0, started + at - time.perf_counter()))
            calls.append(callers.submit(_call, project, model, number, due=started + at))
    return [call.result() for call in calls]


def _call(project: Project, model: str, number: int, due: float) -> Call:
    try:
        answer = project.predict(model, [number])
        fault = None if answer == [{"model": model, "id": number}] else f"answered {answer!r} to {number}"
    except Failure as failure:
        fault = str(failure)
    return Call(model, (time.perf_counter() - due) * 1000, fault)


def _watch_card(project: Project, done: threading.Event) -> list[float]:
    reserved_mib = []
    while not done.wait(_SAMPLE_SECONDS):
        reserved_mib.append(project.client.gpus()[0].reserved_bytes / MIB)
    return reserved_mib


def _starts(project: Project) -> int:
    return sum(workload.starts for workload in project.client.workloads())


def _record_calls(table: Table, calls: list[Call], seconds: int) -> None:
    table.record(REQUESTS, len(calls), seconds=str(seconds), models=str(len({call.model for call in calls})))
    faults = Counter(f"{call.model}: {call.fault}" for call in calls if call.fault)
    table.record(BAD, faults.total())
    for fault, count in faults.most_common(3):
        table.record(BAD, commonest=f"{count} of {fault}")
    waits = sorted(call.ms for call in calls)
    table.record("Latency, median, ms", median(waits))
    table.record("Latency, 99th percentile, ms", waits[math.ceil(0.99 * len(waits)) - 1])
    table.record("Latency, longest, ms", waits[-1])
    if rare := [call.ms for call in calls if call.model in _NAMES[-RARE_MODELS:]]:
        table.record(f"Longest for the {RARE_MODELS} least popular models, ms", max(rare), requests=str(len(rare)))
