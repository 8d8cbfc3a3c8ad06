"""`stoker ui`."""

import os
import subprocess
import sys
from typing import Annotated

import typer

from stoker.cli.connect import connected
from stoker.cli.text import note, say

_OPENING_SECONDS = 3


def ui(
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Sign in to look only, and stay signed in: for a shared screen.")
    ] = False,
    link: Annotated[bool, typer.Option("--link", help="Print the link, and open no browser.")] = False,
    sign_out: Annotated[bool, typer.Option("--sign-out", help="Sign out every browser that you signed in.")] = False,
) -> None:
    """Open the dashboard, signed in."""
    if sign_out and (read_only or link):
        raise typer.BadParameter("It takes no other option.", param_hint="--sign-out")
    from stoker.client import signing_in

    with connected() as client:
        if sign_out:
            signing_in.sign_out(client)
            return note("Every browser that was signed in with your token is signed out.")
        address, code = signing_in.new_code(client, read_only)
    url = f"{address}/#code={code.code}"
    if not link and _open_in_a_browser(url):
        return note(f"Opened {address}/ in your browser. If it does not show, use `stoker ui --link`.")
    note(f"This link signs one browser in{', read-only' * read_only}, within {code.seconds // 60} minutes:")
    say(url)
    if hint := signing_in.tunnel_hint(address, os.environ):
        note(hint)
    return None


def _open_in_a_browser(url: str) -> bool:
    # Without a screen, Python would start a text browser, which runs no scripts.
    if sys.platform == "linux" and not any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        return False
    # In a process of its own, because `webbrowser` waits for some browsers until they are closed.
    command = [sys.executable, "-I", "-c", "import sys, webbrowser; sys.exit(not webbrowser.open(input()))"]
    quiet = subprocess.DEVNULL
    opener = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)
    try:
        opener.communicate(url.encode(), _OPENING_SECONDS)
    except subprocess.TimeoutExpired:
        return True
    return opener.returncode == 0
