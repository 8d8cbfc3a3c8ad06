"""Which cards a workload is offered, from its spec and its files."""

from dataclasses import replace

import pytest
from packaging.version import Version

from stoker.core.compat.frameworks import torch_builds
from stoker.core.compat.weights import Weights
from stoker.core.gpus.cards import Card, simulated_cards
from stoker.core.gpus.layout import Layout
from stoker.core.gpus.suitability import Unsuitable
from stoker.core.models.payload import Payload, payload_of_files
from stoker.probes.payload import declared_programs, installed_programs, loaded_weights
from stoker.spec.endpoint import read_endpoint
from stoker.spec.gpu import parse_simulated
from stoker.spec.pins import Pin, Pins
from stoker.store import schema, tables
from stoker.store.records import Changes, RevisionRecord, WorkloadRecord

GIB = 1 << 30
V100 = Card("v100", "Tesla V100-SXM2-32GB", 32 * GIB, 0, capability=(7, 0), driver="580.65.06")
L4 = Card("l4", "NVIDIA L4", 22 * GIB, 1, capability=(8, 9), driver="580.65.06")
RTX_5090 = Card("5090", "NVIDIA GeForce RTX 5090", 32 * GIB, 2, capability=(12, 0), driver="580.65.06")
FUTURE = Card("future", "NVIDIA Z1", 32 * GIB, 3, capability=(20, 0), driver="900.1")
CUDA_13 = "nvidia/cuda:13.0.1-runtime-ubuntu24.04"


def offered(cards, payload=None, folder=None, variables=None, is_podman=False, **keys):
    spec = read_endpoint({"gpu": 1, **keys})
    payload = payload or Payload(declared_programs(spec, folder, variables or {}, is_podman), is_binding=True)
    return set(Layout(cards).need(spec, Pins(), None, payload).cards)


def test_an_image_gets_only_cards_that_it_can_use_or_that_nothing_is_known_of():
    assert offered([V100, L4, FUTURE], image=CUDA_13) == {"l4", "future"}
    assert offered([V100, L4], image="example.test/ocr:3") == {"v100", "l4"}
    with pytest.raises(Unsuitable, match=r"asks for 2 cards, and can use only 1. .*V100.*CUDA 12.*--skip-checks"):
        offered([V100, L4], image=CUDA_13, gpu=2)


def test_only_the_members_of_a_group_that_get_cards_count():
    group = {"a": {"image": "redis:8", "port": 1}, "b": {"image": CUDA_13}}
    with pytest.raises(Unsuitable) as refusal:
        offered([V100], containers=group)
    assert refusal.value.setting == ("containers", "b", "image")
    assert offered([V100], containers={**group, "b": {"image": CUDA_13, "gpu": False}}) == {"v100"}


def test_an_images_requirement_counts_only_where_it_is_enforced():
    old, variables = [replace(L4, driver="535.183.01")], {"": {"NVIDIA_REQUIRE_CUDA": "cuda>=12.8"}}
    with pytest.raises(Unsuitable, match=r"12.8"):
        offered(old, variables=variables, image="ocr")
    assert offered(old, variables=variables, image="ocr", env={"NVIDIA_DISABLE_REQUIRE": "true"}) == {"l4"}
    assert offered(old, variables=variables, image="ocr", is_podman=True) == {"l4"}


