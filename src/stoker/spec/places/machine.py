"""The keys of every pool that is one machine elsewhere, and of those whose machine is rented."""

import ipaddress
import re
from typing import Annotated

from pydantic import Field

from stoker.spec.container import parse_image
from stoker.spec.errors import SpecError, shown
from stoker.spec.gpu import GpuRequest, parse_gpu
from stoker.spec.pool import PoolSpec
from stoker.spec.reading import fields, shapes
from stoker.spec.reading.keys import Key
from stoker.spec.units import parse_size


def parse_machine(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9.+-]{1,62}", name := text.strip().lower()):
        raise SpecError(f"{shown(text)} is not a machine type. `stoker offers` lists them.")
    return name


def parse_range(text: str) -> str:
    """10.1.2.3/8 is refused, since it lets in far more than it seems to."""
    try:
        return str(ipaddress.IPv4Network(text.strip()))
    except ValueError:
        raise SpecError(f"{shown(text)} is not an IPv4 address or range. Write it as in 203.0.113.0/24.") from None


class MachinePoolSpec(PoolSpec):
    runtime_image: Annotated[
        str | None, fields.text(parse_image, "Stoker's own image, in a registry. By default it is built there.")
    ] = None
    env: Annotated[dict[str, str], fields.variables("For every workload, as for a proxy or a mirror.")] = Field(
        default_factory=dict
    )

    @classmethod
    def file_keys(cls) -> dict[str, Key]:
        return {name: key for name, key in super().file_keys().items() if name != "container_engine"}


class RentedPoolSpec(MachinePoolSpec):
    """A server's always has its `machine`: `apply` fills in the one that it chose."""

    machine: Annotated[
        str | None, fields.text(parse_machine, "The machine type. By default, the cheapest that fits.")
    ] = None
    gpu: Annotated[
        GpuRequest, Key(parse_gpu, shapes.SCALAR, "With no `machine`, the least that it must have, as in A100:8.")
    ] = GpuRequest()
    stop_after: Annotated[float, fields.duration("How long it runs with no work. By default, 10m.")] = 600.0
    spot: Annotated[bool, fields.boolean("Rent spare capacity, which the cloud may take back.")] = False
    static_ip: Annotated[bool, fields.boolean("Keep one public address, also while it is stopped.")] = False
    disk: Annotated[int, fields.text(parse_size, "The boot disk. By default, 200GiB.", shapes.SIZE)] = 200 << 30

    @classmethod
    def file_keys(cls) -> dict[str, Key]:
        return {name: key for name, key in super().file_keys().items() if name != "cards"}
