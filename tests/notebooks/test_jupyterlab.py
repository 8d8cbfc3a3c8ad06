"""Real JupyterLab and real kernels, on a simulated card."""

import json
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from websockets.exceptions import WebSocketException

from tests.harness import is_running, wait_for
from tests.images import wheelhouse
from tests.notebooks.conftest import as_person, closed_hours
from tests.notebooks.lab import PAGE, Lab, at_gate

pytestmark = pytest.mark.slow

SLEEP_AFTER = 1
CARDS = ("--simulate-gpus", "1xL4")
ECHO = """
import sys
from websockets.sync.server import serve
serve(lambda socket: socket.send(socket.request.path), "127.0.0.1", int(sys.argv[1])).serve_forever()
"""


def opened(stack, name, *options, env=None):
    stack.run("notebook", name, *options, env=env)
    return Lab(stack, name)


def stays_for(lab, evidence):
    lab.until_event(evidence)
    time.sleep(3 * SLEEP_AFTER)
    assert (lab.workload.state, lab.workload.starts) == ("running", 1), lab.events()


def test_it_sleeps_only_once_all_work_is_over_and_wakes_on_a_visit(shop):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    options = ("--gpu", "1", "--port", port)
    lab = opened(shop, "lab", *options, "--sleep-after", "60s")
    kernel = lab.new_kernel()
    assert lab.run(kernel, "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])") == lab.workload.gpus[0]
    for name, source in [("echo", ECHO), ("typed", at_gate(shop, "typed")), ("left", at_gate(shop, "left", "pass"))]:
        lab.ask(f"/api/contents/{name}.py", "PUT", json={"type": "file", "format": "text", "content": source})
    lab.begin(kernel, at_gate(shop, "cell"))
    assert "next start" not in shop.run("notebook", "lab", *options, "--sleep-after", f"{SLEEP_AFTER}s")
    stays_for(lab, "a kernel is busy")

    with lab.terminal() as type_in:
        type_in(f"python echo.py {port} & python typed.py")
        shop.reach("typed")
    shop.open("cell")
    stays_for(lab, "typed.py is running in a terminal")

    wait_for(lambda: lab.ask(f"/proxy/{port}/").status_code == 426)
    with lab.socket(f"/proxy/{port}/live") as dashboard:
        assert dashboard.recv() == "/live"

    lab.run(kernel, "import subprocess, sys; subprocess.Popen([sys.executable, 'left.py'], start_new_session=True)")
    shop.reach("left")
    shop.open("typed")
    stays_for(lab, "left.py is computing")

    def poll_and_reconnect():
        for path in (f"/api/kernels/{kernel}/channels", "/terminals/websocket/1"):
            with suppress(WebSocketException, OSError), lab.socket(path):
                pass
        return {lab.ask(f"/api/{what}?1798226707000").status_code for what in ("kernels", "terminals", "contents")}

    with lab.channels(kernel):
        shop.open("left")
        wait_for(lambda: time.sleep(0.2) or poll_and_reconnect() == {503})
    assert "no kernel is busy, no process is working" in lab.until_event("went to sleep")
    assert sum(event == "stays awake: a kernel is busy" for event in lab.events()) <= 1
    assert poll_and_reconnect() == {503}
    assert (shop.until_state("lab", "sleeping").gpus, shop.client.gpus()[0].reserved_bytes) == ([], 0)

    assert "lab is waiting for" in lab.ask("/lab", headers=PAGE).text
    assert lab.ask("/api/contents/echo.py").json()["content"] == ECHO
    assert "stk_" not in shop.run("logs", "lab") + shop.run("events") + shop.terminal


def test_a_cell_runs_on_through_restarts_a_change_and_the_end_of_its_hours(stack):
    stack.start(*CARDS)
    lab = opened(stack, "lab", "--gpu", "2GiB", "--sleep-after", "60s")
    kernel = lab.new_kernel()
    pid = int(lab.run(kernel, "import os; kept = 42; print(os.getpid())"))
    jupyter = psutil.Process(pid).parent()
    inner = next(each.laddr for each in jupyter.net_connections() if each.status == psutil.CONN_LISTEN)
    assert (inner.ip, stack.http.get(f"http://127.0.0.1:{inner.port}/api/kernels").status_code) == ("127.0.0.1", 403)
    assert "stk_" not in str([jupyter.cmdline(), jupyter.parent().cmdline(), psutil.Process(pid).environ()])
    lab.begin(kernel, at_gate(stack, "first"))

    stack.kill()
    stack.start(*CARDS)
    assert stack.client.gpus()[0].reserved_bytes == 2 << 30
    stack.process.terminate()
    stack.process.wait()
    stack.start(*CARDS)
    stack.open("first")
    assert lab.run(kernel, "print(kept)") == "42"

    lab.begin(kernel, at_gate(stack, "second"))
    changed = ("--gpu", "1", "--sleep-after", f"{SLEEP_AFTER}s")
    assert "take hold at its next start" in stack.run("notebook", "lab", *changed)
    assert "is closed until" in stack.run("notebook", "lab", *changed, "--schedule", closed_hours())
    lab.until_event("stays awake: a kernel is busy")
    assert (lab.ask("/lab", headers=PAGE).status_code, lab.workload.gpu_memory_bytes) == (503, 2 << 30)
    stack.open("second")
    lab.until_event("ended with its hours")
    assert (is_running(pid), stack.until_state("lab", "closed").gpus) == (False, [])


