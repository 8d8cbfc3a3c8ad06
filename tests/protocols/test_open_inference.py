"""Triton's and KServe's clients."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tritonclient.http as triton
from onnx import TensorProto, helper
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.serving.test_model_files import save_onnx

KSERVE_PYTHON = Path(sys.prefix) / "kserve" / "bin" / "python"  # scripts/setup makes it


def infer(site, name, arrays, binary=True, outputs=None, **options):
    inputs = [
        triton.InferInput(key, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)
        for key, array in arrays.items()
    ]
    with site.triton() as client:
        return client.infer(name, inputs, outputs=outputs, headers={"X-Stoker-Token": site.token}, **options)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.fixture
def graph(site):
    nodes = [helper.make_node("Add", ["a", "b"], ["sum"]), helper.make_node("Identity", ["words"], ["same"])]
    a, b, total = ((name, TensorProto.FLOAT, ["rows", 2]) for name in ("a", "b", "sum"))
    words, same = ((name, TensorProto.STRING, ["count"]) for name in ("words", "same"))
    save_onnx(site.stack.project / "graph.onnx", nodes, [a, b, words], [total, same])
    return site.need("graph", model="graph.onnx", sleep_after="50ms")


def test_the_server_and_its_models_report_themselves(site):
    headers = {"Authorization": f"Bearer {site.token}"}
    with site.triton() as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
        assert client.is_model_ready(site.need("echo"), headers=headers)
        assert not client.is_model_ready("no-such-name", headers=headers)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint32", "int8", "int16", "int64", "float32", "float64"])
def test_numbers_reach_a_users_model_as_rows(site, dtype, binary):
    array = (np.arange(24).reshape(2, 3, 4) * 1.5).astype(dtype)
    result = infer(site, site.need("echo"), {"x": array}, binary, request_id="r1")
    widest = {"b": "bool", "f": "float64"}.get(array.dtype.kind, "int64")
    assert_same(result.as_numpy("output"), array.astype(widest))
    assert (result.get_response()["id"], result.get_response()["model_name"]) == ("r1", "echo")


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_an_array_keeps_its_datatype_and_its_nan_across_batches(site, compression):
    array = np.float16([[1.5, np.nan], [np.inf, -2]] * 5)
    options = {"request_compression_algorithm": compression, "response_compression_algorithm": compression}
    assert_same(infer(site, site.need("arrays"), {"x": array}, **options).as_numpy("output"), array * 2)


def test_several_inputs_are_objects_and_objects_are_several_outputs(site):
    arrays = {"text": np.array([["é".encode()], [b""]], object), "count": np.int32([1, 2])}
    outputs = [triton.InferRequestedOutput("count", binary_data=False), triton.InferRequestedOutput("text")]
    result = infer(site, site.need("echo"), arrays, outputs=outputs)
    assert result.get_output("count")["data"] == [1, 2]
    assert result.as_numpy("text").tolist() == ["é".encode(), b""]


def test_parameters_files_and_what_makes_no_tensor(site):
    result = infer(site, site.need("echo"), {"x": np.array([b"\xff", b"a"], object)}, parameters={"k": 1}, priority=2)
    assert [json.loads(text) for text in result.as_numpy("got")] == [{"b64": "/w=="}, "a"]
    assert [output["name"] for output in result.get_response()["outputs"]] == ["got", "k"]


def test_bf16_and_the_raw_form(site):
    tensor = {"name": "x", "shape": [2], "datatype": "BF16", "parameters": {"binary_data_size": 4}}
    head, path = json.dumps({"inputs": [tensor]}).encode(), f"/v2/models/{site.need('echo')}/infer"
    headers = {"Inference-Header-Content-Length": str(len(head))}
    answer = site.http.post(path, content=head + b"\xc0\x3f\x00\xc0", headers=headers)
    assert answer.json()["outputs"][0]["data"] == [1.5, -2]
    raw = site.http.post(path, content=b"text", headers={"Inference-Header-Content-Length": "0"})
    assert raw.content.endswith(b"}\x04\0\0\0text")


@pytest.mark.parametrize("binary", [True, False])
def test_onnx_takes_and_gives_its_own_tensors(site, graph, binary):
    a, words = np.random.default_rng(0).random((2000, 2), np.float32), np.array([b"one", b"two", b""], object)
    result = infer(site, graph, {"a": a, "b": np.ones((1, 2), np.float32), "words": words}, binary)
    assert_same(result.as_numpy("sum"), a + 1)
    assert_same(result.as_numpy("same"), words)
    with pytest.raises(InferenceServerException, match="exactly: a, b, words"):
        infer(site, graph, {"a": a, "b": a})


def test_a_sleeping_models_metadata_is_remembered(site, graph):
    site.asleep(graph)
    starts, headers = site.starts(graph), {"X-Stoker-Token": site.token}
    with site.triton() as client:
        assert client.get_model_metadata(graph, headers=headers)["outputs"] == [
            {"name": "sum", "datatype": "FP32", "shape": [-1, 2]},
            {"name": "same", "datatype": "BYTES", "shape": [-1]},
        ]
        assert client.get_model_config(graph, headers=headers)["input"][2]["data_type"] == "TYPE_STRING"
    assert site.starts(graph) == starts


@pytest.mark.parametrize(
    ("tensor", "status", "words"),
    [
        ({"shape": [3]}, 400, "has 2 values"),
        ({"datatype": "UINT8", "data": [1, 256]}, 400, "must all be UINT8"),
        ({"data": [1.5, 2]}, 400, "must all be INT32"),
        ({"data": [[1], 2]}, 400, "must all be INT32"),
        ({"datatype": "FLOAT"}, 400, "no datatype"),
        ({"shape": [-1]}, 400, "The shape of 'x'"),
        ({"shape": [0], "data": []}, 400, "first axis"),
        ({"shape": [1025], "data": [0] * 1025}, 413, "1,024"),
        ({"shape": [1000, 10**6, 0], "data": []}, 413, "rows in all"),
        ({"parameters": {"binary_data_size": 8}}, 400, "only 0 follow"),
        ({"parameters": {"shared_memory_region": "a"}}, 400, "shared memory"),
    ],
)
def test_a_wrong_tensor_is_explained(site, tensor, status, words):
    body = {"inputs": [{"name": "x", "shape": [2], "datatype": "INT32", "data": [1, 2], **tensor}]}
    response = site.http.post(f"/v2/models/{site.need('echo')}/infer", json=body)
    assert (response.status_code, words in response.json()["error"]) == (status, True), response.text


def test_a_body_is_unpacked_only_up_to_the_limit(site):
    path, body = f"/v2/models/{site.need('echo')}/infer", gzip.compress(bytes(17 << 20), 1)
    assert site.http.post(path, content=body, headers={"Content-Encoding": "gzip"}).status_code == 413
    assert site.http.post(path, content=body[:100], headers={"Content-Encoding": "gzip"}).status_code == 400


@pytest.mark.slow
def test_kserves_client_in_both_versions(site):
    script = Path(__file__).with_name("kserve_caller.py")
    subprocess.run([KSERVE_PYTHON, script, site.url, site.token, site.need("echo"), site.need("arrays")], check=True)


def test_an_output_with_no_name_answers_to_one_name_only(site):
    tensor = {"name": "a", "datatype": "INT8", "shape": [1], "data": [1]}
    body = {"inputs": [tensor], "outputs": [{"name": "first"}, {"name": "second"}]}
    response = site.http.post(f"/v2/models/{site.need('echo')}/infer", json=body)
    assert (response.status_code, "no output 'second'" in response.json()["error"]) == (400, True)
