"""The line that measures what accounting and metrics cost the gateway."""

import http.client
import os
import re
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import psutil

from bench import contenders, wrk
from bench.contenders import ENDPOINT, SERVERS, Contender
from bench.load import CONNECTIONS, ECHO
from bench.options import Options
from bench.project import Project, fresh_home, serving
from bench.results import Failure, Table
from bench.server import PATIENCE, Server

SHIPPED, BARE = "With accounting and metrics", "Without them"
LOST = "In each round"

_ROUNDS_PER_REPEAT = 3  # for each pair of processes
_SCRAPE_SECONDS = 1  # Prometheus's own default is a minute
_SIGNS = ("stoker_cost_total", "stoker_request_duration_seconds_count")


def measure_overhead(tables: dict[str, Table], options: Options) -> None:
    """Both are started afresh for each repeat, since two processes of the same code differ by a few percent."""
    shipped = contenders.stoker_server(SHIPPED, "--simulate-gpus", "1xL4")
    command = (sys.executable, "-P", str(SERVERS / "unmetered.py"), *shipped.command[3:])
    pair = [shipped, replace(shipped, name=BARE, command=command)]
    with tables["overhead_share"].attempt(LOST):
        if len(os.sched_getaffinity(0)) < 2:
            raise Failure("it needs two cores")
        for _ in range(options.repeats):
            with ExitStack() as stack:
                servers = {each.name: _start(stack, each, options) for each in pair}
                _compare(servers, tables, options)
            pair.reverse()


def _start(stack: ExitStack, contender: Contender, options: Options) -> Server:
    project: Project = stack.enter_context(serving(stack.enter_context(fresh_home()), contender))
    noop = {"model": "noop.py:predict", "gpu": {"memory": "2GiB"}, "threads": options.threads}
    project.apply({ENDPOINT: noop}, code="noop.py", pools={"local": {"price": 0.8}})
    wrk.repeat(project.server, ECHO, CONNECTIONS, seconds=1)
    return project.server


def _compare(servers: dict[str, Server], tables: dict[str, Table], options: Options) -> None:
    """Both at once, with half a core each. Taken in turn, the machine swings by far more than they differ."""
    cores = os.sched_getaffinity(0)
    shared = {min(cores)}
    for server in servers.values():
        process = psutil.Process(server.process.pid)
        for each in (process, *process.children(recursive=True)):
            for thread in each.threads():
                os.sched_setaffinity(thread.id, shared if each is process else cores - shared)

    def load(name: str) -> float:
        os.sched_setaffinity(0, cores - shared)  # this thread's, which wrk inherits
        process = psutil.Process(servers[name].process.pid)
        before = sum(process.cpu_times()[:2])
        run = wrk.repeat(servers[name], ECHO, CONNECTIONS, options.duration)
        tables["overhead_cpu"].record(name, 1e6 * (sum(process.cpu_times()[:2]) - before) / run.answers)
        tables["overhead"].record(name, run.rate)
        return run.rate

    with _scraped(servers[SHIPPED]), ThreadPoolExecutor(len(servers)) as threads:
        for _ in range(_ROUNDS_PER_REPEAT):
            rates = dict(zip(servers, threads.map(load, servers), strict=True))
            tables["overhead_share"].record(LOST, 100 * (1 - rates[SHIPPED] / rates[BARE]))
    servers[SHIPPED].wait_for("its cost and latency in /metrics", lambda: _signs_in(servers[SHIPPED]) == {*_SIGNS})
    if signs := _signs_in(servers[BARE]):
        raise Failure(f"the server that should measure nothing has {', '.join(signs)}")


def _signs_in(server: Server) -> set[str]:
    return set(re.findall(r"^\w+", _scrape(server), re.MULTILINE)).intersection(_SIGNS)


def _scrape(server: Server) -> str:
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


@contextmanager
def _scraped(server: Server) -> Iterator[None]:
    is_over = threading.Event()

    def scrape() -> None:
        while not is_over.wait(_SCRAPE_SECONDS):
            _scrape(server)

    scraper = threading.Thread(target=scrape)
    scraper.start()
    try:
        yield
    finally:
        is_over.set()
        scraper.join()
