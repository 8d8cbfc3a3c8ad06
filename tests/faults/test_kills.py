import os
import signal

import psutil

from tests.harness import is_running, wait_for

FILE = """
endpoints:
  legacy: {run: "sleep 1000 & python -m http.server --bind 127.0.0.1 $PORT"}
"""


def test_a_command_ends_when_its_supervisor_is_killed_together_with_the_server(stack):
    stack.start()
    stack.write(FILE)
    stack.apply()
    supervisor = psutil.Process(stack.client.workload("legacy").pids["replica"])
    family = supervisor.children(recursive=True)
    assert len(family) >= 2

    os.kill(stack.process.pid, signal.SIGSTOP)  # so that neither sees the other go
    supervisor.kill()
    stack.kill()

    wait_for(lambda: not any(is_running(each.pid) for each in family))
