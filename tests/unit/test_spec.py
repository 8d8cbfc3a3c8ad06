import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker.spec.endpoint import ENDPOINT_KEYS, EndpointSpec, Replicas
from stoker.spec.errors import Mistakes, SpecError
from stoker.spec.gpu import GpuRequest, is_of_type, parse_gpu, parse_simulated
from stoker.spec.model import CodeModel, HubModel, PathModel, RemoteModel, default_name, parse_files, parse_model
from stoker.spec.names import parse_name
from stoker.spec.places.kubernetes import KUBERNETES_KEYS
from stoker.spec.pool import POOL_KEYS
from stoker.spec.project import parse_endpoint, parse_pool, parse_project
from stoker.spec.units import format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), (" 1.5 Hours ", 5400), ("250ms", 0.25), ("2d", 172_800), ("never", math.inf)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "-5m", "5x", "0s", "1,5h", "m", "nan s", "9999d", "1" * 999 + "s"])
def test_bad_durations(text):
    with pytest.raises(SpecError):
        parse_duration(text)


def test_formats():
    times = [0.25, 90, 600, 5400, 3725, 172_800, 180_100, math.inf]
    assert ", ".join(map(format_duration, times)) == "250 ms, 90 s, 10 min, 90 min, 1 h 2 min, 2 d, 2 d 2 h, never"
    assert ", ".join(map(format_size, [0, 900, 5000, 3 * 2**20, 2**31])) == "0 B, 900 B, 5 KiB, 3 MiB, 2.0 GiB"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("auto", GpuRequest()),
        ("0", GpuRequest(count=0)),
        (2, GpuRequest(count=2)),
        ("2GiB", GpuRequest(memory=2**31)),
        ("2Gi", GpuRequest(memory=2**31)),
        ("2 GB", GpuRequest(memory=2 * 10**9)),
        ("a100", GpuRequest(1, None, ("A100",))),
        ("A100:2", GpuRequest(2, None, ("A100",))),
        ("2x RTX 4090", GpuRequest(2, None, ("RTX 4090",))),
        (["L4", "a10g"], GpuRequest(1, None, ("L4", "A10G"))),
        ({"memory": "2Gi", "type": "L4"}, GpuRequest(None, 2**31, ("L4",))),
    ],
)
def test_gpu_requests(value, expected):
    assert parse_gpu(value) == expected


@pytest.mark.parametrize(
    ("card", "fits", "does_not"),
    [
        ("NVIDIA A100-SXM4-80GB", ["a100", "A100-80GB", "a100 80g", "nvidia-tesla-a100"], ["A10", "A100-40GB", ""]),
        ("NVIDIA L40S", ["l40s"], ["L4", "L40", "NVIDIA"]),
        ("NVIDIA A10G", ["A10G"], ["A10"]),
        ("NVIDIA GeForce RTX 4090", ["RTX4090", "rtx 4090", "4090"], ["RTX409"]),
        ("NVIDIA GH200 480GB", ["GH200"], ["H200"]),
    ],
)
def test_card_types(card, fits, does_not):
    assert [wanted for wanted in fits + does_not if is_of_type(card, wanted)] == fits


def test_simulated_cards():
    l4 = ("NVIDIA L4", 23034 * 2**20)
    assert parse_simulated("2xL4") == (l4, l4)
    assert parse_simulated("l4, 1xA100") == (l4, ("NVIDIA A100-40GB", 40 * 2**30))
    assert parse_simulated("2x8GiB") == (("GPU 8GiB", 2**33),) * 2


@pytest.mark.parametrize(
    ("text", "model", "name"),
    [
        ("hf:gpt2", HubModel("gpt2"), "gpt2"),
        ("hf:Qwen/Qwen3-0.6B@refs/pr/1", HubModel("Qwen/Qwen3-0.6B", "refs/pr/1"), "qwen3-0-6b"),
        ("src/my_ranker.py:Ranker", CodeModel("src/my_ranker.py", "Ranker"), "my-ranker"),
        ("./MODEL.PY:Ranker", CodeModel("./MODEL.PY", "Ranker"), "model"),
        ("shop.prices:predict", CodeModel("shop.prices", "predict"), "prices"),
        ("models:Ranker", CodeModel("models", "Ranker"), "models"),
        ("runs/12:30/Iris.joblib", PathModel("runs/12:30/Iris.joblib"), "iris"),
        ("./模型/", PathModel("./模型/"), "model"),
        ("S3://acme/Ranker/", RemoteModel("s3://acme/Ranker/"), "ranker"),
        ("https://hf.co/a/b/resolve/main/m.onnx?x=1", RemoteModel("https://hf.co/a/b/resolve/main/m.onnx?x=1"), "m"),
        ("mlflow:Churn/3", RemoteModel("mlflow:Churn/3"), "churn"),
        ("mlflow:churn@champion", RemoteModel("mlflow:churn@champion"), "churn"),
    ],
)
def test_models(text, model, name):
    assert (parse_model(text), default_name(model)) == (model, name)


