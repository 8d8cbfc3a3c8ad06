import asyncio
import os
import signal

import psutil

from stoker.host import command
from stoker.host.running import Launch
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


def test_a_command_that_has_ended_leaves_nothing_in_memory_for_its_port():
    async def port_of_one():
        started = await command.Command.start(Launch(("true",), dict(os.environ)), None, None, print)
        assert started.port in command._turns
        await started.ended
        return started.port

    assert asyncio.run(port_of_one()) not in command._turns
