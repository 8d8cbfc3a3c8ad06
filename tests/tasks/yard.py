"""Runs tasks on the local pool as control does, with no server around it."""

import asyncio
import itertools
from contextlib import suppress
from dataclasses import replace

import psutil
import uvloop

from stoker.home import Storage
from stoker.pools.interface import Blueprint
from stoker.pools.local.pool import LocalPool
from stoker.pools.tasks import Folder, Log, Order
from stoker.spec.pins import Pin, Pins
from stoker.spec.pool import PoolSpec
from stoker.spec.runs.job import read_job
from stoker.store import logs
from tests.harness import PATIENCE, is_running, recording_in, wait_for

AT_THE_GATE = "until [ -e gate ]; do sleep 0.02; done"
NEVER = 3600  # a grace that no test waits out


class Yard:
    def __init__(self, folder, engine=None, **keys):
        """`keys` are for every task."""
        self.folder, self.storage, self.project = folder, Storage(folder / "home"), folder / "shop"
        self.output, self.log = self.storage.runs / "output", self.storage.runs / "log"
        self.project.mkdir()
        self.output.mkdir(parents=True)
        self.reports, self.problems = [], []
        self._pool_spec, self._keys, self._numbers = PoolSpec(container_engine=engine), keys, itertools.count(1)
        self._runner = None
        self.restart()

    def restart(self):
        """Forgets all that a server would, and returns what the next one finds."""
        if self._runner:
            self._runner.close()
        self._runner = asyncio.Runner(loop_factory=uvloop.new_event_loop)
        self.pool = LocalPool(self.storage, 0)
        self.wait(self.pool.survivors(self.problems.append))
        return self.wait(self.pool.tasks.found(self.problems.append))

    def close(self):
        for task in self.restart().values():
            with suppress(psutil.Error):
                self.supervisors(task)[-1].kill()  # which spares the wait for its grace
            self.wait(task.remove())
        self._runner.close()

    def wait(self, work):
        return self._runner.run(asyncio.wait_for(work, PATIENCE))

    def prepare(self, run=None, secrets=None, snapshot=None, cards=(), **keys):
        secrets, pins = secrets or {}, Pins()
        keys = {**self._keys, **keys, "run": run, "secrets": list(secrets)}
        spec = read_job({key: value for key, value in keys.items() if value})
        if snapshot is not None:
            pins = Pins(Pin("tree", key := f"{next(self._numbers):064}", 0))
            for name, text in snapshot.items():
                (file := self.storage.trees / key / name).parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)
        blueprint = Blueprint(spec.as_command(), pins, secrets, spec.env | secrets, secrets, pool=self._pool_spec)
        blueprint = replace(blueprint, folder=self.project) if snapshot is None else blueprint
        return self.wait(self.pool.tasks.prepare(spec, blueprint, list(cards), Observer(self.reports)))

    def start(self, bench, **fields):
        """`bench` may be a shell line."""
        bench = self.prepare(bench) if isinstance(bench, str) else bench
        usual = {"logs": (Log(self.log),), "folders": {"STOKER_OUTPUT": Folder(self.output)}, "grace": NEVER}

        async def start():
            try:
                return await bench.start(Order(f"run-{next(self._numbers)}", **usual | fields))
            finally:
                bench.release()

        return self.wait(start())

    def run(self, bench, **fields):
        return self.wait(self.start(bench, **fields).ending())

    def lines(self, folder=None):
        return logs.read(folder or self.log, None, 10_000)[0]

    def until_logged(self, line, times=1):
        wait_for(lambda: self.lines().count(line) >= times)

    def open_gate(self):
        (self.project / "gate").touch()

    def supervisors(self, task):
        """The guard, and the supervisor."""
        folder = str(self.storage.tasks / task.id)
        found = [each for each in psutil.process_iter(["cmdline"]) if folder in (each.info["cmdline"] or ())]
        if not found:
            raise psutil.NoSuchProcess(0)
        return sorted(found, key=lambda each: each.ppid() in [other.pid for other in found])

    def pids(self, task):
        return [process.pid for process in self.wait(task.processes())]


class Observer:
    def __init__(self, reports):
        self.event = self.output = recording_in(reports)
        self.progress = lambda *report: reports.append(report)


def are_gone(pids):
    return bool(pids) and not any(map(is_running, pids))
