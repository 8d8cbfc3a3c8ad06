"""Hugging Face, scikit-learn and MLflow models, through the platforms' clients."""

import base64
import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import openai
import psutil
import pytest

from tests import hub_models
from tests.harness import wait_for
from tests.protocols.conftest import events
from tests.protocols.test_open_inference import assert_same, infer
from tests.protocols.test_platforms import databricks, sagemaker
from tests.serving.test_huggingface import SPEECH, TEXTS, TOLERANCE

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:deprecated")]

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def hub(site):
    """Serves one of the Hub's models. They all stay to the end, so that they share a base and its imports."""

    def serve(model, **keys):
        names.append(site.need(f"hub-{len(site.applied)}", model=f"hf:{model}", kernel="stock", threads=1, **keys))
        return names[-1]

    names = []
    yield serve
    for name in names:
        site.client.remove(name)


def assert_chats_as_transformers_does(site, name, folder, finish_reason, **limit):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    read = prompt["input_ids"].shape[1]
    tokens = network.generate(**prompt, max_new_tokens=limit.get("max_tokens", 50), do_sample=False)[0, read:]
    expected = tokenizer.decode(tokens, skip_special_tokens=True)

    create = site.openai().chat.completions.create
    answer = create(model=name, messages=QUESTION, temperature=0, **limit)
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == (expected, finish_reason)
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (read, len(tokens))
    stream = create(model=name, messages=QUESTION, temperature=0, max_completion_tokens=3, stream=True)
    assert [(part.choices[0].delta.content, part.choices[0].finish_reason) for part in stream] == [
        *((tokenizer.decode(token), None) for token in tokens[:3]),
        ("", "length"),
    ]
    with pytest.raises(openai.BadRequestError, match="lower max_tokens"):
        create(model=name, messages=QUESTION, max_tokens=10_000)
    with pytest.raises(openai.BadRequestError, match="is for text generation, not embeddings"):
        site.openai().embeddings.create(model=name, input="a")
    return expected


def test_a_chat_model_answers_as_transformers_does(site, hub):
    folder = hub_models.folder_if_available(hub_models.CHAT)
    if not folder:
        pytest.skip(f"{hub_models.CHAT} has not been downloaded")
    assert "Paris" in assert_chats_as_transformers_does(site, hub(hub_models.CHAT, dtype="float32"), folder, "stop")


@pytest.mark.thorough
def test_a_folders_own_chat_template_is_used(site, tmp_path):
    for file in Path(hub_models.folder(hub_models.GENERATOR)).iterdir():
        if file.is_file():
            shutil.copy(file, tmp_path)
    template = "{% for m in messages %}{{ m.role }} asks: {{ m.content }} {% endfor %}The answer is"
    (tmp_path / "chat_template.jinja").write_text(template)
    name = site.need("templated", model=str(tmp_path), kernel="stock", threads=1, dtype="float32")
    assert assert_chats_as_transformers_does(site, name, tmp_path, "length", max_tokens=8).strip()
    site.client.remove(name)


def test_a_model_with_no_chat_template_completes_streams_and_stops(site, hub, threads):
    def complete(prompt="Once upon a time", **options):
        return client.completions.create(model=name, prompt=prompt, max_tokens=12, **options).choices[0].text

    client, name = site.openai(), hub(hub_models.GENERATOR)
    with pytest.raises(openai.BadRequestError, match=r"no chat template.*/v1/completions"):
        client.chat.completions.create(model=name, messages=QUESTION)
    for prompt in ("Once upon a time", "日本語の日本語の日本語の日"):  # each of these characters takes several tokens
        parameters = {"max_new_tokens": 13.0, "do_sample": False, "return_full_text": False}
        body = {"instances": [prompt], "parameters": parameters}
        whole = site.http.post(f"/endpoints/{name}/predict", json=body).json()["predictions"][0][0]["generated_text"]
        with site.http.stream("POST", f"/endpoints/{name}/stream", json=body) as response:
            pieces = [event["chunk"] for event in events(response) if "done" not in event]
        assert (len(pieces) > 3, "".join(pieces)) == (True, whole.rstrip("\ufffd"))

    seeded = list(threads.map(lambda seed: complete(seed=seed, temperature=1), [1, 2, 1, 2, 1, 2]))
    assert seeded[:2] * 3 == seeded != seeded[::-1]
    assert complete("a a a a a", temperature=0, frequency_penalty=2) != complete("a a a a a", temperature=0)

    replica = psutil.Process(site.client.workload(name).pids["replica"])
    endless = {"max_tokens": 1000, "extra_body": {"min_new_tokens": 1000}}
    idle_threads = replica.num_threads()
    with client.completions.create(model=name, prompt="a", stream=True, **endless) as stream:
        next(stream)
        assert replica.num_threads() > idle_threads
        began = sum(replica.cpu_times()[:2])
        for _ in range(20):
            next(stream)
        left = sum(replica.cpu_times()[:2])
    wait_for(lambda: replica.num_threads() == idle_threads)
    assert sum(replica.cpu_times()[:2]) - left < 10 * (left - began)  # finishing would be 49 times the work


