"""`stoker check stoker.yaml`."""

import textwrap
from datetime import date
from pathlib import Path

import pytest

from stoker.checks.project import check_project, is_project
from stoker.core.compat.model import Target
from stoker.core.gpus.cards import Card
from stoker.facts.cards import card_named
from stoker.host import cards
from stoker.manifests.part import Part

TODAY = date(2026, 12, 25)
CUDA_13 = "nvidia/cuda:13.0.1-runtime-ubuntu24.04"


@pytest.fixture
def check(tmp_path, monkeypatch):
    """On a machine with no card, unless some are given."""
    (tmp_path / "model.py").write_text("def predict(instances): ...")

    def run(text, *targets, here=()):
        monkeypatch.setattr(cards, "find_cards", lambda: list(here))
        (tmp_path / "stoker.yaml").write_text(textwrap.dedent(text).lstrip())
        run.rows, run.findings = check_project(tmp_path / "stoker.yaml", TODAY, targets)
        assert all(each.fix for each in run.findings)
        return sorted((each.place.line, each.rule, each.severity) for each in run.findings)

    return run


def test_each_refusal_of_apply_has_its_rule_and_its_line(check):
    assert check(f"""
        pools:
          local: {{simulate_gpus: 2xV100}}
        endpoints:
          many: {{model: "model.py:predict", gpu: 3}}
          kind: {{model: "model.py:predict", gpu: L4}}
          large: {{model: "model.py:predict", gpu: 40GiB}}
          new:
            gpu: 1
            image: {CUDA_13}
          lost: {{model: "model.py:predict", pool: lab}}
          day: {{run: a, gpu: 2, schedule: "Mon-Fri 08:00-18:00 UTC"}}
          late: {{run: a, gpu: 1, schedule: "Mon-Fri 17:00-20:00 UTC"}}
    """) == [
        (4, "too-many-gpus", "error"),
        (5, "no-matching-node", "error"),
        (6, "model-too-large", "error"),
        (9, "incompatible-build", "error"),
        (10, "invalid", "error"),
        (12, "too-many-replicas", "error"),
    ]


def test_mistakes_and_missing_files_do_not_hide_each_other_or_the_sound_endpoints(check):
    assert check("""
        endpoints:
          slip: {image: ocr, sleep_afer: 5m}
          gone: {model: "absent.py:predict", gpu: 0}
          twin: {run: a, aliases: [gone]}
          share: {run: a, gpu: 2GiB, replicas: {min: 0, max: 4}}
    """) == [(2, "invalid", "error"), (3, "invalid", "error"), (4, "invalid", "error"), (5, "not-examined", "note")]
    assert (check.findings[0].message, check.findings[0].fix[:12]) == (
        "endpoints.slip.sleep_afer: 'sleep_afer' is not a key of an endpoint.",
        "Did you mean",
    )
    rows = [(row.name, row.kind, row.gpus_per_pod, row.gpus_total) for row in check.rows]
    assert rows == [*((name, "endpoint", 0, 0) for name in ("slip", "gone", "twin")), ("share", "endpoint", 1, 4)]


@pytest.mark.parametrize("text", ["", "[", "- a", "endpoints: 3", "pools: {a: 1}", "a: " + "b" * 2**20], ids=range(6))
def test_what_is_no_project_at_all(check, text):
    assert {found[1:] for found in check(text)} == {("invalid", "error")}


def test_the_cards_are_the_given_ones_or_this_machines_or_those_that_the_file_names(check):
    text = f"endpoints: {{a: {{image: '{CUDA_13}', gpu: 2}}}}"
    old = Card("GPU-a", "Tesla V100", 16 << 30, capability=(7, 0), driver="580.65.06")
    new = [Card(f"GPU-{at}", "NVIDIA L4", 22 << 30, at, capability=(8, 9), driver="580.65.06") for at in (1, 2)]
    assert check(text) == [(1, "not-examined", "note")]
    assert check(text.replace("gpu: 2", "gpu: V100")) == [(1, "incompatible-build", "error")]
    assert check(text, here=[old]) == [(1, "too-many-gpus", "error")]
    assert check(text, here=[old, *new]) == [(1, "incompatible-build", "note")]
    assert check(text, Target(card_named("L4")), here=[old]) == []
    assert check(text, Target(driver="470.82.01")) == [(1, "incompatible-build", "error")]
    assert check(text, Target(card_named("T4"), cloud="gcp")) == [(1, "retired", "warning")]


def test_habits_that_waste_a_card_or_lack_one(check):
    assert check(f"""
        pools:
          local: {{simulate_gpus: 4xL4, price: 0.5}}
        endpoints:
          forgot: {{image: "{CUDA_13}"}}
          meant: {{image: "{CUDA_13}", gpu: 0}}
          tight: {{image: ocr, gpu: 2, shm: 64MiB}}
          roomy: {{image: ocr, gpu: 2}}
          always: {{run: a, gpu: 1, replicas: 2}}
    """) == [(4, "gpu-not-requested", "warning"), (6, "small-shm", "warning"), (8, "always-on", "note")]
    assert "2 GPUs round the clock. That is about 730 a month" in check.findings[-1].message


def test_a_local_models_weights_are_weighed_with_no_network(check, tmp_path):
    (tmp_path / "bert").mkdir()
    (tmp_path / "bert/config.json").write_text('{"dtype": "float32"}')
    with open(tmp_path / "bert/model.safetensors", "wb") as sparse:
        sparse.truncate(3 << 30)
    text = "pools: {local: {simulate_gpus: 2GiB}}\nendpoints: {a: {model: ./bert}}"
    assert check(text) == [(2, "model-too-large", "error")]
    assert check(text.replace("bert", "bert, dtype: float16")) == []


def test_text_from_a_pipe_may_belong_to_another_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, [finding] = check_project(Path("-"), TODAY, text="endpoints: {a: {model: 'm.py:f', gpu: 0}}")
    assert (len(rows), finding.place, finding.severity) == (1, ("<stdin>", 1), "warning")


def test_a_project_is_told_from_other_files_by_its_keys():
    assert is_project(Part({"x-base": 1, "endpoints": {}}))
    assert not is_project(Part({"kind": "ServiceMonitor", "endpoints": {}}))
