"""The faults. Each strikes only what this run's own server has started."""

import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import psutil

from bench.faults import disk
from bench.faults.engine import Engine
from bench.faults.rig import PATIENCE, Rig, wait_for
from bench.results import Failure

_MODELS = ("single", "batched", "streamed")
_OUTAGE_STEPS = 5


class Strikes:
    def __init__(self, rig: Rig, engine: Engine | None, chance: random.Random, pause: float) -> None:
        self.tally: Counter[str] = Counter()
        self.full_disks: list[tuple[float, float]] = []
        self.cuts: list[tuple[float, float]] = []
        self._rig, self._engine, self._chance, self._pause = rig, engine, chance, pause
        # Each says whether it found something to strike.
        self._kills: dict[str, Callable[[], bool]] = {
            "replica killed": lambda: self._kill("replica", _MODELS),
            "template killed": lambda: self._kill("template", _MODELS),
            "base killed": lambda: self._kill("base", _MODELS),
            "command killed": lambda: self._kill("replica", ("command",)),
            "server killed": self._kill_server,
        }
        self._outages = {"disk filled": self._fill_disk}
        if engine:
            self._kills["container killed"] = self._kill_container
            self._outages["engine cut off"] = self._cut_engine

    def play_round(self) -> None:
        """Each fault once, in the seed's order, and a further kill in the middle of each outage."""
        names = [*self._kills, *self._outages]
        for name in self._chance.sample(names, len(names)):
            time.sleep(self._chance.uniform(0, 2 * self._pause))
            self._note(name)
            if name in self._kills:
                wait_for(f"a chance to have a {name}", self._kills[name], 2 * PATIENCE)
            else:
                self._outages[name](self._chance.choice(list(self._kills)))
            self.tally[name] += 1

    def _kill(self, role: str, names: tuple[str, ...]) -> bool:
        pids = [each.pids.get(role) for each in self._rig.client.workloads() if each.name in names]
        own = [process for process in self._rig.processes() if process.pid in pids]
        with suppress(psutil.NoSuchProcess, IndexError):
            own[self.tally.total() % max(1, len(own))].kill()
            return True
        return False

    def _kill_server(self) -> bool:
        self._rig.stop(signal.SIGKILL)
        try:
            self._rig.start()
        except Failure as failure:
            if "disk" not in str(failure).splitlines()[-1]:  # a full one may keep it from starting, if it says so
                raise
            self.tally["start refused on a full disk"] += 1
            disk.free(self._rig.home.parent)
            self._rig.start()
        return True

    def _kill_container(self) -> bool:
        assert self._engine
        return any(self._engine.docker("kill", each, check=False) for each in self._engine.containers(running=True))

    def _fill_disk(self, kill: str) -> None:
        began = time.time()
        self._keep_up(lambda: disk.fill(self._rig.home.parent), kill)
        disk.free(self._rig.home.parent)
        self.full_disks.append((began, time.time()))

    def _cut_engine(self, kill: str) -> None:
        assert self._engine
        began = time.time()
        self._keep_up(self._engine.cut, kill)
        self._engine.connect()
        self.cuts.append((began, time.time()))

    def _keep_up(self, outage: Callable[[], None], kill: str) -> None:
        for step in range(_OUTAGE_STEPS):
            outage()
            time.sleep(self._pause)
            if step == _OUTAGE_STEPS // 2 and self._kills[kill]():
                self._note(f"and {kill}")
                self.tally[kill] += 1

    def _note(self, text: str) -> None:
        with open(self._rig.log, "a") as log:
            print(time.strftime("%X"), "FAULT:", text, file=log)
