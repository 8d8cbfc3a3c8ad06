"""`hf:` ids, with the real Hub client against a stand-in Hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil
import pytest

from tests import hub_models
from tests.harness import is_running, wait_for

COMMIT = "c0ffee" + "0" * 34


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        parts = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
        files = self.server.files
        match parts:
            case ["api", "models", "acme", "gated", *_]:
                self.reply(403, b"", {"X-Error-Code": "GatedRepo"})
            case ["api", "models", "acme", "model", "revision", revision] if revision not in ("v1", COMMIT):
                self.reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
            case ["api", "models", "acme", "model", "tree", *_]:
                tree = [
                    {"type": "file", "path": name, "size": len(data), "oid": oid(data)} for name, data in files.items()
                ]
                self.reply(200, json.dumps(tree).encode())
            case ["api", "models", "acme", "model", *_]:
                info = {"id": "acme/model", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
                self.reply(200, json.dumps(info).encode())
            case ["acme", "model", "resolve", _, *path]:
                name = "/".join(path)
                self.server.fetched.add(name)
                if name == "model.safetensors":
                    self.server.may_send_weights.wait()
                self.reply(200, files[name], {"X-Repo-Commit": COMMIT, "ETag": f'"{oid(files[name])}"'})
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


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {file.name: file.read_bytes() for file in Path(hub_models.folder(hub_models.RERANKER)).iterdir()}
        server.files |= dict.fromkeys(["pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "own.py"], b"unused")
        server.fetched, server.may_send_weights = set(), threading.Event()
        server.handle_error = lambda *_: None  # a killed download is no error here
        server.env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_CACHE": str(tmp_path / "hf" / "hub"),
            "HF_HUB_OFFLINE": "0",
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.may_send_weights.set()
        server.shutdown()


def test_a_revision_is_downloaded_with_progress_and_without_unused_files(launch, hub, tmp_path):
    blobs = tmp_path / "hf" / "hub" / "models--acme--model" / "blobs"
    blobs.mkdir(parents=True)
    (blobs / f"{oid(hub.files['model.safetensors'])}.of-a-killed-download.incomplete").touch()
    server = launch("hf:acme/model@v1", "--task", "text-classification", "--kernel", "stock", env=hub.env)
    wait_for(lambda: "model.safetensors" in hub.fetched)
    assert (server.status()["state"], "fetched" in server.status()["detail"]) == ("starting", True)
    hub.may_send_weights.set()
    assert server.ready().run_printed_curl()["predictions"][0]["label"] == "LABEL_0"
    assert "Downloading acme/model: 100% of 88 MiB" in server.terminal
    assert hub.fetched == {name for name, data in hub.files.items() if data != b"unused"}
    assert not list(blobs.glob("*.incomplete"))


def test_a_download_does_not_outlive_the_server(launch, hub):
    server = launch("hf:acme/model@v1", env=hub.env)
    wait_for(lambda: "model.safetensors" in hub.fetched)
    [download] = psutil.Process(server.process.pid).children()
    server.process.kill()
    wait_for(lambda: not is_running(download.pid))


def test_a_model_that_cannot_be_served_is_refused_before_its_weights_are_fetched(launch, hub):
    hub.files |= {"config.json": b'{"architectures": ["DetrForObjectDetection"]}', "README.md": b"A detector."}
    assert "DetrForObjectDetection" in launch("hf:acme/model@v1", env=hub.env).fails()
    assert "model.safetensors" not in hub.fetched


@pytest.mark.parametrize(
    ("model", "offline", "words"),
    [
        ("hf:acme/typo", "0", "has no model acme/typo"),
        ("hf:acme/model@v2", "0", "has no revision 'v2'"),
        ("hf:acme/gated", "0", "set HF_TOKEN"),
        ("hf:acme/model", "1", "could not be downloaded"),
    ],
)
def test_a_refusal_says_what_to_do(launch, hub, model, offline, words):
    terminal = launch(model, env=hub.env | {"HF_HUB_OFFLINE": offline}).fails()
    assert words in terminal
    assert "Traceback" not in terminal
