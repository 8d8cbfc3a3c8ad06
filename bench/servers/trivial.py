"""An HTTP server that does next to nothing, so that a proxy's cost stands out. Any image with Python can run it."""

import asyncio
import os
import re
import signal

LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, is_whole, body = self.received.partition(b"\r\n\r\n")
        length = LENGTH.search(head)
        if is_whole and len(body) >= (int(length[1]) if length else 0):
            self.received = b""
            answer = body.replace(b"instances", b"predictions")
            self.transport.write(HEAD % len(answer) + answer)


async def main():
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # a container's first process has no default for it
    host, port = os.environ.get("BENCH_HOST", "127.0.0.1"), int(os.environ["PORT"])
    server = await asyncio.get_running_loop().create_server(Echo, host, port)
    await server.serve_forever()


asyncio.run(main())
