"""A cloud that misbehaves, and the real loop of a rented machine against it, on virtual time."""

import asyncio
import contextvars
import random
import selectors
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace

import msgspec

from stoker.core.holdup import Holdup
from stoker.core.machines.rental import Rental
from stoker.core.machines.vm import Power, Vm
from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.interface import StartFailed
from stoker.pools.machines.arrival import GpuTestFailed
from stoker.pools.machines.boot.seed import GRACE
from stoker.pools.machines.interface import Departure, Unreachable
from stoker.pools.machines.rented.machine import RentedMachine
from stoker.pools.machines.rented.means import Means
from stoker.pools.machines.rented.records import Records
from stoker.spec.pools import read_pool
from tests.harness import recording_in

_server = contextvars.ContextVar("server", default=None)


class _Selector(selectors.SelectSelector):
    now, turns = 0.0, 0

    def select(self, timeout=None):
        self.turns = 0 if timeout else self.turns + 1
        assert timeout is not None, "everything waits for ever"
        assert self.turns < 5000, "something spins"
        self.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.clock = _Selector()
        super().__init__(self.clock)

    def time(self):
        return self.clock.now


def in_virtual_time(coroutine):
    with asyncio.Runner(loop_factory=_Loop) as runner:
        runner.run(coroutine)


def now():
    return 1_800_000_000 + asyncio.get_running_loop().time()


def later(seconds, action, *arguments):
    """It happens whatever becomes of the server."""
    return asyncio.get_running_loop().call_later(seconds, action, *arguments, context=contextvars.Context())


def pool(**keys):
    return read_pool({"kind": "aws", "region": "us-east-1", "machine": "g6.xlarge", **keys}, "burst")


@dataclass(eq=False)
class Instance:
    token: str
    region: str
    zone: str
    machine: str
    is_spot: bool
    is_faulty: bool
    listed_from: float
    power: Power = Power.STOPPED
    boots: int = 0
    remarks: dict = field(default_factory=dict)
    timers: dict = field(default_factory=dict)
    lease_until: float = 0
    stays: list = field(default_factory=list)

    def set_timer(self, name, *what):
        if name in self.timers:
            self.timers[name].cancel()
        self.timers[name] = later(*what)


