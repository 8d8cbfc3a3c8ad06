import pytest

from stoker.core.gpus.cards import Card, visible_cards
from stoker.core.models.huggingface import Metadata, read_task
from stoker.core.models.imports import leading_heavy_imports
from stoker.spec.errors import SpecError


@pytest.mark.parametrize(
    ("setting", "expected"),
    [(None, "012"), ("", ""), ("-1", ""), ("2, 0", "20"), ("GPU-b,GPU-ab", "21"), ("0,9,1", "0"), ("GPU-a", "")],
)
def test_cuda_visible_devices(setting, expected):
    cards = [Card(uuid, str(at), 1, at) for at, uuid in enumerate(["GPU-aa", "GPU-ab", "GPU-b"])]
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
    with pytest.raises(SpecError, match="`task`"):
        read_task(Metadata(config))


def test_only_imports_that_nothing_could_have_influenced_are_done_in_the_base():
    source = b'"doc"\nimport os, torch.nn\nfrom transformers import pipeline\nos.environ["A"] = "1"\nimport numpy'
    assert leading_heavy_imports(source) == ("torch.nn", "transformers:pipeline")
    for too_deep in (b"1+" * 20_000, b"-" * 20_000):  # the parser raises RecursionError and MemoryError
        assert leading_heavy_imports(b"x = " + too_deep + b"1") == ()
