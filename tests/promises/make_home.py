"""Uses a server as a team would, and keeps what it wrote as homes/VERSION.tar.gz. Run this file at each release."""

import getpass
import io
import json
import os
import shutil
import socket
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path

import tests.conftest  # noqa: F401  # keeps SDKs from looking for an account
from tests.clouds.aws import REGION, shared_aws
from tests.harness import wait_for
from tests.notebooks.lab import Lab
from tests.promises.homes import ARCHIVES, CARDS, PLACEHOLDER, USER, ask, replace_in
from tests.server.stack import Stack

MODEL = """\
import os

class Model:
    def load(self, path):
        with open(os.path.join(path, "factor")) as file:
            self.factor = int(file.read())

    def predict(self, instances):
        print("predicting")
        return [[self.factor * each, os.environ["API_KEY"][::-1]] for each in instances]
"""
FILE = """\
project: shop
budget: {limit: 900, warn_at: 50%}
pools:
  local: {price: 0.40, budget: 300 GPU-hours a week}
  burst: {kind: aws, region: REGION, machine: g4dn.xlarge}
endpoints:
  ranker: {model: model.py:Model, files: weights, secrets: [API_KEY], gpu: {memory: 2GiB}, sleep_after: 5m}
  office: {model: model.py:Model, files: weights, secrets: [API_KEY], schedule: Mon-Fri 08:00-18:00 Europe/Berlin}
  remote: {pool: burst, run: python -m http.server $PORT, gpu: 1, expires: 30d}
jobs:
  count: {run: wc -c < model.py | tee $STOKER_OUTPUT/size, gpu: 1, cron: 0 3 1 1 * UTC}
  fail: {run: echo broken; exit 3, retries: 1}
pipelines:
  release:
    parameters: {factor: 5}
    steps:
      train: {run: printf $STOKER_PARAM_FACTOR > $STOKER_OUTPUT/factor, gpu: 1, cache: [model.py]}
      ship: {deploy: ranker, output: train, after: [train]}
notebooks:
  scratch: {sleep_after: 1h}
""".replace("REGION", REGION)
# By route, the fields that a server reads from its home. None is all of them.
WORKLOAD = "name kind project owner pool revision run cron schedule expires_at manual gpu_memory_bytes"
COST = "busy idle starting workloads"  # the rest grows for as long as the machine is there


def use(stack, aws):
    client = stack.client
    (stack.project / "model.py").write_text(MODEL)
    (stack.project / "weights").mkdir()
    (stack.project / "weights/factor").write_text("2")
    stack.write(FILE)
    client.set_secret("API_KEY", "made-up-value")
    client.apply(wait=False)
    client.wait("ranker")
    (stack.project / "weights/factor").write_text("3")
    client.apply(wait=False)
    for name in ("ranker", "office"):
        client.wait(name)
    for name in ("count", "fail", "release"):
        client.wait_for_run(client.submit(name).id)
    assert [client.predict("ranker", [1])[0][0] for _ in range(3)] == [5, 5, 5]
    Lab(stack, "scratch").ask(
        "/api/contents/notes.txt", "PUT", json={"type": "file", "format": "text", "content": "kept"}
    )

    client.start("remote")
    wait_for(lambda: client.machines()[0].id)
    wait_for(lambda: client.cost("7d", pool="burst", advice=False).gpu_hours.total)
    for name in ("remote", "scratch", "office"):
        client.stop(name)
        client.wait(name)
    client.stop_machine("burst")
    wait_for(lambda: client.machines()[0].state == "stopped")

    tokens = {
        "member": client.create_token("team", "member", gpu_limit=1.5),
        "caller": client.create_token("web-app", "call-only", endpoints=["ranker"]),
        "revoked": client.create_token("former", "admin"),
    }
    client.revoke_token("former")
    return tokens | {"notebook": client.open_notebook("scratch").token}


def answers_of(stack):
    def only(fields, answer):
        if isinstance(answer, list):
            return [only(fields, each) for each in answer]
        return {key: answer[key] for key in fields.split()} if fields else answer

    days = [(datetime.now(UTC) + timedelta(days=days)).date() for days in (-1, 2)]
    routes = {
        **dict.fromkeys(["secrets", "tokens", "runs", "workloads/ranker/traffic"]),
        **dict.fromkeys(f"runs/{run.id}" for run in stack.client.runs()),
        **{f"runs/{run.id}/logs": "lines" for run in stack.client.runs()},
        **dict.fromkeys(f"workloads/{each.name}/revisions" for each in stack.client.workloads()),
        "workloads": WORKLOAD,
        "workloads/ranker/logs": "lines",
        "events?workload=release": None,
        "machines": "pool kind type id zone is_spot",
        f"cost?since={days[0]}&until={days[1]}&pool=local": COST,
        f"cost?since={days[0]}&until={days[1]}&pool=burst": "gpu_hours",
    }
    return {route: only(routes[route], answer) for route, answer in ask(stack, routes).items()}


def disowned(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def pack(folder, names, target):
    with tarfile.open(target, "w:gz") as archive:
        for name in names:
            archive.add(folder / name, name, filter=disowned)


def disown(backup):
    with tarfile.open(fileobj=io.BytesIO(backup.read_bytes())) as old, tarfile.open(backup, "w") as new:
        for member in old:
            new.addfile(disowned(member), old.extractfile(member))


def require_nothing_private(folder, names):
    private = [
        str(folder),
        sys.prefix,
        sys.base_prefix,
        str(Path.home()),
        f"{socket.gethostname()}:",
        f'"{getpass.getuser()}"',
    ]
    files = [each for name in names for each in (folder / name, *(folder / name).rglob("*")) if each.is_file()]
    found = [(str(file), text) for file in files for text in private if text.encode() in file.read_bytes()]
    assert not found, found


def make(folder, target):
    aws, stack = shared_aws(), Stack(folder)
    os.environ.update(aws.env, STOKER_HOME=str(stack.home))
    os.chdir(stack.project)
    with closing(stack):
        tokens = use(stack.start(*CARDS, "--disk-budget", "7GiB", "--template-memory", "3GiB", env=USER), aws)
        stack.client.stop("scratch")
        stack.client.wait("scratch")
        stack.run("server", "stop")
        stack.process.wait()
        shutil.copytree(stack.home, folder / "first", symlinks=True)
        answers = answers_of(stack.start(*CARDS, env=USER))
        stack.run("server", "stop")
        stack.process.wait()
        stack.home.rename(folder / "second")
        (folder / "first").rename(stack.home)

    for name in ("work", "cache"):  # safe to delete
        shutil.rmtree(stack.home / name, ignore_errors=True)
    replace_in(stack.home, str(folder), PLACEHOLDER)
    replace_in(stack.home, sys.prefix, "/opt/stoker")
    stack.run("backup", str(folder / "backup.tar"))
    disown(folder / "backup.tar")
    facts = {"made_at": time.time(), "tokens": tokens, "answers": answers}
    (folder / "facts.json").write_text(json.dumps(facts, indent=1).replace(str(folder), PLACEHOLDER))
    names = ["home", "shop", "backup.tar", "facts.json"]
    require_nothing_private(folder, names)
    pack(folder, names, target)


if __name__ == "__main__":
    archive = ARCHIVES / f"{version('stoker')}.tar.gz"
    if archive.exists():
        sys.exit(f"{archive} is there already. A released version's home is never made again.")
    ARCHIVES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch).resolve(), archive)
