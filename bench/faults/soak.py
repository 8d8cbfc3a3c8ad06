"""Thousands of wakes on one server, whose long-lived processes must not grow."""

import http.client
import itertools
import json
import os
import signal
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

from bench.faults.rig import PATIENCE, Rig
from bench.processes import MIB
from bench.results import Failure

ALLOWED_MIB = 2
_STEADY = ("one", "two", "three", "four")  # two fit at a time, so in this order each request is a wake
_SAMPLES = 240


@dataclass(frozen=True)
class Sample:
    mib: float
    descriptors: int


@dataclass(frozen=True)
class Trend:
    """Of the second quarter of a run, and of its last. The first is for warming up."""

    before: Sample
    after: Sample

    @property
    def is_flat(self) -> bool:
        return self.after.mib - self.before.mib <= ALLOWED_MIB and self.after.descriptors <= self.before.descriptors


def trend(samples: list[Sample]) -> Trend:
    def level(part: list[Sample]) -> Sample:
        # Work in hand only ever adds descriptors, and a leak raises the least.
        return Sample(median(sample.mib for sample in part), min(sample.descriptors for sample in part))

    quarter = len(samples) // 4
    return Trend(level(samples[quarter : 2 * quarter]), level(samples[-quarter:]))


def soak(rig: Rig, seconds: float, wakes: int) -> tuple[int, dict[str, Trend]]:
    """The wakes that the server has counted, and each watched process's trend."""
    steady = {name: {"model": "model.py:Batched", **rig.on_a_card(name, 14000)} for name in _STEADY}
    steady["command"] = {"run": "exec python -S app.py", "sleep_after": "1s", **rig.on_a_card("command", 1000)}
    job = {"run": "python -S job.py", "parameters": {"token": ""}, **rig.on_a_card("job", 1000)}
    rig.client.apply(rig.write("steady", {"endpoints": steady, "jobs": {"job": job}}, "1"))
    for name in _STEADY:
        _ask(rig, name, "predict", "first")
    watched = {"server": rig.process.pid, "base": rig.client.workload(_STEADY[0]).pids["base"]}
    watched |= {f"template of {name}": rig.client.workload(name).pids["template"] for name in _STEADY}

    samples, before, started = defaultdict(list), _wakes(rig), time.monotonic()
    with ThreadPoolExecutor(1) as aside:
        chore = aside.submit(_chores, rig, 0)
        for number in itertools.count(1):
            time.sleep(max(0, started + number * seconds / wakes - time.monotonic()))
            _ask(rig, _STEADY[number % len(_STEADY)], "predict" if number % 3 else "stream", f"token-{number}")
            if number % max(1, wakes // _SAMPLES):
                continue
            for role, pid in watched.items():
                samples[role].append(_sample(pid))
            print(number, round(time.monotonic() - started), *(of[-1] for of in samples.values()), file=sys.stderr)
            if chore.done():
                chore.result()
                chore = aside.submit(_chores, rig, len(samples["server"]))
            if number >= wakes and (counted := _wakes(rig) - before) >= wakes:
                break
        chore.result()
    return counted, {role: trend(of) for role, of in samples.items()}


def _chores(rig: Rig, number: int) -> None:
    """The rest of a server's life, each part of which could leak too."""
    client = rig.client
    client.workloads(), client.gpus(), client.events(), client.logs(_STEADY[0]), client.cost()
    if number % 2:
        _ask(rig, "command", "predict", f"token-{number}")
    elif (run := client.wait_for_run(client.submit("job", parameters={"token": number}).id)).exit_code:
        raise Failure(f"{run.label} failed: {run.detail}")
    if number % 4 == 0:
        rolled = {"rolled": {"model": "model.py:Single", **rig.on_a_card("rolled", 1000)}}
        client.apply(rig.write("rolled", {"endpoints": rolled}, str(number)))
        if replica := client.workload("rolled").pids["replica"]:
            os.kill(replica, signal.SIGKILL)


def _ask(rig: Rig, name: str, route: str, token: str) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", rig.port, timeout=PATIENCE)) as connection:
        connection.request("POST", f"/endpoints/{name}/{route}", json.dumps({"instances": [token]}))
        response = connection.getresponse()
        if f'"{token}"' not in (answer := response.read().decode()) or response.status != 200:
            raise Failure(f"{name} answered {token} with {response.status} {answer}")


def _wakes(rig: Rig) -> int:
    return sum(rig.client.workload(name).starts for name in _STEADY)


def _sample(pid: int) -> Sample:
    """Anonymous memory, since the kernel takes and gives a file's pages as other programs need them."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    kib = sum(int(status[key].split()[0]) for key in ("RssAnon", "VmSwap"))
    return Sample(round(kib * 1024 / MIB, 2), psutil.Process(pid).num_fds())
