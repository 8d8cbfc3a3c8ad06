"""Empties one webhook's outbox. Each has its own, so a slow one holds up no other."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import replace

from stoker.background import wait_at_most
from stoker.control.errors import NotFound
from stoker.control.journal import Journal
from stoker.control.notices.posting import post
from stoker.core.notices import markup
from stoker.core.notices.answers import Outcome
from stoker.core.notices.outbox import Notice, Outbox, next_message
from stoker.core.notices.pacing import MOST_TRIES, Pace
from stoker.core.wording import counted
from stoker.spec.errors import SpecError
from stoker.spec.notify import Webhook, parse_url
from stoker.spec.units import unless_never

_GATHERING_SECONDS = 1.0  # what goes wrong together is told together


class Courier:
    def __init__(self, label: str, webhook: Webhook, journal: Journal, on_change: Callable[[], None]) -> None:
        self.label, self.webhook = label, webhook
        self.outbox = Outbox()
        self._journal, self._on_change = journal, on_change
        self._pace, self._clock = Pace(), asyncio.get_running_loop().time
        self._problem: str | None = None
        self._is_stirred = asyncio.Event()

    def take(self, notice: Notice) -> None:
        text = markup.as_text(notice.text) if self.outbox.has_room_for(notice) else ""
        self.outbox = self.outbox.adding(replace(notice, text=text))
        self._is_stirred.set()

    def hurry(self) -> None:
        """What kept it from working may have been put right."""
        self._pace = replace(self._pace, not_before=-math.inf)
        self._is_stirred.set()

    async def post(self, body: dict[str, object]) -> Outcome:
        secret = self.webhook.secret
        try:
            url = parse_url(self._journal.secrets.find(secret).value) if secret else self.webhook.url
        except NotFound as error:
            return Outcome(problem=str(error))
        except SpecError:
            return Outcome(
                problem=f"The secret {secret} does not hold a URL. Set it with `stoker secret set {secret}`."
            )
        return await post(url, body)

    async def run(self, server: str) -> None:
        while True:
            self._is_stirred.clear()
            if (wait := self._pace.due_at(self.outbox.lanes) - self._clock()) > 0:
                await wait_at_most(unless_never(wait), self._is_stirred)
                continue
            await asyncio.sleep(_GATHERING_SECONDS)
            message = next_message(self.outbox, time.time())
            self._settle(message.covers, await self.post(markup.body(server, message.heading, message.lines)))

    def _settle(self, sent: Outbox, outcome: Outcome) -> None:
        if outcome.problem and not outcome.is_final and self._pace.failures + 1 < MOST_TRIES:
            self._pace = self._pace.after_failing(outcome.retry_after, self._clock())
            if outcome.problem != self._problem:
                self._say(
                    f"failed, and will be tried again. {outcome.problem} `stoker notify test` tries it now.",
                    is_warning=True,
                )
        else:
            self._pace = self._pace.after_sending(sent.lanes, self._clock())
            self.outbox = self.outbox.without(sent)
            self._on_change()
            if outcome.problem:
                lost = counted(len(sent), "notice")
                self._say(
                    f"failed, so it will not get {lost}. {outcome.problem} `stoker notify test` tries it now.",
                    is_warning=True,
                )
            elif self._problem:
                self._say("works again")
        self._problem = outcome.problem

    def _say(self, text: str, *, is_warning: bool = False) -> None:
        self._journal.event(None, f"{self.label} {text}", is_warning=is_warning)
