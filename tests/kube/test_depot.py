"""The depot in a real cluster, driven as the other parts of a pool drive it."""

import asyncio
import json
import os
import subprocess
import threading
from contextlib import asynccontextmanager
from http.server import ThreadingHTTPServer

import pytest

from stoker.core.pods.draft import Draft, Part
from stoker.home import Storage
from stoker.host.installing import wanted_for
from stoker.host.remote.fetcher import Fetcher
from stoker.pools.interface import Blueprint, StartFailed
from stoker.pools.kubernetes.depot import link
from stoker.pools.kubernetes.depot.depots import Depots
from stoker.pools.kubernetes.pods.launching import ending, launch
from stoker.pools.kubernetes.sites import Sites
from stoker.snapshots.archive import copy_in
from stoker.snapshots.tree import read_tree
from stoker.spec.endpoint import read_endpoint
from stoker.spec.pins import Pin, Pins
from stoker.spec.pools import read_pool
from tests.environments.wheels import repack_the_workers_needs, write_wheel
from tests.kube.cluster import LABELS, PLAIN, TAINT, TAINTED, kubectl
from tests.remote.test_hub import TOKEN, UNUSED, USED, Hub

pytestmark = pytest.mark.kube

REPORT = """
import glob, json, os, pathlib, sys, greeter
weights = pathlib.Path(sys.argv[1])
pathlib.Path("written-by-the-model").touch()
print(json.dumps({
    "greeter": greeter.version,
    "is_compiled": bool(glob.glob(os.path.dirname(greeter.__file__) + "/__pycache__/greeter.*")),
    "weights": {str(each.relative_to(weights)): each.read_text() for each in weights.rglob("*") if each.is_file()},
}))
"""
LEAVE = """
import os, pathlib, sys
from stoker.pod.fetching import fetch, hand_in
from stoker.pod.kit import Kit
output = pathlib.Path("/stoker/output")
(output / "empty").mkdir(parents=True)
(output / "twice").write_text(2 * pathlib.Path("/stoker/input/word").read_text())
(output / "best").symlink_to(output / "twice")
hand_in(output, "run-1")
for forbidden in (
    lambda: hand_in(output, "run-2"),
    lambda: fetch(Kit({"other": sys.argv[1]}), os.environ["STOKER_DEPOT_PASS"]),
):
    try:
        forbidden()
    except OSError as error:
        print(error)
"""


class Heard:
    def __init__(self):
        self.lines = []

    def event(self, text, is_warning=False):
        self.lines.append(text)

    output = event

    def progress(self, what, done, total):
        self.lines.append(what)

    def has(self, words):
        return any(words in line for line in self.lines)


class Bench:
    """What a server holds, without the rest of one."""

    def __init__(self, folder, namespace, image):
        self.storage, self.namespace, self.image, self.heard = Storage(folder / "home"), namespace, image, Heard()
        self.storage.root.mkdir()
        self.set_pool()

    def set_pool(self, **keys):
        place = {"namespace": self.namespace.name, "node_selector": LABELS, "tolerations": [TAINT]}
        self.pool = read_pool({"kind": "kubernetes", "runtime_image": self.image, **place, **keys}, "lab")
        if hasattr(self, "depots"):
            self.depots.pools = {"lab": self.pool}

    @asynccontextmanager
    async def running(self):
        sites, self.depots = Sites(self.storage), Depots(self.storage)
        self.depots.pools = {"lab": self.pool}
        try:
            self.site = await sites.of(self.pool)
            yield self.depots.of(self.site, self.pool)
        finally:
            await self.depots.close()
            await sites.close()

    def snapshot(self, folder):
        tree = read_tree(folder, [each.relative_to(folder) for each in folder.rglob("*") if each.is_file()], _quiet)
        copy_in(tree, self.storage.trees, _quiet)
        return Pin("tree", tree.key, tree.size)

    def blueprint(self, keys, credentials=None, **pins):
        return Blueprint(read_endpoint(keys), Pins(**pins), {}, credentials or {}, pool=self.pool)

    async def run(self, kit, command, **supplies):
        """Returns the pod and what it printed."""
        part = Part("main", self.image, command, env=kit.variables, extra={"workingDir": kit.folder or "/"})
        draft = Draft(self.site.new_name("reader"), "test", "", read_endpoint({"run": "true"}), (part,), grace=0)
        draft = self.depots.of(self.site, self.pool).supplied(draft, kit, **supplies)
        pod = await launch(self.site, self.pool, draft, _quiet)
        code = (await ending(self.site, draft.name)).code
        printed = [line async for _, line in self.site.api.logs(draft.name, "main")]
        assert code == 0, printed
        return pod, printed

    async def kubectl(self, *arguments):
        return await asyncio.to_thread(self.namespace.kubectl, *arguments)