class World:
    """Set its attributes to change how the cloud behaves."""

    def __init__(self, seed=0, **keys):
        self.random, self.pool, self.is_removed = random.Random(seed), pool(**keys), False
        self.zones, self.full, self.full_afterwards = ["a", "b", "c"], set(), set()
        self.flakiness = self.faultiness = self.lag = 0
        self.refusals = {}  # by method
        self.is_reachable = True
        self.instances, self.networks, self.calls, self.events, self.endings = [], set(), Counter(), [], []
        self.most_alive, self.unfetched, self.unrecorded = 0, [], []
        self.disk, self.is_disk_full = {"rental": msgspec.json.encode(Rental()), "spells": ()}, False
        self.machine, self._tasks = None, {}
        asyncio.get_running_loop().set_task_factory(self._make_task)

    def start_server(self, resumes=True):
        _server.set(object())
        means = Means(
            *(
                _Records(self),
                lambda settings: _Envoy(self, SimpleNamespace(**settings)),
                _Contact(self),
                recording_in(self.events),
            ),
            *(lambda stay: None, lambda: self.unfetched, now),
        )
        self.machine = RentedMachine("burst", self.pool, means, self.is_removed)
        if resumes:
            self.machine.resume()
        return self.machine

    def kill_server(self):
        self.machine.records.is_dead = True
        for task in [task for task, server in self._tasks.items() if server is not None]:
            task.cancel()

    def change(self, **keys):
        self.pool = self.pool.model_copy(update=keys)
        self.machine.set_pool(self.pool)

    def remove(self):
        self.is_removed = True
        self.machine.remove()

    async def use(self, job_seconds=0):
        """Returns the hold and the uptime."""
        hold = self.machine.hold("work")
        if job_seconds:
            hold.stretch(now() + job_seconds)
        self.holdups = []
        try:
            return hold, await self.machine.up(self.holdups.append)
        except BaseException:
            hold.release()
            raise

    @property
    def alive(self):
        return [each for each in self.instances if each.power is not Power.GONE]

    @property
    def powers(self):
        return [each.power.value for each in self.alive]

    def said(self, words):
        return [event for event in self.events if words in event]

    def boot(self, instance):
        instance.power, instance.remarks, instance.boots = Power.STARTING, {}, instance.boots + 1
        self.renew(instance, GRACE)
        if instance.zone in self.full_afterwards:
            remarks = {"failure": f"Zone {instance.zone} is full.", "lacks_capacity": True}
            instance.set_timer("power", 20, lambda: self.end(instance, "capacity", instance.boots == 1, **remarks))
        else:
            instance.set_timer("power", self.random.uniform(10, 60), setattr, instance, "power", Power.RUNNING)

    def renew(self, instance, seconds):
        instance.lease_until = now() + seconds
        instance.set_timer("lease", seconds, self.end, instance, "lease")

    def end(self, instance, cause, deletes=False, **remarks):
        if instance.power in (Power.DELETING, Power.GONE) or not (deletes or instance.power.value in _ON):
            return
        deletes = deletes or instance.is_spot
        self.endings.append(cause)
        instance.timers["lease"].cancel()
        instance.power, instance.remarks = Power.DELETING if deletes else Power.STOPPING, remarks
        final = Power.GONE if deletes else Power.STOPPED
        instance.set_timer("power", self.random.uniform(10, 90), setattr, instance, "power", final)
        for stay in instance.stays:
            stay.is_cut.set()

    def _make_task(self, loop, coroutine, **options):
        task = asyncio.Task(coroutine, loop=loop, **options)
        self._tasks[task] = _server.get()
        task.add_done_callback(self._tasks.pop)
        return task


_ON = ("starting", "running")


class _Records(Records):
    is_dead = False

    def __init__(self, world):
        self._world = world
        self.rental, self.spells = msgspec.json.decode(world.disk["rental"], type=Rental), world.disk["spells"]

    async def keep(self):
        if self._world.is_disk_full:
            raise OSError("No space left on device")
        if not self.is_dead:
            self._world.disk = {"rental": msgspec.json.encode(self.rental), "spells": self.spells}


class _Envoy:
    def __init__(self, world, spec):
        self._world, self._spec = world, spec

    async def call(self, method, *arguments):
        world, name = self._world, method.__name__
        world.calls[name] += 1
        if name == "create" and arguments[0].token.encode() not in world.disk["rental"]:
            world.unrecorded.append(arguments[0])
        if error := world.refusals.get(name) or world.refusals.get("*"):
            raise error
        answer, is_flaky = asyncio.get_running_loop().create_future(), world.random.random() < world.flakiness

        def take_effect():
            try:
                answer.set_result(getattr(self, f"_{name}")(*arguments))
            except CloudError as error:
                answer.set_result(error)

        if not is_flaky or world.random.random() < 0.7:
            later(world.random.uniform(0, 40 if is_flaky else 2), take_effect)  # perhaps long after its answer
        if is_flaky:
            await asyncio.sleep(1)
            raise CloudError(Fault.UNSURE, "It is throttled.")
        if isinstance(outcome := await asyncio.shield(answer), CloudError):
            raise outcome
        return outcome

    def _of(self, intent):
        return next(
            (it for it in self._world.instances if (it.token, it.region) == (intent.token, self._spec.region)), None
        )

    def _zones(self, machine):
        return self._world.zones

    def _image(self, machine):
        return "image"

    def _create(self, intent):
        world, spec = self._world, self._spec
        if not (instance := self._of(intent)):
            world.networks.add(spec.region)
            self._require_room(intent.zone)
            is_faulty, listed_from = (
                world.random.random() < world.faultiness,
                now() + world.random.uniform(0, world.lag),
            )
            instance = Instance(
                intent.token, spec.region, intent.zone, intent.machine, spec.spot, is_faulty, listed_from
            )
            world.instances.append(instance)
            world.most_alive = max(world.most_alive, len(world.alive))
            world.boot(instance)
        return _vm(instance)

    def _listed(self, intent):
        return instance if (instance := self._of(intent)) and now() >= instance.listed_from else None

    def _find(self, intent):
        return (instance := self._listed(intent)) and _vm(instance)

    def _start(self, intent, machine):
        if (instance := self._of(intent)).power is Power.STOPPED:
            self._require_room(instance.zone)
            instance.machine = machine
            self._world.boot(instance)

    def _stop(self, intent):
        if instance := self._listed(intent):
            self._world.end(instance, "stop")

    def _delete(self, intent):
        if instance := self._listed(intent):
            self._world.end(instance, "delete", True)

    def _clear(self):
        if any(each.region == self._spec.region for each in self._world.alive):
            raise CloudError(Fault.UNSURE, "The firewall is in use.")
        self._world.networks.discard(self._spec.region)

    def _require_room(self, zone):
        if zone in self._world.full:
            raise CloudError(Fault.CAPACITY, f"Zone {zone} is full.")


