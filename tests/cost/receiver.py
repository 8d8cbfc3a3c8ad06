"""A webhook on loopback, which also acts as a proxy. How it answers is set for each path."""

import json
import select
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.posts = []  # (path, headers, body, answer)
        self.answers = {}  # by path: (status, headers, content), "trickle" or "hang up"
        self.tunnels = {}  # by the host and port that are asked for, the port on loopback that they lead to
        self.was_cut_off = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def taken(self, path):
        """The texts that it has answered with 200."""
        return [body["text"] for at, _, body, answer in self.posts if at == path and answer[0] == 200]

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answers.get(self.path, (200, {}, b"ok"))
        self.server.posts.append((self.path, self.headers, body, answer))
        if answer == "trickle":
            self._trickle()
        elif answer != "hang up":
            status, headers, content = answer
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(content)

    def do_CONNECT(self):
        if self.path not in self.server.tunnels:
            self.send_error(403)
            return
        with socket.create_connection(("127.0.0.1", self.server.tunnels[self.path])) as far, suppress(OSError):
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def _trickle(self):
        with suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not select.select([self.connection], [], [], 0.02)[0]:
                self.wfile.write(b"z")
        self.server.was_cut_off.set()

    def log_message(self, *_):
        pass
