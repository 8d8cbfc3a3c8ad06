"""Someone who changes things while they break, and notes all that the server has confirmed."""

import itertools
import random
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from bench.faults.engine import Engine
from bench.faults.rig import Rig
from bench.results import Failure
from stoker import StokerError

# In MiB. Together they need more than the two cards have, so they keep making room for each other.
SHARES = {"single": 14000, "batched": 12000, "streamed": 10000, "command": 8000, "container": 7000, "job": 9000}
_REFUSALS = ("store_failed", "conflict")


class Owner:
    def __init__(self, rig: Rig, engine: Engine | None, chance: random.Random) -> None:
        self.endpoints = [name for name in SHARES if name != "job" and (engine or name != "container")]
        self.tally: Counter[str] = Counter()
        self.revisions: dict[str, tuple[int, str | None]] = {}  # the last one's number, and its version if known
        self.secrets: set[str] = set()
        self.phrases: list[str] = []  # the last that was confirmed, and later ones whose answer a kill cut off
        self.runs: dict[int, str] = {}  # each one's token
        self.spent: dict[str, float] = {}
        self._rig, self._engine, self._chance = rig, engine, chance
        self._numbers = map(str, itertools.count(1))
        self._since = (datetime.now(UTC) - timedelta(hours=2)).isoformat(timespec="seconds")

    def set_up(self) -> None:
        self.set_secrets()
        job = {"run": "python -S job.py", "parameters": {"token": ""}, **self._rig.on_a_card("job", SHARES["job"])}
        self._rig.client.apply(self._rig.write("job", {"jobs": {"job": job}}, "1"))
        for name in self.endpoints:
            self.roll_out(name)
        for name in self.endpoints:
            if (state := self._rig.client.wait(name)).state == "failed":
                raise Failure(f"{name} failed before any fault: {state.detail} {state.output}")

    @property
    def acts(self) -> list[Callable[[], None]]:
        return [self.roll_out, self.submit, self.set_secrets, self.roll_back, self.submit, self.read_ledger]

    def attempt(self, act: Callable[[], None]) -> None:
        """It may be refused, if that is for a reason, or cut off with the server."""
        life = self._rig.life
        try:
            act()
            self.tally[f"{act.__name__}: confirmed"] += 1
        except StokerError as error:
            if error.code not in _REFUSALS and self._rig.was_up_since(life):
                raise Failure(f"{act.__name__} got {error.status} {error.code}: {error}") from None
            self.tally[f"{act.__name__}: {error.code}"] += 1

    def roll_out(self, name: str | None = None) -> None:
        name, version = name or self._chance.choice(self.endpoints), next(self._numbers)
        file = self._rig.write(name, {"endpoints": {name: self._spec(name, version)}}, version)
        (change,) = (each for each in self._rig.client.apply(file, wait=False).changes if each.name == name)
        self.revisions[name] = (change.revision or 0, version)

    def roll_back(self) -> None:
        name = self._chance.choice(self.endpoints)
        state = self._rig.client.rollback(name)
        self.revisions[name] = (state.rollout.revision if state.rollout else state.revision or 0, None)

    def set_secrets(self) -> None:
        number = next(self._numbers)
        self.phrases.append(phrase := f"phrase-{number}")
        try:
            self._rig.client.set_secret("PHRASE", phrase)
        except StokerError as error:
            if error.code in _REFUSALS:
                self.phrases.pop()
            raise
        self.phrases = [phrase]
        self.secrets.add(self._rig.client.set_secret(f"SECRET_{number}", phrase).name)

    def submit(self) -> None:
        if len(self._rig.client.runs(unfinished=True)) < 4:
            token = f"output-{next(self._numbers)}"
            self.runs[self._rig.client.submit("job", parameters={"token": token}).id] = token

    def read_ledger(self) -> None:
        lines = self._rig.client.cost(since=self._since, advice=False).workloads
        spent = {line.name: line.total or 0 for line in lines}
        if any(spent.get(name, 0) < was - 1e-4 for name, was in self.spent.items()):
            raise Failure(f"the ledger had reported {self.spent}, and now has {spent}")
        self.spent = spent

    def _spec(self, name: str, version: str) -> dict[str, Any]:
        spec = self._rig.on_a_card(name, SHARES[name])
        spec["env"]["VERSION"] = version
        if name == "command":
            return {**spec, "run": "exec python -S app.py"}
        if self._engine and name == "container":
            code = Path(self._rig.write(f"code-{version}", {}, version)).parent  # the engine can't see the small disk
            spec["env"]["LISTEN"] = "0.0.0.0"
            volumes = [f"{code}:/code:ro", f"{self._rig.book}:{self._rig.book}"]
            return {**spec, "image": self._engine.image, "run": "exec python3 -S /code/app.py", "volumes": volumes}
        return {**spec, "model": f"model.py:{'Single' if name == 'single' else 'Batched'}", "secrets": ["PHRASE"]}
