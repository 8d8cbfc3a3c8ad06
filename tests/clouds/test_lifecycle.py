"""A rented machine's decisions and its loop, against a cloud that misbehaves, on virtual time."""

import asyncio
import functools
import os
from asyncio import sleep
from contextlib import suppress

import msgspec
import pytest

from stoker.core.machines.rental import Rental
from stoker.core.machines.renting import LEASE_MARGIN, LEASE_SECONDS, MOST_STRIKES
from stoker.core.machines.vm import Power
from stoker.home import Storage
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.interface import StartFailed
from stoker.pools.machines.rented.records import Records
from stoker.pools.machines.rented.settings import difference, pool_of, settings_of
from stoker.pools.machines.rented.survey import survey
from stoker.spec.errors import SpecError
from stoker.spec.pools import read_pool
from tests.clouds.make_believe import World, in_virtual_time, now, pool

MINUTE, HOUR = 60, 3600
SEEDS = int(os.environ.get("STOKER_TEST_SEEDS", "36"))


def virtual(test):
    @functools.wraps(test)
    def run(**parameters):
        async def bounded():
            async with asyncio.timeout(100 * HOUR):
                await test(**parameters)

        in_virtual_time(bounded())

    return run


def started(**keys):
    (world := World(**keys)).start_server()
    return world


async def stopped_after_use(world):
    (await world.use())[0].release()
    await sleep(15 * MINUTE)
    assert world.powers == ["stopped"]


async def mischief(world, holds):
    """One thing that users, the cloud or the server's machine might do."""
    chance = world.random

    async def work(is_a_job):
        with suppress(StartFailed):
            hold, _ = await world.use(HOUR * is_a_job)
            try:
                await sleep(chance.uniform(0, 20 * MINUTE))
            finally:
                hold.release()

    instance = next(iter(world.alive), None)
    match chance.choice([*["work"] * 5, "leave", "kill", "kill", "zones", "change", "person", "preempt", "refuse"]):
        case "work":
            holds.append(asyncio.create_task(work(chance.random() < 0.3)))
        case "leave" if holds:
            holds.pop().cancel()
        case "kill":
            world.kill_server()
            await sleep(chance.choice([0.1, 5, 30 * MINUTE]))
            world.start_server()
        case "zones":
            world.full, world.full_afterwards = (set(chance.sample("abc", chance.randrange(4))) for _ in range(2))
        case "change":
            options = {
                "machine": ["g5.xlarge", "g6.xlarge"],
                "spot": [True, False],
                "region": ["us-east-1", "eu-west-1"],
            }
            world.change(**{(key := chance.choice(list(options))): chance.choice(options[key])})
        case "person" if instance and instance.power is Power.STOPPED:
            world.boot(instance)
        case "person" if instance:
            world.end(instance, "person", deletes=chance.random() < 0.3)
        case "preempt" if instance:
            world.end(instance, "cloud", is_preempted=True)
        case "refuse":
            error = CloudError(chance.choice([Fault.QUOTA, Fault.CREDENTIALS, Fault.REFUSED]), "No.")
            world.refusals = chance.choice([{}, {}, {chance.choice(["*", "create", "start", "stop", "delete"]): error}])


@pytest.mark.parametrize("batch", range(3))
def test_whatever_happens_there_is_one_vm_at_most_and_in_the_end_nothing_bills(batch):
    async def story(seed):
        world, holds = started(seed=seed), []
        world.flakiness, world.lag, world.faultiness = (world.random.choice([0, each]) for each in (0.3, 100, 0.3))
        for _ in range(40):
            await mischief(world, holds)
            await sleep(world.random.choice([0.5, 3, 20, 2 * MINUTE, 8 * MINUTE]))
        for hold in holds:
            hold.cancel()
        world.refusals, world.flakiness, world.faultiness, world.full, world.full_afterwards = {}, 0, 0, set(), set()
        world.endings.clear()
        await sleep(40 * MINUTE)
        assert world.powers in ([], ["stopped"]), seed
        assert all(spell.end and spell.end >= spell.start for spell in world.disk["spells"]), seed

        for instance in world.alive:
            instance.is_faulty = False
        world.change(stop_after=90.0)  # which also ends a bar after many faulty ones
        async with asyncio.timeout(20 * MINUTE):
            hold, stay = await world.use()
        spec = world.pool
        assert (stay.instance.machine, stay.instance.region, stay.instance.is_spot) == (
            spec.machine,
            spec.region,
            spec.spot,
        )
        hold.release()
        world.flakiness = 0.3
        world.remove()
        await sleep(world.random.uniform(0, 60))
        world.kill_server()
        world.start_server()
        await sleep(30 * MINUTE)
        assert (world.alive, world.networks, world.most_alive, world.unrecorded) == ([], set(), 1, []), seed
        assert not world.said("Stoker failed"), seed

    for seed in range(batch, SEEDS, 3):
        in_virtual_time(story(seed))


