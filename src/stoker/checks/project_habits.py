"""What `apply` accepts, and is probably not meant."""

import math
from collections.abc import Iterator

from stoker.checks.project_cards import Share
from stoker.checks.project_file import CheckedProject
from stoker.checks.report import Row
from stoker.core import hosted
from stoker.core.compat.images import builds_of_image
from stoker.core.elsewhere import what_starts
from stoker.core.findings import Finding, Rule, note, warning
from stoker.core.gpus.layout import is_scikit_learn
from stoker.core.machines.cards import in_the_catalogue
from stoker.core.runs.ranks import specs_of
from stoker.core.wording import counted
from stoker.facts.machines import HOURS_A_MONTH
from stoker.probes.payload import images_of, setting_of
from stoker.spec.choices import Ipc
from stoker.spec.hours import HoursKeys
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.units import format_size

_ENOUGH_SHM = 1 << 30


def row_of(file: CheckedProject, name: str) -> Row:
    spec = file.endpoints[name]
    # An endpoint with a mistake is read on as a model, and only a model has a share unasked.
    has_share = {"model", "gpu"} & file.written(name).keys() and not is_scikit_learn(file.pins[name])
    each = int(bool(has_share)) if spec.gpu.count is None else spec.gpu.count
    return Row(name, "endpoint", each, each * spec.replicas.max, file.place(name), name not in file.faulty)


def check_habits(file: CheckedProject, name: str, share: Share | None) -> Iterator[Finding]:
    if name not in file.faulty:
        yield from _not_requested(file, name)
        yield from _shared_memory(file, name)
        yield from _always_on(file, name, share)


def _not_requested(file: CheckedProject, name: str) -> Iterator[Finding]:
    spec, ranks = file.specs[name], specs_of(file.tasks[name]) if name in file.tasks else []
    if any(each.gpu.count != 0 for each in (spec, *ranks)) or file.written(name).get("gpu") is not None:
        return
    for member, image in images_of(spec).items():
        if builds_of_image(image):
            message = f"{name} asks for no GPU, though {image} is built for CUDA. It will fail or run on the CPU."
            fix = "Add `gpu: 1`, or `gpu: 0` if the CPU is meant."
            yield warning(Rule.GPU_NOT_REQUESTED, file.place(name, *setting_of(spec, member)), message, fix)


def _shared_memory(file: CheckedProject, name: str) -> Iterator[Finding]:
    """Left to itself, a container's is as large as the machine's."""
    spec = file.specs[name]
    size, count = spec.shm or spec.memory, spec.gpu.count or 1
    if spec.is_in_containers and spec.ipc is not Ipc.HOST and count > 1 and size and size < _ENOUGH_SHM:
        message = (
            f"{name} has {count} GPUs and a /dev/shm of {format_size(size)}. NCCL passes its data through that, and "
            "crashes when it is full."
        )
        key = "shm" if spec.shm else "memory"
        yield warning(Rule.SMALL_SHM, file.place(name, key), message, f"Raise `{key}` to 8GiB or so, or leave it out.")


def _always_on(file: CheckedProject, name: str, share: Share | None) -> Iterator[Finding]:
    spec = file.endpoints.get(name) or file.tasks[name]
    if not isinstance(spec, HoursKeys):
        return
    replicas = spec.least_replicas or int(spec.sleep_after == math.inf)
    if spec.schedule or not replicas or not (message := _round_the_clock(file, name, share, replicas)):
        return
    key = "replicas" if spec.least_replicas else "sleep_after"
    fix = "Give it a `schedule`, or let it sleep when idle: `replicas: {min: 0}`, and no `sleep_after: never`."
    fix = fix if name in file.endpoints else "Give it a `schedule`, or take out `sleep_after: never`."
    yield note(Rule.ALWAYS_ON, file.place(name, key), message, fix)


def _round_the_clock(file: CheckedProject, name: str, share: Share | None, replicas: int) -> str | None:
    spec = file.tasks.get(name) or file.specs[name]
    pool = file.pools.get(spec.pool)
    if isinstance(pool, RentedPoolSpec) and pool.machine:
        machine = in_the_catalogue(pool)
        message = f"{name} keeps the {pool.machine} of pool {spec.pool} running round the clock."
        if machine and pool.price is not None:
            return f"{message} That is about {pool.price * machine.cards * HOURS_A_MONTH:,.0f} a month, by its `price`."
        return message + _monthly(machine.price if machine else None, "at most" if pool.spot else "about")
    if isinstance(pool, PlatformPoolSpec):
        hourly = hosted.hourly_price(spec, pool)[1]
        message = f"{name} runs on {what_starts(pool)} round the clock."
        return message + _monthly(hourly and hourly * replicas, "at least")
    if share is None:
        return None
    is_share = share.need.memory is not None
    held = counted(replicas, "share") + " of a card" if is_share else counted(replicas * share.need.count, "GPU")
    message = f"{name} holds {held} round the clock."
    if pool and (price := pool.price):
        bound = "at most" if is_share and share.cards == 1 else "about"
        monthly = price * share.cards * replicas * HOURS_A_MONTH
        message += f" That is {bound} {monthly:,.0f} a month, at pool {spec.pool}'s price of {price:g} a card-hour."
    return message


def _monthly(hourly: float | None, bound: str) -> str:
    return f" That is {bound} ${hourly * HOURS_A_MONTH:,.0f} a month at the list price." if hourly else ""
