"""Real models' answers, beside those of transformers and sentence-transformers called directly on each instance."""

import base64
import io
import json
import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import soundfile
import soxr

from stoker.worker import models
from stoker.worker.errors import CannotLoad
from stoker.worker.messages import HuggingFaceModel
from tests import hub_models
from tests.harness import read_answer
from tests.limits.media import tiff_with_a_tile_of

TOLERANCE = 1e-4  # as docs/models.md states
TEXTS = [
    "Wonderful.",
    "Maria flew from Lisbon to Berlin to see the Siemens factory, and found the whole trip a dull waste of a week.",
    "I am not sure that I liked it.",
    "Ça ne vaut pas 10 € ☹",
    "The staff at Paris Nord were kind, the train was clean, and we arrived early.",
]
SPEECH = Path(__file__).parents[1] / "data" / "speech.flac"


def pipeline(task, model):
    import transformers

    return transformers.pipeline(task, hub_models.folder(model), device="cpu")


def assert_matches(actual, expected):
    expected = expected.tolist() if hasattr(expected, "tolist") else expected
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        assert_matches([actual[key] for key in expected], list(expected.values()))
    elif isinstance(expected, list):
        for left, right in zip(actual, expected, strict=True):
            assert_matches(left, right)
    else:
        assert actual == (pytest.approx(expected, abs=TOLERANCE) if isinstance(expected, float) else expected)


def check_answers(server, instances, expected, **parameters):
    """In one request and in many at once, which makes batches of several sizes."""
    assert_matches(server.predict(instances * 3, **parameters), expected * 3)
    callers = [server.send([instance], **parameters) for instance in instances]
    assert_matches([read_answer(caller)[1]["predictions"][0] for caller in callers], expected)


def check_woken_from_a_template(server):
    server.wait_until("sleeping")
    assert len(server.run_printed_curl()["predictions"]) == 1
    assert server.status()["last_wake"]["source"] == "template"


def refusal(server, instances, **parameters):
    response = server.post(instances, **parameters)
    assert response.status_code in (400, 413), response.text
    return response.json()["error"]


@pytest.fixture
def serve_hub(serve):
    return lambda repository, *options: serve(f"hf:{repository}", "--sleep-after", "200ms", *options)


def test_text_classification(serve_hub):
    server = serve_hub(hub_models.SENTIMENT, "--threads", "2")
    direct = pipeline("text-classification", hub_models.SENTIMENT)
    check_answers(server, TEXTS, [direct(text)[0] for text in TEXTS])
    check_answers(server, TEXTS, [direct(text, top_k=None) for text in TEXTS], top_k=None)
    pair = {"text": TEXTS[0], "text_pair": TEXTS[1]}
    assert_matches(server.predict([pair]), direct([pair]))
    long = "word " * 600
    assert "Instance 1 has 602 tokens, and the model reads at most 512" in refusal(server, ["fine", long])
    assert "has over 1,024 tokens, and the model reads at most 512" in refusal(server, ["a " * 500_000])
    assert_matches(server.predict([long], truncation=True), direct(long, truncation=True))
    assert "Instance 0 must be a string" in refusal(server, [7])
    assert "top_k is wrong" in refusal(server, ["a"], top_k="all")
    assert "no parameter 'num_workers'" in refusal(server, ["a"], num_workers=9)
    check_woken_from_a_template(server)


def test_onednns_kernel_gives_the_same_answers_whether_or_not_it_wins_on_this_processor():
    import torch

    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    model = models.load(HuggingFaceModel(hub_models.folder(hub_models.SENTIMENT), "text-classification"))
    logits = {"function_to_apply": "none", "top_k": None}
    expected = model.predict(TEXTS, logits)
    assert model.use_kernel("onednn") == "onednn"
    with torch.autograd.profiler.profile() as profile:
        assert_matches(model.predict(TEXTS, logits), expected)
    assert "aten::addmm" not in {event.name for event in profile.function_events}


