"""An image's server, run from a build folder. tests/engines has it in real images."""

import os
import signal

import numpy
import pytest
import tritonclient.http as triton

from stoker.runtime.contracts import read_start
from stoker.runtime.variables import model_variables
from stoker.spec.errors import SpecError
from tests.harness import PATIENCE, is_running, open_gate, reach, wait_for
from tests.images.harness import Runtime, write_folder, write_project
from tests.serving.test_cards import LOADS_ON_THE_CPU, TWO_CARDS, A

VERTEX = {
    "AIP_HEALTH_ROUTE": "/v1/endpoints/1/deployedModels/2",
    "AIP_PREDICT_ROUTE": "/v1/endpoints/1/deployedModels/2:predict",
    "AIP_STORAGE_URI": "",
}
PROBES = ["/health", "/ping", VERTEX["AIP_HEALTH_ROUTE"], "/v2/health/ready", "/v1/models/m", "/v2/models/m/ready"]


@pytest.fixture(scope="module")
def shared(tripler, tmp_path_factory):
    arguments = ["--model_name=renamed", "--grpc_port", "8081"]
    runtime = Runtime(tripler, tmp_path_factory.mktemp("gates"), *arguments, SIZE="large", KEY="open sesame", **VERTEX)
    yield runtime.ready()
    runtime.stop()


@pytest.mark.parametrize(
    "path",
    ["/predict", "/invocations", VERTEX["AIP_PREDICT_ROUTE"], "/v1/models/renamed:predict", "/v1/models/m:predict"],
)
def test_one_server_predicts_at_every_platforms_route(shared, path):
    assert shared.predict([1, 2], path) == [3, 6]


def test_it_speaks_the_gateways_other_protocols(shared):
    rows = triton.InferInput("rows", [1, 2], "INT64").set_data_from_numpy(numpy.array([[1, 2]]))
    with triton.InferenceServerClient(shared.url.removeprefix("http://")) as client:
        assert client.is_server_ready()
        result = client.infer("renamed", [rows])
    assert result.as_numpy(result.get_response()["outputs"][0]["name"]).tolist() == [[3, 6]]
    assert shared.get("/openai/v1/models").json()["models"] == ["acme/tripler", "m", "renamed"]
    assert shared.http.post(f"{shared.url}/ping").status_code == 200
    assert (shared.get("/predict").status_code, shared.get("/nothing").status_code) == (405, 404)
    assert "This container serves '" in shared.get("/v2/models/another").json()["error"]
    assert "chat/completions" in shared.http.post(f"{shared.url}/v1/responses", json={"model": "m"}).text
    assert "ignoring --grpc_port" in shared.log


def test_the_containers_variables_win_over_env_and_secrets_stay_out_of_the_log(shared):
    assert shared.predict("[os.environ[name] for name in ('MODE', 'SIZE', 'KEY')]") == [
        *("a $b\n'c'", "large", "open sesame")
    ]
    shared.predict("print('the key is', os.environ['KEY'])")
    assert shared.until_it_says("the key is (.*)\n")[1] == "***"


def test_a_crashed_replica_is_replaced(shared):
    first = shared.predict("os.getpid()")
    crash = shared.post("os.abort()")
    assert (crash.status_code, crash.json()["code"]) == (502, "model_crashed")
    assert shared.predict("os.getpid()") != first
    assert shared.get("/health").status_code == 200


def test_it_is_healthy_only_between_loading_and_stopping_and_drains(tripler, run, tmp_path, threads):
    runtime = run(tripler, "serve", LOADING="wait_at('load')", **VERTEX)
    reach(tmp_path, "load")
    assert [runtime.get(path).status_code for path in PROBES] == [503] * len(PROBES)
    assert runtime.get("/v2/health/live").status_code == 200
    held = threads.submit(runtime.predict, "os.getpid()")
    open_gate(tmp_path, "load")
    replica = held.result()
    assert [runtime.get(path).status_code for path in PROBES] == [200] * len(PROBES)

    last = threads.submit(runtime.predict, "wait_at('answer') or 'done'")
    reach(tmp_path, "answer")
    runtime.process.terminate()
    runtime.until_it_says("stopping")
    assert (runtime.get("/ping").status_code, runtime.post([1]).status_code) == (503, 503)
    open_gate(tmp_path, "answer")
    assert (last.result(), runtime.process.wait(PATIENCE), is_running(replica)) == ("done", 0, False)