@virtual
async def test_it_starts_when_asked_shows_each_phase_and_stops_after_its_last_hold():
    world = started(stop_after="5m")
    idle = world.machine.hold("nothing yet")
    await sleep(HOUR)
    assert not world.calls
    (first, stay), (second, same) = await asyncio.gather(world.use(), world.use())
    assert stay is same
    assert list(dict.fromkeys(each.reason for each in world.holdups)) == [
        *("a g6.xlarge to be created", "its g6.xlarge to start", "its machine to answer", "its machine's set-up")
    ]
    first.release()
    second.release()
    await sleep(2 * HOUR)
    idle.release()
    await sleep(5 * MINUTE - 1)
    assert world.powers == ["running"]
    await sleep(5)
    assert (world.powers, world.endings, stay.ended.result().cause) == (["stopping"], ["stop"], "stopped")

    disk = world.machine.disk
    await world.use()
    assert world.holdups[0].reason == "its machine to stop, so that it can be started again"
    assert (len(world.instances), world.machine.disk) == (1, disk)
    first, second = world.disk["spells"]
    assert (first.machine, first.is_spot, second.end) == ("g6.xlarge", False, None)
    assert 2 * HOUR + 5 * MINUTE < first.end - first.start < 2 * HOUR + 10 * MINUTE


@pytest.mark.parametrize("when", ["full", "full_afterwards"])
@virtual
async def test_other_zones_are_tried_and_a_full_region_is_not_hammered(when):
    world = started()
    setattr(world, when, {"a", "b", "c"})
    waiting = asyncio.create_task(world.use())
    await sleep(5 * HOUR)
    assert not waiting.done()
    assert 30 < world.calls["create"] < 110
    assert any(each.reason == "the cloud to have a g6.xlarge free" for each in world.holdups)
    assert len(world.said("is full")) == 3
    setattr(world, when, {"a", "c"})
    assert (await waiting)[1].instance.zone == "b"
    assert world.most_alive == 1


@pytest.mark.parametrize("when", ["full", "full_afterwards"])
@pytest.mark.parametrize("kept", [None, "volume", "output"])
@virtual
async def test_a_stopped_machine_leaves_a_full_zone_only_if_nothing_would_be_lost(when, kept):
    world = started()
    world.machine.expect(["the volume cache"] * (kept == "volume"))
    await stopped_after_use(world)
    world.kill_server()
    world.start_server()
    world.unfetched, disk = ["run-1"] * (kept == "output"), world.machine.disk
    setattr(world, when, {"a"})
    waiting = asyncio.create_task(world.use())
    await sleep(HOUR)
    if kept:
        assert (waiting.done(), world.machine.disk) == (False, disk)
        assert any("`stoker machines reset burst`" in each.explanation for each in world.holdups)
        assert world.calls["start"] < 15
        world.machine.dismiss("delete", "admin")
    assert (await waiting)[1].instance.zone == "b"
    assert world.machine.disk != disk
    assert world.said("giving up its disk" if not kept else "has been deleted")


@pytest.mark.parametrize("fault", [Fault.QUOTA, Fault.CREDENTIALS])
@virtual
async def test_a_refusal_reaches_the_user_at_once_and_so_does_its_cure(fault):
    world = started()
    world.refusals, began = {"create": CloudError(fault, "Ask for more.")}, now()
    with pytest.raises(StartFailed, match="Ask for more"):
        await world.use()
    assert now() - began < 5
    for _ in range(100):
        with pytest.raises(StartFailed, match="Ask for more"):
            await world.use()
    assert now() - began >= 500
    assert len(world.said("Ask for more")) == 1
    world.refusals, began = {}, now()
    await world.use()
    assert now() - began < 3 * MINUTE


@virtual
async def test_nothing_is_created_that_can_not_be_recorded_but_a_full_disk_does_not_keep_it_running():
    world = started()
    world.is_disk_full = True
    with pytest.raises(StartFailed, match="No space left"):
        await world.use()
    assert not world.calls["create"]
    world.is_disk_full = False
    hold, _ = await world.use()
    world.is_disk_full = True
    hold.release()
    await sleep(11 * MINUTE)
    assert world.endings == ["stop"]


