"""`stoker offers`."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from stoker.cli.options import misused, option
from stoker.cli.text import AsJson, fail, note, print_json, print_table, say
from stoker.core.wording import format_figure
from stoker.spec.errors import SpecError

if TYPE_CHECKING:
    from stoker.facts.machines import Machine
    from stoker.spec.gpu import GpuRequest

_Value = TypeVar("_Value")
_HEADING = ("CLOUD", "MACHINE", "CARDS", "CORES", "MEMORY", "LOCAL DISK", "AN HOUR", "A CARD", "REGION", "PRICE OF")
_FOOT = "On-demand list prices in USD. Other regions differ, spot costs less, and disks and addresses are extra."


def offers(
    gpu: Annotated[str, option("CARDS", "At least these: A100:8, L4, 4, or a card's memory, as in 40GiB.")] = "1",
    cloud: Annotated[list[str] | None, option("NAME", "aws, gcp or azure. By default, the first two.")] = None,
    cpu: Annotated[int | None, typer.Option(metavar="N", min=1, help="At least so many cores.")] = None,
    memory: Annotated[str | None, option("SIZE", "At least so much host memory, as in 64GiB.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the clouds' GPU machines, cheapest first. It needs no server and no account."""
    from stoker.core.compat.hosts import parse_cloud
    from stoker.core.compat.retirement import retirement
    from stoker.core.machines.offers import RENTABLE, is_retired
    from stoker.core.machines.offers import offers as fitting
    from stoker.spec.units import parse_size

    request = _read("--gpu", _parse_cards, gpu)
    clouds = [_read("--cloud", parse_cloud, each) for text in cloud or RENTABLE for each in text.split(",")]
    size = None if memory is None else _read("--memory", parse_size, memory)
    everything = fitting(request, clouds, cpu, size, with_retired=True)
    found = [each for each in everything if not is_retired(each)]
    if as_json:
        print_json(list(map(_fields, found)))
    elif found:
        print_table(_HEADING, map(_row, found))
        say(f"\n{_FOOT}")
    for end in dict.fromkeys(retirement(None, None, each, date.today()) for each in everything):
        if end and (request.types or not found):
            note(f"Left out: {end.message} {end.fix}")
    if not found:
        fail(_why_none(request, clouds))


def _read(name: str, parse: Callable[[str], _Value], text: str) -> _Value:
    try:
        return parse(text)
    except SpecError as problem:
        misused(f"{name}: {problem}")


def _parse_cards(text: str) -> "GpuRequest":
    from stoker.spec.gpu import parse_gpu

    if (request := parse_gpu(text)).count == 0:
        raise SpecError("Only machines with GPUs are listed. Ask for 1 or more.")
    return request


def _why_none(request: "GpuRequest", clouds: Sequence[str]) -> str:
    from dataclasses import replace

    from stoker.core.machines.offers import offers as fitting
    from stoker.core.wording import listed
    from stoker.spec.gpu import GpuRequest

    cause = f"Stoker offers no such machine of {listed(list(dict.fromkeys(clouds)))}."
    if alike := fitting(replace(request, count=None), clouds):
        most = max(alike, key=lambda each: (each.cards, each.vcpus, each.memory_bytes))
        has = f"{most.cards} x {most.card.name}, {most.vcpus} cores and {most.memory_bytes >> 30} GiB"
        return f"{cause} The largest is {most.name}, with {has}."
    cards = sorted({each.card for each in fitting(GpuRequest(), clouds)}, key=lambda c: (c.memory_bytes, c.name))
    return f"{cause} The cards, from the smallest, are {', '.join(each.name for each in cards)}."


def _row(machine: "Machine") -> Sequence[object]:
    priced: Sequence[object] = ("unknown", None, None, None)
    if (price := machine.price) is not None:
        priced = (
            f"${format_figure(price)}",
            f"${format_figure(price / machine.cards)}",
            machine.region,
            machine.priced_on or "unverified",
        )
    return (
        machine.cloud,
        machine.name + " (spot only)" * machine.is_spot_only,
        f"{machine.cards} x {machine.card.name}",
        machine.vcpus,
        f"{machine.memory_bytes >> 30} GiB",
        f"{machine.disk_bytes / 10**9:.0f} GB" if machine.disk_bytes else None,
        *priced,
    )


def _fields(machine: "Machine") -> dict[str, object]:
    return {
        "cloud": machine.cloud,
        "machine": machine.name,
        "gpu": machine.card.name,
        "gpus": machine.cards,
        "gpu_memory_bytes": machine.card.memory_bytes,
        "cpus": machine.vcpus,
        "memory_bytes": machine.memory_bytes,
        "local_disk_bytes": machine.disk_bytes,
        "is_spot_only": machine.is_spot_only,
        "price": machine.price,
        "price_per_gpu": machine.price and round(machine.price / machine.cards, 4),
        "priced_on": machine.priced_on and machine.priced_on.isoformat(),
        "region": machine.region,
    }
