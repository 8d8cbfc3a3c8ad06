"""Someone's own HTTP server, for `run:`. It is told what to do by variables, files and its routes."""

import json
import os
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FOLDER = Path(os.environ["FOLDER"])


def use(mib):
    """Memory on a stand-in card."""
    if usage := os.environ.get("USAGE"):
        partial = Path(usage, f"partial{os.getpid()}")
        partial.write_text(f"{os.environ['CUDA_VISIBLE_DEVICES']} {mib}")
        partial.rename(Path(usage, str(os.getpid())))


class Handler(BaseHTTPRequestHandler):
    is_asleep = False

    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        route, _, query = self.path.partition("?")
        if (FOLDER / f"broken {route[1:]}").exists():
            self.answer(503, "broken")
            return
        if route == "/sleep":
            Handler.is_asleep = True
            use(os.environ.get("ASLEEP"))
        elif route == "/wake_up":
            Handler.is_asleep = False
            use(os.environ.get("AWAKE"))
        elif route == "/use":
            use(query)
        elif route == "/exit":
            os._exit(3)
        elif route == "/hang-up":
            return
        elif route == "/wait":
            (FOLDER / f"{query}.reached").touch()
            while not (FOLDER / f"{query}.open").exists():
                time.sleep(0.005)
        elif route == "/spawn":
            line = "sleep 600 >/dev/null & echo $!; setsid sh -c \"trap '' TERM; exec sleep 600\" >/dev/null & echo $!"
            self.answer(200, subprocess.check_output(line, shell=True, text=True).split())
            return
        elif route not in ("/ready", "/predict", "/about"):
            self.answer(404, "no such route")
            return
        version = os.environ.get("VERSION")
        self.answer(
            200, {"predictions": [version], "pid": os.getpid(), "asleep": self.is_asleep, "env": dict(os.environ)}
        )

    do_POST = do_GET  # noqa: N815

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)


use(os.environ.get("AWAKE"))
print("listening", file=sys.stderr)
ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("LISTEN") or os.environ["PORT"])), Handler).serve_forever()
