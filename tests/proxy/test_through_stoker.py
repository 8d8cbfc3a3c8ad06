"""A `run:` endpoint behind `stoker server`."""

import json
import shlex
import shutil
import sys
import zlib
from pathlib import Path

import pytest
from websockets.sync.client import connect

from tests.harness import PATIENCE, wait_for
from tests.proxy.starlette_app import BLOCK

pytestmark = pytest.mark.slow

UVICORN = f"{shlex.quote(sys.executable)} -m uvicorn starlette_app:app --port $PORT --log-level warning"
MIB = 400


def apply(stack, run=UVICORN, **keys):
    shutil.copy(Path(__file__).with_name("starlette_app.py"), stack.project)
    stack.write(json.dumps({"endpoints": {"app": {"run": run, **keys}}}))
    stack.apply()
    return f"{stack.gateway}/endpoints/app"


def memory_mib(stack, figure):
    lines = Path(f"/proc/{stack.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(figure)) / 1024


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_a_large_upload_that_wakes_the_server_and_a_large_download_take_no_memory(stack, threads):
    gate = stack.folder / "start.open"
    gate.touch()
    url = apply(stack.start(), f"until test -e {gate}; do sleep 0.01; done; {UVICORN}", sleep_after="1s")
    stack.until_state("app", "sleeping")
    gate.unlink()
    before, checksum = memory_mib(stack, "VmHWM"), 0
    for _ in range(MIB):
        checksum = zlib.crc32(BLOCK, checksum)

    upload = threads.submit(stack.http.post, f"{url}/echo", content=(BLOCK for _ in range(MIB)))
    stack.until("app", lambda workload: workload.state == "starting")
    gate.touch()
    echoed = upload.result().json()
    assert (echoed["size"], echoed["checksum"]) == (MIB << 20, checksum)

    received = 0
    with stack.http.stream("GET", f"{url}/download/{MIB}") as response:
        for part in response.iter_raw():
            received = zlib.crc32(part, received)
    assert received == checksum
    assert memory_mib(stack, "VmHWM") - before < 20


def test_an_open_stream_or_websocket_keeps_its_server_awake_and_probes_do_not(stack):
    stack.start()
    shutil.copy(Path(__file__).with_name("starlette_app.py"), stack.project)
    each = {"run": UVICORN, "sleep_after": "1s"}
    stack.write(json.dumps({"endpoints": {"events": each, "talk": each, "probed": each}}))
    stack.apply()
    url = f"{stack.gateway}/endpoints"
    with (
        stack.http.stream("GET", f"{url}/events/events/a") as response,
        connect(f"ws{url.removeprefix('http')}/talk/talk", proxy=None, open_timeout=PATIENCE) as socket,
    ):
        lines = filter(None, response.iter_lines())
        assert next(lines) == "data: 0"
        socket.recv(PATIENCE)
        stack.http.get(f"{url}/probed/echo")  # used after the others last spoke, so it is the last that is due to sleep
        wait_for(lambda: "sleeping" in stack.http.get(f"{url}/probed/health").text)
        assert stack.states() == {"events": "running", "talk": "running", "probed": "sleeping"}
        stack.http.post(f"{url}/events/gate/a-0")
        socket.send("hello")
        assert (next(lines), socket.recv(PATIENCE)) == ("data: 1", "hello")
    stack.until_state("events", "sleeping")
    stack.until_state("talk", "sleeping")
    assert 'stoker_requests_total{endpoint="talk",status="101"} 1' in stack.http.get(f"{stack.gateway}/metrics").text


def test_no_request_is_lost_as_an_endpoint_turns_from_a_model_into_a_server_and_back(stack):
    stack.start().apply(app={})
    with stack.traffic("app") as answers:
        apply(stack)
        wait_for(lambda: ("app", "server") in answers)
        stack.write_model(answer="2")
        stack.apply(app={})
        wait_for(lambda: ("app", 2) in answers)
    assert {answer for _, answer in answers} <= {1, "server", 2}
