"""The lines that measure a server with many endpoints defined."""

import time
from collections import Counter
from dataclasses import replace

from bench import contenders, processes, wrk
from bench.contenders import ENDPOINT, Contender
from bench.load import CONNECTIONS, ECHO
from bench.options import Options
from bench.project import Endpoints, Project, fresh_home, serving
from bench.results import Failure, Table
from bench.rounds import interleave

ENDPOINTS = 1000
MANY, ONE = f"{ENDPOINTS:,} endpoints", "1 endpoint"
LS = "`stoker ls`, ms"
IDLE_SERVER, IDLE_ALL = "Idle CPU of the server process, % of a core", "Idle CPU of all its processes, % of a core"

_LISTINGS, _IDLE_SECONDS = 7, 30
_ROUNDS_PER_REPEAT = 3  # a tenth is within the noise of a few runs, and these need no new start
_ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Asia/Tokyo", "Australia/Sydney")


def measure_scale(tables: dict[str, Table], options: Options) -> None:
    table, contender = tables["scale"], contenders.stoker_server(MANY)
    with table.attempt(MANY), fresh_home() as home:
        with serving(home, contender) as project:
            table.record("`stoker apply`, s", project.apply(_endpoints(ENDPOINTS, options.threads), code="noop.py"))
            _rest(project, table)
            table.record(LS, *(_time_listing(project) for _ in range(_LISTINGS)))
            _compare_rates(project, tables["scale_noop"], options)
            stopping = time.perf_counter()
        table.record("Stop, s", time.perf_counter() - stopping)
        with serving(home, contender) as project:
            _time_restart(project, table)


def _endpoints(count: int, threads: int) -> Endpoints:
    """The windows are spread around the clock, so that about as many are open whenever this runs."""
    noop = {"model": "noop.py:predict", "gpu": 0, "threads": threads}
    endpoints = {ENDPOINT: noop} | {f"{ENDPOINT}-{number}": noop for number in range(1, count)}
    for at, name in enumerate(list(endpoints)[9::10]):
        hours = f"daily {at % 24:02}:00-{(at + 9) % 24:02}:00 {_ZONES[at % len(_ZONES)]}"
        endpoints[name] = {**noop, "schedule": hours}
    return endpoints


def _rest(project: Project, table: Table) -> None:
    project.server.wait_for("it to settle", lambda: _has_settled(project) and processes.are_idle())
    own, everyone = processes.cpu_percent(project.server.process.pid, _IDLE_SECONDS)
    table.record(IDLE_SERVER, own, endpoints=_states(project))
    table.record(IDLE_ALL, everyone, processes=f"{len(processes.descendants()):,}")
    table.record("Memory of the server process (RSS), MiB", processes.rss_mib(project.server.process.pid))
    table.record("Memory of all its processes (PSS), MiB", processes.total_pss_mib())


def _has_settled(project: Project) -> bool:
    workloads = project.client.workloads()
    if len(workloads) != ENDPOINTS:
        raise Failure(f"has {len(workloads)} endpoints instead of {ENDPOINTS}")
    if failed := [workload for workload in workloads if workload.state == "failed"]:
        raise Failure(f"{len(failed)} endpoints failed, such as {failed[0].name}: {failed[0].detail}")
    return all(workload.is_settled and workload.state != "starting" for workload in workloads)


def _states(project: Project) -> str:
    states = Counter(workload.state for workload in project.client.workloads())
    return ", ".join(f"{count} {state}" for state, count in states.most_common())


def _time_listing(project: Project) -> float:
    started = time.perf_counter()
    listing = project.server.stoker("ls")
    ms = (time.perf_counter() - started) * 1000
    if (listed := listing.count("/endpoints/")) != ENDPOINTS:
        raise Failure(f"stoker ls listed {listed} endpoints instead of {ENDPOINTS}")
    return ms


def _compare_rates(many: Project, table: Table, options: Options) -> None:
    """Both stay up, so that the large one is measured as its apply left it."""
    with fresh_home() as home, serving(home, contenders.stoker_server(ONE)) as one:
        one.apply(_endpoints(1, options.threads), code="noop.py")
        servers = {MANY: many.server, ONE: one.server}
        for project in (many, one):
            _check_echo(project)
            wrk.repeat(project.server, ECHO, CONNECTIONS, seconds=1)

        def visit(contender: Contender) -> None:
            table.record(contender.name, wrk.repeat(servers[contender.name], ECHO, CONNECTIONS, options.duration).rate)

        rounds = replace(options, repeats=_ROUNDS_PER_REPEAT * options.repeats)
        interleave([server.contender for server in servers.values()], visit, [table], rounds)


def _time_restart(project: Project, table: Table) -> None:
    _check_echo(project)
    table.record("Restart, until a first answer, s", time.perf_counter() - project.server.launched)
    project.server.wait_for("its endpoints to come back", lambda: _has_settled(project), interval=0.25)
    seconds = time.perf_counter() - project.server.launched
    table.record("Restart, until all have settled, s", seconds, endpoints=_states(project))


def _check_echo(project: Project) -> None:
    if (answer := project.server.ask(ECHO)) != ECHO:
        raise Failure(f"answered {answer!r} to {ECHO!r}")
