"""The parts of control, put together."""

import asyncio
from dataclasses import dataclass
from functools import partial

from stoker.control.access.secrets import Secrets
from stoker.control.access.sessions import Sessions
from stoker.control.access.tokens import Tokens
from stoker.control.apply.applying import Applier
from stoker.control.cost.budgeting import Budgets
from stoker.control.cost.meter import Meter
from stoker.control.cost.metrics import Metrics
from stoker.control.cost.traffic import Traffic
from stoker.control.cron import Crons
from stoker.control.crowding import Crowding
from stoker.control.disk import Disk
from stoker.control.endpoints.commands import Commands
from stoker.control.journal import Display, Journal
from stoker.control.notebooks.notebooks import Notebooks
from stoker.control.notices.notices import Notices
from stoker.control.queue import Queue
from stoker.control.registry import Registry
from stoker.control.room import Room
from stoker.control.runs.runs import Runs
from stoker.control.runs.submitting import Submitter
from stoker.control.services import Services
from stoker.core.gpus.layout import Layout
from stoker.gateway.access import Access
from stoker.gateway.paths import Routes
from stoker.home import Storage
from stoker.pools.everywhere import Everywhere
from stoker.pools.tasks import Task
from stoker.store.store import Store


@dataclass(frozen=True)
class Limits:
    disk_budget: int
    simulated_gpus: tuple[tuple[str, int], ...]
    gateway_needs_token: bool


class Control:
    def __init__(self, store: Store, storage: Storage, pool: Everywhere, display: Display, limits: Limits) -> None:
        self.store = store
        self.storage = storage
        self.limits = limits
        self.gateway_url = ""  # set before `load`
        self.secrets = Secrets(store)
        self.tokens = Tokens(store)
        self.sessions = Sessions(store, self.tokens)
        self.journal = Journal(store, storage.logs, self.secrets, display)
        self.room = Room(pool, Layout(simulated=limits.simulated_gpus))
        pool.report_to(partial(self.journal.event, None), self.room.take_sightings, self.room.take_machine)
        self.pool = pool
        self.queue = Queue(self.room, self.tokens.gpu_limit)
        self.routes = Routes(Access(self.tokens.may_call if limits.gateway_needs_token else None), self.journal.failure)
        self.tokens.on_change = self._on_tokens_changed
        services = Services(pool, self.room, store, self.journal, self.secrets, self.queue, Crowding(pool))
        self.registry = Registry(services, self.routes)
        self.disk = Disk(self, storage, limits.disk_budget)
        self.applier = Applier(self)
        self.commands = Commands(self.registry, self.tokens, self.disk)
        self.runs = Runs(self, storage.runs)
        self.runs.on_ended.append(self.disk.after_run)
        self.registry.unfinished_runs = self.runs.unfinished
        self.registry.on_pools_changed = self._on_pools_changed
        self.submitter = Submitter(self)
        self.notebooks = Notebooks(self.registry, storage)
        self.crons = Crons(self)
        self.meter = Meter(self, services.tabs)
        self.traffic = Traffic(self.registry)
        self.meter.on_entries.append(self.traffic.record)
        self.notices = Notices(self)
        self.budgets = Budgets(self)
        self.routes.more_metrics = Metrics(self).scrape
        self.found_tasks: dict[str, Task] = {}  # during `load`: those that no part has yet taken as its own
        self._clearing: list[asyncio.Task[None]] = []

    async def load(self) -> None:
        await self.secrets.load()
        await self.tokens.load()
        await self.sessions.load()
        await self.meter.load()
        await self.notices.load()
        await self.budgets.load()
        await self.registry.load()
        self.found_tasks = await self.registry.services.tasks.found(partial(self.journal.event, None, is_warning=True))
        await self.notebooks.load(self.found_tasks)
        await self.runs.load(self.found_tasks)
        self._clearing = [asyncio.create_task(_clear_away(task)) for task in self.found_tasks.values()]
        self.notebooks.carry_on()
        self.runs.carry_on()

    def _on_pools_changed(self) -> None:
        self.meter.mind_the_pools()
        self.runs.mind_the_pools()
        self.notebooks.carry_on()

    def _on_tokens_changed(self) -> None:
        self.routes.forget_verdicts()
        self.room.reconsider()  # a GPU limit has come or gone


async def _clear_away(task: Task) -> None:
    task.stop()
    await task.ending()
    await task.remove()
