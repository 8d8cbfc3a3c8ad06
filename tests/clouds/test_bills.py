"""What a rented machine bills, on virtual time, also while nobody looks."""

import math
from asyncio import sleep
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from stoker.core.machines.rental import Spell, Tenancy
from stoker.core.machines.spells import with_sighting
from stoker.core.machines.vm import Power, Vm
from stoker.facts.machines import disk_price
from stoker.pools.clouds.aws import states
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.clouds.gcp import instance as gcp
from stoker.pools.machines import reporting
from stoker.pools.machines.bills import of_rented
from tests.clouds.make_believe import now
from tests.clouds.test_lifecycle import HOUR, MINUTE, started, virtual


def bill_of(world, at=None):
    return of_rented(world.machine, {}, at or now())


@virtual
async def test_a_vm_bills_while_it_is_on_and_its_disk_while_it_is_there():
    world = started(machine="g6.12xlarge", static_ip=True, spot=False)
    bill = bill_of(world)
    assert (bill.power, bill.price, bill.upkeep, bill.ran) == ("off", 4.6016, 0, ())
    assert [card.id for card in bill.cards] == [f"VM-burst-{at}" for at in range(4)]

    hold, _ = await world.use()
    address = world.machine.records.tenancy.address
    assert (bill_of(world).power, bill_of(world).ran[-1][1]) == ("running", math.inf)
    assert bill_of(world, now() + 8 * HOUR) is None  # a laptop that wakes has to ask first
    world.refusals = {"*": CloudError(Fault.CREDENTIALS, "Expired.")}
    await sleep(HOUR)
    assert bill_of(world).power == "running"  # since it takes its leases
    world.refusals = {}
    hold.release()
    await sleep(HOUR)
    assert (bill_of(world).power, bill_of(world).upkeep) == ("off", disk_price("aws", 200 << 30) + 0.005)
    assert (reporting.of_rented(world.machine).state, reporting.of_rented(world.machine).address) == (
        "stopped",
        address,
    )

    world.change(price=0.5)
    await world.use(job_seconds=HOUR)
    world.change(machine="g6.xlarge")
    await sleep(MINUTE)
    assert bill_of(world).price == 2  # its job keeps the four cards
    world.remove()
    assert (bill_of(world).power, bill_of(world).is_lasting) == ("running", False)
    await sleep(3 * HOUR)
    assert (bill_of(world).power, bill_of(world).upkeep) == ("off", 0)


@pytest.mark.parametrize("is_listed", [True, False])
@virtual
async def test_without_its_server_a_vm_bills_until_its_lease_ends(is_listed):
    world = started(spot=not is_listed)
    _, stay = await world.use()
    world.kill_server()
    await sleep(9 * HOUR)
    stay.instance.listed_from = 0 if is_listed else math.inf
    world.start_server()
    assert bill_of(world) is None
    await sleep(10)
    ((_, end),) = bill_of(world).ran
    assert (bill_of(world).power, end) == ("off", pytest.approx(stay.instance.lease_until, abs=2))


@pytest.mark.parametrize(
    ("before", "power", "started_at", "stopped_at", "after"),
    [
        ([(100, None)], Power.STOPPED, 110, 700, [(100, 700)]),
        ([(100, None)], Power.STOPPED, 110, None, [(100, 2000)]),
        ([(100, None)], Power.STOPPED, 110, 50, [(100, 2000)]),  # that is the stop before
        ([(100, None)], Power.RUNNING, 110, 50, [(100, None)]),
        ([(100, None)], Power.RUNNING, 8000, None, [(100, 2000), (8000, None)]),  # somebody has started it again
        ([(100, 700)], Power.STOPPED, 110, 700, [(100, 700)]),
        ([(100, 700)], Power.STOPPED, 5000, 5500, [(100, 700), (5000, 5500)]),
        ([(100, 700)], Power.STOPPED, 5000, None, [(100, 700), (5000, 5900)]),  # no lease came after its boot
        ([(100, 700)], Power.STARTING, 110, 700, [(100, 700), (9000, None)]),
    ],
)
def test_the_providers_times_fill_in_what_was_not_seen(before, power, started_at, stopped_at, after):
    spells = tuple(Spell("i", "aws", "g6.xlarge", "a", False, *each) for each in before)
    tenancy = Tenancy(None, "g6.xlarge", "", (), asked_at=90, id="i", lease_until=2000)
    vm = replace(Vm("i", "a", "g6.xlarge", power), started_at=started_at, stopped_at=stopped_at)
    found = with_sighting(spells, {"kind": "aws", "spot": False}, tenancy, vm, 9000, None)
    assert [(each.start, each.end) for each in found] == after


def test_each_cloud_tells_its_times():
    start, stop = (datetime(2026, 7, 20, hour, tzinfo=UTC) for hour in (9, 18))
    ec2 = {"InstanceId": "i", "InstanceType": "g6.xlarge", "Placement": {"AvailabilityZone": "a"}, "LaunchTime": start}
    ec2 |= {"State": {"Name": "stopped"}, "StateTransitionReason": "User initiated (2026-07-20 18:00:00 GMT)"}
    gce = {"name": "i", "zone": "a", "machineType": "g2-standard-4", "status": "TERMINATED", "networkInterfaces": [{}]}
    gce |= {"lastStartTimestamp": "2026-07-20T02:00:00.000-07:00", "lastStopTimestamp": "2026-07-20T11:00:00.000-07:00"}
    for vm in (states.vm_of(ec2, None), gcp.vm_of(gce, [], False)):
        assert (vm.started_at, vm.stopped_at) == (start.timestamp(), stop.timestamp())
    assert states.vm_of(ec2 | {"StateTransitionReason": "User initiated"}, None).stopped_at is None
