"""`hf:` ids, with the real Hub client against a stand-in Hub on loopback."""

import asyncio
import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

import psutil
import pytest

from stoker.host.remote.errors import Unreachable
from stoker.spec.errors import SpecError
from tests.harness import is_running, wait_for
from tests.remote.conftest import files_in, serving

COMMIT = "c0ffee" + "0" * 34
TOKEN = "hf_of_one_who_accepted"
USED = {
    "config.json": b'{"architectures": ["BertForSequenceClassification"]}',
    "model.safetensors": b"weights",
    "vocab[1].txt": b"words",
}
UNUSED = {name: name.encode() for name in ["pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "own.py"]}
FETCH = """
import pathlib, sys
from tests.remote.conftest import Downloads
Downloads(pathlib.Path(sys.argv[1])).fetch("hf:acme/model")
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
        files = self.server.files
        match parts:
            case ["api", "models", "acme", "model", "revision", revision] if revision not in ("main", "v1", COMMIT):
                self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
            case ["api", "models", "acme", "model" | "gated", "tree", *_]:
                self.reply(200, json.dumps([tree_entry(name, data) for name, data in files.items()]).encode())
            case ["api", "models", "acme", "model" | "gated" as name, *_]:
                self.reply(200, json.dumps({"id": f"acme/{name}", "sha": COMMIT}).encode())
            case ["acme", "gated", "resolve", *_] if self.headers["Authorization"] != f"Bearer {TOKEN}":
                self.reply(403, b"", {"X-Error-Code": "GatedRepo"})
            case ["acme", "model" | "gated", "resolve", _, *path]:
                name = "/".join(path)
                if self.command == "GET":
                    self.server.fetched.add(name)
                    if name == "model.safetensors":
                        self.server.may_send_weights.wait()
                headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{oid(files[name])}"'}
                self.reply(200, self.server.damaged.get(name, files[name]), headers)
            case _:
                self.reply(404, b"", {"X-Error-Code": "RepoNotFound"})

    do_HEAD = do_GET  # noqa: N815

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def oid(data):
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()


def tree_entry(name, data):
    lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 1}
    return {"type": "file", "path": name, "size": len(data), "oid": oid(data), "lfs": lfs if "model" in name else None}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(Hub) as server:
        vars(server).update(files=USED | UNUSED, damaged={}, fetched=set(), may_send_weights=threading.Event())
        server.may_send_weights.set()
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        yield server
        server.may_send_weights.set()


def test_a_commit_is_pinned_then_fetched_and_then_needs_no_hub(downloads, hub, tmp_path, monkeypatch):
    blobs = tmp_path / "hf" / "hub" / "models--acme--model" / "blobs"
    blobs.mkdir(parents=True)
    (blobs / f"{oid(USED['model.safetensors'])}.of-a-killed-download.incomplete").touch()
    pin = downloads.pin("hf:acme/model@v1", needs_task=True)
    assert (pin.kind, pin.key, pin.size, hub.fetched) == ("hub", COMMIT, sum(map(len, USED.values())), {"config.json"})
    folder = downloads.fetch("hf:acme/model@v1", pin)
    assert (files_in(folder), hub.fetched, downloads.left()) == (USED, set(USED), [])
    assert ("Downloading acme/model", 12, 12) in downloads.reports
    assert not list(blobs.glob("*.incomplete"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert downloads.pin("hf:acme/model@v1", needs_task=True) == pin
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    assert downloads.fetch("hf:acme/model@v1", pin) == folder


def test_a_gated_model_takes_the_secret(downloads, hub):
    with pytest.raises(SpecError, match=r"Accept its terms.*`stoker secret set HF_TOKEN`"):
        downloads.pin("hf:acme/gated")
    downloads.credentials["HF_TOKEN"] = TOKEN
    assert files_in(downloads.fetch("hf:acme/gated")) == USED


@pytest.mark.slow
def test_files_takes_a_whole_repository_of_any_kind(downloads, hub):
    hub.files = UNUSED
    with pytest.raises(SpecError, match="is gated"):
        downloads.pin("hf:acme/gated", is_model=False)
    assert files_in(downloads.fetch("hf:acme/model", is_model=False)) == UNUSED


@pytest.mark.slow
def test_a_hub_that_is_down_matters_only_for_what_is_not_cached(downloads, hub, closed_url):
    pin = downloads.pin("hf:acme/model")
    downloads.fetch("hf:acme/model", pin)
    downloads.credentials["HF_ENDPOINT"] = closed_url
    assert downloads.pin("hf:acme/model") == pin
    with pytest.raises(Unreachable):
        downloads.pin("hf:acme/other")


@pytest.mark.slow
def test_damaged_weights_are_not_kept(downloads, hub):
    hub.damaged = {"model.safetensors": b"WEIGHTS"}
    pin = downloads.pin("hf:acme/model")
    with pytest.raises(SpecError, match="its sha256 is"):
        downloads.fetch("hf:acme/model", pin)
    hub.damaged = {}
    assert files_in(downloads.fetch("hf:acme/model", pin)) == USED


@pytest.mark.slow
def test_a_download_does_not_outlive_the_server(hub, tmp_path, pytestconfig):
    hub.may_send_weights.clear()
    with subprocess.Popen([sys.executable, "-c", FETCH, tmp_path], cwd=pytestconfig.rootpath) as server:
        try:
            wait_for(lambda: "model.safetensors" in hub.fetched)
            [download] = psutil.Process(server.pid).children()
        finally:
            server.kill()
    wait_for(lambda: not is_running(download.pid))


@pytest.mark.slow
def test_a_cancelled_download_ends(downloads, hub):
    pin = downloads.pin("hf:acme/model")
    hub.may_send_weights.clear()

    async def cancel():
        others = psutil.Process().children()
        fetching = asyncio.create_task(downloads.fetching("hf:acme/model", pin))
        await asyncio.to_thread(wait_for, lambda: "model.safetensors" in hub.fetched)
        [download] = set(psutil.Process().children()) - set(others)
        fetching.cancel()
        await asyncio.wait([fetching])
        return download.pid

    assert not is_running(asyncio.run(cancel()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "offline", "words"),
    [
        ("hf:acme/model", "0", "DetrForObjectDetection"),
        ("hf:acme/typo", "0", "has no model acme/typo"),
        ("hf:acme/model@v2", "0", "has no revision 'v2'"),
        ("hf:acme/model", "1", "is not in the cache"),
    ],
)
def test_a_refusal_comes_before_the_weights(downloads, hub, model, offline, words):
    hub.files |= {"config.json": b'{"architectures": ["DetrForObjectDetection"]}'}
    downloads.credentials["HF_HUB_OFFLINE"] = offline
    with pytest.raises(SpecError, match=words):
        downloads.pin(model, needs_task=True)
    assert "model.safetensors" not in hub.fetched


@pytest.mark.slow
def test_apply_uses_the_servers_secret_for_a_gated_model_and_keeps_it_from_the_model(stack, hub):
    stack.start().write_model(
        answer="[sorted(os.listdir(self.path)), 'HF_TOKEN' in os.environ]", loading="self.path = path"
    )
    hub.files = USED
    assert "stoker secret set HF_TOKEN" in stack.apply(a={"files": "hf:acme/gated"}, code=1)
    stack.run("secret", "set", "HF_TOKEN", stdin=TOKEN)
    stack.apply()
    assert stack.predict("a") == [sorted(USED), False]


@pytest.mark.slow
def test_serve_shows_the_download_and_what_it_waits_for(launch, hub):
    hub.files = {"model.safetensors": bytes(2**21)}
    hub.may_send_weights.clear()
    server = launch("def predict(instances):\n    return instances\n", "--files", "hf:acme/model")
    wait_for(lambda: "model.safetensors" in hub.fetched)
    assert server.status()["state"] == "starting"
    hub.may_send_weights.set()
    assert "Downloading acme/model: 100% of 2 MiB" in server.ready().terminal
