"""Real Hugging Face models, in replicas whose memory is capped, refuse what is over a limit and go on answering."""

import base64

import psutil
import pytest

from tests import hub_models
from tests.limits import media
from tests.limits.capping import ONLY_WHEN_ASKED
from tests.limits.excesses import cap_memory
from tests.server.stack import shared_stack

pytestmark = ONLY_WHEN_ASKED

MODELS = {
    "images": hub_models.IMAGES,
    "speech": hub_models.SPEECH,
    "classifier": hub_models.SENTIMENT,
    "embedder": hub_models.EMBEDDINGS,
    "writer": hub_models.GENERATOR,
    "translator": hub_models.TRANSLATOR,
}
KINDS = ("JPEG", "TIFF", "GIF", "BMP")
LONGEST_TEXT = "一" * 1_000_000


def post(server, name, instance, **parameters):
    return server.post(name, base64.b64encode(instance).decode() if type(instance) is bytes else instance, **parameters)


def assert_answers(server, name):
    instance = {"images": media.png(8, 8), "speech": media.silence(800, 16_000)}.get(name, "Hello")
    brief = {"max_new_tokens": 1} if name in ("speech", "writer", "translator") else {}
    answer = post(server, name, instance, **brief)
    assert answer.status_code == 200, answer.text


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with shared_stack(tmp_path_factory.mktemp("limits")) as stack:
        keys = {"gpu": 0, "threads": 1, "replicas": 1, "kernel": "stock"}
        stack.apply(**{name: {"model": f"hf:{model}", **keys} for name, model in MODELS.items()})
        for name in MODELS:
            assert_answers(stack, name)
        stack.capped = psutil.Process(stack.process.pid).children(recursive=True)
        for process in stack.capped:
            cap_memory(process.pid)
        yield stack


def assert_refuses(server, name, cases):
    answers = [(words, post(server, name, instance, **dict(*more))) for words, instance, *more in cases]
    assert [(words, it.text) for words, it in answers if it.status_code not in (400, 413) or words not in it.text] == []
    assert_answers(server, name)
    assert psutil.Process(server.process.pid).children(recursive=True) == server.capped


def test_images(server):
    claims = (media.claiming(kind, side) for kind in KINDS for side in (7072, 12_000, 16_000))
    cases = [
        ("is 10000 by 5001", media.png(10_000, 5001)),
        ("one side 100 times", media.png(1, 101)),
        ("50,000,000 pixels", media.png(2**31 - 1, 2**31 - 1, has_pixels=False)),
        *(("50,000,000 pixels", claim) for claim in claims),
        ("50,000,000 pixels", media.claiming("WEBP", 16_000)),
        ("can't be read", media.claiming("WEBP", 12_000)),  # it first asks for its canvas, which the cap denies
        ("tiles of more than 50,000,000 pixels", media.tiff_with_a_tile_of(46_000)),
        ("can't be read: Too much memory", media.png(8, 8, before=media.comments(2000))),
        ("damaged: Too much memory", media.png(8, 8, after=media.comments(2000))),
    ]
    assert_refuses(server, "images", cases)
    assert post(server, "images", media.png(1, 100)).status_code == 200


def test_audio(server):
    cases = [
        ("shorter than 0.05 s", media.silence(799, 16_000)),
        ("lasts 1,801 s", media.silence(180_001, 100, kind="WAV")),
        ("the limit is 1,800 s", media.flac_claiming(2**36 - 1, 16_000)),
        ("has 200,000,008 samples", media.flac_claiming(25_000_001, 48_000, channels=8)),
        ("damaged", media.flac_claiming(25_000_000, 48_000, channels=8)),
        ("written to a pipe", media.flac_claiming(0, 16_000)),
        ("<= 16", media.silence(800, 16_000), {"num_beams": 17}),
        ("<= 4096", media.silence(800, 16_000), {"max_new_tokens": 4097}),
    ]
    assert_refuses(server, "speech", cases)


def test_a_small_file_of_the_most_samples_is_decoded_within_the_cap(server):
    densest = media.silence(25_000_000, 655_350, channels=8)
    answer = post(server, "speech", densest, max_new_tokens=1, num_beams=1, language="en")
    assert (len(densest) < 1 << 20, answer.status_code) == (True, 200), answer.text


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("classifier", [("reads at most 512", LONGEST_TEXT)]),
        ("translator", [("reads at most 512", "a " * 500_000)]),
        ("embedder", [("length <= 10000", "a", {"prompt": "a" * 10_001})]),
        (
            "writer",
            [
                ("reads at most 1,024", LONGEST_TEXT),
                ("<= 32768", "a", {"max_new_tokens": 32_769}),
                ("<= 16", "a", {"num_beams": 17}),
                ("<= 16", "a", {"num_return_sequences": 17}),
            ],
        ),
    ],
)
def test_texts(server, name, cases):
    assert_refuses(server, name, [("the limit is 1,000,000", LONGEST_TEXT + "a"), *cases])
