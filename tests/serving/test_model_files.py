import joblib
import numpy as np
import onnx
import onnxruntime
import pandas
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

WEIGHTS = np.random.default_rng(0).random((3, 2), dtype=np.float32)


def save_onnx(path, nodes, inputs, outputs, initializers=(), **options):
    described = [[helper.make_tensor_value_info(*value) for value in values] for values in (inputs, outputs)]
    graph = helper.make_graph(nodes, "test", *described, initializers)
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path, **options)


def save_linear_onnx(path, rows="rows", **options):
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    inputs, outputs = [("x", TensorProto.FLOAT, [rows, 3])], [("y", TensorProto.FLOAT, [rows, 2])]
    save_onnx(path, nodes, inputs, outputs, [numpy_helper.from_array(WEIGHTS, "w")], **options)


@pytest.mark.parametrize("rows", ["rows", 1])
def test_onnx_answers_as_onnx_runtime_does_and_is_loaded_in_each_replica(serve, tmp_path, rows):
    path = tmp_path / "linear.onnx"
    save_linear_onnx(path, rows, save_as_external_data=True, location="any-name.bin", size_threshold=0)
    instances = [[1, 2, 3], [0.5, 0, -1]]
    session = onnxruntime.InferenceSession(path)
    expected = [session.run(None, {"x": np.float32([instance])})[0][0] for instance in instances]
    server = serve("linear.onnx", "--sleep-after", "20ms", "--threads", "2")
    (tmp_path / "any-name.bin").write_bytes(bytes(24))
    for _ in range(3):
        assert server.wait_until("sleeping")["pids"]["template"] is None
        np.testing.assert_allclose(server.predict(instances), expected, atol=1e-6)
    assert len(server.run_printed_curl()["predictions"][0]) == 2
    for bad, words in [([1, 2], "invalid dimensions"), (["a", "b", "c"], "float32"), ([[1], 2, 3], "equal length")]:
        response = server.post([bad])
        assert response.status_code == 400
        assert words in response.json()["error"]


def test_onnx_with_named_inputs_and_outputs_of_differing_lengths(serve, tmp_path):
    nodes = [helper.make_node("Add", ["a", "b"], ["sum"]), helper.make_node("Mul", ["a", "b"], ["product"])]
    tensors = [(name, TensorProto.INT64, ["rows", "length"]) for name in ("a", "b", "sum", "product")]
    save_onnx(tmp_path / "two.onnx", nodes, tensors[:2], tensors[2:])
    server = serve("two.onnx")
    assert server.predict([{"a": [2.0], "b": [3]}, {"a": [1, 2], "b": [4, 5]}]) == [
        {"sum": [5], "product": [6]},
        {"sum": [5, 7], "product": [4, 10]},
    ]
    assert "int64 values" in server.post([{"a": [1.5], "b": [1]}]).json()["error"]
    assert "exactly: a, b" in server.post([{"a": [1]}]).json()["error"]
    response = server.post([{"a": [1, 2], "b": [1, 2, 3]}])
    assert (response.status_code, "2 by 3" in response.text, "onnxruntime" in response.text) == (400, True, False)
    assert "int64" in server.post([{"a": [1.5], "b": [1]}]).json()["error"]


def test_scikit_learn_answers_as_it_does_directly_and_wakes_from_a_template(serve, tmp_path):
    features, labels = load_iris(return_X_y=True)
    estimator = HistGradientBoostingClassifier(max_iter=5).fit(features, labels)
    joblib.dump(estimator, tmp_path / "iris.joblib")
    server = serve("iris.joblib", "--sleep-after", "20ms", "--threads", "2")
    server.wait_until("sleeping")
    rows = features[::10]
    assert server.predict(rows.tolist()) == estimator.predict(rows).tolist()
    assert server.status()["last_wake"]["source"] == "template"
    assert server.predict(rows.tolist(), method="predict_proba") == estimator.predict_proba(rows).tolist()
    assert "predictions" in server.run_printed_curl()
    assert "must be one of: predict," in server.post([[1]], method="fit").json()["error"]
    response = server.post([[1, 2]])
    assert (response.status_code, "expecting 4 features" in response.json()["error"]) == (400, True)


@pytest.mark.slow
def test_scikit_learn_fitted_on_a_data_frame_takes_objects_in_any_order(serve, tmp_path):
    frame = pandas.DataFrame({"city": ["a", "b", "a", "b"], "rooms": [1, 2, 3, 5]})
    columns = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
    estimator = make_pipeline(columns, LinearRegression()).fit(frame, [10, 25, 30, 55])
    joblib.dump(estimator, tmp_path / "rent.joblib")
    server = serve("rent.joblib")
    assert server.predict([{"rooms": 1, "city": "a"}, ["b", 2]]) == pytest.approx(estimator.predict(frame[:2]))
    assert "lacks the columns: rooms" in server.post([{"city": "a"}]).json()["error"]


@pytest.mark.parametrize(("name", "words"), [("a.onnx", "ONNX Runtime can't load"), ("a.joblib", "joblib can't read")])
@pytest.mark.slow
def test_a_damaged_file_is_named_as_such(launch, tmp_path, name, words):
    (tmp_path / name).write_text("version https://git-lfs.example/spec/v1")
    assert words in launch(name).fails()
