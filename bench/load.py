"""The lines that put a running model under load."""

from concurrent.futures import ThreadPoolExecutor

from bench import contenders, distilbert, processes, texts, wrk
from bench.contenders import Contender
from bench.options import Options
from bench.results import Failure, Table
from bench.rounds import interleave
from bench.server import Server, running

CONNECTIONS = 32
ECHO = "the same short text each time"


def measure_noop(tables: dict[str, Table], options: Options) -> None:
    """Throughput and latency share each start of a server."""
    lines = [line for line in ("noop", "latency") if line in options.only]

    def visit(contender: Contender) -> None:
        with running(contender) as server:
            if (answer := server.first_answer(ECHO)) != ECHO:
                raise Failure(f"answered {answer!r} to {ECHO!r}")
            if "--workers" in contender.command:
                # Connections stay with the worker that accepted them, so every worker must be up before wrk connects.
                server.wait_for("all of its workers", processes.are_idle)
            wrk.repeat(server, ECHO, CONNECTIONS, seconds=1)
            if "latency" in lines:
                run = wrk.repeat(server, ECHO, 1, options.duration)
                tables["latency"].rows[contender.name].samples.append(run.median_us)
            if "noop" in lines:
                run = wrk.repeat(server, ECHO, CONNECTIONS, options.duration)
                tables["noop"].rows[contender.name].samples.append(run.rate)
            _note_memory(server, tables["rss"], "no-op")

    interleave(contenders.for_noop(options), visit, [tables[line] for line in lines], options, [contenders.FASTAPI])


def measure_bert(tables: dict[str, Table], options: Options) -> None:
    warm_up, timed = texts.generate(16, seed=1), texts.generate(options.texts, seed=2)

    def visit(contender: Contender) -> None:
        row = tables["bert"].rows[contender.name]
        with running(contender) as server:
            server.first_answer(distilbert.PROBES[0])
            server.wait_for("its start-up work to end", processes.are_idle)
            wrk.send_each(server, warm_up, CONNECTIONS)
            _check_answers(server)
            row.samples.append(wrk.send_each(server, timed, CONNECTIONS).rate)
            if not contender.peer:
                status = server.status()
                row.note(kernel=status["kernel"], device=status["device"])
            _note_memory(server, tables["rss"], "DistilBERT")

    interleave(contenders.for_bert(options), visit, [tables["bert"]], options)


def _check_answers(server: Server) -> None:
    """All at once, so that a batch that mixes up its callers is caught too."""
    with ThreadPoolExecutor(len(distilbert.PROBES)) as pool:
        for text, answer in zip(distilbert.PROBES, pool.map(server.ask, distilbert.PROBES), strict=True):
            distilbert.check(text, answer)


def _note_memory(server: Server, table: Table, model: str) -> None:
    if server.contender.name == contenders.STOKER:
        table.row(f"Stoker, {model}", is_peer=False).samples.append(processes.rss_mib(server.process.pid))
