"""Endpoints on a machine with a real sshd and Docker, from apply to answer."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.clouds.spending import spent
from tests.harness import PATIENCE, STOKER, wait_for

pytestmark = [pytest.mark.machine, pytest.mark.timeout(600)]

APP = Path(__file__).parents[1] / "engines" / "app"
REGISTRY = os.environ.get("TESTBED_REGISTRY", "")


def ask(lab, name, path="/", content=None):
    url = f"{lab.gateway}/endpoints/{name}{path}"
    response = lab.http.get(url) if content is None else lab.http.post(url, content=content)
    assert response.status_code == 200, (response.text, lab.terminal)
    return response.json()


def test_a_model_and_a_group_share_a_card_through_a_cut_a_restart_and_a_reboot(lab):
    shutil.copytree(APP, lab.project / "app")
    lab.box.run("mkdir -p /srv/shelf && echo stocked > /srv/shelf/note")
    lab.write_model(answer="os.environ['CUDA_VISIBLE_DEVICES']")
    app = {"build": {"context": "app", "args": {"REGISTRY": REGISTRY}}}
    group = {"api": {**app, "port": 8000, "volumes": ["/srv/shelf:/shelf:ro"]}, "side": {**app, "port": 9000}}
    lab.start().run("secret", "set", "KEY", stdin="open $(sesame)")
    lab.apply(ranker={"gpu": "2GiB"}, shop={"containers": group, "port": 8000, "gpu": "4GiB", "secrets": ["KEY"]})

    assert lab.predict("ranker") == "SIM-lab-0"
    assert ask(lab, "shop", "/sh", "cat /shelf/note") == "stocked"
    assert [card["reserved_bytes"] for card in lab.json("gpus") if card["id"] == "SIM-lab-0"] == [6 << 30]
    assert spent(lab, "lab", None).keys() == {"ranker", "shop"}
    assert lab.box.open_ports() == {22}
    command = [*STOKER, "exec", "shop", "--container", "side", "--", "sh", "-c", 'echo "$KEY $PORT"; cat; exit 3']
    entered = subprocess.run(command, input="typed", capture_output=True, text=True, timeout=PATIENCE)
    assert (entered.returncode, entered.stdout) == (3, "open $(sesame) 9000\ntyped"), entered.stderr

    host = ask(lab, "shop")["host"]
    lab.box.drop_connections()
    assert lab.predict("ranker") == "SIM-lab-0"
    assert lab.client.workload("ranker").starts == 1

    lab.write(unwell={"run": "exit 1"})  # which the next server tries again, even as it looks for containers
    lab.apply(code=1)
    lab.kill()
    lab.start()
    assert ask(lab, "shop")["host"] == host
    assert "adopted its running containers" in lab.run("events", "shop")

    lab.box.reboot()
    wait_for(lambda: "was lost because its machine has rebooted" in lab.run("events", "shop"))
    assert ask(lab, "shop")["host"] != host
    assert len(lab.box.containers()) == 2

    lab.run("rm", "shop")
    wait_for(lambda: not lab.box.containers())
