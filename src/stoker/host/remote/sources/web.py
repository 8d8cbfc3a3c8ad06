"""One file on a web server."""

import base64
import hashlib
import ipaddress
import os
import re
import urllib.request
from contextlib import suppress
from http.client import HTTPException, HTTPMessage, HTTPResponse, IncompleteRead
from pathlib import Path, PurePosixPath
from ssl import SSLError
from typing import IO
from urllib.error import HTTPError, URLError
from urllib.parse import SplitResult, quote, unquote, urlsplit

from stoker.host.remote import contents
from stoker.host.remote.disk import require_room
from stoker.host.remote.errors import changed, unreachable
from stoker.host.remote.messages import File
from stoker.host.remote.sources.interface import Source, from_base64
from stoker.spec.errors import SpecError

_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 20
_ATTEMPTS = 4  # in a row that bring nothing new


class Web(Source):
    is_file = True

    def __init__(self, address: str) -> None:
        super().__init__(address)
        parts = urlsplit(address)
        # urllib takes no password in an address, and no space or letter beyond ASCII.
        plain = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        self._url = re.sub(r"[^!-~]", lambda match: quote(match[0]), plain)
        self._authorization = _authorization(parts, self.shown_as)
        self._sha256 = parts.fragment.lower().removeprefix("sha256=")
        if parts.fragment and not re.fullmatch(r"(?i)sha256=[0-9a-f]{64}", parts.fragment):
            raise SpecError(f"After {self.shown_as}, write #sha256= and the 64 digits that `sha256sum` prints.")

    @property
    def identity(self) -> str:
        return hashlib.sha256(self._url.encode()).hexdigest()  # a query may choose the file

    def find(self) -> list[str]:
        with self._open() as response:  # not HEAD, which a signed address does not allow
            self._headers = response.headers
        name = unquote(urlsplit(self._url).path).rpartition("/")[2]
        if not (contents.is_archive(name) or contents.is_model_file(name)):
            name = PurePosixPath(self._headers.get_filename() or "").name or name
        if self._headers.get_content_type() == "text/html" and not name.endswith((".html", ".htm")):
            raise SpecError(
                f"{self.shown_as} is a web page, perhaps one to sign in on. Give the address of a file; a folder must "
                "come as a .zip or .tar.gz."
            )
        return [name or "download"]

    def describe(self, name: str) -> File:
        length = self._headers.get("Content-Length", "")
        size = int(length) if length.isdecimal() else None
        if self._sha256:
            return File(name, size, checksums={"sha256": self._sha256})
        md5 = self._headers.get("Content-MD5", "")
        checksums = from_base64({"md5": md5 if re.fullmatch(r"[\w+/]{22}==", md5) else None})
        return File(name, size, _validator(self._headers), checksums=checksums)

    def save(self, file: File, folder: Path) -> None:
        can_resume, failures = bool(file.tag or file.checksums), 0
        with open(folder / file.name, "wb") as target:
            while True:
                start = target.tell()
                try:
                    return self._append(file, target, folder)
                except (ConnectionError, TimeoutError, HTTPException, SSLError):
                    failures = 1 if target.tell() > start else failures + 1
                    if not can_resume or failures == _ATTEMPTS:
                        raise

    def _append(self, file: File, target: IO[bytes], folder: Path) -> None:
        with self._open(target.tell()) as response:
            if file.tag and _validator(response.headers) != file.tag:
                raise changed(self.shown_as)
            to_skip = 0 if response.status == 206 else target.tell()
            while chunk := response.read(_CHUNK_BYTES):
                target.write(chunk[to_skip:])
                to_skip = max(0, to_skip - len(chunk))
                if file.size is None:
                    require_room(folder, _CHUNK_BYTES, self.shown_as)
                elif target.tell() > file.size:
                    raise changed(self.shown_as)
            if response.length:
                raise IncompleteRead(b"", response.length)

    def _open(self, start: int = 0) -> HTTPResponse:
        request = urllib.request.Request(self._url, headers={"User-Agent": "stoker"})
        if start:
            request.add_header("Range", f"bytes={start}-")
        if self._authorization:
            request.add_unredirected_header("Authorization", self._authorization)
        response: HTTPResponse = urllib.request.build_opener(_Redirects).open(request, timeout=_TIMEOUT_SECONDS)
        return response

    def explain(self, error: Exception) -> SpecError | None:
        if not isinstance(error, HTTPError):
            is_lost = isinstance(error, URLError) and "SSL" not in type(error.reason).__name__
            return unreachable(self.shown_as) if is_lost else None
        if error.code in (401, 403):
            return SpecError(
                f"{self.shown_as} refused the download. If it takes a bearer token, run `stoker secret set "
                "DOWNLOAD_TOKEN` and list DOWNLOAD_TOKEN in the endpoint's `secrets`. A signature may have expired."
            )
        if error.code in (404, 410):
            return SpecError(f"There is nothing at {self.shown_as}. Check the address.")
        return unreachable(self.shown_as) if error.code in (408, 429) or error.code >= 500 else None


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Credentials go only to the host that they were given for."""

    def redirect_request(
        self, req: urllib.request.Request, fp: IO[bytes], code: int, msg: str, headers: HTTPMessage, newurl: str
    ) -> urllib.request.Request | None:
        old, new = urlsplit(req.full_url), urlsplit(newurl)
        if new.scheme not in ("https", old.scheme):
            raise SpecError(f"{old.hostname} redirects to an address that is not https. Give the final address.")
        request = super().redirect_request(req, fp, code, msg, headers, newurl)
        authorization = req.get_header("Authorization")
        if request and authorization and (new.scheme, new.netloc) == (old.scheme, old.netloc):
            request.add_unredirected_header("Authorization", authorization)
        return request


def _authorization(parts: SplitResult, shown_as: str) -> str | None:
    if parts.username is not None:
        pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        header = f"Basic {base64.b64encode(pair.encode()).decode()}"
    elif token := os.environ.get("DOWNLOAD_TOKEN", "").strip():
        header = f"Bearer {token}"
    else:
        return None
    if parts.scheme != "https" and not _is_loopback(parts.hostname or ""):
        raise SpecError(f"{shown_as} would get its password or DOWNLOAD_TOKEN unencrypted. Use https://.")
    return header


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _validator(headers: HTTPMessage) -> str:
    """A weak ETag may stay when the bytes change."""
    etag = headers.get("ETag", "")
    return etag if etag and not etag.startswith("W/") else headers.get("Last-Modified", "")
