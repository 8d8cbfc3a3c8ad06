"""Notices callers who have gone, where the event loop would not. A silent stream would hold a card for them."""

import asyncio
import select
import socket

_PROBING = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}


def probe_silent_callers(listening: socket.socket) -> None:
    """For a laptop that was shut, or a network that went. Connections inherit this."""
    listening.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _PROBING.items():
        if hasattr(socket, name):
            listening.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def has_hung_up(transport: asyncio.Transport) -> bool:
    """For a socket whose reading is paused. Only Linux can see a close behind unread bytes; a reset shows anywhere."""
    if transport.is_closing():
        return False
    watch = select.poll()
    watch.register(transport.get_extra_info("socket").fileno(), getattr(select, "POLLRDHUP", 0))
    return bool(watch.poll(0))
