"""Reads a trial's metric from its log or its file. This runs in the helper process."""

import os
import signal
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from stoker.control.runs.folders import RunFolders
from stoker.control.runs.sweep.questions import Read, Reading
from stoker.core.runs.sweep_metrics import add_lines, in_file
from stoker.spec.errors import SpecError
from stoker.spec.runs.sweep import SweepSpec
from stoker.store import logs

_PATTERN_SECONDS = 2  # of a processor, for each MiB
_FILE_BYTES = 32 << 20


def read(sweep: SweepSpec, question: Read) -> Reading:
    folders = RunFolders(Path(question.folder))
    if sweep.file:
        text, is_whole = _text_of(folders.output, sweep.file)
        with _limited(sweep, len(text)):
            return Reading(in_file(sweep, text), is_whole=is_whole)
    reports, cursor, is_whole = question.so_far.reports, question.so_far.cursor, question.so_far.is_whole
    while True:
        lines, after = logs.read(folders.log, cursor, 0)
        if not lines:
            return Reading(reports, cursor, is_whole)
        has_lost_lines = after - cursor > sum(len(line.encode()) + 1 for line in lines)  # the log is bounded
        is_whole, cursor = is_whole and not has_lost_lines, after
        own = [line.removeprefix(question.prefix) for line in lines if line.startswith(question.prefix)]
        with _limited(sweep, sum(map(len, own))):
            add_lines(reports, sweep, own)


def _text_of(output: Path, name: str) -> tuple[str, bool]:
    """Of a large file, the first line and the end. A container's link must not lead to the server's own files."""
    path = Path(os.path.realpath(output / name))
    with suppress(OSError):
        if path.is_relative_to(os.path.realpath(output)) and stat.S_ISREG(path.stat().st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                heading, skipped = b"", max(0, os.fstat(file.fileno()).st_size - _FILE_BYTES)
                if skipped:
                    heading = file.readline(1 << 20)
                    file.seek(skipped)
                    file.readline(_FILE_BYTES)
                return (heading + file.read(_FILE_BYTES)).decode("utf-8-sig", errors="replace"), not skipped
    return "", True


@contextmanager
def _limited(sweep: SweepSpec, size: int) -> Iterator[None]:
    signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PATTERN_SECONDS * max(1, size >> 20) if sweep.pattern else 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def _give_up(*_: object) -> NoReturn:
    raise SpecError("Its `pattern` takes too long to match. Start it with a fixed word, and nest no repetition.")
