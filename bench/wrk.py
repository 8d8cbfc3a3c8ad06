"""Load from wrk. A run with any error in it is a failure, not a figure."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bench.results import Failure
from bench.server import PATIENCE, Server, body_for

_SCRIPTS = Path(__file__).resolve().parent / "lua"


@dataclass(frozen=True)
class Run:
    answers: int
    seconds: float
    errors: int
    median_us: float = 0

    @property
    def rate(self) -> float:
        return self.answers / self.seconds


def repeat(server: Server, text: str, connections: int, seconds: int) -> Run:
    run = _run(server, "timed.lua", body_for(text), connections, seconds)
    server.ask(text)  # it queues behind the requests that wrk abandoned, so they can't reach into the next run
    return run


def send_each(server: Server, texts: list[str], connections: int) -> Run:
    """A fixed amount of work: nothing is left unfinished, and answering the short texts first gains nothing."""
    bodies = server.home / "bodies.jsonl"
    bodies.write_text("\n".join(map(body_for, texts)))
    return _run(server, "counted.lua", str(bodies), connections, PATIENCE + len(texts) // 2)


def _run(server: Server, script: str, argument: str, connections: int, seconds: int) -> Run:
    settings = f"--threads 1 --connections {connections} --duration {seconds}s --timeout {seconds + 1}s".split()
    command = ["wrk", *settings, "--script", str(_SCRIPTS / script), server.url, "--", argument]
    done = subprocess.run(command, capture_output=True, text=True)
    summary = next((line for line in done.stdout.splitlines() if line.startswith("{")), None)
    if summary is None:
        raise Failure(f"wrk did not get all of its answers: {(done.stderr or done.stdout)[-300:]}")
    run = Run(**json.loads(summary))
    if run.errors or not run.answers:
        raise Failure(f"{run.errors} socket errors or bad statuses in a run with {run.answers} answers")
    return run
