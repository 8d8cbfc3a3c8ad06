import json
import os
import socket
import subprocess

import psutil
import pytest
from typer.testing import CliRunner

from stoker.cli.main import app
from tests.harness import STOKER

ECHO = "def predict(instances):\n    return instances\n"


def stoker(*arguments, env):
    return subprocess.run([*STOKER, *arguments], env=env, capture_output=True, text=True)


def test_ls_finds_the_server_through_its_home_or_its_address(serve, tmp_path):
    server = serve(ECHO)
    header, row = stoker("ls", env=server.env).stdout.splitlines()
    assert dict(zip(header.split(), row.split(), strict=True)) == {
        "NAME": "m",
        "KIND": "endpoint",
        "STATE": "running",
        "DEVICE": "cpu",
        "URL": server.url,
    }
    remote = {**os.environ, "STOKER_HOME": str(tmp_path / "empty"), "STOKER_URL": server.api()["url"]}
    [listed] = json.loads(stoker("ls", "--json", env=remote | {"STOKER_TOKEN": server.api()["token"]}).stdout)
    assert listed.items() >= {"name": "m", "kind": "endpoint", "state": "running", "url": server.url}.items()
    assert listed["gpus"] == []
    refused = stoker("ls", env=remote)
    assert (refused.returncode, "refused the token" in refused.stderr) == (1, True)


@pytest.mark.slow
def test_one_server_to_a_home_and_a_killed_one_leaves_it_free(serve):
    server = serve(ECHO)
    second = stoker("serve", "model.py:predict", "--port", "0", env=server.env)
    assert (second.returncode, "already using" in second.stderr) == (1, True)
    assert server.predict([1]) == [1]
    server.process.kill()
    server.process.wait()
    assert "No Stoker server is running" in stoker("ls", env=server.env).stderr
    assert serve(ECHO).predict([1]) == [1]


def test_a_busy_port_is_named(launch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in launch(ECHO, "--port", str(port)).fails()


def test_it_listens_on_loopback_only(serve):
    listening = [c for c in psutil.Process(serve(ECHO).process.pid).net_connections() if c.status == "LISTEN"]
    assert [connection.laddr.ip for connection in listening] == ["127.0.0.1", "127.0.0.1"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["model.py"], "model.py:Model"),
        (["hf:a/b/c"], "not a Hugging Face id"),
        (["https://huggingface.co/owner/name/tree/main"], "Write hf:owner/name"),
        (["a.onnx", "--name", "My_Model"], "lower-case"),
        (["a.onnx", "--sleep-after", "10"], "needs a unit"),
        (["a.onnx", "--gpu", "half"], "2GiB"),
        (["a.onnx", "--threads", "0"], "--threads"),
        (["a.onnx", "--files", "weights"], "--files"),
        (["a.onnx", "--dtype", "float16"], "only for Hugging Face models"),
        (["a.onnx", "--env", "NOT_SET_ANYWHERE"], "nothing to pass on"),
    ],
)
def test_bad_usage_exits_with_2_and_gives_the_fix(arguments, words):
    result = CliRunner().invoke(app, ["serve", *arguments])
    assert result.exit_code == 2
    assert words in result.output


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.py:Model"], "missing.py does not exist"),
        (["owner/name"], "write hf:owner/name"),
        (["."], "has no config.json"),
        (["model.pt"], "not a kind of file"),
    ],
)
def test_a_model_that_is_not_there_exits_with_1_and_gives_the_fix(launch, tmp_path, arguments, words):
    (tmp_path / "model.pt").touch()
    terminal = launch(*arguments).fails()
    assert words in terminal
    assert "Traceback" not in terminal