@pytest.mark.parametrize("fault", [Fault.CREDENTIALS, Fault.UNSURE])
@pytest.mark.parametrize("is_removed", [False, True])
@virtual
async def test_an_unneeded_machine_loses_its_lease_when_the_provider_can_not_be_asked(fault, is_removed):
    world = started()
    job, _ = await world.use(job_seconds=12 * HOUR)
    world.refusals = {"*": CloudError(fault, "The sign-in has expired.")}
    await sleep(3 * HOUR)
    assert world.powers == ["running"]
    job.release()
    if is_removed:
        world.remove()
    await sleep(10 * MINUTE + LEASE_SECONDS + 2 * MINUTE)
    assert world.endings == ["lease"]
    world.refusals = {}
    await sleep(10 * MINUTE)
    assert world.powers == ([] if is_removed else ["stopped"])


@pytest.mark.parametrize("denied", ["stop", "*"])
@pytest.mark.parametrize("story", ["idle", "dismissed", "server stops", "out of reach", "out of reach and restarted"])
@virtual
async def test_a_jobs_long_lease_does_not_outlast_a_stop_that_is_denied(story, denied):
    world = started(stop_after="never" if story in ("dismissed", "server stops") else "1s")
    job, stay = await world.use(job_seconds=12 * HOUR)
    world.refusals = {denied: CloudError(Fault.CREDENTIALS, "It is not allowed.")}
    if "out of reach" in story:
        world.is_reachable = False
        stay.is_cut.set()
        await sleep(30 * MINUTE)
    assert world.powers == ["running"]
    job.release()
    if story == "dismissed":
        world.machine.dismiss("stop", "admin")
    elif story == "server stops":
        await world.machine.close(should_stop=True)
    await sleep(20 * MINUTE)
    if "restarted" in story:
        world.kill_server()
        world.start_server()
    world.is_reachable = True
    await sleep(10 * MINUTE)
    assert (world.powers, world.endings) == (["stopped"], ["lease"])


@virtual
async def test_a_set_up_that_hangs_is_not_paid_for_without_end():
    world = started()
    world.set_up_seconds = 50 * HOUR
    with pytest.raises(StartFailed, match=r"not ready after 1 h\. The last wait was for its machine's set-up"):
        await world.use()
    await sleep(10 * MINUTE)
    assert (world.alive, len(world.instances)) == ([], 1)


@virtual
async def test_faulty_machines_are_released_and_only_a_few_are_tried_even_across_restarts():
    world = started()
    world.faultiness = 1
    with pytest.raises(StartFailed, match=r"3 machines of pool burst in a row .* fallen off the bus"):
        await world.use()
    for _ in range(23):
        await sleep(HOUR)
        world.kill_server()
        world.start_server()
        with pytest.raises(StartFailed, match="stoker machines reset burst"):
            await world.use()
    await sleep(10 * MINUTE)
    assert (world.alive, len(world.instances)) == ([], MOST_STRIKES + 4)
    world.faultiness = 0
    world.machine.dismiss("delete", "admin")
    await world.use()


@virtual
async def test_a_machine_that_can_not_be_reached_is_stopped_unless_a_job_may_be_running_there():
    world = started()
    await world.use(job_seconds=3 * HOUR)
    world.kill_server()
    world.is_reachable = False
    world.start_server()
    waiting = asyncio.create_task(world.use(job_seconds=HOUR))
    await sleep(2 * HOUR)
    assert (world.powers, waiting.done()) == (["running"], False)
    with pytest.raises(StartFailed, match="Port 22"):
        await waiting
    await sleep(5 * MINUTE)
    assert world.powers == ["stopped"]


@virtual
async def test_the_lease_covers_a_slow_set_up_and_a_job_and_shrinks_when_that_ends():
    world = started(stop_after="never")
    world.set_up_seconds = 50 * MINUTE
    job, stay = await world.use(job_seconds=12 * HOUR)
    assert stay.instance.lease_until == pytest.approx(job.until + LEASE_MARGIN, abs=2)

    world.kill_server()
    await sleep(3 * HOUR)
    world.refusals = {"*": CloudError(Fault.CREDENTIALS, "They have expired.")}
    machine = world.start_server(resumes=False)
    assert await machine.if_running()
    await sleep(70)
    assert stay.instance.lease_until >= job.until  # though the job has not yet been found again
    (again := machine.hold("job")).stretch(job.until)
    machine.resume()
    await sleep(HOUR)
    assert stay.instance.lease_until >= job.until
    again.release()
    await sleep(1)
    assert stay.instance.lease_until <= now() + LEASE_SECONDS
    await sleep(HOUR)
    assert world.endings == []

    world.kill_server()
    await sleep(5 * HOUR)
    world.refusals = {}
    world.start_server()
    await sleep(10)
    assert (world.endings, world.powers) == (["lease"], ["stopped"])
    assert world.disk["spells"][0].end == pytest.approx(stay.instance.lease_until, abs=2)


