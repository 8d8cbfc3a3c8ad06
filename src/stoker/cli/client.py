"""Calls the control API of the server that STOKER_URL or STOKER_HOME leads to."""

import http.client
import json
import os
from typing import Any
from urllib.parse import urlsplit

from stoker.cli.text import fail
from stoker.home import Home, ServerAddress


def get(path: str) -> Any:
    server = _find_server()
    # http.client follows no redirect and uses no proxy, so the token goes to this server alone.
    try:
        url = urlsplit(server.url)
        if url.scheme not in ("http", "https") or not url.hostname:
            fail(f"STOKER_URL is {server.url!r}. Write it as http://HOST:PORT.")
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        connection = kind(url.hostname, url.port, timeout=10)
        connection.request(
            "GET", f"{url.path.rstrip('/')}/api/v1{path}", headers={"Authorization": f"Bearer {server.token}"}
        )
        response = connection.getresponse()
        if response.status == 401:
            fail(f"{server.url} refused the token. Set STOKER_TOKEN to the one in that server's server.json.")
        if response.status != 200:
            fail(f"{server.url} answered {response.status}. It must be the control API's address, not the gateway's.")
        return json.load(response)
    except (OSError, ValueError, http.client.HTTPException) as error:
        fail(f"No Stoker server answers at {server.url}: {error}")


def _find_server() -> ServerAddress:
    if url := os.environ.get("STOKER_URL"):
        token = os.environ.get("STOKER_TOKEN", "").strip()
        if not (token.isascii() and token.isprintable()):
            fail("STOKER_TOKEN holds characters that no token has. Copy it again.")
        return ServerAddress(url, token)
    home = Home()
    try:
        server = home.find_server()
    except OSError as error:
        fail(f"{error}. Set STOKER_HOME to the server's home, or STOKER_URL and STOKER_TOKEN to its address.")
    return server or fail(f"No Stoker server is running in {home.path}. Start one with `stoker serve MODEL`.")
