"""A server for a command or a container, which answers as the models do. Any image with Python can run it."""

import json
import os
import signal
import socket
import threading
from contextlib import suppress

VERSION = "the version that was applied"


def serve(connection):
    with suppress(OSError), connection, connection.makefile("rb") as reader:
        while reader.readline():
            headers = dict(line.lower().split(b":", 1) for line in iter(lambda: reader.readline().strip(), b""))
            tokens = json.loads(reader.read(int(headers.get(b"content-length", 0))) or "{}").get("instances", [])
            own = {"name": os.environ["NAME"], "version": VERSION, "secret": None}
            body = json.dumps({"predictions": [{**own, "token": token} for token in tokens]}).encode()
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))


signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # a container's first process has no default for it
if "BOOK" in os.environ:
    import card

    card.sign_in()
listener = socket.create_server((os.environ.get("LISTEN", "127.0.0.1"), int(os.environ["PORT"])))
while True:
    threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()
