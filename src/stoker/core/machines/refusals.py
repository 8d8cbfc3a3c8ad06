"""What the file alone shows to speak against a workload on a machine elsewhere."""

from stoker.core.machines.cards import in_the_catalogue
from stoker.core.pods.objections import Objection, Weight
from stoker.core.pods.outline import Spec
from stoker.core.runs.ranks import specs_of
from stoker.spec.endpoint import EndpointSpec
from stoker.spec.places.machine import MachinePoolSpec, RentedPoolSpec
from stoker.spec.runs.job import JobSpec
from stoker.spec.units import format_size

_NO_TIMEOUT = (
    "A job on a rented machine needs a `timeout`: that is when the machine powers itself off if the server is away. "
    "Add one, as in `timeout: 12h`, or pass --timeout."
)


def refusals_of(spec: Spec, pool: MachinePoolSpec) -> list[Objection]:
    """Its cards are judged by `Layout`."""
    if not isinstance(pool, RentedPoolSpec):
        return []
    found = [("timeout", _NO_TIMEOUT)] if isinstance(spec, JobSpec) and spec.timeout is None else []
    if machine := in_the_catalogue(pool):
        (cpu, memory), fix = host_needs(spec), "Ask for less, or give the pool a larger `machine`."
        if cpu > machine.vcpus:
            found.append(("cpu", f"It asks for {cpu:g} cores, and {machine.name} has {machine.vcpus}. {fix}"))
        if memory > machine.memory_bytes:
            has = f"{machine.name} has {format_size(machine.memory_bytes)}"
            found.append(("memory", f"It asks for {format_size(memory)} of memory, and {has}. {fix}"))
    return [Objection(Weight.REFUSAL, (key,), text) for key, text in found]


def host_needs(spec: Spec) -> tuple[float, int]:
    """The cores and the memory of one replica, or of all ranks."""
    parts = [spec] if isinstance(spec, EndpointSpec) else specs_of(spec)
    return sum(part.cpu or 0 for part in parts), sum(part.memory or 0 for part in parts)
