"""The line that measures what accounting and metrics cost the gateway."""

import http.client
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import psutil

from bench import contenders, wrk
from bench.contenders import ENDPOINT, SERVERS, Contender
from bench.load import CONNECTIONS, ECHO
from bench.options import Options
from bench.project import Project, fresh_home, serving
from bench.results import Failure, Table
from bench.rounds import interleave
from bench.server import PATIENCE, Server

SHIPPED, BARE = "With accounting and metrics", "Without them"

_ROUNDS_PER_REPEAT = 6  # for each pair of processes
_SCRAPE_SECONDS = 1  # Prometheus's own default is a minute
_SIGNS = ("stoker_cost_total", "stoker_request_duration_seconds_count")


def measure_overhead(tables: dict[str, Table], options: Options) -> None:
    """Both are started afresh for each repeat, since two processes of the same code differ by a few percent."""
    shipped = contenders.stoker_server(SHIPPED, "--simulate-gpus", "1xL4")
    command = (sys.executable, "-P", str(SERVERS / "unmetered.py"), *shipped.command[3:])
    pair = [shipped, replace(shipped, name=BARE, command=command)]
    with tables["overhead"].attempt(SHIPPED):
        for _ in range(options.repeats):
            with ExitStack() as stack:
                servers = {each.name: _start(stack, each, options) for each in pair}
                _compare(servers, tables["overhead"], tables["overhead_cpu"], options)
            pair.reverse()


def _start(stack: ExitStack, contender: Contender, options: Options) -> Server:
    project: Project = stack.enter_context(serving(stack.enter_context(fresh_home()), contender))
    noop = {"model": "noop.py:predict", "gpu": {"memory": "2GiB"}, "threads": options.threads}
    project.apply({ENDPOINT: noop}, code="noop.py", pools={"local": {"price": 0.8}})
    wrk.repeat(project.server, ECHO, CONNECTIONS, seconds=1)
    return project.server


def _compare(servers: dict[str, Server], rates: Table, cpu: Table, options: Options) -> None:
    def visit(contender: Contender) -> None:
        server = servers[contender.name]
        process = psutil.Process(server.process.pid)
        with _scraped(server) if contender.name == SHIPPED else ExitStack():
            before = sum(process.cpu_times()[:2])
            run = wrk.repeat(server, ECHO, CONNECTIONS, options.duration)
            cpu.record(contender.name, 1e6 * (sum(process.cpu_times()[:2]) - before) / run.answers)
        rates.record(contender.name, run.rate)

    rounds = replace(options, repeats=_ROUNDS_PER_REPEAT)
    interleave([server.contender for server in servers.values()], visit, [rates, cpu], rounds)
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
