"""One POST to a webhook. No error's own text is passed on, since it may quote the URL."""

import asyncio
import base64
import http.client
import json
import os
import socket
import ssl
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from urllib import request
from urllib.error import URLError
from urllib.parse import unquote_to_bytes, urlsplit

from stoker.core.notices.answers import Outcome, outcome_of
from stoker.probes.web import is_loopback

PATIENCE = 10  # seconds
_MOST_BYTES = 256


async def post(url: str, body: dict[str, object]) -> Outcome:
    """On a thread that nothing waits for at exit, since looking up a name can't be cut short."""
    exchange, result = _Exchange(url, json.dumps(body).encode()), Future[Outcome]()
    result.set_running_or_notify_cancel()
    threading.Thread(target=lambda: result.set_result(exchange.outcome()), name="webhook", daemon=True).start()
    try:
        async with asyncio.timeout(PATIENCE):
            return await asyncio.wrap_future(result)
    except TimeoutError as error:
        return Outcome(problem=exchange.in_words(error))
    finally:
        exchange.cut()


class _Exchange(request.HTTPHandler, request.HTTPSHandler):
    """The only handler beside that of proxies, so no redirect is followed."""

    def __init__(self, url: str, content: bytes) -> None:
        request.AbstractHTTPHandler.__init__(self)
        self._url, self._content, self._parts = url, content, urlsplit(url)
        self._host = self._parts.netloc.rpartition("@")[2]
        self._proxy_variable: str | None = None
        self._socket: socket.socket | None = None
        self._is_cut = False

    def outcome(self) -> Outcome:
        try:
            with self._opener().open(self._request(), timeout=PATIENCE) as answer:
                content = b""
                with suppress(OSError, http.client.HTTPException):
                    content = answer.read1(_MOST_BYTES) if answer.status >= 400 else b""
                return outcome_of(self._url, answer.status, content, answer.headers["Retry-After"], time.time())
        except Exception as error:
            return Outcome(problem=self.in_words(error.reason if isinstance(error, URLError) else error))

    def cut(self) -> None:
        """Or an answer that trickles would keep the thread for ever."""
        self._is_cut = True
        with suppress(OSError):
            if self._socket:
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def do_open(self, http_class: Any, req: request.Request, **options: Any) -> http.client.HTTPResponse:
        exchange = self

        class Connection(http_class):  # type: ignore[misc]
            def connect(self) -> None:
                super().connect()
                exchange._socket = self.sock
                if exchange._is_cut:  # it has been counted as failed, and will be sent again
                    raise TimeoutError

        return super().do_open(Connection, req, **options)

    def https_open(self, req: request.Request) -> http.client.HTTPResponse:
        return self.do_open(http.client.HTTPSConnection, req, context=ssl.create_default_context())

    def in_words(self, error: object) -> str:
        fix = (
            f"Check its URL{f', the proxy in {self._proxy_variable}' if self._proxy_variable else ''} and the network."
        )
        if isinstance(error, ssl.SSLCertVerificationError):
            why = "it is for another name" if "mismatch" in error.verify_message else error.verify_message
            fix = "Check its URL. For a CA of your own, start the server with SSL_CERT_FILE."
            return f"Its certificate is not trusted: {why}. {fix}"
        if isinstance(error, ssl.SSLError):
            return "No TLS connection could be made. Check that its URL has the right scheme and port."
        if isinstance(error, TimeoutError):
            return f"It did not answer within {PATIENCE:g} s. {fix}"
        if isinstance(error, socket.gaierror):
            return f"Its host's name could not be looked up. {fix}"
        if isinstance(error, OSError) and error.errno:
            return f"It can't be reached: {os.strerror(error.errno).lower()}. {fix}"
        if self._proxy_variable and not isinstance(error, http.client.HTTPException):
            return f"The proxy did not let it through. {fix}"
        return f"It hung up, or did not answer in HTTP. {fix}"

    def _opener(self) -> request.OpenerDirector:
        scheme, opener = self._parts.scheme, request.OpenerDirector()
        proxies = {} if is_loopback(self._host) or request.proxy_bypass(self._host) else request.getproxies()
        self._proxy_variable = f"{scheme.upper()}_PROXY" if scheme in proxies else None
        for handler in (request.ProxyHandler(proxies), self, request.UnknownHandler()):
            opener.add_handler(handler)
        return opener

    def _request(self) -> request.Request:
        parts, headers = self._parts, {"Content-Type": "application/json", "User-Agent": "stoker"}
        if parts.username is not None:
            login = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        return request.Request(parts._replace(netloc=self._host, fragment="").geturl(), self._content, headers)
