"""`--log-format json`: all that a server prints, as one object a line."""

import io
import json
import logging
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from typing import TextIO

import typer

from stoker.cli.text import write
from stoker.gateway.failures import Failure
from stoker.pools.interface import ReplicaFacts
from stoker.views import Workload


class JsonLog:
    """A Display. As with text, addresses go to standard output, and all else to standard error."""

    def __init__(self, is_quiet: bool = False, shows_output: bool = False) -> None:
        self._mask: Callable[[str], str] = str
        self._is_quiet, self._shows_output = is_quiet, shows_output
        self._stdout, self._stderr = sys.stdout, sys.stderr

    def hide_secrets(self, mask: Callable[[str], str]) -> None:
        self._mask = mask

    def event(self, name: str | None, text: str, *, is_warning: bool = False) -> None:
        if not self._is_quiet:
            self.add("warning" if is_warning else "info", name, text)

    def output(self, name: str, line: str) -> None:
        if self._shows_output:
            self.add("info", name, line, is_output=True)

    def failure(self, failure: Failure) -> None:
        if not self._is_quiet:
            self.add(
                *("warning" if failure.is_callers_fault else "error", failure.endpoint, failure.message),
                request_id=failure.request_id,
                trace_id=failure.trace_id,
                status=failure.status,
                traceback=failure.traceback,
            )

    def progress(self, what: str, done: int, total: int) -> None:
        pass

    def ready(self, workload: Workload, facts: ReplicaFacts) -> None:
        where = "the CPU" if facts.device == "cpu" else ", ".join(workload.gpus)
        message = f"running on {where}{f' ({facts.note})' if facts.note else ''}, at {workload.url}"
        self.add("info", workload.name, message, self._stdout, url=workload.url)

    def add(self, level: str, name: str | None, message: str, stream: TextIO | None = None, **more: object) -> None:
        time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        record: dict[str, object] = {"time": time, "level": level, "workload": name, "message": self._mask(message)}
        record |= {key: self._mask(value) if isinstance(value, str) else value for key, value in more.items() if value}
        write(stream or self._stderr, json.dumps(record) + "\n")  # in ASCII, so that no text can drive a terminal

    @contextmanager
    def taking_everything(self) -> Iterator["JsonLog"]:
        """Also what libraries print or log, and the failure that ends the server."""
        handler = _Handler(self)
        logging.root.addHandler(handler)
        logging.captureWarnings(True)
        try:
            with (
                redirect_stdout(_Printed(self, "info", self._stdout)),
                redirect_stderr(_Printed(self, "error", self._stderr)),
            ):
                yield self
        except (typer.Exit, typer.BadParameter):
            raise
        except Exception as bug:
            self.add("error", None, f"Stoker itself failed: {bug!r}", traceback=traceback.format_exc())
            raise typer.Exit(1) from None
        finally:
            logging.captureWarnings(False)
            logging.root.removeHandler(handler)


class _Handler(logging.Handler):
    def __init__(self, log: JsonLog) -> None:
        super().__init__(logging.WARNING)
        self._log = log

    def emit(self, record: logging.LogRecord) -> None:
        level = "warning" if record.levelno < logging.ERROR else "error"
        cause = record.exc_info[1] if record.exc_info else None
        trace = "".join(traceback.format_exception(cause)) if cause else None
        self._log.add(level, None, record.getMessage().strip(), traceback=trace)


class _Printed(io.StringIO):
    def __init__(self, log: JsonLog, level: str, stream: TextIO) -> None:
        super().__init__()
        self._log, self._level, self._stream = log, level, stream
        self._unfinished = ""

    def write(self, text: str) -> int:
        self._unfinished += text
        if text.endswith("\n"):
            self.flush()
        return len(text)

    def flush(self) -> None:
        message, self._unfinished = self._unfinished.strip(), ""
        if message:
            self._log.add(self._level, None, message.removeprefix("Error: "), self._stream)
