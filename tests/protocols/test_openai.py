"""OpenAI's client, calling users' own classes."""

from functools import partial

import openai
import pytest

from tests.protocols.conftest import MIRROR

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # said of /v1/completions

HELLO = [{"role": "user", "content": "good day"}]


@pytest.fixture
def client(site):
    site.need("talker")
    with site.openai() as client:
        yield client


def test_models_are_listed_with_their_aliases(client):
    assert {"talker", "acme/talker:1"} <= {model.id for model in client.models.list()}
    assert client.models.retrieve("acme/talker:1").id == "acme/talker:1"


def test_chat(client):
    messages = [{"role": "developer", "content": [{"type": "text", "text": "/temperature"}]}, *HELLO]
    answer = client.chat.completions.create(model="acme/talker:1", messages=messages, temperature=0.5, top_p=0.9, n=2)
    openai.types.chat.ChatCompletion.model_validate(answer.to_dict())
    assert [(one.index, one.message.content, one.finish_reason) for one in answer.choices] == [
        (index, "system: 0.5 user: good day ", "stop") for index in (0, 1)
    ]
    assert (answer.model, answer.usage.completion_tokens) == ("acme/talker:1", 10)


def test_a_streamed_chat_adds_up_in_the_clients_own_helper(client):
    with client.chat.completions.stream(
        model="talker", messages=HELLO, stream_options={"include_usage": True}
    ) as stream:
        assert [event.delta for event in stream if event.type == "content.delta"] == ["user: ", "good ", "day ", ""]
        answer = stream.get_final_completion()
    [choice] = answer.choices
    assert (choice.message.role, choice.message.content, choice.finish_reason) == (
        "assistant",
        "user: good day ",
        "stop",
    )
    assert answer.usage.total_tokens == 3


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("options", "text", "reason"),
    [
        ({"max_tokens": 2}, "one two ", "length"),
        ({"stop": "o thr"}, "one tw", "stop"),
        ({"stop": ["four", "two x", "ee"]}, "one two thr", "stop"),
        ({"stop": "four five"}, "one two three four ", "stop"),
    ],
)
def test_completions_end_at_a_limit_or_a_stop_string(client, stream, options, text, reason):
    answer = client.completions.create(model="talker", prompt="one two three four", stream=stream, **options)
    choices = [part.choices[0] for part in answer] if stream else answer.choices
    assert ("".join(choice.text for choice in choices), choices[-1].finish_reason) == (text, reason)


def test_several_prompts_and_a_model_that_only_predicts(site, client):
    answer = client.completions.create(model=site.need("shout"), prompt=["a", "b"], temperature=0)
    assert [(choice.index, choice.text) for choice in answer.choices] == [(0, "A"), (1, "B")]
    with pytest.raises(openai.BadRequestError, match="does not write text"):
        client.completions.create(model=site.need("echo"), prompt="a")


def test_a_failure_in_mid_stream_is_raised(client):
    stream = client.completions.create(model="talker", prompt="one /fail", stream=True)
    assert next(stream).choices[0].text == "one "
    with pytest.raises(openai.APIError, match="it broke"):
        next(stream)


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}])
def test_embeddings_in_base64_and_as_numbers(site, client, options):
    answer = client.embeddings.create(model=site.need("arrays"), input=["long", "unit"] * 3, **options)
    assert [one.index for one in answer.data] == list(range(6))
    assert [one.embedding for one in answer.data[4:]] == [[3, 4, 0], pytest.approx([0.6, 0, 0.8])]
    shorter = client.embeddings.create(model="arrays", input=["long", "unit"], dimensions=2, **options)
    assert [one.embedding for one in shorter.data] == [[3, 4], [1, 0]]


def test_transcription_gives_the_model_the_files_exact_bytes(site, client):
    audio = b"\r\n--\x00\xff\r\n\r\n"
    create = client.audio.transcriptions.create
    assert create(model=site.need("ear"), file=("a.wav", audio), language="de", prompt="x").text == f"de: {audio.hex()}"
    assert create(model="ear", file=b"\x01", response_format="text") == "none: 01\n"


def test_translations_and_subtitles(site, client):
    create = partial(
        client.audio.translations.create, model=site.need("subtitle", model="models.py:subtitle"), file=b"a"
    )
    assert create().text == "translate"
    assert create(response_format="verbose_json").language == "english"
    assert create(response_format="vtt").split("\n\n") == [
        "WEBVTT",
        "00:00:00.000 --> 00:00:01.500\ntranslate",
        "00:00:01.500 --> 01:01:01.250\na --&gt; &lt;b&gt; &amp;",
        "01:01:02.000 --> 01:01:02.000\nc",
        "",
    ]
    for start in ("nan", "inf", "-1"):
        with pytest.raises(openai.BadRequestError, match="timestamp"):
            create(response_format="srt", prompt=start)
    with pytest.raises(openai.BadRequestError, match="no parameter 'task'"):
        create(model=site.need("ear"))


def test_signs_of_life_are_neither_tokens_nor_pieces(site, client):
    answer = client.completions.create(model="talker", prompt="/think one /think two")
    assert (answer.choices[0].text, answer.usage.completion_tokens) == ("one two ", 2)
    joined = site.http.post("/endpoints/talker/predict", json={"instances": ["/think /number"]})
    assert joined.json() == {"predictions": [[1]]}


def test_errors_are_the_clients_own(site, client):
    def failure(kind, client=client, **options):
        with pytest.raises(kind) as raised:
            client.chat.completions.create(**{"model": "talker", "messages": HELLO, **options})
        return raised.value

    assert failure(openai.NotFoundError, model="gpt-4").code == "model_not_found"
    assert failure(openai.AuthenticationError, site.openai("wrong")).type == "authentication_error"
    assert "'tools'" in failure(openai.BadRequestError, tools=[{"type": "function"}]).body["message"]
    assert "`n`" in failure(openai.BadRequestError, n=0).body["message"]
    broken = failure(openai.InternalServerError, messages=[{"role": "user", "content": "/fail"}])
    assert (broken.code, broken.response.headers["x-should-retry"]) == ("model_error", "false")
    with pytest.raises(openai.BadRequestError, match="Token ids"):
        client.embeddings.create(model="talker", input=[[1, 2]])
    with pytest.raises(openai.BadRequestError, match="gives no embeddings"):
        client.embeddings.create(model="talker", input="a")


def test_stokers_errors_about_a_server_have_that_shape_too(site, client):
    site.client.stop(site.need("halted", run=MIRROR))
    with pytest.raises(openai.InternalServerError) as raised:
        client.chat.completions.create(model="halted", messages=HELLO)
    assert (raised.value.status_code, raised.value.code) == (503, "stopped")
