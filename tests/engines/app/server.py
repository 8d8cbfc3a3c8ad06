"""A server for the tests' images. It tells how it was started, and does as it is asked.

It listens where a Vertex AI, SageMaker or vLLM image would, so it stands in for each. It serves no model.
"""

import json
import os
import signal
import subprocess
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ARGUMENTS = sys.argv[1:]
HEALTH = os.environ.get("AIP_HEALTH_ROUTE", "/ping" if ARGUMENTS == ["serve"] else "/health")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == HEALTH:
            gate = os.environ.get("GATE")
            self.answer(503 if gate and not os.path.exists(gate) else 200, {})
        elif self.path == "/":
            self.answer(200, {"arguments": ARGUMENTS, "env": dict(os.environ), "host": os.uname().nodename})
        else:
            self.answer(404, {})

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/sh":
            result = subprocess.run(body, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            self.answer(200, result.stdout.strip())
        elif self.path == "/python":
            exec(body, globals())
            self.answer(200, {})
        else:
            with open("/tmp/posted", "a") as record:
                print(self.path, file=record)
            self.answer(200, {"path": self.path, "body": body.decode()})

    def answer(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def finish(*_):
    time.sleep(0.2)  # long enough for a shell that does not wait to take the container down
    print("finished in good order")
    os._exit(0)


if "ON_TERM" in os.environ:
    signal.signal(signal.SIGTERM, finish if os.environ["ON_TERM"] == "finish" else signal.SIG_IGN)
port = ARGUMENTS[ARGUMENTS.index("--port") + 1] if "--port" in ARGUMENTS else os.environ.get("AIP_HTTP_PORT")
port = int(port or (8080 if ARGUMENTS == ["serve"] else os.environ["PORT"]))
server = ThreadingHTTPServer(("0.0.0.0", port), Handler)
print("listening on", port)
server.serve_forever()
