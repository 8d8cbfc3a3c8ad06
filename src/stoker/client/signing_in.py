"""Signs browsers in to the dashboard, and out."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from stoker import views
from stoker.client.client import Client


def new_code(client: Client, is_read_only: bool) -> tuple[str, views.SignInCode]:
    """With the dashboard's address."""
    code = client._ask(views.SignInCode, "POST", "/session/code", read_only=is_read_only)
    transport = client._transport
    return (transport.is_local and code.url) or transport.address.url, code


def sign_out(client: Client) -> None:
    client._send("DELETE", "/session")


def tunnel_hint(address: str, environment: Mapping[str, str]) -> str | None:
    parts = urlsplit(address)
    if "SSH_CONNECTION" not in environment or parts.hostname not in ("127.0.0.1", "localhost") or not parts.port:
        return None
    return f"From your own machine, first run: ssh -N -L {parts.port}:127.0.0.1:{parts.port} THIS_HOST"