@pytest.mark.thorough
def test_each_has_a_tmux_server_of_its_own_until_it_ends(shop):
    labs = [opened(shop, name) for name in ("one", "two")]
    folders = {Path(lab.run(lab.new_kernel(), "import os; print(os.environ['TMUX_TMPDIR'])")) for lab in labs}
    assert [folder.is_dir() for folder in folders] == [True, True]
    shop.run("rm", "one", "two")
    assert not any(folder.exists() for folder in folders)


def test_files_are_their_owners_until_they_are_purged(shop):
    ana, ben = as_person(shop, "ana"), as_person(shop, "ben")
    lab = opened(shop, "shared", env=ana)
    lab.ask("/api/contents/notes.txt", "PUT", json={"type": "file", "format": "text", "content": "ana's"})
    with lab.terminal() as type_in:
        type_in(f"touch {shop.folder}/busy.reached; sleep 600")
        shop.reach("busy")
    assert "stopped until" in shop.run("stop", "shared", env=ana)
    assert (lab.ask("/api/status").json()["code"], lab.workload.replicas) == ("stopped", 0)
    shop.run("rm", "shared", env=ana)

    assert opened(shop, "shared", env=ben).ask("/api/contents").json()["content"] == []
    shop.run("rm", "--purge", "shared", env=ben)
    assert opened(shop, "shared", env=ana).ask("/api/contents/notes.txt").json()["content"] == "ana's"
    shop.run("rm", "shared", env=ana)
    shop.run("rm", "--purge", "shared", env=ben, code=1)
    assert len(list(shop.home.rglob("notes.txt"))) == 1
    shop.run("rm", "--purge", "shared", env=ana)
    assert list(shop.home.rglob("notes.txt")) == []


def test_only_an_idle_one_gives_its_card_to_an_endpoint_that_is_kept_running(shop):
    lab = opened(shop, "lab", "--gpu", "1", "--sleep-after", "60s")
    lab.begin(lab.new_kernel(), at_gate(shop, "work"))
    shop.write(
        web={"model": None, "run": f"{sys.executable} -m http.server -b 127.0.0.1 $PORT", "gpu": 1, "replicas": 1}
    )
    shop.client.apply(wait=False)
    shop.until("lab", lambda workload: workload.detail == "a kernel is busy")
    assert shop.states() == {"lab": "running", "web": "starting"}
    shop.open("work")
    lab.until_event("went to sleep to make room for web")
    shop.until_state("web", "running")
    assert "guaranteed to web" in wait_for(lambda: "guaranteed" in (page := lab.ask("/", headers=PAGE).text) and page)


def test_a_failure_shows_its_last_lines(shop):
    (shop.project / "jupyterlab.py").write_text("raise SystemExit('<no lab here>')")
    shop.write(json.dumps({"notebooks": {"broken": {"env": {"PYTHONPATH": str(shop.project)}}}}))
    output = shop.run("notebook", "broken", code=1)
    assert "broken | <no lab here>" in output
    assert "broken failed: JupyterLab exited with code 1" in output
    lab = Lab(shop, "broken")
    page = wait_for(lambda: "Failed" in (text := lab.ask("/lab", headers=PAGE).text) and text)
    assert ("&lt;no lab here&gt;" in page, "refresh" in page) == (True, False)


def test_kernels_run_in_its_own_environment_which_need_not_name_jupyterlab(shop):
    if not any(wheelhouse.FOLDER.glob("jupyterlab-*")):
        pytest.skip("run `python -m tests.images.wheelhouse` first")
    (shop.folder / "my deps.txt").write_text(f"--no-index\n--find-links {wheelhouse.FOLDER}\nhttptools\n")
    lab = opened(shop, "own", "--requirements", "../my deps.txt")
    code = "import httptools, pip, shutil; print(httptools.__file__, pip.__file__, shutil.which('pip'))"
    assert [path.startswith(str(shop.home / "envs")) for path in lab.run(lab.new_kernel(), code).split()] == [True] * 3


def test_its_hours_start_it_with_no_visit(shop):
    shop.write("notebooks: {kept: {gpu: 1, schedule: Mon-Sun 00:00-24:00 UTC}}")
    shop.apply()
    assert shop.until_state("kept", "running").gpus
