import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stoker.protocols.errors import BadRequest
from stoker.protocols.json_body import MAX_DEPTH
from stoker.protocols.predict import check_body
from stoker.worker import wire
from stoker.worker.calls import MAX_INSTANCES

FRAMES = st.lists(st.tuples(st.integers(1, 5), st.integers(0, 2**64 - 1), st.integers(0, 599), st.binary(max_size=40)))
TRICKY_TEXT = st.text(alphabet='[]{}",\\a')


def refusal_code(body):
    try:
        check_body(body)
    except BadRequest as refusal:
        return refusal.code
    return None


@given(FRAMES, st.lists(st.integers(0, 400)))
def test_frames_survive_being_cut_anywhere(frames, cuts):
    stream, reader = b"".join(wire.pack(*frame) for frame in frames), wire.FrameReader()
    edges = [0, *sorted(cuts), None]
    assert [frame for at in range(len(cuts) + 1) for frame in reader.feed(stream[edges[at] : edges[at + 1]])] == frames


@given(st.lists(st.tuples(st.booleans(), TRICKY_TEXT), min_size=MAX_DEPTH - 4, max_size=MAX_DEPTH + 1))
def test_depth_is_exact_whatever_the_strings_hold(levels):
    value = 0
    for is_list, text in levels:
        value = [text, value] if is_list else {text: value}
    body = json.dumps({"instances": [value, [], {}]}).encode()
    assert refusal_code(body) == ("too_deep" if len(levels) + 2 > MAX_DEPTH else None)


@pytest.mark.parametrize("instance", [0, "a,b", [1, 2], {"a": [1, 2]}])
def test_the_instance_count_is_exact(instance):
    for count, code in [(MAX_INSTANCES, None), (MAX_INSTANCES + 1, "too_many_instances")]:
        assert refusal_code(json.dumps({"instances": [instance] * count}, separators=",:").encode()) == code


@pytest.mark.parametrize("rest", [b"", b',"instances":[0]'], ids=["plain", "key given twice"])
def test_millions_of_instances_are_refused_without_being_built(rest):
    body = b'{"instances":[%b0]%b}' % (b"0," * 4_000_000, rest)
    tracemalloc.start()
    code = refusal_code(body)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert code == "too_many_instances"
    assert peak < len(body)


@pytest.mark.parametrize(
    "body", [b"[]", b"{}", b'{"instances":[]}', b'{"instances":{}}', b'{"instances":[0],"parameters":1}']
)
def test_a_mistake_has_the_same_words_in_a_short_body_and_a_long_one(body):
    with pytest.raises(BadRequest) as short:
        check_body(body)
    with pytest.raises(BadRequest) as long:
        check_body(body + b" " * 5000)
    assert (short.value.status, str(short.value)) == (400, str(long.value))


@given(st.binary() | st.text(alphabet='{}[]",:01 \\nul').map(lambda text: f'{{"instances":{text}}}'.encode()))
def test_whatever_passes_is_a_request(body):
    if refusal_code(body) is None:
        instances = json.loads(check_body(body))["instances"]
        assert isinstance(instances, list)
        assert instances
