"""The keys of every pool, and of this machine's. Each other kind is in `places`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from stoker.spec.budget import budget_key
from stoker.spec.errors import Collector, SpecError, did_you_mean, shown
from stoker.spec.gpu import parse_simulated
from stoker.spec.reading import shapes
from stoker.spec.reading.keys import Key, Keys
from stoker.spec.reading.section import Section
from stoker.spec.reading.values import read_decimal, read_list, read_text

KINDS = ("local", "kubernetes", "ssh", "aws", "gcp", "sagemaker", "vertex", "databricks")
_OTHER_NAMES = {"k8s": "kubernetes", "ec2": "aws", "gce": "gcp", "google": "gcp", "vertex-ai": "vertex"}
_ENGINES = ("docker", "podman")
_MOST_PRICE = 1_000_000
_BUDGET = budget_key("this pool")


def _read_kind(value: object) -> str:
    kind = read_text(value).strip().lower()
    if kind in KINDS:
        return kind
    if kind == "azure":
        raise SpecError("Stoker does not start Azure's machines. Use kubernetes for AKS, or ssh for a VM of your own.")
    hint = did_you_mean(_OTHER_NAMES.get(kind, kind), KINDS) or f" The kinds are {', '.join(KINDS)}."
    raise SpecError(f"{shown(value)} is not a kind of pool.{hint}")


def _read_price(value: object) -> float:
    price = read_decimal(value)
    if price is None or price > _MOST_PRICE:
        raise SpecError(
            f"{shown(value)} is not a price from 0 to {_MOST_PRICE:,}. Write a plain number with a point, as in 0.40."
        )
    return price


def _read_cards(value: object) -> tuple[str, ...]:
    groups = read_list(value, lambda item: [_parse_card(card.strip()) for card in read_text(item).split(",")])
    return tuple(dict.fromkeys(card for group in groups for card in group))


def _parse_card(text: str) -> str:
    if re.fullmatch(r"[0-9]{1,3}", text):
        return str(int(text))
    if not re.fullmatch(r"(GPU|MIG)-[\w/-]{1,80}", text, re.ASCII):
        raise SpecError(f"{shown(text)} is not a card. List indices or UUIDs from `nvidia-smi -L`, as in [0, 1].")
    return text


def _read_simulated(value: object) -> tuple[tuple[str, int], ...]:
    return parse_simulated(",".join(read_list(value, read_text)))


def _read_engine(value: object) -> str:
    text = read_text(value).strip()
    if text.lower() in _ENGINES:
        return text.lower()
    if not re.fullmatch(r"(unix://)?/[^\x00-\x1f]+", text):
        forms = "Write docker, podman, or its socket as in unix:///var/run/docker.sock."
        raise SpecError(f"{shown(value)} is not a container engine. {forms}{did_you_mean(text, _ENGINES)}")
    return f"unix://{text.removeprefix('unix://')}"


class PoolSpec(Section):
    """A `local` pool, and the base of the other kinds."""

    kind: Annotated[
        str,
        Key(
            _read_kind,
            shapes.choice(KINDS),
            "The kind of place. `local` is the server's machine, and only the pool of that name may leave this out.",
        ),
    ] = "local"
    price: Annotated[
        float | None,
        Key(
            _read_price,
            shapes.NUMBER,
            "The price of each card-hour, as a plain number. It takes the place of any list price.",
        ),
    ] = None
    cards: Annotated[
        tuple[str, ...] | None,
        Key(
            _read_cards,
            shapes.ONE_OR_MORE,
            "The cards to use, by nvidia-smi's index or UUID, as in [0, 1]. By default, all; [] is none.",
        ),
    ] = None
    simulate_gpus: Annotated[
        tuple[tuple[str, int], ...],
        Key(
            _read_simulated,
            shapes.ONE_OR_MORE,
            "Cards to simulate, such as 2xL4, 2x8GiB or `1xL4,1xA100`. Their work computes on the CPU.",
        ),
    ] = ()
    container_engine: Annotated[
        str | None,
        Key(_read_engine, shapes.TEXT, "docker, podman or a unix:// socket. By default, the one that is there."),
    ] = None

    @classmethod
    def file_keys(cls) -> dict[str, Key]:
        """`budget` is no field: a spec that differs restarts what runs there, and is sent to machines."""
        return super().file_keys() | {"budget": _BUDGET}


@dataclass(frozen=True)
class PoolKind:
    spec: type[PoolSpec]
    keys: Keys
    required: Mapping[str, str] = field(default_factory=dict)  # each with an example of its value
    check: Callable[[dict[str, Any], Collector], None] = lambda values, found: None  # of keys that go together


POOL_SLIPS = {
    "kind": "type provider backend",
    "price": "cost",
    "simulate_gpus": "simulate",
    "container_engine": "engine docker_host",
}
POOL_KEYS = Keys("a pool", "kind: local", PoolSpec.file_keys(), POOL_SLIPS | {"cards": "gpus devices"})
