"""AIP_STORAGE_URI, against a stand-in for Cloud Storage and the metadata server."""

import base64
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from stoker.runtime import gcs
from stoker.spec.errors import SpecError


class Google(BaseHTTPRequestHandler):
    """Lists one object on each page."""

    def do_GET(self):
        status, body = self.answer(urlsplit(self.path).path, parse_qs(urlsplit(self.path).query))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def answer(self, path, query):
        objects = self.server.objects
        if path.endswith("/service-accounts/default/token") and self.headers["Metadata-Flavor"] == "Google":
            return 200, {"access_token": "granted"}
        if self.headers["Authorization"] != "Bearer granted" or not path.startswith("/storage/v1/b/ours/o"):
            return 403, {}
        if query.get("alt") == ["media"]:
            content = objects[unquote(path.rpartition("/")[2])]
            self.server.damage -= 1
            return 200, content.swapcase() if self.server.damage >= 0 else content
        names = [name for name in objects if name.startswith(query["prefix"][0])]
        at = int(query.get("pageToken", ["0"])[0])
        items = [self.describe(name, objects[name]) for name in names[at : at + 1]]
        return 200, {"items": items} | ({"nextPageToken": str(at + 1)} if at + 1 < len(names) else {})

    def describe(self, name, content):
        md5 = base64.b64encode(hashlib.md5(content).digest()).decode()
        return {"name": name, "size": str(len(content)), "md5Hash": md5}

    def log_message(self, *_):
        pass


@pytest.fixture
def google(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Google) as server:
        server.objects = {"v1/": b"", "v1/factor": b"7", "v1/more/a b?": b"text", "v10/factor": b"0"}
        server.damage, host = 0, f"127.0.0.1:{server.server_port}"
        server.variables = {"GCE_METADATA_HOST": host, "STORAGE_EMULATOR_HOST": f"http://{host}", "no_proxy": "*"}
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(gcs, "_PAUSES", (0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_server_loads_what_it_has_downloaded(tripler, run, google):
    runtime = run(tripler, AIP_STORAGE_URI="gs://ours/v1", **google.variables)
    assert runtime.predict([1]) == [7]


def test_a_damaged_file_is_fetched_again_but_not_for_ever(google, tmp_path):
    google.damage = 2
    gcs.download("gs://ours/v1/more/", tmp_path, print)
    assert (tmp_path / "a b?").read_text() == "text"
    google.damage = 3
    with pytest.raises(SpecError, match="arrived damaged"):
        gcs.download("gs://ours/v1/more/", tmp_path, print)


@pytest.mark.parametrize(
    ("address", "words"),
    [("gs://theirs/v1", "403.*Storage Object Viewer"), ("gs://ours/v2", "holds no files"), ("gs://ours/up", "inside")],
)
def test_what_cannot_be_had_is_explained(google, tmp_path, address, words):
    google.objects["up/../escaped"] = b""
    with pytest.raises(SpecError, match=words):
        gcs.download(address, tmp_path / "weights", print)
