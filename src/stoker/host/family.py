"""One revision's processes. A replica starts from the nearest that can fork it: the template, a base, or nothing."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

import msgspec
import psutil

from stoker.core.models.templates import Template
from stoker.host.bases import Bases
from stoker.host.environment import has_relative_paths, read_at_start, worker_environment
from stoker.host.launcher import Attempt, CannotStart, Launcher, alive
from stoker.host.process import Interpreter, Worker
from stoker.worker.messages import BeBase, BeReplica, BeTemplate, Failed, ModelSource, Ready, Setting, Unforkable


class Origin(StrEnum):
    TEMPLATE = "template"
    BASE = "base"
    SPAWN = "spawn"


class Heritage(msgspec.Struct, frozen=True):
    """What all of a family's processes have in common."""

    source: ModelSource
    setting: Setting
    python: str
    imports: tuple[str, ...]
    uses_cards: bool  # real ones
    nearest: Origin  # the nearest parent that a replica may have


@dataclass(frozen=True)
class Started:
    worker: Worker
    ready: Ready
    origin: Origin  # the nearest parent that was there already


class Family:
    def __init__(self, heritage: Heritage, launcher: Launcher, bases: Bases, on_note: Callable[[str], None]) -> None:
        self._heritage = heritage
        self._launcher = launcher
        self._bases = bases
        self._on_note = on_note
        self._nearest = heritage.nearest
        self._base_variables = read_at_start(heritage.setting.env | heritage.setting.secrets)
        self._base_key = (
            heritage.python,
            frozenset(name.partition(":")[0].partition(".")[0] for name in heritage.imports),
            heritage.uses_cards,
            frozenset(self._base_variables.items()),
            heritage.setting.folder if has_relative_paths(self._base_variables) else None,
        )
        self._base = None if self._nearest is Origin.SPAWN else bases.join(self._base_key)
        self._template: Worker | None = None
        self._template_size = 0
        self._replicas: set[Worker] = set()
        self._last_used = time.monotonic()
        self._starting = 0
        self._has_started = False
        self._building = asyncio.Lock()

    async def warm(self, cards: tuple[str, ...], attempt: Attempt) -> Worker | Interpreter:
        """Build the parents that are missing, none of which touches a card. Returns the nearest."""
        async with self._building:
            for _ in range(2 * len(Origin)):  # each failed try loses a parent or rules one out
                if parent := await self._build_parent(cards, attempt):
                    return parent
        raise _keeps_ending()

    async def start(self, order: BeReplica, attempt: Attempt) -> Started:
        has_base = self._base and self._base.worker
        origin = Origin.TEMPLATE if alive(self._template) else Origin.BASE if has_base else Origin.SPAWN
        self._starting += 1
        try:
            for _ in range(2 * len(Origin)):
                replica, outcome = await self._launcher.launch(order, await self.warm(order.cards, attempt), attempt)
                if isinstance(outcome, Ready):
                    self._adopt(replica)
                    return Started(replica, outcome, origin)
                self._rule_out(Origin.SPAWN, "The model", outcome)
        finally:
            self._starting -= 1
        raise _keeps_ending()

    def pids(self) -> dict[str, int | None]:
        workers = {"base": self._base.worker if self._base else None, "template": alive(self._template)}
        return {role: worker.pid if worker else None for role, worker in workers.items()}

    def template(self) -> Template | None:
        """None while it is about to fork, so that it is not ended for room."""
        if self._starting or not alive(self._template):
            return None
        return Template(self._template_size, self._last_used, bool(self._replicas))

    def drop_template(self) -> None:
        if self._template:
            self._template.kill()

    def end(self) -> None:
        self.drop_template()
        if self._base:
            self._base = None
            self._bases.leave(self._base_key)

    async def _build_parent(self, cards: tuple[str, ...], attempt: Attempt) -> Worker | Interpreter | None:
        heritage, setting = self._heritage, self._heritage.setting
        if template := alive(self._template):
            return template
        if self._base is None:
            return self._interpreter(setting.env | setting.secrets, cards)
        base = await self._base.ready(BeBase(heritage.imports), self._interpreter(self._base_variables, cards), attempt)
        if not isinstance(base, Worker):
            self._rule_out(Origin.SPAWN, "Importing the model's libraries", base)
            return None
        if self._nearest is Origin.BASE:
            return base
        order = BeTemplate(heritage.source, setting, cards, warm_up=not self._has_started)
        template, outcome = await self._launcher.launch(order, base, attempt)
        if not isinstance(outcome, Ready):
            self._rule_out(Origin.BASE, "Loading the model", outcome)
            return None
        self._template = template
        self._template_size = self._template_size or await asyncio.to_thread(_own_memory, template.pid)
        return template

    def _interpreter(self, variables: dict[str, str], cards: tuple[str, ...]) -> Interpreter:
        heritage = self._heritage
        env = worker_environment(variables, cards if heritage.uses_cards else ())
        return Interpreter(heritage.python, env, heritage.setting.folder)

    def _adopt(self, replica: Worker) -> None:
        def on_ended(_: object) -> None:
            self._replicas.discard(replica)
            self._last_used = time.monotonic()

        self._has_started, self._last_used = True, time.monotonic()
        self._replicas.add(replica)
        replica.ended.add_done_callback(on_ended)

    def _rule_out(self, nearest: Origin, subject: str, outcome: Unforkable | None) -> None:
        if outcome is None:
            return
        self._nearest = nearest
        if nearest is Origin.SPAWN:
            self.end()
        else:
            self.drop_template()
        slower = "loads the model again" if nearest is Origin.BASE else "starts a new Python process"
        self._on_note(f"{subject} {outcome.reason}, so each wake {slower}.")


def _own_memory(pid: int | None) -> int:
    """What ending the process would free, before any replica shares its pages."""
    with suppress(psutil.Error):
        return int(psutil.Process(pid).memory_full_info().uss)
    return 0


def _keeps_ending() -> CannotStart:
    return CannotStart(Failed("Worker processes keep ending as they fork. Is the machine out of memory?"))
