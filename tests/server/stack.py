"""Runs `stoker server` and its commands as a user would, over loopback."""

import json
import os
import subprocess
import sys
import textwrap
import threading
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import httpx
import psutil
import pytest
from typer.testing import CliRunner

from stoker import Client
from stoker.cli.main import app
from tests import forked
from tests.harness import STOKER, http_client, wait_for

# It answers with its version and its cards. Gates are files, so that no test depends on how long anything takes.
MODEL = """
import os, time

def wait_at(gate):
    path = os.path.join({gates!r}, gate)
    open(f"{{path}}.reached", "w").close()
    while not os.path.exists(f"{{path}}.open"):
        time.sleep(0.005)

class Model:
    def load(self, path):
        {loading}

    def to(self, device):
        {moving}

    def predict(self, instances, gate=None):
        if gate:
            wait_at(gate)
        return [{answer} for instance in instances]
"""


class Stack:
    def __init__(self, folder):
        self.folder, self.home, self.project = folder, folder / "home", folder / "shop"
        self.project.mkdir()
        self.process = None
        self.http = http_client(limits=httpx.Limits(max_connections=None))
        self.write_model()

    def start(self, *options, env=None, program=STOKER):
        """On free ports, which the home remembers."""
        ports = [] if (self.home / "settings.json").exists() else ["--port", "0", "--api-port", "0"]
        (self.home / "server.json").unlink(missing_ok=True)
        environment = {**os.environ, "STOKER_HOME": str(self.home), **(env or {})}
        self.process = forked.start([*program, "server", *ports, *options], environment, self.folder / "terminal")
        wait_for(lambda: (self.home / "server.json").exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.terminal
        self.address = json.loads((self.home / "server.json").read_text())
        self.client = Client()
        self.gateway = self.client.server().gateway_url
        return self

    def set_clock(self, text):
        (self.folder / "next").write_text(str(datetime.fromisoformat(text).timestamp()))
        (self.folder / "next").rename(self.folder / "clock")

    def start_at(self, text, *options):
        """With a wall clock that stands still until it is set."""
        self.set_clock(text)
        program = [sys.executable, "-P", Path(__file__).with_name("on_a_set_clock.py")]
        return self.start(*options, program=program, env={"CLOCK": str(self.folder / "clock")})

    def kill(self):
        """Returns the processes that it had."""
        workers = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.wait()
        return workers

    def close(self):
        self.http.close()
        self._end_tasks()
        if self.process:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(1)
            self.process.kill()
            self.process.wait()
            assert "Traceback" not in self.terminal, self.terminal

    def _end_tasks(self):
        """They would outlive the server. Each one's supervisor is given its folder in this home."""
        if any((self.home / "tasks").glob("*")):
            for process in psutil.process_iter(["cmdline"]):
                if any(word.startswith(f"{self.home}/tasks/") for word in process.info["cmdline"] or ()):
                    family = [process]
                    with suppress(psutil.Error):  # it may have ended with its parent
                        family += process.children(recursive=True)
                    for each in family:
                        with suppress(psutil.Error):
                            each.kill()

    @property
    def terminal(self):
        return (self.folder / "terminal").read_text()

    def write_model(self, answer="1", loading="pass", moving="pass", file="model.py"):
        source = MODEL.format(gates=str(self.folder), answer=answer, loading=loading, moving=moving)
        (self.project / file).write_text(source)

    def write(self, text=None, **endpoints):
        """stoker.yaml, from its text or from each endpoint's keys beside `model`."""
        document = {"endpoints": {name: {"model": "model.py:Model", **keys} for name, keys in endpoints.items()}}
        (self.project / "stoker.yaml").write_text(textwrap.dedent(text) if text else json.dumps(document, indent=1))

    def apply(self, *options, code=0, **endpoints):
        if endpoints:
            self.write(**endpoints)
        return self.run("apply", *options, code=code)

    def run(self, *arguments, code=0, stdin=None, env=None):
        result = CliRunner().invoke(app, arguments, input=stdin, env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json"))

    def post(self, name, instance=0, headers=None, **parameters):
        body = {"instances": [instance], "parameters": parameters}
        return self.http.post(f"{self.gateway}/endpoints/{name}/predict", json=body, headers=headers)

    def predict(self, name, instance=0, **parameters):
        response = self.post(name, instance, **parameters)
        assert response.status_code == 200, response.text
        return response.json()["predictions"][0]

    def states(self):
        return {workload.name: workload.state for workload in self.client.workloads()}

    def until(self, name, condition):
        return wait_for(lambda: condition(workload := self.client.workload(name)) and workload)

    def until_state(self, name, state):
        return self.until(name, lambda workload: workload.state == state and workload.is_settled)

    def reach(self, gate):
        wait_for((self.folder / f"{gate}.reached").exists)

    def open(self, gate):
        (self.folder / f"{gate}.open").touch()

    @contextmanager
    def traffic(self, *names):
        """A caller for each name, who sends one request after another. Gives the list of (name, answer or status)."""
        answers, is_over = [], threading.Event()

        def call(name):
            while not is_over.is_set():
                try:
                    response = self.post(name)
                    answers.append((name, response.json().get("predictions", [response.status_code])[0]))
                except httpx.HTTPError as error:
                    answers.append((name, repr(error)))

        callers = [threading.Thread(target=call, args=[name]) for name in names]
        for caller in callers:
            caller.start()
        try:
            yield answers
        finally:
            is_over.set()
            for caller in callers:
                caller.join()


@contextmanager
def shared_stack(folder, *options):
    """A running server for a fixture that several tests share."""
    stack = Stack(folder)
    with pytest.MonkeyPatch.context() as patch, closing(stack):
        patch.setenv("STOKER_HOME", str(stack.home))
        patch.chdir(stack.project)
        yield stack.start(*options)
