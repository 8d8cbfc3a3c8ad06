"""The clouds' machines with GPUs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any, Literal

from stoker.facts.cards import CardKind, card_named
from stoker.facts.data import read

Cloud = Literal["aws", "gcp", "azure"]
CLOUDS: tuple[Cloud, ...] = ("aws", "gcp", "azure")
HOURS_A_MONTH = 730
_UNITS = {"GB": 10**9, "GiB": 2**30}


@dataclass(frozen=True)
class Machine:
    cloud: Cloud
    name: str
    card: CardKind
    cards: int
    vcpus: int
    memory_bytes: int
    price: float | None  # USD an hour, on demand
    priced_on: date | None
    region: str  # that the price is for
    is_price_verified: bool
    disk_bytes: int = 0  # local, and included in the price
    is_spot_only: bool = False

    @property
    def api_name(self) -> str:
        """An N1's name also gives the card that has to be attached to it, as in n1-standard-4+t4."""
        return self.name.partition("+")[0]


def machines() -> Sequence[Machine]:
    return tuple(_by_name().values())


def machine_named(text: str) -> Machine | None:
    return _by_name().get(_key(text))


def disk_price(cloud: Cloud, size_bytes: int) -> float:
    """USD an hour for a boot disk on aws or gcp, in the catalogue's region. Like `address_price`, an estimate."""
    return float(_data()[cloud]["boot_disk_price"]) * size_bytes / 2**30 / HOURS_A_MONTH


def address_price(cloud: Cloud) -> float:
    """USD an hour for a static address whose machine is stopped or gone."""
    return float(_data()[cloud]["address_price"])


def _key(name: str) -> str:
    return name.strip().lower().removeprefix("standard_").removeprefix("ml.")  # SageMaker's names are EC2's


@cache
def _by_name() -> dict[str, Machine]:
    data = _data()
    return {_key(row[0]): _machine(cloud, data[cloud], row) for cloud in CLOUDS for row in data[cloud]["machines"]}


def _machine(cloud: Cloud, table: dict[str, Any], row: list[Any]) -> Machine:
    name, card_name, cards, vcpus, gib, disk, *price = row
    card = card_named(card_name)
    assert card is not None
    is_verified = bool(price) and "priced_on" in table and name not in table.get("unverified_prices", ())
    return Machine(
        *(cloud, name, card, cards, vcpus, gib * 2**30),
        price=price[0] if price else None,
        priced_on=table["priced_on"] if is_verified else None,
        region=table["region"],
        is_price_verified=is_verified,
        disk_bytes=disk * _UNITS[table["disk_unit"]],
        is_spot_only=name in table.get("spot_only", ()),
    )


@cache
def _data() -> dict[str, Any]:
    return read("machines")
