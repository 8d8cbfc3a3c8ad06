"""HTTP to one server. http.client follows no redirect and uses no proxy, so the token goes nowhere else."""

import http.client
import json
import os
import re
import ssl
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

from stoker.client.errors import StokerError
from stoker.home import Home, ServerAddress, read_address

if TYPE_CHECKING:
    from stoker.snapshots.tree import Tree

_CONNECT_SECONDS = 10
_LOOK_SECONDS = 60
_DOWNLOAD_SECONDS = 300  # of silence
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]*-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Transport:
    address: ServerAddress
    is_local: bool = False

    def ask(self, method: str, path: str, body: object = None, **query: object) -> Any:
        """The control API's answer."""
        content = None if body is None else encode(body)
        return self.send(method, self.url(path, **query), content, _LOOK_SECONDS if method == "GET" else None)

    def url(self, path: str, **query: object) -> str:
        given = urlencode({key: value for key, value in query.items() if value is not None}, errors="replace")
        return f"{self.address.url}/api/v1{path}?{given}"

    def upload(self, tree: "Tree", progress: Callable[[str, int, int], None]) -> None:
        from stoker.snapshots.archive import stream

        self.send("PUT", self.url(f"/snapshots/{tree.key}", size=tree.size), stream(tree, progress), None)

    def send(
        self,
        method: str,
        url: str,
        body: bytes | Iterable[bytes] | None,
        patience: float | None,
        with_token: bool = True,
    ) -> Any:
        """The answer's JSON."""
        with self._exchange(method, url, body, patience, with_token) as response:
            status, content = response.status, response.read()
        return self._read(url, status, content)

    @contextmanager
    def download(self, url: str) -> Iterator[http.client.HTTPResponse]:
        with self._exchange("GET", url, None, _DOWNLOAD_SECONDS, True) as response:
            if response.status >= 300:
                self._read(url, response.status, response.read())
            yield response

    def _read(self, url: str, status: int, content: bytes) -> Any:
        parts = urlsplit(url)
        return _read(status, content, f"{parts.scheme}://{parts.netloc}", url.startswith(self.address.url + "/api/"))

    @contextmanager
    def _exchange(
        self, method: str, url: str, body: bytes | Iterable[bytes] | None, patience: float | None, with_token: bool
    ) -> Iterator[http.client.HTTPResponse]:
        headers = (
            {"Content-Type": "application/json" if isinstance(body, bytes) else "application/x-tar"} if body else {}
        )
        if with_token:
            headers["Authorization"] = f"Bearer {self.address.token}"
        parts = urlsplit(url)
        try:
            with closing(self._connect(url)) as connection:
                connection.sock.settimeout(patience)
                with suppress(BrokenPipeError, ConnectionResetError):  # it may have refused before it read everything
                    connection.request(method, f"{parts.path}?{parts.query}".rstrip("?"), body, headers)
                yield connection.getresponse()
        except ssl.SSLCertVerificationError as error:
            is_misnamed = "mismatch" in error.verify_message
            fix = "Use a name that it has" if is_misnamed else "If it is your own, use `stoker login URL --ca FILE`"
            raise StokerError(
                f"{parts.netloc}'s certificate is not trusted: {error.verify_message.rstrip('.')}. {fix}.", "tls"
            ) from None
        except (OSError, http.client.HTTPException) as error:
            is_cut_off = isinstance(error, ConnectionResetError) and parts.scheme == "http"
            hint = " If it uses TLS, write https://." * is_cut_off
            message = f"No Stoker server answers at {parts.scheme}://{parts.netloc}: {error}.{hint}"
            raise StokerError(message, "unreachable") from None

    def _connect(self, url: str) -> http.client.HTTPConnection:
        parts = urlsplit(url)
        if parts.scheme == "http":
            connection = http.client.HTTPConnection(parts.hostname or "", parts.port, timeout=_CONNECT_SECONDS)
        else:
            context = self.tls(parts.hostname == urlsplit(self.address.url).hostname)
            connection = http.client.HTTPSConnection(
                parts.hostname or "", parts.port, timeout=_CONNECT_SECONDS, context=context
            )
        connection.connect()
        return connection

    def tls(self, is_the_server: bool) -> ssl.SSLContext:
        certificate = self.address.certificate
        context = ssl.create_default_context(cadata=certificate if is_the_server else None)
        if certificate:
            context.load_verify_locations(cadata=certificate)
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            # The home gives the server's very certificate, which need not name loopback.
            context.check_hostname = not (self.is_local and is_the_server)
        return context


