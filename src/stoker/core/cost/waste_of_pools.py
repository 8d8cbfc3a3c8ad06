"""The waste that is no workload's: machines that run with nothing on them, and disks."""

import math
from collections.abc import Iterator, Mapping

from stoker.core.cost.entries import Use
from stoker.core.cost.forecast import Tenancy
from stoker.core.cost.waste_found import Finding, Time, Usage, as_written, keepers_beside
from stoker.core.wording import listed
from stoker.spec.places.kubernetes import KubernetesPoolSpec
from stoker.spec.places.machine import RentedPoolSpec
from stoker.spec.places.platform import PlatformPoolSpec
from stoker.spec.units import format_duration

_STOP_AFTER = 300  # about twice a boot. Sooner than that, a VM is started again for every pause


def of_pool(
    name: str, tenancy: Tenancy, usages: Mapping[tuple[str, str], Usage], is_local_open: bool
) -> Iterator[Finding]:
    pool, nobodys = tenancy.pool, usages.get(("", ""), Usage())
    free = nobodys[Use.UNALLOCATED]
    if isinstance(pool, RentedPoolSpec):
        yield from _of_a_vm(name, pool, tenancy, usages, is_local_open)
    elif isinstance(pool, KubernetesPoolSpec):
        fix = "No line stops this bill: only the cluster can remove a node. Let its GPU node group scale down to zero."
        yield Finding(f"Pool {name}'s nodes had cards that nothing held.", free, name, None, fix)
    elif not isinstance(pool, PlatformPoolSpec):
        fix = "No line stops this bill: the cards cost the same whether they work or not. There is room for more work."
        yield Finding(f"Pool {name} had cards that nothing held.", free, name, None, fix)


def keeps_it_up_empty(workload: str, tenancy: Tenancy) -> bool:
    """Then advice for that workload takes the whole pool's time, and not only its own."""
    is_keeper = any(each.name == workload and not each.cards for each in tenancy.keepers)
    return is_keeper and isinstance(tenancy.pool, RentedPoolSpec)


def _of_a_vm(
    name: str, pool: RentedPoolSpec, tenancy: Tenancy, usages: Mapping[tuple[str, str], Usage], is_local_open: bool
) -> Iterator[Finding]:
    nobodys = usages.get(("", ""), Usage())
    free, booting, stopped = (nobodys[use] for use in (Use.UNALLOCATED, Use.STARTING, Use.STOPPED))
    held = {key: usage.held for key, usage in usages.items() if key[0]}
    running = sum(held.values(), free + booting).seconds
    # The ledger does not tell an empty machine from spare cards beside work. This is the least that it was empty.
    cards = {(each.name, each.step): each.cards for each in tenancy.holders if each.cards}
    in_use = sum(time.seconds / cards.get(key, 1) for key, time in held.items()) * tenancy.cards
    empty_part = min(1, max(0, running - booting.seconds - in_use) / (free.seconds or 1))
    yield from _empty_vm(name, pool, tenancy, free * empty_part, is_local_open)
    if tenancy.holders:
        fix = "No line ends this. Put more work there, or see whether `stoker offers` has a smaller machine."
        yield Finding(
            f"Pool {name}'s machine had room to spare while it worked.", free * (1 - empty_part), name, None, fix
        )
    starts = sum((usage[Use.STARTING] for usage in usages.values()), Time())
    if pool.stop_after < _STOP_AFTER and 2 * starts.seconds > running:
        fix = "It then stays up over short pauses. It runs empty for longer instead, so this may not cost less."
        yield _stopping(name, f"Pool {name}'s machine spent most of its time starting.", booting, fix, False)
    if stopped.seconds:
        billed = "disk and address were" if pool.static_ip else "disk was"
        what = f"Pool {name}'s {billed} billed while its machine was stopped."
        removal = "Removing the pool, with `stoker apply --prune`, deletes the disk and its named volumes."
        fix = f"{'No line stops this' if tenancy.holders else 'Nothing uses the pool'}. {removal}"
        disk = nobodys.upkeep * (stopped.seconds / (stopped.seconds + running))
        yield Finding(what, disk, name, None, fix, stops_the_bill=not tenancy.holders)


def _empty_vm(name: str, pool: RentedPoolSpec, tenancy: Tenancy, time: Time, is_local_open: bool) -> Iterator[Finding]:
    what = f"Pool {name}'s machine ran with nothing on its cards"
    without_cards = [each for each in tenancy.keepers if not each.cards]
    if without_cards and pool.stop_after < math.inf:
        first, others = without_cards[0], keepers_beside(without_cards[0], tenancy)
        what = f"{what}, kept up by {listed([each.name for each in without_cards])}, with no GPU."
        if not is_local_open:
            yield Finding(what, time, name, first.name, f"Give {first.path} a `pool` whose machines have no cards.")
            return
        bill = f"The machine still runs, for {listed(others)}." if others else "The machine can then stop."
        fix = f"Set this under {first.path}, to run it on the server's machine. {bill}"
        yield Finding(what, time, name, first.name, fix, ["pool: local"], first.path, not others)
    elif pool.stop_after > _STOP_AFTER:
        why = (
            "it never stops"
            if pool.stop_after == math.inf
            else f"it stops only after {format_duration(pool.stop_after)}"
        )
        always = [each.name for each in tenancy.keepers if not getattr(each.spec, "schedule", None)]
        bill = (
            f"It still runs, for {listed(always)}."
            if always
            else "It then stops sooner, and work after a pause waits for it to boot."
        )
        yield _stopping(name, f"{what}, and {why}.", time, bill, not always)


def _stopping(name: str, what: str, time: Time, effect: str, stops: bool) -> Finding:
    line, path = f"stop_after: {as_written(_STOP_AFTER)}", f"pools.{name}"
    return Finding(what, time, name, None, f"Set this under {path}. {effect}", [line], path, stops)
