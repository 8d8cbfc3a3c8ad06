"""The `notify` key. A webhook's URL is a credential, so no message here quotes what might be one."""

import math
import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any
from urllib.parse import urlsplit

from stoker.spec.errors import Collector, SpecError
from stoker.spec.names import VARIABLE_PATTERN
from stoker.spec.reading import shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.section import Section
from stoker.spec.reading.values import BOOLEANS, read_choice, read_decimal, read_list, read_text, refuse_too_many
from stoker.spec.units import parse_duration

MOST_WEBHOOKS = 10
_LONGEST_URL = 2000


class NoticeKind(StrEnum):
    BUDGET = "budget"
    FAILURE = "failure"
    IDLE = "idle"
    EXPIRY = "expiry"


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)  # or the name of the secret that holds it
    only: frozenset[NoticeKind] = frozenset(NoticeKind)

    @property
    def secret(self) -> str | None:
        return None if "/" in self.url else self.url

    @property
    def kinds(self) -> str:
        return ", ".join(kind for kind in NoticeKind if kind in self.only)


@dataclass(frozen=True)
class IdleLimit:
    card_seconds: float = 4 * 3600
    money: float | None = None  # if set, it takes the other's place wherever there is a price

    def __str__(self) -> str:
        if self.money is not None:
            return f"from a cost of {self.money:g} in a day"
        return "never" if math.isinf(self.card_seconds) else f"from {self.card_seconds / 3600:.3g} GPU-hours in a day"


def parse_url(text: str) -> str:
    text = text.strip()
    if len(text) > _LONGEST_URL:
        raise SpecError(f"A webhook's URL has up to {_LONGEST_URL:,} characters. Check what was pasted.")
    try:
        parts = urlsplit(text)
        (parts.hostname or "").encode("idna")
        is_sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound or not re.fullmatch("[!-~]+", text):
        raise SpecError("This is not a webhook's URL. One starts with https:// or http://, and is ASCII with no space.")
    return text


def _read_url(value: object) -> str:
    text = read_text(value).strip()
    if text.lower() in BOOLEANS:
        raise SpecError("This is not a switch. Name the secret that holds a webhook's URL, or leave it out.")
    if re.fullmatch(VARIABLE_PATTERN, text):
        return text
    if text.startswith("$"):
        raise SpecError("Stoker fills in no variables. Name a secret, without the `$`, and `stoker secret set` it.")
    if "/" not in text:
        raise SpecError("Give the webhook's URL, or the name of a secret that holds it, as in SLACK_URL.")
    return parse_url(text)


def _read_kind(value: object) -> NoticeKind:
    if "/" in read_text(value):
        raise SpecError(f"Give one of {', '.join(NoticeKind)}. A URL goes in `url`.")
    return read_choice(value, NoticeKind)


def _read_kinds(value: object) -> frozenset[NoticeKind]:
    if not (kinds := read_list(value, _read_kind)):
        raise SpecError(f"This lets no notice through. Leave it out, or name some of {', '.join(NoticeKind)}.")
    return frozenset(kinds)


def _read_idle(value: object) -> IdleLimit:
    if money := read_decimal(value):
        return IdleLimit(money=money)
    try:
        seconds = parse_duration(read_text(value)) if money is None else 0
    except SpecError:
        seconds = 0
    if not seconds:
        raise SpecError("Give an amount of money above 0, as in 5, or time on a GPU, as in 4h, or `never`.")
    return IdleLimit(seconds)


def _values(keys: Keys, data: object, required: str) -> dict[str, Any]:
    found, entries = Collector(), keys.entries(data)
    if any("/" in name for name in entries):
        raise SpecError(f"A URL can't be a key. Write it as in `{keys.example}`.")
    values = keys.read(entries, found)
    if keys.lacks(entries, required):
        found.add(f"This needs `{required}`, as in `{keys.example}`.")
    found.raise_any()
    return values


_KIND = shapes.choice(NoticeKind)
_WEBHOOK_KEYS = Keys(
    "a webhook",
    "url: SLACK_URL",
    {
        "url": Key(
            _read_url,
            shapes.TEXT,
            "Its URL, or the name of the secret that holds that. A login in it is sent as basic authentication.",
        ),
        "only": Key(
            _read_kinds,
            shapes.either(_KIND, shapes.list_of(_KIND)),
            "The kinds of notice that it gets, of budget, failure, idle and expiry. By default, all.",
        ),
    },
    slips={"url": "secret webhook to", "only": "on kinds events"},
)
_WEBHOOK = shapes.either(shapes.TEXT, {**_WEBHOOK_KEYS.schema(), "required": ["url"]})


def _read_webhook(data: object) -> Webhook:
    return Webhook(**_values(_WEBHOOK_KEYS, data, "url")) if isinstance(data, dict) else Webhook(_read_url(data))


def _read_webhooks(data: object) -> tuple[Webhook, ...]:
    webhooks = read_list(data, _read_webhook)
    refuse_too_many(len(webhooks), MOST_WEBHOOKS)
    if not webhooks:
        raise SpecError("This names no webhook. Add one, or leave `notify` out.")
    if len({each.url for each in webhooks}) < len(webhooks):
        raise SpecError("One webhook is given twice. Give it once, with all of its kinds in `only`.")
    return webhooks


_WEBHOOKS = Key(_read_webhooks, shapes.either(_WEBHOOK, shapes.list_of(_WEBHOOK)), "Where notices go: one, or a list.")
_IDLE = Key(
    _read_idle,
    shapes.NUMBER,
    "How much one workload or machine may hold unused in a day: GPU time, money as in 10, or never. By default, 4h.",
)


class NotifySpec(Section):
    webhooks: Annotated[tuple[Webhook, ...], _WEBHOOKS] = ()
    idle: Annotated[IdleLimit, _IDLE] = IdleLimit()

    @property
    def secret_names(self) -> list[str]:
        return [each.secret for each in self.webhooks if each.secret]

    def labelled(self) -> dict[str, Webhook]:
        """By what messages call each. Even a URL's host may be all that it takes to post there."""
        return {f"webhook {each.secret or at}": each for at, each in enumerate(self.webhooks, 1)}

    def described(self) -> list[str]:
        """Safe to show."""
        lines = [f"{label} gets notices of: {each.kinds}" for label, each in self.labelled().items()]
        has_idle = any(NoticeKind.IDLE in each.only for each in self.webhooks)
        return lines + [f"idle notices: {self.idle}"] * has_idle


NOTIFY_KEYS = Keys(
    "`notify`",
    "webhooks: SLACK_URL",
    NotifySpec.file_keys(),
    slips={"webhooks": "urls to slack secret", "idle": "idle_spend threshold"},
)


def read_notify(data: object) -> NotifySpec:
    """A webhook or a list of them stands for `webhooks`."""
    if isinstance(data, dict) and "url" not in data:
        return NotifySpec(**_values(NOTIFY_KEYS, data, "webhooks"))
    return NotifySpec(webhooks=_read_webhooks(data))


NOTIFY = Key(
    read_notify,
    shapes.either(_WEBHOOKS.schema, {**NOTIFY_KEYS.schema(), "required": ["webhooks"]}),
    "Webhooks that hear of the whole server's budgets, failures, idle spend and coming expiry.",
)
