"""The line that weighs each further running MiniLM."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from bench import contenders, minilm, processes
from bench.distilbert import TOLERANCE
from bench.options import Options
from bench.project import Endpoints, fresh_home, serving
from bench.results import Failure, Row, Table
from bench.server import environment

PLAIN = "A plain process for each model"
MODELS = 6
_REST_SECONDS = 5

Embed = Callable[[list[str]], list[list[float]]]
Answers = dict[str, list[list[float]]]  # every embedding that each model gave


def measure_memory(tables: dict[str, Table], options: Options) -> None:
    table, expected = tables["memory"], {}
    with fresh_home() as folder:
        copies = minilm.write_copies(folder, MODELS)
        with table.attempt(PLAIN, is_peer=True), ExitStack() as stack:
            row = table.row(PLAIN, is_peer=True)
            expected = _weigh(row, copies, lambda copy: stack.enter_context(_plain_process(copy, options.threads)))
        with table.attempt(contenders.STOKER):
            _compare(_weigh_stoker(table.row(contenders.STOKER, is_peer=False), copies, options.threads), expected)


def _weigh(row: Row, copies: list[Path], add: Callable[[Path], Embed]) -> Answers:
    answers, totals = {}, []
    for copy in copies:
        embed = add(copy)
        answers[copy.name] = [embedding for texts in minilm.requests() for embedding in embed(texts)]
        if copy in (copies[0], copies[-1]):
            time.sleep(_REST_SECONDS)
            totals.append(processes.total_pss_mib())
    row.samples.append((totals[1] - totals[0]) / (len(copies) - 1))
    row.note(**{"with 1": f"{totals[0]:,.0f} MiB", f"with {len(copies)}": f"{totals[1]:,.0f} MiB"})
    return answers


def _weigh_stoker(row: Row, copies: list[Path], threads: int) -> Answers:
    with fresh_home() as home, serving(home, contenders.stoker_server(row.name)) as project:
        endpoints: Endpoints = {}

        def add(copy: Path) -> Embed:
            endpoints[copy.name] = {"model": str(copy), "gpu": 0, "threads": threads, "sleep_after": "never"}
            project.apply(endpoints)
            return partial(project.predict, copy.name)

        answers = _weigh(row, copies, add)
        for workload in project.client.workloads():
            if workload.state != "running" or workload.replicas != 1:
                raise Failure(f"{workload.name} was {workload.state} with {workload.replicas} replicas when weighed")
            row.note(kernel=workload.kernel)
        return answers


@contextmanager
def _plain_process(copy: Path, threads: int) -> Iterator[Embed]:
    command = [sys.executable, contenders.SERVERS / "embedder.py", copy, str(threads)]
    env = environment() | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)

        def embed(texts: list[str]) -> list[list[float]]:
            try:
                process.stdin.write(json.dumps(texts).encode() + b"\n")
                process.stdin.flush()
                return json.loads(process.stdout.readline())
            except (OSError, ValueError) as error:
                log.seek(0)
                raise Failure(f"gave no answer: {log.read().decode(errors='replace')[-400:]}") from error

        with suppress(BrokenPipeError), process:
            try:
                yield embed
            finally:
                process.kill()


def _compare(answers: Answers, expected: Answers) -> None:
    """The copies differ by far more than the tolerance, so this also shows that each has its own weights loaded."""
    if not expected:
        raise Failure("its answers could not be checked, because the plain processes failed")
    for name, embeddings in answers.items():
        ours, theirs = ([number for each in side for number in each] for side in (embeddings, expected[name]))
        if len(ours) != len(theirs) or not all(abs(a - b) <= TOLERANCE for a, b in zip(ours, theirs, strict=True)):
            raise Failure(f"{name}'s embeddings are not within {TOLERANCE} of sentence-transformers'")