@pytest.mark.parametrize(
    ("parse", "value", "fix"),
    [
        (parse_duration, "90", "write 90s"),
        (parse_duration, "5 minuts", "Did you mean `5minutes`"),
        (parse_size, "2 gigs", "Did you mean `2GiB`"),
        (parse_size, "1,5GB", "Did you mean `1.5GiB`"),
        (parse_gpu, "atuo", "Did you mean `auto`"),
        (parse_gpu, "cpu", "Did you mean `0`"),
        (parse_gpu, 0.5, "a share such as 2GiB"),
        (parse_gpu, 4090, "RTX4090"),
        (parse_gpu, {"count": 2, "memory": "2Gi"}, "Keep one"),
        (parse_simulated, "2xL44", "Did you mean `L4`"),
        (parse_simulated, "64xL4,T4", "At most 64"),
        (parse_name, "My_Model", "Did you mean `my-model`"),
        (parse_model, "https://huggingface.co/a/b/tree/main", "Write hf:a/b"),
        (parse_model, "models:/churn/3", "Write mlflow:churn/3"),
        (parse_model, "mlflow:churn", "mlflow:NAME/VERSION"),
        (parse_model, "model.py", "model.py:Model"),
        (parse_files, "gcs://bucket/x", "Did you mean `gs`"),
    ],
)
def test_refusals_give_the_fix(parse, value, fix):
    with pytest.raises(SpecError, match=fix):
        parse(value)


@pytest.mark.parametrize(
    "address",
    [
        "ftp://me:hunter2@files.example/m",
        "ftp://me:a/hunter2?@files.example/m",
        "ftp://hunter2@files.example/m",
        "ftp://files.example/m?sig=hunter2",
        "https://me:hunter2@[files.example/m",
        "https://me:hunter2@files.example/m.onnx",
        "https://files.example/m.onnx?sig=hunter2",
        "hf://me:hunter2@a/b",
    ],
)
def test_credentials_in_an_address_are_never_quoted(address):
    for key in ("model", "files", "requirements", "conda", "pool", "gpu", "python", "memory", "sleep_after"):
        try:
            told = repr(parse_endpoint({"model": "m.py:M", key: address}))
        except Mistakes as error:
            told = str(error)
        assert "hunter2" not in told


PIECES = ["hf:", "s3://", "mlflow:", "https://", ".py", ".onnx", "Ab", *":/@[.-_? 1\u00e9\u6a21\u2100\0"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@given(TEXTS)
def test_any_text_is_refused_or_gives_a_valid_name(text):
    try:
        name = default_name(parse_model(text))
    except SpecError:
        return
    assert parse_name(name) == name


def test_specs_are_equal_however_they_were_written():
    one = parse_endpoint({"model": "hf:a/b", "gpu": "2Gi", "replicas": 2, "secrets": ["A"], "expires": "never"})
    other = {
        "model": "hf://a/b",
        "gpu": {"memory": "2GiB"},
        "replicas": {"min": 2},
        "secrets": {"A": "A"},
        "priority": 0,
    }
    built = EndpointSpec(
        model=HubModel("a/b"), gpu=GpuRequest(memory=2**31), replicas=Replicas(min=2), secrets={"A": "A"}
    )
    assert one == parse_endpoint(other) == built
    assert (one.replicas.min, one.replicas.max) == (2, 2)


@pytest.mark.parametrize(("cards", "read"), [([0, 1], ("0", "1")), (0, ("0",)), ("0, 1", ("0", "1")), ([], ())])
def test_cards(cards, read):
    assert parse_pool({"cards": cards}).cards == read


ODD_VALUES = [None, True, -1, 1.5, 10**5000, math.nan, math.inf, "", "\0", "\ud800", "²", "9" * 5000, "x" * 40_000]


def assert_read_or_refused_in_sendable_words(data):
    try:
        told = repr(parse_project(data))
    except Mistakes as error:
        told = json.dumps([[mistake.path, mistake.message] for mistake in error.mistakes], ensure_ascii=False)
    assert b"\0" not in told.encode()
    assert "\\u0000" not in told


def test_odd_values_under_every_key():
    for value in ODD_VALUES:
        for shaped in (value, [value], dict.fromkeys(["min", "count", "type", "skip", "\ud800"], value)):
            endpoint, pool = dict.fromkeys(ENDPOINT_KEYS.known, shaped), dict.fromkeys(POOL_KEYS.known, shaped)
            pools = {"a": pool, "b": {**pool, "kind": "local"}}
            pools["c"] = {**dict.fromkeys(KUBERNETES_KEYS.known, shaped), "kind": "kubernetes"}
            assert_read_or_refused_in_sendable_words({"project": shaped, "pools": pools, "endpoints": {"a": endpoint}})


@settings(max_examples=50)
@given(st.recursive(st.none() | st.floats() | TEXTS, lambda s: st.lists(s) | st.dictionaries(TEXTS, s), max_leaves=5))
def test_any_json(value):
    assert_read_or_refused_in_sendable_words(value)
    assert_read_or_refused_in_sendable_words({"endpoints": {"a": dict.fromkeys(ENDPOINT_KEYS.known, value)}})


def test_limits_on_data():
    deep = []
    for _ in range(5000):
        deep = [deep]
    with pytest.raises(Mistakes, match="more than 20 levels"):
        parse_endpoint({"setup": deep})
    with pytest.raises(Mistakes, match="the limit is 5,000"):
        parse_project({"project": "p", "endpoints": {f"e{number}": None for number in range(5001)}})


def test_what_help_needs_does_not_import_pydantic():
    modules = ", ".join(f"stoker.spec.{name}" for name in ("model", "units", "gpu", "names", "errors", "choices"))
    code = f"import sys, {modules}; print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