def test_an_encoder_decoder_streams(site, hub):
    stream = site.openai().completions.create(
        model=hub(hub_models.TRANSLATOR), prompt="translate English to German: The house is small.", stream=True
    )
    assert "".join(part.choices[0].text for part in stream) == "Das Haus ist klein."


def test_embeddings_are_the_same_by_every_route(site, hub):
    name = hub(hub_models.EMBEDDINGS)
    expected = site.http.post(f"/endpoints/{name}/predict", json={"instances": TEXTS}).json()["predictions"]
    answer = site.openai().embeddings.create(model=name, input=TEXTS)
    np.testing.assert_allclose([one.embedding for one in answer.data], expected, atol=TOLERANCE)
    assert site.openai().embeddings.create(model=name, input="two words").usage.prompt_tokens == 4
    tensor = infer(site, name, {"text": np.array([[text.encode()] for text in TEXTS], object)}).as_numpy("output")
    np.testing.assert_allclose(tensor, np.float32(expected), atol=TOLERANCE, strict=True)
    assert site.http.get(f"/v2/models/{name}").json()["outputs"][0]["shape"] == [-1, 384]


def test_a_classifier_takes_tensors_and_tables(site, hub):
    name, texts = hub(hub_models.SENTIMENT), ["Good, very good.", "Awful."]
    result = infer(site, name, {"input": np.array(texts, object)})
    assert result.as_numpy("label").tolist() == [b"POSITIVE", b"NEGATIVE"]
    assert result.as_numpy("score").min() > 0.9
    records = databricks(site).query(name, dataframe_records=[{"review": text} for text in texts]).predictions
    assert [record["label"] for record in records] == ["POSITIVE", "NEGATIVE"]


def test_whisper_transcribes(site, hub):
    create, name = site.openai().audio.transcriptions.create, hub(hub_models.SPEECH)
    timed = create(model=name, file=SPEECH, language="en", response_format="verbose_json")
    body = {"instances": [base64.b64encode(SPEECH.read_bytes()).decode()]}
    expected = site.http.post(f"/endpoints/{name}/predict", json=body).json()["predictions"][0]["text"]
    assert create(model=name, file=SPEECH).text == expected.strip()
    assert 0 == timed.segments[0].start < timed.segments[-1].end <= timed.duration + 1
    assert create(model=name, file=SPEECH, response_format="srt").startswith("1\n00:00:00,000 --> 00:00:0")
    translated = site.openai().audio.translations.create(model=name, file=SPEECH, response_format="vtt")
    assert translated.startswith("WEBVTT\n\n00:00:00.000 --> 00:00:0")
    assert max(expected.split(), key=len).strip(".,") in translated
    with pytest.raises(openai.BadRequestError, match="not a WAV"):
        create(model=name, file=b"text")


@pytest.mark.parametrize("has_names", [True, False])
def test_scikit_learn_takes_tensors_tables_and_csv(site, has_names):
    import joblib
    from sklearn.datasets import load_iris
    from sklearn.tree import DecisionTreeClassifier

    table, labels = load_iris(return_X_y=True, as_frame=True)
    estimator = DecisionTreeClassifier(random_state=0).fit(table if has_names else table.to_numpy(), labels)
    name, table, labels = f"iris-{has_names}".lower(), table[::25], labels[::25].to_numpy()
    joblib.dump(estimator, site.stack.project / f"{name}.joblib")
    site.need(name, model=f"{name}.joblib")

    assert_same(infer(site, name, {"input": table.to_numpy()}).as_numpy("output"), labels)
    chances = infer(site, name, {"input": table.to_numpy()}, parameters={"method": "predict_proba"})
    assert_same(chances.as_numpy("output"), np.eye(3)[labels])
    if has_names:
        assert_same(infer(site, name, {key: table[[key]].to_numpy() for key in table}).as_numpy("output"), labels)
    assert site.http.get(f"/v2/models/{name}").json()["inputs"][0]["shape"] == [-1, 4]
    assert databricks(site).query(name, dataframe_records=table.to_dict("records")).predictions == labels.tolist()
    for text in (table.to_csv(), table.to_csv(header=False, index=False), table.to_csv(sep=";", decimal=",")):
        answer = sagemaker(site).invoke_endpoint(EndpointName=name, Body=text, ContentType="text/csv")
        assert json.load(answer["Body"])["predictions"] == labels.tolist()


def test_an_mlflow_chat_model_answers_openais_calls(tmp_path):
    import mlflow.pyfunc
    from mlflow.types.llm import ChatChoice, ChatCompletionResponse, ChatMessage

    from stoker.worker.models.interface import Tally
    from stoker.worker.models.mlflow import PyFunc

    class Parrot(mlflow.pyfunc.ChatModel):
        def predict(self, context, messages, params):
            message = ChatMessage(role="assistant", content=f"{messages[-1].content} {params.temperature}")
            return ChatCompletionResponse(choices=[ChatChoice(index=0, message=message)])

    with warnings.catch_warnings(action="ignore"):
        mlflow.pyfunc.save_model(str(tmp_path / "model"), python_model=Parrot(), pip_requirements=[])
        texts = PyFunc(str(tmp_path / "model")).write(QUESTION, {"temperature": 0.5}, Tally(None))
        assert list(texts) == ["What is the capital of France? 0.5"]
