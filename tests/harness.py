"""Runs `stoker serve` as a user would, and talks to it over loopback."""

import json
import os
import socket
import ssl
import subprocess
import textwrap
import time
from contextlib import suppress

import httpx
import psutil

from tests import forked
from tests.forked import STOKER

# In seconds; only a failing test waits this long. On a busy machine, a pod that requests no CPU is the last to get any.
PATIENCE = 300 if os.environ.get("STOKER_TEST_KUBE") else 120


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while True:
        began = time.monotonic()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "gave up waiting"
        # A costly question is asked less often, or it takes the cores from what it waits for.
        longest = min(max(0.5, (began - (deadline - PATIENCE)) / 4), 2)
        time.sleep(min(max(0.01, 10 * (took := time.monotonic() - began)), 0.1 if took < 0.04 else longest))


def http_client(**options):
    """For plain HTTP. It trusts no authority, because loading them all takes longer than many a test."""
    return httpx.Client(timeout=PATIENCE, trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), **options)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Server:
    """A `stoker serve` of the endpoint `m`, with a home of its own inside `folder`."""

    def __init__(self, folder, model, *options, env=None):
        self.folder = folder
        self.home = folder / ".home"
        self.env = {**os.environ, "STOKER_HOME": str(self.home), **(env or {})}
        self._log = folder / ".terminal"
        self._log.write_text("")
        command = [*STOKER, "serve", model, "--name", "m", "--port", "0", *options]
        self.process = forked.start(command, self.env, self._log, folder)
        self.http = http_client(limits=httpx.Limits(max_connections=None))
        self._url = None

    @property
    def terminal(self):
        return self._log.read_text()

    @property
    def url(self):
        self._url = self._url or self.status()["url"]
        return self._url

    @property
    def origin(self):
        return self.url.removesuffix("/endpoints/m")

    def api(self):
        def published():
            assert self.process.poll() is None, self.terminal
            return (self.home / "server.json").exists()

        wait_for(published)
        return json.loads((self.home / "server.json").read_text())

    def status(self):
        api = self.api()
        headers = {"Authorization": f"Bearer {api['token']}"}
        return wait_for(lambda: self.http.get(f"{api['url']}/api/v1/workloads", headers=headers).json())[0]

    def wait_until(self, state):
        return wait_for(lambda: (status := self.status())["state"] == state and status)

    def ready(self):
        wait_for(lambda: "Ctrl-C" in self.terminal or self.process.poll() is not None)
        assert self.process.poll() is None, self.terminal
        return self

    def fails(self):
        """The terminal of a server that gave up."""
        assert self.process.wait(PATIENCE) == 1, self.terminal
        return self.terminal

    def post(self, instances, **parameters):
        return self.http.post(f"{self.url}/predict", json={"instances": instances, "parameters": parameters})

    def predict(self, instances, **parameters):
        response = self.post(instances, **parameters)
        assert response.status_code == 200, (response.text, self.terminal)
        return response.json()["predictions"]

    def open_requests(self):
        lines = self.http.get(f"{self.origin}/metrics").text.splitlines()
        return int(float(next(line for line in lines if line.startswith("stoker_open_requests")).split()[-1]))

    def connect(self):
        return socket.create_connection(("127.0.0.1", httpx.URL(self.url).port), timeout=PATIENCE)

    def send(self, instances, **parameters):
        """Send a request without waiting. Pass the socket to `read_answer`, or close it to go away."""
        connection = self.connect()
        connection.sendall(raw_request(json.dumps({"instances": instances, "parameters": parameters}).encode()))
        return connection

    def run_printed_curl(self):
        line = next(line for line in self.terminal.splitlines() if line.strip().startswith("curl "))
        return json.loads(subprocess.check_output(f"{line} -sS --noproxy '*'", shell=True))

    def stop(self):
        self.http.close()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(0.5)
        self.process.kill()
        self.process.wait()


def raw_request(body, headers=b""):
    return b"POST /endpoints/m/predict HTTP/1.1\r\nHost: localhost\r\n%bContent-Length: %d\r\n\r\n%b" % (
        headers,
        len(body),
        body,
    )


def read_answers(connection, count):
    """Each answer's status, headers and JSON. Closes the connection."""
    answers = []
    with connection, connection.makefile("rb") as stream:
        for _ in range(count):
            status = int(stream.readline().split()[1])
            headers = dict(line.decode().strip().split(": ", 1) for line in iter(stream.readline, b"\r\n"))
            answers.append((status, headers, json.loads(stream.read(int(headers["content-length"])))))
    return answers


def read_answer(connection):
    status, _, body = read_answers(connection, 1)[0]
    return status, body


# Models in tests wait on files, so that no test depends on how long anything takes.
_GATES = """
def wait_at(gate):
    import os, time
    open(f"{gate}.reached", "w").close()
    while not os.path.exists(f"{gate}.open"):
        time.sleep(0.005)
"""


def write_model(folder, source):
    (folder / "model.py").write_text(textwrap.dedent(source) + _GATES)
    return "model.py:Model" if "class Model" in source else "model.py:predict"


def reach(folder, gate):
    wait_for((folder / f"{gate}.reached").exists)


def open_gate(folder, gate):
    (folder / f"{gate}.open").touch()


def recording_in(lines):
    """Stands in for whatever takes events."""
    return lambda text, is_warning=False: lines.append(text)
