"""A pod's address may be of either family, whichever its cluster uses."""

import socket


def listen(port: int, backlog: int | None = None) -> socket.socket:
    has_both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if has_both else socket.AF_INET
    return socket.create_server(("", port), family=family, backlog=backlog, dualstack_ipv6=has_both)
