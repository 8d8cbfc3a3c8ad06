"""What `stoker serve` shows. The address goes to standard output, and all else to standard error."""

import math
import shlex
import sys
import time
from contextlib import suppress
from typing import TextIO

from stoker.cli.text import printable
from stoker.pools.interface import ReplicaFacts
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.units import format_duration, format_size

_WORTH_A_BAR = 1 << 20
_BAR_WIDTH = 24
_LONGEST_SAMPLE = 600


class Terminal:
    def __init__(self, spec: EndpointSpec) -> None:
        self._spec = spec
        self._redraws = sys.stderr.isatty()
        self._bar_is_open = False
        self._last_progress = ("", -1)
        self._last_progress_at = 0.0

    def event(self, text: str) -> None:
        self._line(f"{time.strftime('%H:%M:%S')} {self._spec.name}: {text}")

    def output(self, line: str) -> None:
        self._line(f"{self._spec.name} | {line}")

    def progress(self, what: str, done: int, total: int) -> None:
        now, pause = time.monotonic(), 0.1 if self._redraws else 2
        is_due = done == total or what != self._last_progress[0] or now - self._last_progress_at > pause
        if total < _WORTH_A_BAR or (what, done) == self._last_progress or not is_due:
            return
        self._last_progress, self._last_progress_at = (what, done), now
        figures = f"{100 * done // total:3}% of {format_size(total)}"
        if not self._redraws:
            self._line(f"{what}: {figures}")
            return
        if not self._bar_is_open:
            self._line(what)
        filled = _BAR_WIDTH * done // total
        _write(sys.stderr, f"\r  [{'#' * filled:{_BAR_WIDTH}}] {figures}\x1b[K" + "\n" * (done == total))
        self._bar_is_open = done != total

    def ready(self, url: str, facts: ReplicaFacts) -> None:
        where = "the CPU" if facts.device == "cpu" else ", ".join(facts.cards)
        notes = [facts.note, "with oneDNN's kernel, which proved faster here" if facts.kernel == "onednn" else None]
        self.event(f"running on {where}" + "".join(f" ({note})" for note in notes if note))

        known = facts.sample is not None and len(facts.sample) <= _LONGEST_SAMPLE
        body = '{"instances": [%s]}' % (facts.sample if known else '"hello"')
        idle = self._spec.sleep_after
        sleep = f"It sleeps after {format_duration(idle)} idle and wakes on a request. " if math.isfinite(idle) else ""
        _write(
            sys.stdout,
            f"\n{self._spec.name} is at {url}\n"
            f"Try it{'' if known else ', with an instance that your model takes'}:\n\n"
            f"  curl {url}/predict -H 'Content-Type: application/json' -d {shlex.quote(printable(body))}\n\n"
            f"{sleep}Ctrl-C stops it.\n",
        )

    def _line(self, text: str) -> None:
        _write(sys.stderr, "\n" * self._bar_is_open + printable(text) + "\n")
        self._bar_is_open = False


def _write(stream: TextIO, text: str) -> None:
    with suppress(OSError):  # a closed terminal or a full disk is no reason to stop answering
        stream.write(text)
        stream.flush()
