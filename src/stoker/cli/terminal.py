"""What a server in the foreground shows. Addresses go to standard output, and all else to standard error."""

import math
import re
import shlex
import sys
import time
from collections.abc import Callable

from stoker.cli.progress import Progress
from stoker.cli.text import note, printable, write
from stoker.gateway.failures import Failure
from stoker.pools.interface import ReplicaFacts
from stoker.spec.units import format_duration
from stoker.views import Workload

_LONGEST_SAMPLE = 600
_OPTIONS = "gpu|files|env|task|dtype|trust_remote_code|(?:hold|predict|start)_timeout|sleep_after|threads"


class _Terminal:
    def hide_secrets(self, mask: Callable[[str], str]) -> None:
        pass


class ServerTerminal(_Terminal):
    """Only events: models' output is in `stoker logs`, and progress goes to whoever applied."""

    def __init__(self, is_quiet: bool) -> None:
        self._is_quiet = is_quiet

    def event(self, name: str | None, text: str, *, is_warning: bool = False) -> None:
        if not self._is_quiet:
            note(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {f'{name}: ' if name else ''}{text}")

    def output(self, name: str, line: str) -> None:
        pass

    def failure(self, failure: Failure) -> None:
        pass

    def progress(self, what: str, done: int, total: int) -> None:
        pass


class ServeTerminal(_Terminal):
    def __init__(self, name: str, sleep_after: float) -> None:
        self._name = name
        self._sleep_after = sleep_after
        self._progress = Progress()
        self._last_raised = ""

    def event(self, name: str | None, text: str, *, is_warning: bool = False) -> None:
        text = re.sub(r"^revision 1 applied by .*", "loading", text).removeprefix("revision 1 ")
        if (kind := re.match(r"failed: (\w+)", text)) and kind[1] == self._last_raised:
            text = "failed to load"  # its traceback has just ended with the same words
        if text != "is serving":
            self._line(f"{time.strftime('%H:%M:%S')} {self._name}: {as_options(text)}")

    def output(self, name: str, line: str) -> None:
        if raised := re.match(r"(?:\w+\.)*(\w+)(?::|$)", line):
            self._last_raised = raised[1]
        self._line(f"{name} | {line}")

    def failure(self, failure: Failure) -> None:
        for line in failure.lines():
            self._line(f"{failure.endpoint} | {line}")

    def progress(self, what: str, done: int, total: int) -> None:
        self._progress.bytes(what, done, total)

    def ready(self, workload: Workload, facts: ReplicaFacts) -> None:
        where = "the CPU" if facts.device == "cpu" else ", ".join(workload.gpus)
        notes = [facts.note, "with oneDNN's kernel, which proved faster here" if facts.kernel == "onednn" else None]
        self.event(None, f"running on {where}" + "".join(f" ({each})" for each in notes if each))

        known = facts.sample is not None and len(facts.sample) <= _LONGEST_SAMPLE
        body = '{"instances": [%s]}' % (facts.sample if known else '"hello"')
        idle, url = self._sleep_after, workload.url
        sleep = f"It sleeps after {format_duration(idle)} idle and wakes on a request. " if math.isfinite(idle) else ""
        write(
            sys.stdout,
            f"\n{self._name} is at {url}\n"
            f"Try it{'' if known else ', with an instance that your model takes'}:\n\n"
            f"  curl {url}/predict -H 'Content-Type: application/json' -d {shlex.quote(printable(body))}\n\n"
            f"{sleep}Ctrl-C stops it.\n",
        )

    def _line(self, text: str) -> None:
        self._progress.clear()
        note(text)


def as_options(text: str) -> str:
    """Messages name settings as stoker.yaml has them. `stoker serve` has options in their place."""

    def option(match: re.Match[str]) -> str:
        verb = {"set ": "pass ", "Set ": "Pass "}.get(match[1], "")
        return f"{verb}--{match[2].replace('_', '-')}{'' if match[3] in (None, 'true') else f' {match[3]}'}"

    text = re.sub(r"`stoker secret set (\w+)`", r"`export \1=...`", text)
    return re.sub(rf"([Ss]et )?`({_OPTIONS})(?:: ([^`]+))?`", option, text)
