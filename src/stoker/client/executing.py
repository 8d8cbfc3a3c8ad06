"""The client's end of `stoker exec`. api/exec.py describes the messages."""

import json
import os
import signal
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress

from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus
from websockets.sync.client import ClientConnection, connect

from stoker.client.client import Client, _of
from stoker.client.errors import StokerError


def execute(client: Client, name: str, command: Sequence[str], container: str | None) -> int:
    """With this process's standard streams. Returns the command's exit code."""
    has_terminal = os.isatty(0) and os.isatty(1)
    order = {"command": command, "container": container, "terminal": _size() if has_terminal else None}
    try:
        with _connect(client, name) as socket:
            socket.send(json.dumps(order | {"term": os.environ.get("TERM", "xterm")}))
            with _handed_over(socket) if has_terminal else nullcontext():
                threading.Thread(target=_pass_input, args=[socket], daemon=True).start()
                while isinstance(message := socket.recv(), bytes):
                    with open(message[0], "wb", closefd=False) as stream:
                        stream.write(message[1:])
    except ConnectionClosed:
        raise StokerError("The connection to the server was lost.", "unreachable") from None
    if "error" in (last := json.loads(message)):
        raise StokerError(last["error"], "failed")
    return int(last["exit"])


def _connect(client: Client, name: str) -> ClientConnection:
    transport, url = client._transport, client._transport.url(f"{_of(name)}/exec")
    try:
        return connect(
            "ws" + url.removeprefix("http"),
            ssl=transport.tls(is_the_server=True) if url.startswith("https") else None,
            additional_headers={"Authorization": f"Bearer {transport.address.token}"},
            proxy=None,
            compression=None,
            ping_interval=None,  # an answer would wait behind input that the command is slow to read
        )
    except (InvalidHandshake, OSError) as error:
        is_forbidden = isinstance(error, InvalidStatus) and error.response.status_code == 403
        why = "This token may not run commands." if is_forbidden else f"The server took no WebSocket: {error}."
        raise StokerError(why, "forbidden" if is_forbidden else "unreachable") from None


def _pass_input(socket: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                socket.send(data)
        socket.send(b"")


@contextmanager
def _handed_over(socket: ClientConnection) -> Iterator[None]:
    """Every key, Ctrl-C too, goes to the command's own terminal."""

    def tell_size() -> None:
        with suppress(ConnectionClosed):
            socket.send(json.dumps(_size()))

    before = termios.tcgetattr(0)
    signal.signal(signal.SIGWINCH, lambda *_: threading.Thread(target=tell_size, daemon=True).start())
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(1)
    return rows, columns
