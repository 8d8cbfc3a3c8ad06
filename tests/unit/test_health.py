"""Stoker's own requests to a server."""

import asyncio
import gc
import socket
import struct

import uvloop

from stoker.host import health


def test_a_probe_that_is_reset_has_no_answer_and_logs_nothing(monkeypatch, caplog):
    # This finalizer hides the fault, except when the collector happens to run it last.
    monkeypatch.delattr(asyncio.StreamReaderProtocol, "__del__")

    def reset(listener):
        with listener.accept()[0] as connection:
            connection.recv(1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    async def probe():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            asking = health.ask("GET", listener.getsockname()[1], "/health", None)
            return (await asyncio.gather(asking, asyncio.to_thread(reset, listener)))[0]

    assert uvloop.run(probe()) is None
    gc.collect()
    assert "ConnectionResetError" not in caplog.text