def _quiet(*_):
    pass


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture
def bench(tmp_path, namespace, runtime_image):
    return Bench(tmp_path, namespace, runtime_image)


@pytest.fixture
def hub(cluster, tmp_path, monkeypatch):
    """Where pods can reach it. `downloads` counts the times that its weights were sent."""

    class Counting(threading.Event):
        def wait(self):
            server.downloads += 1

    with ThreadingHTTPServer((os.environ["TESTBED_HUB_IP"], 0), Hub) as server:
        vars(server).update(files=USED | UNUSED, damaged={}, fetched=set(), may_send_weights=Counting(), downloads=0)
        server.url = "http://{}:{}".format(*server.server_address)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_files_reach_pods_on_another_node_and_are_put_back_when_the_depot_is_lost(bench, hub, tmp_path):
    kubectl("label", "namespace", bench.namespace.name, "pod-security.kubernetes.io/enforce=restricted")
    bench.set_pool(run_as_user=4321, env={"HF_ENDPOINT": hub.url, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheels"})
    project = write(tmp_path / "project", {"report.py": REPORT})
    write_wheel(project / "wheels", "greeter", "1.2")
    repack_the_workers_needs(project / "wheels")
    code, weights = bench.snapshot(project), bench.snapshot(write(tmp_path / "weights", {"deep/w.bin": "local"}))
    keys = {"model": "report.py:Model", "requirements": ["greeter"], "gpu": 0}
    local = bench.blueprint(keys | {"files": "./weights"}, code=code, files=weights)

    async def report(stock):
        pod, printed = await bench.run(stock.kit, (stock.kit.python, "report.py", stock.kit.weights))
        assert pod["spec"]["nodeName"] == TAINTED
        return json.loads(printed[-1])

    async def scenario():
        remote_keys, token = keys | {"files": "hf:acme/gated"}, {"HF_TOKEN": TOKEN}
        wanted = wanted_for(read_endpoint(remote_keys), "files")
        pinning = asyncio.create_task(Fetcher(tmp_path / "downloads").pin(wanted, token, _quiet))
        async with bench.running() as depot:
            stock = await depot.stock(local, [], bench.heard)
            assert bench.heard.has("Sending its files")
            assert bench.heard.has("+ greeter==1.2")
            assert stock.source.model.module == f"{stock.kit.folder}/report.py"
            assert [pod["spec"]["nodeName"] for pod in bench.namespace.pods("depot")] == [PLAIN]

            pin = await pinning
            with pytest.raises(StartFailed, match=r"is gated.*nothing of the server's own"):
                await depot.stock(bench.blueprint(remote_keys, code=code, files=pin), [], bench.heard)
            remote = bench.blueprint(remote_keys, token, code=code, files=pin)
            one, other = await asyncio.gather(*(depot.stock(remote, [], bench.heard) for _ in range(2)))
            assert one.environment == stock.environment
            reports = await asyncio.gather(report(stock), report(one), report(other))
            on_the_hub = {name: data.decode() for name, data in hub.files.items()}
            assert reports[0] == {"greeter": "1.2", "is_compiled": True, "weights": {"deep/w.bin": "local"}}
            assert [each["weights"] for each in reports[1:]] == [on_the_hub, on_the_hub]
            assert hub.downloads == 1

        async with bench.running() as depot:  # the next server finds it all there
            bench.heard.lines.clear()
            stock = await depot.stock(remote, [], bench.heard)
            assert (hub.downloads, bench.heard.has("Building"), bench.heard.has("Sending")) == (1, False, False)

            await bench.kubectl("delete", "deployment", "--all", "--cascade=foreground")
            assert (await report(stock))["weights"] == on_the_hub  # with nothing ordered again
            assert hub.downloads == 2

            await bench.depots.remove(bench.site)
            for kind in ("Deployment", "Service"):
                await bench.site.removed(kind, f"stoker-depot-{bench.site.owner}")
        assert not bench.namespace.find("deployments,services", "stoker.dev/home")

    asyncio.run(scenario())


def test_what_a_pod_leaves_is_its_own_and_outlives_the_depot_on_a_volume(bench, tmp_path, monkeypatch):
    bench.set_pool(storage="64MiB", storage_class=bench.namespace.offer_volume(tmp_path / "volume"))
    output = write(tmp_path / "output", {"stale": ""})

    async def scenario():
        async with bench.running() as depot:
            given = await depot.put(write(tmp_path / "input", {"word": "ab"}), bench.heard)
            private = await depot.put(write(tmp_path / "private", {"word": "secret"}), bench.heard)
            nothing = (await depot.stock(bench.blueprint({"image": "any", "port": 1}), [], bench.heard)).kit
            _, printed = await bench.run(
                nothing, ("python", "-c", LEAVE, private), parcels={"input": given}, leaves=["run-1"]
            )
            assert printed == ["The depot does not allow that with this pass."] * 2

            await bench.kubectl("delete", "pod", "--selector=stoker.dev/role=depot")
            monkeypatch.setattr(link, "PROTOCOL", 0)  # as after an upgrade, when outputs must still be had
            with pytest.raises(StartFailed, match=r"this server speaks protocol 0.*stoker build --runtime"):
                await depot.put(tmp_path / "input", bench.heard)
            assert not await depot.take("run-2", output)
            assert await depot.take("run-1", output)
            assert sorted(each.name for each in output.iterdir()) == ["best", "empty", "twice"]
            assert (os.readlink(output / "best"), (output / "twice").read_text()) == ("twice", "abab")
            await depot.discard("run-1")
            assert not await depot.take("run-1", output)

    asyncio.run(scenario())


def test_a_depot_that_cannot_run_is_explained(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(link, "BLOCKED_SECONDS", 0)
    folder, registry = write(tmp_path / "input", {"word": ""}), os.environ["TESTBED_REGISTRY"]

    async def scenario():
        async with bench.running() as depot:
            bench.set_pool(runtime_image=(late := f"{registry}/late:{bench.namespace.name}"))
            with pytest.raises(StartFailed, match=r"The depot.*can't pull .*late.*that it was pushed"):
                await depot.put(folder, bench.heard)
            for command in (["tag", f"{registry}/busybox", late], ["push", late]):
                await asyncio.to_thread(subprocess.run, ["docker", *command], check=True, capture_output=True)
            for keys, words in [
                ({"runtime_image": late}, "is not a runtime image.*stoker build --runtime"),
                ({"runtime_image": f"{registry}/busybox", "run_as_user": 1000}, "busybox.* is not a runtime image"),
                ({"service_account": "nobody"}, 'serviceaccount "nobody" not found'),
            ]:
                bench.set_pool(**keys)
                with pytest.raises(StartFailed, match=f"The depot.*{words}"):
                    await depot.put(folder, bench.heard)

    asyncio.run(scenario())
