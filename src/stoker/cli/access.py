"""`stoker secret`, `token`, `login` and `logout`."""

import getpass
import json
import os
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stoker.cli.connect import connected, connected_or_started, reporting_errors
from stoker.cli.text import AsJson, fail, local_time, note, print_json, print_table, say
from stoker.client.errors import StokerError

secret = typer.Typer(help="Values that workloads get as variables, and that are never shown.", no_args_is_help=True)
token = typer.Typer(help="Give people and programs access to the server.", no_args_is_help=True)

SecretName = Annotated[str, typer.Argument(metavar="NAME")]
Holder = Annotated[str, typer.Argument(metavar="HOLDER", help="A person's or a program's name.")]
_MOST_INPUT = 1 << 20


class Role(StrEnum):
    ADMIN = "admin"
    MEMBER = "member"
    READ_ONLY = "read-only"
    CALL_ONLY = "call-only"


@secret.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def set_secret(context: typer.Context, name: SecretName) -> None:
    """Store a secret. Its value is read from standard input."""
    if context.args or "=" in name:  # said without quoting them
        raise typer.BadParameter("Give only the name, and the value on standard input, out of your shell's history.")
    value = _read_hidden(f"Value of {name}: ")
    with connected_or_started() as client:
        stored = client.set_secret(name, value)
    users = ", ".join(stored.used_by)
    say(f"{name} is set." + f" To have it take effect, `stoker restart` each of: {users}." * bool(users))


@secret.command("ls")
def list_secrets(as_json: AsJson = False) -> None:
    """List the secrets' names."""
    with connected() as client:
        found = client.secrets()
    rows = [[each.name, each.owner, local_time(each.updated_at), ", ".join(each.used_by)] for each in found]
    print_json(found) if as_json else print_table(["NAME", "OWNER", "SET", "USED BY"], rows)


@secret.command("rm")
def remove_secret(name: SecretName) -> None:
    """Remove a secret that no workload uses."""
    with connected() as client:
        client.remove_secret(name)
    say(f"{name} is removed.")


@token.command("create")
def create_token(
    holder: Holder,
    role: Annotated[Role | None, typer.Option(help="By default member, or call-only with --endpoint.")] = None,
    endpoints: Annotated[
        list[str] | None,
        typer.Option("--endpoint", metavar="NAME", help="What a call-only token may call. Repeatable."),
    ] = None,
    gpu_limit: Annotated[float | None, typer.Option(min=0, metavar="CARDS", help="For a member: 2, or 0.5.")] = None,
) -> None:
    """Make a token, and print it this once."""
    chosen = role or (Role.CALL_ONLY if endpoints else Role.MEMBER)
    with connected() as client:
        print(client.create_token(holder, chosen.value, endpoints=endpoints or [], gpu_limit=gpu_limit))
        if unknown := sorted(set(endpoints or []) - {workload.name for workload in client.workloads()}):
            note(f"There is no endpoint {', '.join(unknown)} yet. The token will work for whichever gets that name.")
    note(f"That is {holder}'s {chosen} token. Only its hash is kept, so it can't be shown again.")


@token.command("ls")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens' holders."""
    with connected() as client:
        found = client.tokens()
    rows = [[t.holder, t.role, ", ".join(t.endpoints), t.gpu_limit, local_time(t.created_at)] for t in found]
    print_json(found) if as_json else print_table(["HOLDER", "ROLE", "ENDPOINTS", "GPU LIMIT", "CREATED"], rows)


@token.command("revoke")
def revoke_token(holder: Holder) -> None:
    """End a token at once. Its holder's workloads keep running."""
    with connected() as client:
        client.revoke_token(holder)
    say(f"{holder}'s token is revoked.")


def login(
    url: Annotated[str, typer.Argument(metavar="URL", help="The control API's, such as https://gpu-box:8751.")],
    ca: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, metavar="FILE", help="A certificate to trust for it.")
    ] = None,
) -> None:
    """Use a server elsewhere from now on. The token is read from STOKER_TOKEN or standard input."""
    from stoker.client.client import Client
    from stoker.home import Home, write_private

    with reporting_errors():
        client = Client(url, os.environ.get("STOKER_TOKEN") or _read_hidden("Token: "), ca=ca)
        try:
            server, address = client.server(), client._transport.address
        except StokerError as error:
            if error.code == "unauthorized":
                fail(f"{url} refused the token. Check that it is whole, and that it has not been revoked.")
            raise
    write_private(Home().login, asdict(address))
    say(f"Logged in to {address.url} as {server.holder} ({server.role}). `stoker logout` undoes that.")
    if address.url.startswith("http:") and server.needs_token:
        note("This connection is not encrypted, so the token crosses the network in the clear.")


def logout() -> None:
    """Forget the server of `stoker login`, and use this machine's again."""
    from stoker.home import Home

    Home().login.unlink(missing_ok=True)
    say("Logged out.")


def _read_hidden(prompt: str) -> str:
    """Without the line end that `echo` and editors add."""
    if sys.stdin.isatty():
        return getpass.getpass(prompt)
    data = sys.stdin.buffer.read(_MOST_INPUT)
    has_mark = data.startswith((b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"))
    try:
        text = data.decode(json.detect_encoding(data) if has_mark else "utf-8")
    except UnicodeDecodeError:
        fail("The input is not text. Encode it first, with base64 for example.")
    return text.removesuffix("\n").removesuffix("\r")