def test_a_dockerfile_refuses_until_it_is_built_and_then_only_steers(tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM python:3.12\nRUN pip install torch==2.13.0\n")
    with pytest.raises(Unsuitable, match=r"torch 2.13.0"):
        offered([V100], folder=tmp_path, build=".")
    assert offered([V100], folder=tmp_path, variables={"": {}}, build=".") == {"v100"}
    assert offered([V100, L4], folder=tmp_path, variables={"": {}}, build=".") == {"l4"}


@pytest.mark.parametrize(
    ("lines", "usable"),
    [
        (["torch"], "v100 l4 5090"),
        (["torch==2.13.0"], "v100 l4 5090"),  # Stoker takes its cu126 build for the V100
        (["torch==2.16.0"], "v100 l4 5090"),  # which builds it has is not verified
        (["torch==2.13.0+cpu"], "v100 l4 5090"),
        (["torch==2.13.0+cu130"], "l4 5090"),
        (["--index-url https://download.pytorch.org/whl/cu126", "torch==2.13.0"], "v100 l4"),
        (["--index-url https://wheels.test/simple", "torch==2.4.1"], "v100 l4 5090"),
        (["torch>=2.1,<2.5"], "v100 l4"),
        (["cupy-cuda13x"], "l4 5090"),
    ],
)
def test_requirements_count_only_where_no_choice_of_stokers_would_help(lines, usable):
    assert offered([V100, L4, RTX_5090], model="m.py:f", requirements=lines) == set(usable.split())
    assert len(offered([V100, L4, RTX_5090], model="m.py:f", requirements=lines, setup="true")) == 3


def test_an_installed_build_is_nothing_to_a_simulated_card_and_a_cpu_build_is_left_to_the_users_code(tmp_path):
    def installed(version, cuda, model):
        (site := tmp_path / "lib/python3.11/site-packages/torch").mkdir(parents=True, exist_ok=True)
        (site / "version.py").write_text(f"__version__ = {version!r}\ncuda = {cuda!r}\n")
        spec = read_endpoint({"model": model, "requirements": ["torch"]})
        return Payload(installed_programs(spec, tmp_path, None, tmp_path / "bin/python"), is_binding=True)

    simulated = simulated_cards("a", parse_simulated("V100"))
    assert offered([V100, L4], installed("2.13.0+cu130", "13.0", "m.py:f"), model="m.py:f") == {"l4"}
    assert offered(simulated, installed("2.13.0+cu130", "13.0", "m.py:f"), model="m.py:f") == {"SIM-a-0"}
    assert offered(simulated, installed("2.13.0+cpu", None, "hf:a/b"), model="hf:a/b") == {"SIM-a-0"}
    assert offered([L4], installed("2.13.0+cpu", None, "m.py:f"), model="m.py:f") == {"l4"}
    with pytest.raises(Unsuitable, match="without CUDA"):
        offered([L4], installed("2.13.0+cpu", None, "hf:a/b"), model="hf:a/b")


def test_a_refusal_for_stokers_own_torch_says_where_another_goes(monkeypatch):
    monkeypatch.setattr("stoker.probes.payload._own", lambda _: torch_builds(Version("2.13.0")))
    payload = Payload(installed_programs(read_endpoint({"model": "hf:a/b"}), None, None), is_binding=True)
    with pytest.raises(Unsuitable, match=r"cu126 index.*in the endpoint's `requirements`"):
        offered([V100], payload, model="hf:a/b")


@pytest.mark.parametrize(
    ("names", "counts"), [("AutoTokenizer, AutoConfig  # only", False), ("AutoTokenizer, AutoModel", True)]
)
def test_stokers_own_torch_is_not_held_against_a_model_that_only_tokenises(tmp_path, monkeypatch, names, counts):
    monkeypatch.setattr("stoker.probes.payload._own", lambda _: torch_builds(Version("2.13.0")))
    (tmp_path / "m.py").write_text(f"import onnxruntime\nfrom transformers import {names}\n")
    assert bool(installed_programs(read_endpoint({"model": "m.py:f"}), tmp_path, None)) == counts


def test_weights_have_to_fit_the_share_or_one_card_unless_an_engine_splits_them():
    def weighing(gib, is_split=False):
        return Payload((), Weights("a/b", gib * GIB), is_split, is_binding=True)

    pair = [L4, replace(L4, id="other")]
    assert offered([V100, L4], weighing(28), model="hf:a/b") == {"v100"}
    assert offered(pair, weighing(28, is_split=True), model="hf:a/b", gpu=2) == {"l4", "other"}
    with pytest.raises(Unsuitable, match=r"28.0 GiB.*engine: vllm"):
        offered(pair, weighing(28), model="hf:a/b", gpu=2)
    with pytest.raises(Unsuitable, match=r"its share is 2.0 GiB"):
        offered(pair, weighing(3), model="hf:a/b", gpu="2GiB")


def test_vllm_narrows_32_bits_and_its_flags_can_make_the_size_unknown():
    def weigh(dtype):
        return Weights("a/b", 2 if dtype == "float16" else 4, dtype or "float32")

    plain, engine = read_endpoint({"model": "hf:a/b"}), read_endpoint({"model": "hf:a/b", "engine": "vllm"})
    assert (loaded_weights(plain, weigh).size_bytes, loaded_weights(engine, weigh).size_bytes) == (4, 2)
    for args in ("--quantization fp8", "-q awq", "--cpu-offload-gb=10"):
        spec = read_endpoint({"model": "hf:a/b", "engine": "vllm", "args": args})
        assert loaded_weights(spec, weigh) is None
        assert payload_of_files(spec, Pins(model=Pin("hub", "k", 99 * GIB))).weights is None


def test_an_override_refuses_nothing_and_still_prefers_the_cards_that_suit():
    programs = declared_programs(read_endpoint({"image": CUDA_13}), None, {})
    overridden = Payload(programs, Weights("a/b", 99 * GIB))
    assert offered([V100, L4], overridden, image=CUDA_13) == {"l4"}
    assert offered([V100], overridden, image=CUDA_13) == {"v100"}


def test_a_stored_payload_steers_until_it_is_read_again_and_an_unreadable_one_is_dropped():
    spec = read_endpoint({"image": "pytorch/pytorch:2.9.0-cuda13.0-cudnn9-devel"})
    payload = Payload(declared_programs(spec, None, {}), Weights("a/b", 1), is_binding=True)
    database, revision = schema.connect(None), RevisionRecord("m", 1, {}, Pins(), 0, "me", payload=payload)
    tables.commit(database, Changes([WorkloadRecord("m", "endpoint", "p", "me")], [revision]))
    assert tables.revisions(database)[0].payload == replace(payload, is_binding=False)
    database.execute("""UPDATE revisions SET payload = '{"programs": 1}'""")
    assert tables.revisions(database)[0].payload == Payload()
