"""https:// addresses and archives, against servers on loopback."""

import asyncio
import base64
import hashlib
import io
import shutil
import ssl
import sys
import tarfile
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest
import trustme

from stoker.host.remote.errors import Unreachable
from stoker.spec.errors import SpecError
from tests.remote.conftest import files_in, serving

MODEL = b"the model's bytes"


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        site, path = self.server, urlsplit(self.path).path
        site.requests.append((path, self.headers["Authorization"]))
        body, headers = site.body, {"Content-Length": len(site.body), **site.headers}
        status = site.status
        if path in site.redirects:
            status, body, headers = 302, b"", {"Location": site.redirects[path]}
        elif wanted := self.headers["Range"]:
            body = body[int(wanted.removeprefix("bytes=").rstrip("-")) :]
            status, headers = 206, headers | {"Content-Length": len(body)}
        self.send_response(status)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: site.hangs_up_after])

    def log_message(self, *_):
        pass


def as_site(server):
    vars(server).update(body=MODEL, headers={"ETag": '"1"'}, status=200, redirects={}, requests=[], hangs_up_after=None)
    return server


@pytest.fixture
def site():
    with serving(Files) as server:
        yield as_site(server)


@pytest.fixture
def secure_site(downloads, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    downloads.credentials["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
    with serving(Files, tls) as server:
        yield as_site(server)


def test_a_file_is_downloaded_once_and_then_needs_no_process(downloads, secure_site, monkeypatch):
    address = secure_site.url.replace("//", "//me:hunter22@") + "/Model.onnx?signature=s1gned"
    pin = downloads.pin(address)
    assert (pin.entry, pin.size, downloads.left()) == ("Model.onnx", len(MODEL), [])

    async def together():
        return await asyncio.gather(*(downloads.fetching(address, pin) for _ in range(3)))

    [folder] = set(asyncio.run(together()))
    assert files_in(folder) == {"Model.onnx": MODEL}
    assert secure_site.requests == [("/Model.onnx", "Basic " + base64.b64encode(b"me:hunter22").decode())] * 2
    assert not [word for word in ("hunter22", "s1gned") if word in f"{pin} {downloads.reports}"]
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    assert downloads.fetch(address, pin) == folder


def test_a_token_stays_with_its_host(downloads, site):
    with serving(Files) as other:
        site.redirects = {"/a.onnx": "/b.onnx", "/b.onnx": f"{as_site(other).url}/c.onnx"}
        downloads.credentials["DOWNLOAD_TOKEN"] = "t0ken-of-ours\n"
        downloads.pin(f"{site.url}/a.onnx")
    assert site.requests == [("/a.onnx", "Bearer t0ken-of-ours"), ("/b.onnx", "Bearer t0ken-of-ours")]
    assert other.requests == [("/c.onnx", None)]


def test_a_file_without_validators_is_pinned_by_its_content(downloads, site):
    site.headers = {
        "Content-Length": None,
        "ETag": 'W/"weak"',
        "Content-Disposition": 'attachment; filename="../m.onnx"',
    }
    pin = downloads.pin(f"{site.url}/download")
    assert (pin.entry, pin.size, files_in(downloads.store / pin.key)) == ("m.onnx", len(MODEL), {"m.onnx": MODEL})
    assert downloads.pin(f"{site.url}/download") == pin
    shutil.rmtree(downloads.store / pin.key)
    site.body = MODEL.upper()
    with pytest.raises(SpecError, match="not the file that was pinned"):
        downloads.fetch(f"{site.url}/download", pin)


def test_a_broken_download_goes_on_where_it_stopped(downloads, site):
    site.hangs_up_after = 3
    folder = downloads.fetch(f"{site.url}/m.onnx#sha256={hashlib.sha256(MODEL).hexdigest()}")
    assert files_in(folder) == {"m.onnx": MODEL}


def test_an_archive_is_unpacked_and_downloaded_once(downloads, site):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("./export/model.joblib")
        member.size = len(MODEL)
        archive.addfile(member, io.BytesIO(MODEL))
    site.body, address = packed.getvalue(), f"{site.url}/model.tar.gz"
    pin = downloads.pin(address)
    assert (downloads.pin(address), len(site.requests)) == (pin, 3)
    assert (pin.entry, pin.size) == ("model.joblib", len(MODEL))
    shutil.rmtree(downloads.store / pin.key)
    assert files_in(downloads.fetch(address, pin)) == {"model.joblib": MODEL}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fragment", "headers", "later", "words"),
    [
        ("#sha256=" + "0" * 64, {}, {}, "its sha256 is"),
        ("", {"Content-MD5": base64.b64encode(bytes(16)).decode()}, {}, "its md5 is"),
        ("", {"ETag": '"1"'}, {"ETag": '"2"'}, "has changed since it was pinned"),
        ("", {"ETag": '"1"', "Content-Length": 1 << 60}, {}, "of disk, but only"),
    ],
)
def test_a_download_that_fails_leaves_nothing(downloads, site, fragment, headers, later, words):
    site.headers, address = headers, f"{site.url}/m.onnx{fragment}"
    pin = downloads.pin(address)
    site.headers |= later
    with pytest.raises(SpecError, match=words):
        downloads.fetch(address, pin)
    assert downloads.left() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "path", "kind", "words"),
    [
        (401, "/m.onnx", SpecError, "stoker secret set DOWNLOAD_TOKEN"),
        (404, "/m.onnx", SpecError, "There is nothing at"),
        (503, "/m.onnx", Unreachable, "could not be reached"),
        (200, "/m.pkl", SpecError, "not a model that Stoker serves"),
        (200, "/m.zip", SpecError, "can't be unpacked"),
    ],
)
def test_a_refusal_says_what_to_do_and_hides_the_query(downloads, site, status, path, kind, words):
    site.status = status
    with pytest.raises(SpecError, match=words) as refusal:
        downloads.pin(f"{site.url}{path}?signature=s1gned")
    assert (type(refusal.value), "s1gned" in str(refusal.value), downloads.left()) == (kind, False, [])


def test_a_server_that_is_down_is_told_from_a_refusal(downloads, closed_url):
    with pytest.raises(Unreachable):
        downloads.pin(f"{closed_url}/m.onnx")


@pytest.mark.slow
def test_https_is_neither_left_nor_taken_on_trust(downloads, secure_site, site):
    secure_site.redirects = {"/m.onnx": f"{site.url}/m.onnx"}
    with pytest.raises(SpecError, match="not https"):
        downloads.pin(f"{secure_site.url}/m.onnx")
    downloads.credentials.clear()
    with pytest.raises(SpecError, match=r"not trusted.*SSL_CERT_FILE"):
        downloads.pin(f"{secure_site.url}/m.onnx")
    assert site.requests == []


def test_a_missing_extra_is_named_with_its_command(downloads, monkeypatch):
    monkeypatch.setitem(sys.modules, "gcsfs", None)
    with pytest.raises(SpecError, match=r"needs gcsfs.* install .*'gcsfs>="):
        downloads.pin("gs://models/m.onnx")