def find(url: str | None, token: str | None, certificate: str | None = None) -> Transport:
    """The server that is named, else STOKER_URL's, else the one of `stoker login`, else this home's."""
    home = Home()
    token = (os.environ.get("STOKER_TOKEN", "") if token is None else token).strip()
    if not (token.isascii() and token.isprintable()):
        raise StokerError("The token holds characters that no token has. Copy it again.", "unauthorized")
    try:
        login = read_address(home.login)
        if url := url or os.environ.get("STOKER_URL"):
            url = _checked(url)
            saved = login if login and login.url == url else ServerAddress(url, "")
            return Transport(ServerAddress(url, token or saved.token, certificate or saved.certificate))
        server = login or home.find_server()
    except (OSError, ValueError, KeyError) as error:
        fix = "Set STOKER_HOME to the server's home, or STOKER_URL and STOKER_TOKEN to its address."
        raise StokerError(f"{home.path} can't be read ({error}). {fix}", "bad_home") from None
    if server is None:
        fix = "Start one with `stoker server`, `stoker apply` or `stoker serve MODEL`."
        raise StokerError(f"No Stoker server is running in {home.path}. {fix}", "no_server")
    return Transport(ServerAddress(server.url, token or server.token, server.certificate), is_local=login is None)


def read_certificates(file: Path) -> str:
    """Without the text between them, which in a system's bundle is not ASCII, as `ssl` needs it to be."""
    try:
        text = file.read_text("ascii", errors="replace")
    except OSError as error:
        raise StokerError(f"{file} can't be read: {error.strerror}.", "tls") from None
    found = "".join(f"{each}\n" for each in _CERTIFICATE.findall(text))
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=found)
    except (ssl.SSLError, ValueError):
        fix = "Give one in PEM, which starts with -----BEGIN CERTIFICATE-----."
        raise StokerError(f"{file} holds no certificate that can be read. {fix}", "tls") from None
    return found


def encode(value: object) -> bytes:
    def as_list(array: Any) -> Any:
        if not hasattr(array, "tolist"):
            raise StokerError(
                f"A {type(array).__name__} can't be sent. Give lists, dicts, text and numbers.", "bad_request"
            )
        return array.tolist()

    return json.dumps(value, default=as_list).encode()


def _checked(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in ("http", "https") and host and parts.port != 0 and url.isascii():
            return parts.geturl().rstrip("/")
    raise StokerError(f"{url!r} is not a server's address. Write it as https://HOST:8751.", "bad_url")


def _read(status: int, content: bytes, origin: str, is_api: bool) -> Any:
    try:
        body: Any = json.loads(content) if content else None
    except ValueError:
        body, status = (None, max(status, 300)) if is_api else (content.decode(errors="replace"), status)
    if status < 300:
        return body
    is_stokers = isinstance(body, dict) and {"error", "code"} <= body.keys()
    if not (is_stokers or is_api):  # a command's or a container's own
        said = " ".join(content[:2000].decode(errors="replace").split())[:300]
        raise StokerError(f"The endpoint answered {status}: {said}", "bad_answer", status)
    if status == 401 and is_api:
        fix = "Correct or unset STOKER_TOKEN" if os.environ.get("STOKER_TOKEN") else f"Run `stoker login {origin}`"
        message = f"{origin} refused the token. {fix}."
        raise StokerError(message, "unauthorized", status)
    if not is_stokers and status >= 500:
        raise StokerError(f"{origin} failed with {status}. Its terminal or log says why.", "bad_answer", status)
    if not is_stokers or (is_api and body["code"] in ("no_such_route", "foreign_host")):
        message = f"{origin} answered {status}. It must be the address of Stoker's control API, not the gateway's."
        raise StokerError(message, "bad_answer", status)
    raise StokerError(body["error"], body["code"], status, body)
