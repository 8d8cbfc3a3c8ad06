"""One image, built from its folder by the engine's own command, and started as each platform starts it."""

import json
import subprocess
import sys
from pathlib import Path

import boto3
import pytest

from tests.harness import open_gate, reach, wait_for
from tests.images.engines import Builder, Container

pytestmark = pytest.mark.engine

KSERVES_CLIENT = """
import asyncio, sys, numpy
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main(url):
    one, two = (InferenceRESTClient(RESTConfig(protocol=version)) for version in ("v1", "v2"))
    assert await two.is_server_ready(url) and await one.is_model_ready(url, "sales")
    rows = InferInput("rows", [1, 1], "INT64")
    rows.set_data_from_numpy(numpy.array([[2]]))
    tensors = await two.infer(url, InferRequest("sales", [rows]), "sales")
    print((await one.infer(url, {"instances": [[1]]}, "sales"))["predictions"], tensors.outputs[0].as_numpy().tolist())

asyncio.run(main(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def image(engine, tmp_path_factory):
    builder = Builder(folder := tmp_path_factory.mktemp("image"), engine)
    builder.build("--folder", folder / "built")
    engine.run("build", "--tag", builder.tag, folder / "built")
    return builder.tag


@pytest.fixture
def start(engine, image):
    containers = []

    def start(*arguments, **settings):
        containers.append(Container(engine, image, *arguments, **settings))
        return containers[-1]

    yield start
    for container in containers:
        container.remove()


@pytest.fixture
def shared_folder(tmp_path):
    """With other weights than the image's, and room for gates."""
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    (tmp_path / "shared/factor").write_text("10")
    return tmp_path / "shared"


def test_vertex_ai(start, shared_folder):
    route = "/v1/endpoints/1/deployedModels/2"
    env = {"AIP_HTTP_PORT": 7080, "AIP_HEALTH_ROUTE": route, "AIP_PREDICT_ROUTE": f"{route}:predict"}
    env |= {"AIP_STORAGE_URI": "", "GATES": "/gates", "LOADING": "wait_at('load')"}
    container = start(options=[f"--volume={shared_folder}:/gates"], port=7080, **env)
    reach(shared_folder, "load")
    assert container.http.get(container.url + route).status_code == 503
    open_gate(shared_folder, "load")
    assert container.ready(route).predict([1], f"{route}:predict") == [3]


def test_sagemaker(start, engine, shared_folder, threads):
    options = [f"--volume={shared_folder}:/opt/ml/model:ro", f"--volume={shared_folder}:/gates"]
    container = start("serve", options=options, port=9000, SAGEMAKER_BIND_TO_PORT=9000, GATES="/gates").ready("/ping")
    assert container.http.post(f"{container.url}/ping").status_code == 200
    csv = container.http.post(f"{container.url}/invocations", content="1,2\n3,4", headers={"Content-Type": "text/csv"})
    assert csv.json() == {"predictions": [[10, 20], [30, 40]]}

    last = threads.submit(container.predict, "wait_at('answer') or 'done'", "/invocations")
    reach(shared_folder, "answer")
    engine.run("kill", "--signal=TERM", container.name)
    wait_for(lambda: "stopping" in container.log())
    open_gate(shared_folder, "answer")
    assert (last.result(), container.exit_code()) == ("done", 0)


def test_kserve_with_a_read_only_root_and_any_user(start, shared_folder):
    options = [f"--volume={shared_folder}:/mnt/models:ro", "--read-only", "--user=4242:4242", "--cap-drop=all"]
    container = start("--model_name=sales", "--model_dir=/mnt/models", "--http_port=8080", options=options)
    url = container.ready("/v1/models/sales").url
    command = [Path(sys.prefix, "kserve/bin/python"), "-c", KSERVES_CLIENT, url]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "[[10]] [[20]]"
    assert container.predict("os.system('touch ~/a $(mktemp -d)/b')") == 0


def test_it_is_a_proper_first_process_and_outlives_a_crash(start):
    container = start().ready()
    orphan = container.predict("os.popen('sleep 1000 > /dev/null & echo $!').read().strip()")
    container.predict(f"os.kill({orphan}, 9)")
    wait_for(lambda: not container.predict(f"os.path.exists('/proc/{orphan}')"))
    assert container.http.post(f"{container.url}/predict", json={"instances": ["os.abort()"]}).status_code == 502
    assert container.predict([1]) == [3]


def test_a_model_that_cannot_load_fails_the_container(start):
    container = start(LOADING="1/0")
    assert container.exit_code() == 1
    assert "ZeroDivisionError" in container.log()


def test_stoker_serves_it_as_each_platform_would(site, image):
    (site.project / "other").mkdir()
    (site.project / "other/factor").write_text("10")
    site.start().apply(
        plain={"image": image},
        vertex={"image": image, "platform": "vertex", "files": "./other"},
        sage={"image": image, "platform": "sagemaker", "files": "./other"},
    )
    assert (site.predict("plain", [1]), site.predict("vertex", [1])) == ([3], [10])
    keys = {"aws_access_key_id": "unused", "aws_secret_access_key": "unused", "region_name": "us-east-1"}
    client = boto3.client("sagemaker-runtime", endpoint_url=site.gateway, **keys)
    answer = client.invoke_endpoint(EndpointName="sage", ContentType="application/json", Body='{"instances": [[2]]}')
    assert json.load(answer["Body"]) == {"predictions": [[20]]}
