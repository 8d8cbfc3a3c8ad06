"""A place where workloads run."""

import re
from typing import Annotated, Literal

from stoker.spec import shapes
from stoker.spec.errors import Collector, SpecError, did_you_mean, shown
from stoker.spec.gpu import parse_simulated
from stoker.spec.keys import Key, Keys
from stoker.spec.section import Section
from stoker.spec.values import read_decimal, read_list, read_text

_OTHER_KINDS = ("kubernetes", "k8s", "aws", "gcp", "azure", "ssh", "sagemaker", "vertex", "databricks")
_ENGINES = ("docker", "podman")
_MOST_PRICE = 1_000_000


def _read_kind(value: object) -> str:
    kind = read_text(value).strip().lower()
    if kind == "local":
        return kind
    if kind not in _OTHER_KINDS and (hint := did_you_mean(kind, ["local"])):
        raise SpecError(f"{shown(value)} is not a kind of pool.{hint}")
    raise SpecError(f"This version of Stoker doesn't support pools of kind {shown(value)}. The only kind is `local`.")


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
    kind: Annotated[Literal["local"], Key(_read_kind, shapes.choice(["local"]), "local is the server's machine.")] = (
        "local"
    )
    price: Annotated[float | None, Key(_read_price, shapes.NUMBER, "The price of each card-hour.")] = None
    cards: Annotated[
        tuple[str, ...] | None, Key(_read_cards, shapes.ONE_OR_MORE, "The cards to use, by nvidia-smi's index or UUID.")
    ] = None
    simulate_gpus: Annotated[
        tuple[tuple[str, int], ...],
        Key(_read_simulated, shapes.ONE_OR_MORE, "Cards to simulate, such as 2xL4 or 2x8GiB."),
    ] = ()
    container_engine: Annotated[
        str | None,
        Key(_read_engine, shapes.TEXT, "docker, podman or a unix:// socket. By default, the one that is there."),
    ] = None


POOL_KEYS = Keys(
    "a pool",
    "kind: local",
    PoolSpec.file_keys(),
    slips={
        "kind": "type provider backend",
        "price": "cost",
        "cards": "gpus devices",
        "simulate_gpus": "simulate",
        "container_engine": "engine runtime docker_host",
    },
)


def read_pool(data: object, name: str = "local") -> PoolSpec:
    found, entries = Collector(), POOL_KEYS.entries(data)
    if "kind" in entries:
        POOL_KEYS.read({"kind": entries["kind"]}, found)
        found.raise_any()  # the other keys are another kind's
    elif name != "local" and "kind" not in map(POOL_KEYS.meant, entries):
        found.add("A pool that is not named `local` needs a kind. Add `kind: local`.")
    values = POOL_KEYS.read(entries, found)
    found.raise_any()
    return PoolSpec(**values)
