import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.spec.endpoint import GpuRequest, parse_gpu, parse_name
from stoker.spec.errors import SpecError
from stoker.spec.model import CodeModel, HubModel, PathModel, default_name, parse_model
from stoker.spec.units import parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("1h30m", 5400), (" 1.5 Hours ", 5400), ("250ms", 0.25), ("2d", 172_800), ("never", math.inf)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "-5m", "5x", "0s", "1,5h", "m", "nan s", "1" * 999 + "s"])
def test_bad_durations(text):
    with pytest.raises(SpecError):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("auto", GpuRequest()),
        ("0", GpuRequest(count=0)),
        ("2", GpuRequest(count=2)),
        ("2GiB", GpuRequest(memory=2**31)),
        ("2Gi", GpuRequest(memory=2**31)),
        ("2 GB", GpuRequest(memory=2 * 10**9)),
    ],
)
def test_gpu_requests(text, expected):
    assert parse_gpu(text) == expected


@pytest.mark.parametrize(
    ("text", "model", "name"),
    [
        ("hf:gpt2", HubModel("gpt2"), "gpt2"),
        ("hf:Qwen/Qwen3-0.6B@refs/pr/1", HubModel("Qwen/Qwen3-0.6B", "refs/pr/1"), "qwen3-0-6b"),
        ("src/my_ranker.py:Ranker", CodeModel("src/my_ranker.py", "Ranker"), "my-ranker"),
        ("./MODEL.PY:Ranker", CodeModel("./MODEL.PY", "Ranker"), "model"),
        ("shop.prices:predict", CodeModel("shop.prices", "predict"), "prices"),
        ("runs/12:30/Iris.joblib", PathModel("runs/12:30/Iris.joblib"), "iris"),
        ("./模型/", PathModel("./模型/"), "model"),
    ],
)
def test_models(text, model, name):
    assert (parse_model(text), default_name(model)) == (model, name)


@given(st.text() | st.from_regex(r"(hf:)?[\w./@-]+(\.py)?(:\w+)?", fullmatch=True))
def test_any_text_is_refused_or_gives_a_valid_name(text):
    try:
        name = default_name(parse_model(text))
    except SpecError:
        return
    assert parse_name(name) == name
