import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.core.huggingface import Metadata, read_task
from stoker.core.imports import leading_heavy_imports
from stoker.core.lifecycle import Action, Snapshot, State, Wait, backoff, decide
from stoker.core.placement import Card, NoRoom, place, visible_cards
from stoker.spec.endpoint import EndpointSpec, GpuRequest
from stoker.spec.errors import SpecError
from stoker.spec.model import HubModel

SPEC = EndpointSpec("m", HubModel("a/b"), Path(), sleep_after=100, predict_timeout=60)
NOW = 1000


@pytest.mark.parametrize(
    ("snapshot", "expected"),
    [
        (Snapshot(State.SLEEPING, 0), Wait(math.inf)),
        (Snapshot(State.SLEEPING, 0, open_requests=1, held_requests=1), Action.START),
        (Snapshot(State.RUNNING, 901), Wait(1001)),
        (Snapshot(State.RUNNING, 900), Action.SLEEP),
        (Snapshot(State.RUNNING, 0, open_requests=1), Wait(1060)),
        (Snapshot(State.RUNNING, 0, last_progress=941), Wait(1001)),
        (Snapshot(State.RUNNING, 0, last_progress=940), Action.REPLACE_HUNG),
        (Snapshot(State.RUNNING, 999, replica_lost=True), Action.REPLACE_LOST),
        (Snapshot(State.FAILED, 999, retry_at=1004), Wait(1004)),
        (Snapshot(State.FAILED, 999, retry_at=1000), Action.START),
        (Snapshot(State.FAILED, 0, retry_at=1000), Action.SLEEP),
    ],
)
def test_lifecycle(snapshot, expected):
    assert decide(snapshot, SPEC, NOW) == expected


@given(st.integers(0, NOW), st.integers(0, 3), st.none() | st.integers(0, NOW))
def test_a_busy_replica_never_sleeps_and_no_wait_passes_a_deadline(last_used, open_requests, last_progress):
    decision = decide(Snapshot(State.RUNNING, last_used, open_requests, last_progress=last_progress), SPEC, NOW)
    if open_requests or last_progress is not None:
        assert decision is not Action.SLEEP
    if isinstance(decision, Wait):
        assert NOW < decision.until <= NOW + min(SPEC.sleep_after, SPEC.predict_timeout)


def test_backoff_doubles_up_to_a_minute():
    assert [backoff(failures) for failures in (1, 2, 3, 7, 10_000)] == [1, 2, 4, 60, 60]


@given(
    st.lists(st.integers(0, 80), max_size=4),
    st.builds(GpuRequest, count=st.integers(1, 5)) | st.builds(GpuRequest, memory=st.integers(1, 90)),
)
def test_a_request_for_a_gpu_is_met_in_full_or_refused(free, wanted):
    cards = [Card(f"GPU-{at}", "card", 80, amount) for at, amount in enumerate(free)]
    fitting = {card.id for card in cards if card.free_bytes >= (wanted.memory or 0)}
    placement = place(wanted, cards)
    if len(fitting) < (wanted.count or 1):
        assert isinstance(placement, NoRoom)
    else:
        assert len(set(placement.cards) & fitting) == (wanted.count or 1)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [(None, "012"), ("", ""), ("-1", ""), ("2, 0", "20"), ("GPU-b,GPU-ab", "21"), ("0,9,1", "0"), ("GPU-a", "")],
)
def test_cuda_visible_devices(setting, expected):
    cards = [Card(uuid, str(at), 1, 1) for at, uuid in enumerate(["GPU-aa", "GPU-ab", "GPU-b"])]
    assert "".join(card.name for card in visible_cards(cards, setting)) == expected


def model(architecture, **config):
    return {"architectures": [architecture], "vocab_size": 9, **config}


@pytest.mark.parametrize(
    ("metadata", "task"),
    [
        (Metadata(model("BertModel")), "embeddings"),
        (Metadata(model("Qwen3ForCausalLM"), {}), "embeddings"),
        (Metadata(model("Qwen3ForCausalLM"), {"model_type": "CrossEncoder"}), "reranking"),
        (Metadata(model("Qwen3ForCausalLM")), "text-generation"),
        (Metadata(model("GPT2LMHeadModel")), "text-generation"),
        (Metadata(model("BartForConditionalGeneration", is_encoder_decoder=True)), "text-generation"),
        (Metadata(model("WhisperForConditionalGeneration", is_encoder_decoder=True)), "speech-to-text"),
        (Metadata(model("Wav2Vec2ForCTC")), "speech-to-text"),
        (Metadata(model("BertForSequenceClassification", id2label={"0": "LABEL_0"})), "reranking"),
        (Metadata(model("BertForSequenceClassification", id2label={"0": "toxic"})), "text-classification"),
        (Metadata(model("XForSequenceClassification"), card="---\r\npipeline_tag: text-ranking\r\n---"), "reranking"),
    ],
)
def test_the_task_is_read_from_the_model(metadata, task):
    assert read_task(metadata) == task


@pytest.mark.parametrize(
    "config", [{}, model("BertForMaskedLM"), model("CLIPModel", vision_config={}), {"architectures": ["Dinov2Model"]}]
)
def test_a_task_that_is_not_served_is_never_guessed(config):
    with pytest.raises(SpecError, match="--task"):
        read_task(Metadata(config))


def test_only_imports_that_nothing_could_have_influenced_are_done_in_the_base():
    source = b'"doc"\nimport os, torch.nn\nfrom transformers import pipeline\nos.environ["A"] = "1"\nimport numpy'
    assert leading_heavy_imports(source) == ("torch.nn", "transformers:pipeline")
