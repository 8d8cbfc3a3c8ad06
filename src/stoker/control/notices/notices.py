"""Takes the server's notices, finds most of them itself, and hands each to the webhooks that want it."""

import asyncio
import hashlib
import socket
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from stoker.control.notices import lookout, memory
from stoker.control.notices.courier import Courier
from stoker.control.notices.memory import Memory
from stoker.control.runs.run import label_of
from stoker.core.cost.entries import DAY, Entry
from stoker.core.notices import idling, markup, readings
from stoker.core.notices.answers import Outcome
from stoker.core.notices.concerns import Reading, review
from stoker.core.notices.outbox import Notice, Outbox
from stoker.probes.web import is_loopback
from stoker.spec.notify import NoticeKind, NotifySpec
from stoker.store.runs import RunRecord

if TYPE_CHECKING:
    from stoker.control.control import Control

_LOOK_SECONDS = 2.0
_ENDPOINTS_A_SECOND = 100  # a server with more is looked over less often, and so stays idle
_SAVE_SECONDS, _SAVE_SPELLS_SECONDS = 0.1, 60


class Notices:
    def __init__(self, control: "Control") -> None:
        self.couriers: dict[str, Courier] = {}  # by a digest of each webhook's `url`
        self._control = control
        self._spec = NotifySpec()
        self._memory = Memory()
        self._last_runs: dict[str, Reading] = {}  # of jobs and pipelines with a `cron`, until the next look
        self._deliveries: dict[str, asyncio.Task[None]] = {}
        self._is_changed = asyncio.Event()
        self._saving: asyncio.TimerHandle | None = None
        self._is_saving_soon = False
        self._is_looking = True
        control.registry.on_settings.append(self._configure)
        control.secrets.on_set.append(self._on_secret)
        control.runs.on_ended.append(self._on_run_ended)
        control.meter.on_entries.append(self._on_entries)

    async def load(self) -> None:
        """Before the registry's."""
        self._memory = await self._control.store.run(memory.read)

    def send(self, notice: Notice) -> None:
        """Returns at once. Its text is plain, with commands in backticks."""
        if couriers := [each for each in self.couriers.values() if notice.kind in each.webhook.only]:
            mask = self._control.secrets.mask.apply
            notice = replace(notice, text=mask(notice.text), about=mask(notice.about))
            for courier in couriers:
                courier.take(notice)
            self._save_soon()

    async def test(self, holder: str) -> dict[Courier, Outcome]:
        """Past the outboxes, and with no second try."""

        async def ask(courier: Courier) -> Outcome:
            text = f"{holder} ran `stoker notify test`. This webhook gets notices of: {courier.webhook.kinds}."
            outcome = await courier.post(markup.body(self._server, "a test", [markup.as_text(text)]))
            if outcome.problem is None:
                courier.hurry()
            return outcome

        couriers = list(self.couriers.values())
        return dict(zip(couriers, await asyncio.gather(*map(ask, couriers)), strict=True))

    async def run(self) -> None:
        """With no webhook it never wakes."""
        async with asyncio.TaskGroup() as group:
            while self._is_looking:
                self._is_changed.clear()
                for digest in self.couriers.keys() - self._deliveries.keys():
                    self._deliveries[digest] = group.create_task(self.couriers[digest].run(self._server))
                if self.couriers:
                    self.look(time.time())
                    await asyncio.sleep(max(_LOOK_SECONDS, len(self._control.registry.endpoints) / _ENDPOINTS_A_SECOND))
                else:
                    await self._is_changed.wait()

    def look(self, now: float) -> None:
        known, wanted = self._memory.concerns, self._wanted
        found = (*lookout.read_all(self._control, known, now), *self._of_crons())
        self._memory.concerns, notices = review(known, (each for each in found if each.kind in wanted), now)
        for notice in notices:
            self.send(notice)
        if self._memory.concerns != known:
            self._save_soon()

    def stop_looking(self) -> None:
        """A server that stops ends its workloads, which is neither a failure nor a recovery."""
        if self.couriers:
            self.look(time.time())
        self._is_looking = False

    def close(self) -> None:
        """It waits for no webhook. What is left is for the next server."""
        for delivery in self._deliveries.values():
            delivery.cancel()
        if self._saving:
            self._save()

    @property
    def _wanted(self) -> set[NoticeKind]:
        return {kind for webhook in self._spec.webhooks for kind in webhook.only}

    @property
    def _server(self) -> str:
        address = urlsplit(self._control.gateway_url)
        return f"{socket.gethostname()}:{address.port}" if is_loopback(address.netloc) else address.netloc

    def _configure(self) -> None:
        spec = self._control.registry.server_specs.get("notify")
        self._spec, before = spec if isinstance(spec, NotifySpec) else NotifySpec(), self.couriers
        self.couriers = {}
        for label, webhook in self._spec.labelled().items():
            if webhook.secret is None:
                self._control.secrets.hide(webhook.url)
            if (courier := before.pop(digest := hashlib.sha256(webhook.url.encode()).hexdigest()[:16], None)) is None:
                courier = Courier(label, webhook, self._control.journal, self._save_soon)
                courier.outbox = self._memory.outboxes.pop(digest, Outbox())
            courier.label, courier.webhook, self.couriers[digest] = label, webhook, courier
        for digest in before.keys() & self._deliveries.keys():
            self._deliveries.pop(digest).cancel()
        if before:
            self._memory = self._memory if self.couriers else Memory()
            self._save_soon()
        self._is_changed.set()

    def _on_secret(self, name: str) -> None:
        for courier in self.couriers.values():
            if courier.webhook.secret == name:
                courier.hurry()

    def _on_run_ended(self, run: RunRecord) -> None:
        if run.parent is not None or not self.couriers:
            return
        if run.state == "succeeded":
            self._last_runs[run.name] = readings.of_cron(run.name, succeeded=label_of(run))
        elif run.state == "failed" and run.due_at:
            self._last_runs[run.name] = readings.of_cron(run.name, lookout.failure_of(run))
        elif run.state == "failed":
            self.send(Notice(NoticeKind.FAILURE, lookout.failure_of(run), time.time(), label_of(run)))

    def _of_crons(self) -> Iterator[Reading]:
        last_runs, self._last_runs = self._last_runs, {}
        yield from last_runs.values()
        for kind, _, name in (subject.partition(" ") for subject in self._memory.concerns):
            if kind == "cron" and name not in last_runs and name in self._control.registry.definitions:
                yield readings.of_cron(name)

    def _on_entries(self, entries: Sequence[Entry]) -> None:
        if NoticeKind.IDLE not in self._wanted:
            return
        now, known = time.time(), self._memory
        before, spells = (
            known.spells,
            idling.spells_after(known.spells, entries, lookout.rented_and_on(self._control), now),
        )
        told = {subject: at for subject, at in known.told_of_idling.items() if abs(now - at) < DAY}
        for subject in idling.due(spells, told, self._spec.idle, now):
            if spells[subject] is not before.get(subject):  # or it has stopped idling already
                text = idling.in_words(subject, spells[subject], lookout.fix_for_idling(self._control, subject, now))
                self.send(Notice(NoticeKind.IDLE, text, told.setdefault(subject, now), subject.partition(" ")[2]))
        known.spells, known.told_of_idling = spells, told
        if spells != before and not self._saving:
            self._saving = asyncio.get_running_loop().call_later(_SAVE_SPELLS_SECONDS, self._save)

    def _save_soon(self) -> None:
        if not self._is_saving_soon:
            if self._saving:
                self._saving.cancel()
            self._saving, self._is_saving_soon = asyncio.get_running_loop().call_later(_SAVE_SECONDS, self._save), True

    def _save(self) -> None:
        """The store's thread reads the memory's parts, so they are replaced and never changed."""
        if self._saving:
            self._saving.cancel()
        self._saving, self._is_saving_soon = None, False
        outboxes = {digest: courier.outbox for digest, courier in self.couriers.items() if courier.outbox}
        self._control.store.note(memory.write, replace(self._memory, outboxes=outboxes))