@pytest.mark.slow
def test_token_classification(serve_hub):
    server = serve_hub(hub_models.ENTITIES, "--kernel", "stock")
    direct = pipeline("token-classification", hub_models.ENTITIES)
    check_answers(server, TEXTS, [direct(text) for text in TEXTS])
    grouped = {"aggregation_strategy": "simple"}
    assert [entity["word"] for entity in server.predict(TEXTS[4:], **grouped)[0]] == ["Paris Nord"]
    long = "and " * 520 + "then Berlin."
    assert "stride" in refusal(server, [long])
    assert_matches(server.predict([long], stride=8, **grouped), [direct(long, stride=8, **grouped)])
    check_woken_from_a_template(server)


@pytest.mark.slow
def test_embeddings_from_a_local_folder_that_is_then_overwritten(serve, tmp_path):
    from sentence_transformers import SentenceTransformer

    shutil.copytree(hub_models.folder(hub_models.EMBEDDINGS), tmp_path / "minilm")
    server = serve("minilm", "--sleep-after", "200ms")
    with open(tmp_path / "minilm" / "model.safetensors", "r+b") as weights:
        weights.write(bytes(80_000_000))
    direct = SentenceTransformer(hub_models.folder(hub_models.EMBEDDINGS), device="cpu")
    texts = [*TEXTS, "", "word " * 600]
    check_answers(server, texts, [direct.encode(text) for text in texts])
    assert_matches(server.predict(TEXTS, truncate_dim=8), direct.encode(TEXTS, truncate_dim=8))
    check_woken_from_a_template(server)


@pytest.mark.slow
def test_reranking(serve_hub):
    from sentence_transformers import CrossEncoder

    server = serve_hub(hub_models.RERANKER)
    direct = CrossEncoder(hub_models.folder(hub_models.RERANKER), device="cpu")
    query = "Where did Maria fly?"
    expected = [direct.predict([(query, text)])[0] for text in TEXTS]
    check_answers(server, [[query, text] for text in TEXTS], expected)
    assert_matches(server.predict([{"query": query, "document": text} for text in TEXTS]), expected)
    assert_matches(server.predict(TEXTS, query=query), expected)
    assert '["query", "document"]' in refusal(server, ["alone"])
    check_woken_from_a_template(server)


@pytest.mark.slow
def test_text_generation(serve_hub):
    server = serve_hub(hub_models.GENERATOR)
    direct = pipeline("text-generation", hub_models.GENERATOR)
    for more in ({}, {"repetition_penalty": 1.5, "return_full_text": False}):
        greedy = {"do_sample": False, "max_new_tokens": 4, **more}
        check_answers(server, TEXTS[:3], [direct(text, **greedy) for text in TEXTS[:3]], **greedy)
    greedy = direct("Hello", do_sample=False, max_new_tokens=4)
    assert server.predict(["Hello"], temperature=0, max_new_tokens=4) == [greedy]
    assert "lower max_new_tokens" in refusal(server, ["Hello"], max_new_tokens=1024)
    assert "no chat template" in refusal(server, [[{"role": "user", "content": "Hello"}]])
    assert "no parameter 'custom_generate'" in refusal(server, ["Hello"], custom_generate="some/repository")
    sampled = []
    for _ in range(2):
        server.wait_until("sleeping")
        sampled += server.predict(["Hello"], do_sample=True, temperature=50, max_new_tokens=8)
    assert sampled[0] != sampled[1]
    assert server.status()["last_wake"]["source"] == "template"


@pytest.mark.slow
@pytest.mark.thorough
def test_text_generation_by_an_encoder_decoder(serve_hub):
    import transformers

    server = serve_hub(hub_models.TRANSLATOR)
    folder = hub_models.folder(hub_models.TRANSLATOR)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    texts = [f"translate English to German: {text}" for text in TEXTS[:3]]
    tokens = [network.generate(**tokenizer(text, return_tensors="pt"), max_new_tokens=6)[0] for text in texts]
    expected = [[{"generated_text": tokenizer.decode(one, skip_special_tokens=True)}] for one in tokens]
    check_answers(server, texts, expected, max_new_tokens=6)
    check_woken_from_a_template(server)