def test_a_model_that_cannot_load_ends_it_with_the_users_traceback(tripler, run):
    log = run(tripler, LOADING="1 / 0").fails()
    assert 'File "model.py", line' in log
    assert "error: ZeroDivisionError" in log
    assert "stoker/" not in log


def test_weights_that_the_platform_hands_over_replace_the_images(tripler, run, tmp_path):
    (tmp_path / "given").mkdir()
    assert "neither a gs:// address nor a folder with files" in run(tripler, "--model_dir", tmp_path / "given").fails()
    (tmp_path / "given/factor").write_text("10")
    assert run(tripler, AIP_STORAGE_URI=str(tmp_path / "given")).predict([1]) == [10]


@pytest.mark.slow
def test_a_signal_while_it_loads_stops_it_at_once(tripler, run, tmp_path):
    runtime = run(tripler, LOADING="wait_at('load')")
    reach(tmp_path, "load")
    runtime.process.terminate()
    assert runtime.process.wait(PATIENCE) == 0, runtime.log


@pytest.mark.slow
def test_a_hung_replica_is_replaced(project, run):
    runtime = run(write_folder(write_project(project, predict_timeout="1s")))
    assert runtime.post("wait_at('never')").json()["code"] == "model_hung"
    assert runtime.predict([1]) == [3]


@pytest.mark.slow
def test_a_replica_that_keeps_dying_unasked_ends_it(tripler, run, tmp_path):
    runtime = run(tripler, LOADING="print('I am', os.getpid())")
    for count in (1, 2, 3):
        wait_for(lambda: runtime.log.count("ready in") == count)  # noqa: B023
        os.kill(int(runtime.log.rpartition("I am")[2].split()[0]), signal.SIGKILL)
    assert "keeps ending soon after it starts" in runtime.fails()


@pytest.mark.slow
def test_a_model_never_runs_on_the_cpu_in_place_of_a_card(project, run, libraries, tmp_path):
    def with_cards(cards):
        (tmp_path / "cards").write_text(cards)
        return {"LD_LIBRARY_PATH": str(libraries), "STANDIN_CARDS": str(tmp_path / "cards")}

    files = {"model.py": LOADS_ON_THE_CPU}
    folder = write_folder(write_project(project, files, gpu=1))
    assert "the container has none" in run(folder, **with_cards("0\n")).fails()
    assert run(folder, **with_cards(TWO_CARDS)).predict(0)[:2] == ["cuda:0", A]
    assert "on simulated card SIM-local-0" in run(folder, CUDA_VISIBLE_DEVICES="SIM-local-0").ready().log

    folder = write_folder(write_project(project, files, gpu="auto"))
    assert "driver does not work" in run(folder, **with_cards("18\n")).fails()
    assert "has none" in run(folder, AIP_ACCELERATOR_TYPE="NVIDIA_L4", **with_cards("0\n")).fails()
    assert "on the CPU (no NVIDIA card was found)" in run(folder, **with_cards("0\n")).ready().log


@pytest.mark.parametrize(
    ("arguments", "variables", "port"),
    [
        ([], {}, 8080),
        (["serve"], {"SAGEMAKER_BIND_TO_PORT": "9000", "PORT": "1"}, 9000),
        ([], {"AIP_HTTP_PORT": "7080", "PORT": "1"}, 7080),
        ([], {"AIP_HTTP_PORT": "", "PORT": "81"}, 81),
        (["--http_port=82"], {"PORT": "81"}, 82),
    ],
)
def test_the_port_is_the_platforms(arguments, variables, port):
    start = read_start(arguments, variables)
    assert (start.host, start.port) == ("127.0.0.1", port)


@pytest.mark.parametrize(
    ("arguments", "variables", "words"),
    [(["train"], {}, "only serves"), ([], {"PORT": "tcp://10.0.0.1:80"}, "PORT is .* not a port")],
)
def test_a_start_that_makes_no_sense_is_explained(arguments, variables, words):
    with pytest.raises(SpecError, match=words):
        read_start(arguments, variables)


def test_a_model_whose_home_cannot_be_written_gets_another(tmp_path):
    variables = model_variables({"PATH": "/mine"}, {"HOME": "/nowhere", "PATH": "/the/images"}, tmp_path)
    assert (variables["HOME"], variables["TMPDIR"], variables["PATH"]) == (str(tmp_path), str(tmp_path), "/mine")