def _vm(instance):
    address = f"{instance.token}/{instance.boots}" if instance.power is Power.RUNNING else None
    return Vm(instance.token, instance.zone, instance.machine, instance.power, address, **instance.remarks)


class _Contact:
    def __init__(self, world):
        self._world = world

    async def outfit(self, spec):
        return "seed", "login key", "host key"

    def forget(self):
        pass

    async def arrive(self, spec, on_holdup, on_connected):
        on_holdup(Holdup("its machine to answer"))
        address = self._world.machine.records.tenancy.address
        await asyncio.sleep(15)
        if not (instance := self._at(address)):
            await asyncio.sleep(700)
            raise StartFailed("Port 22 does not answer.")
        await on_connected(self._renewer(address))
        on_holdup(Holdup("its machine's set-up"))
        await asyncio.sleep(getattr(self._world, "set_up_seconds", 60))
        if not self._at(address):
            raise StartFailed("The connection broke.")
        if instance.is_faulty:
            raise GpuTestFailed("Card 0 has fallen off the bus.")
        return _Stay(instance)

    async def rejoin(self, spec):
        await asyncio.sleep(1)
        address = self._world.machine.records.tenancy.address
        return (instance := self._at(address)) and (_Stay(instance), self._renewer(address))

    async def end_lease(self):
        await self._renewer(self._world.machine.records.tenancy.address)(0)

    def _at(self, address):
        reachable = self._world.alive if self._world.is_reachable and address else []
        return next((each for each in reachable if _vm(each).address == address), None)

    def _renewer(self, address):
        async def renew(seconds):
            await asyncio.sleep(0.1)
            if not (instance := self._at(address)):
                raise Unreachable("There is no connection.")
            self._world.renew(instance, seconds)

        return renew


class _Stay:
    def __init__(self, instance):
        loop = asyncio.get_running_loop()
        self.notice, self.ended, self.is_cut = loop.create_future(), loop.create_future(), asyncio.Event()
        self.instance, self.explain, self._watching = instance, None, asyncio.create_task(self._watch())
        instance.stays.append(self)

    def end(self, departure):
        if not self.ended.done():
            self.ended.set_result(departure)

    async def close(self):
        self._watching.cancel()

    async def _watch(self):
        await self.is_cut.wait()
        for _ in range(30):
            if self.ended.done():
                return
            if departure := await self.explain():
                self.end(departure)
            await asyncio.sleep(10)
        self.end(Departure("lost", "has long been silent"))