def encoded_image(image, format_name):
    file = io.BytesIO()
    image.save(file, format_name)
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.slow
def test_image_classification(serve_hub):
    from sklearn.datasets import load_sample_image

    server = serve_hub(hub_models.IMAGES)
    direct = pipeline("image-classification", hub_models.IMAGES)
    photo = PIL.Image.fromarray(load_sample_image("flower.jpg"))
    jpeg, grey = encoded_image(photo, "JPEG"), encoded_image(photo.convert("L").resize((100, 300)), "PNG")
    check_answers(server, [{"b64": jpeg}, f"data:image/png;base64,{grey}"], [direct(jpeg), direct(grey)])
    assert "Paths and links are not read" in refusal(server, [f"{server.origin}/health"])
    assert "is not an image" in refusal(server, ["aGVsbG8="])
    assert "damaged" in refusal(server, [jpeg[:4000]])
    assert "the limits are" in refusal(server, [encoded_image(PIL.Image.new("1", (1, 60_000)), "PNG")])
    assert "has tiles of more" in refusal(server, [base64.b64encode(tiff_with_a_tile_of(46_000)).decode()])
    check_woken_from_a_template(server)


@pytest.mark.slow
@pytest.mark.thorough
def test_speech_to_text(serve_hub):
    server = serve_hub(hub_models.SPEECH)
    direct = pipeline("automatic-speech-recognition", hub_models.SPEECH)
    samples, rate = soundfile.read(SPEECH, dtype="float32")
    options = {"language": "en", "num_beams": 1}
    expected = direct(soxr.resample(samples, rate, 16_000), **options)
    assert "how are you today" in expected["text"].lower()
    stereo = io.BytesIO()
    soundfile.write(stereo, np.stack([samples, samples], axis=1), rate, format="WAV")
    clips = [base64.b64encode(data).decode() for data in (SPEECH.read_bytes(), stereo.getvalue())]
    assert server.predict(clips * 2, **options) == [expected] * 4
    assert "is not a WAV" in refusal(server, ["aGVsbG8="])
    assert "Paths and links are not read" in refusal(server, [str(SPEECH)])
    server.wait_until("sleeping")
    assert server.predict(clips[:1], **options) == [expected]
    assert server.status()["last_wake"]["source"] == "template"


@pytest.mark.slow
def test_remote_code_runs_only_when_the_user_opts_in(launch, tmp_path):
    folder = tmp_path / "custom"
    shutil.copytree(hub_models.folder(hub_models.RERANKER), folder)
    (folder / "own.py").write_text(
        "from transformers import BertConfig, BertForSequenceClassification\n"
        f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "class OwnConfig(BertConfig):\n    model_type = 'own'\n"
        "class OwnModel(BertForSequenceClassification):\n    config_class = OwnConfig\n"
    )
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForSequenceClassification": "own.OwnModel"}
    config = json.loads((folder / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    arguments, env = ["custom", "--task", "text-classification", "--kernel", "stock"], {"HF_HOME": str(tmp_path / "hf")}

    assert "pass --trust-remote-code" in launch(*arguments, env=env).fails()
    assert not (tmp_path / "ran").exists()
    assert launch(*arguments, "--trust-remote-code", env=env).ready().predict(["a"])[0]["label"] == "LABEL_0"
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("task", ["text-classification", "reranking"])
def test_a_model_without_weights_for_the_task_is_refused_rather_than_answering_at_random(task):
    with pytest.raises(CannotLoad, match="answers would be random"):
        models.load(HuggingFaceModel(hub_models.folder(hub_models.EMBEDDINGS), task))


def test_a_model_without_its_tokenizer_is_refused_rather_than_giving_one_answer_to_everything(tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(Path(hub_models.folder(hub_models.RERANKER), name))
    for task in ("text-classification", "reranking", "embeddings"):
        with pytest.raises(CannotLoad, match=r"tokenizer\.save_pretrained"):
            models.load(HuggingFaceModel(str(tmp_path), task))


@pytest.mark.parametrize(
    ("repository", "task"), [(hub_models.GENERATOR, "text-generation"), (hub_models.TRANSLATOR, "text-to-text")]
)
@pytest.mark.slow
def test_in_16_bits_only_sampled_text_shares_a_batch(repository, task):
    model, rows = models.load(HuggingFaceModel(hub_models.folder(repository), task, "bfloat16")), []
    model.network.register_forward_hook(lambda _, __, output: rows.append(len(output.logits)))
    for do_sample in (False, True):
        model.predict(TEXTS[:3:2], {"do_sample": do_sample, "max_new_tokens": 1})
    assert rows == [1, 1, 2]