@pytest.mark.parametrize(
    ("how", "cause"), [({"is_preempted": True}, "preempted"), ({}, "stopped"), ({"deletes": True}, "stopped")]
)
@virtual
async def test_the_provider_is_asked_why_a_connection_has_gone(how, cause):
    world = started()
    _, stay = await world.use()
    await sleep(HOUR)
    world.end(stay.instance, "someone else", **how)
    async with asyncio.timeout(5):
        assert (await stay.ended).cause == cause
    assert (await world.use())[1].instance.power is Power.RUNNING
    assert len(world.instances) == 1 + ("deletes" in how)


@virtual
async def test_no_work_is_given_to_a_machine_that_is_about_to_be_taken_back():
    world = started(spot=True)
    _, stay = await world.use()
    stay.notice.set_result(None)
    _, other = await world.use()
    assert (stay.ended.result().cause, stay.instance.power) == ("preempted", Power.GONE)
    assert other.instance.power is Power.RUNNING


@virtual
async def test_a_machine_that_a_person_started_is_stopped_again():
    world = started()
    await stopped_after_use(world)
    await sleep(24 * HOUR)
    assert world.calls["find"] < 250
    world.boot(world.alive[0])
    await sleep(25 * MINUTE)
    assert (world.powers, world.endings) == (["stopped"], ["stop", "stop"])


@pytest.mark.parametrize(
    ("change", "made"), [({"machine": "g5.xlarge"}, 1), ({"spot": True}, 2), ({"region": "eu-west-1"}, 2)]
)
@virtual
async def test_a_changed_pool_waits_for_its_running_job_and_for_nothing_else(change, made):
    world = started()
    (job, old), _ = await world.use(job_seconds=5 * HOUR), await world.use()
    world.change(**change)
    waiting = asyncio.create_task(world.use(job_seconds=9 * HOUR))
    await sleep(2 * HOUR)
    assert (old.ended.done(), world.holdups[-1].reason) == (False, "a job on its old machine to end")
    job.release()
    new = (await waiting)[1].instance
    assert (new.machine, new.is_spot, new.region) == (world.pool.machine, world.pool.spot, world.pool.region)
    assert (len(world.instances), world.most_alive, world.networks) == (made, 1, {world.pool.region})


@virtual
async def test_a_change_that_would_delete_the_only_copy_of_a_volume_is_refused():
    world = started()
    world.machine.expect(["the volume cache"])
    await stopped_after_use(world)
    with pytest.raises(SpecError, match=r"`spot` takes a new VM, .* has the volume cache\. .*machines reset burst"):
        await survey("burst", pool(spot=True), world.machine, providers=None)


@pytest.mark.parametrize("text", ['{"format": 1, "rental": {"tenancy": {}}}', '{"format": 2}', '{"form'])
def test_a_record_that_can_not_be_read_is_never_taken_to_mean_that_there_is_no_vm(tmp_path, text):
    folder = Records(Storage(tmp_path), "burst").folder
    folder.mkdir(parents=True)
    (folder / "rental.json").write_text(text)
    with pytest.raises(StartFailed, match=r"rental\.json (can't be read|is from a later version)"):
        Records(Storage(tmp_path), "burst")


@pytest.mark.parametrize(
    ("should_stop", "job_seconds", "endings"), [(True, 0, ["stop"]), (True, HOUR, []), (False, 0, [])]
)
@virtual
async def test_a_server_that_is_told_to_stop_stops_a_machine_with_no_job(should_stop, job_seconds, endings):
    world = started()
    await world.use(job_seconds)
    await world.machine.close(should_stop)
    assert world.endings == endings


@pytest.mark.parametrize(
    "keys",
    [
        {"kind": "aws", "region": "us-east-1", "machine": "g6.xlarge", "zones": ["us-east-1b"], "stop_after": "never"},
        {"kind": "gcp", "project": "acme-ml", "zone": "us-central1-a", "machine": "g2-standard-4", "spot": True},
    ],
)
def test_a_pool_can_be_made_again_from_its_record(keys):

    spec = read_pool({**keys, "ssh_from": "10.0.0.0/8", "disk": "1TiB"}, "burst")
    rental = msgspec.json.decode(msgspec.json.encode(Rental(settings_of(spec))), type=Rental)
    assert pool_of(rental.settings) == spec.model_copy(update={"stop_after": 600.0})
    changed = read_pool({**keys, "static_ip": True}, "burst")
    assert difference(rental, settings_of(changed)).keys == ("static_ip", "disk")
