"""Request bodies, from the gateway's translation through the replica's reading and back out as an answer."""

import csv
import gzip
import io
import json
import math
import struct
from contextlib import suppress

import httpx
import pytest
from hypothesis import example
from hypothesis import strategies as st

from stoker.protocols import csv_table, multipart, open_inference, sagemaker, scoring, stream, vertex
from stoker.protocols.errors import BadRequest
from stoker.protocols.exchange import Exchange, Posted, Reply
from stoker.protocols.openai import audio, completions, embeddings
from stoker.protocols.predict import check_body
from stoker.worker import asking
from stoker.worker.calls import NUMBER_TYPES
from stoker.worker.errors import Refused
from stoker.worker.models.interface import Model
from tests.fuzz.bending import bent_bytes, bent_data, bent_text, noted
from tests.fuzz.effort import DICE, fuzz


class Echo(Model):
    def predict(self, instances, parameters):
        return instances

    def check(self, parameters):
        pass

    def to(self, device):
        pass

    def require_use(self, use):
        pass


def predict(posted):
    return Exchange(check_body(posted.body), Reply())


def answer(translate, body, **headers):
    """Of a model that returns what it is given. Raises BadRequest or Refused, as a caller would be told."""
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    payload, reply = translate(Posted("m", body, named, "id", 0))
    asked = asking.read(Echo(), payload)
    if not isinstance(asked, asking.Asked):
        return list(asked), b""
    assert asked.instances
    return reply.whole(asked.answer([asked.keep(each) for each in asked.instances], 0))


TENSORS = [
    {"name": "a", "shape": [2, 2], "datatype": "FP32", "data": [[1, 2.5], [3, 4]]},
    {"name": "b", "shape": [2, 1], "datatype": "BYTES", "data": ["x", "y"]},
    {"name": "c", "shape": [2], "datatype": "INT8", "data": [1, -1]},
]
MESSAGES = [{"role": "system", "content": "a"}, {"role": "user", "content": [{"type": "text", "text": "b"}]}]
BODIES = [
    (predict, {"instances": [[1, 2], {"b64": "YQ=="}], "parameters": {"top": 1}}),
    (stream.stream, {"instances": ["a"], "parameters": {"top": 1}}),
    (vertex.predict, {"instances": [{"a": 1}], "parameters": {"top": 1}}),
    (open_inference.infer, {"id": "1", "inputs": TENSORS, "parameters": {"binary_data_output": True}}),
    (open_inference.infer, {"inputs": TENSORS[:1], "outputs": [{"name": "a", "parameters": {"binary_data": False}}]}),
    (scoring.invocations, {"dataframe_split": {"columns": ["a", "b"], "data": [[1, 2], [3, 4]]}, "params": {"a": 1}}),
    (scoring.invocations, {"dataframe_records": [{"a": 1, "b": 2}, {"b": 3, "a": 4}]}),
    (scoring.invocations, {"inputs": {"a": [1, 2], "b": [[3], [4]]}}),
    (scoring.invocations, {"messages": MESSAGES, "extra_params": {"top_p": 0.5}}),
    (sagemaker.invoke, {"inputs": ["a", "b"], "parameters": {"top": 1}}),
    (sagemaker.invoke_with_stream, {"inputs": "a", "parameters": {"top": 1}}),
    (completions.chat, {"model": "m", "messages": MESSAGES, "n": 2, "stop": ["b"], "max_tokens": 5, "stream": True}),
    (completions.completions, {"prompt": ["a", "b"], "stop": "c", "stream_options": {"include_usage": True}}),
    (embeddings.embeddings, {"input": ["a", "b"], "dimensions": 2, "encoding_format": "base64"}),
]
JSON_WORDS = ["\\ud800", "\\u0000", "NaN", "null", "[" * 3000, "1e400", "-0"]


@fuzz(100, dice=DICE)
def test_a_json_body_is_answered_or_refused(dice):
    translate, sample = dice.choice(BODIES)
    text = (
        json.dumps(bent_data(dice, sample))
        if dice.random() < 0.7
        else bent_text(dice, [json.dumps(sample)], JSON_WORDS)
    )
    body = text.encode(dice.choice(["utf-8"] * 8 + ["utf-8-sig", "utf-16"]))
    with suppress(BadRequest, Refused):
        answer(translate, noted(bent_bytes(dice, body) if dice.random() < 0.1 else body))


def random_tensor(dice):
    """Its head, its bytes and its values."""
    shape = [dice.randint(1, 3) for _ in range(dice.randint(1, 4))]
    datatype, count = dice.choice([*NUMBER_TYPES, "BYTES"]), math.prod(shape)
    if datatype == "BYTES":
        values = [dice.choice(["", "a", "\0", "\u00e9\U0001f600"]) for _ in range(count)]
        data = b"".join(struct.pack("<I", len(each.encode())) + each.encode() for each in values)
    else:
        letter, size = NUMBER_TYPES[datatype]
        ends = [0, 1, 256**size // 2 - 1] if "INT" in datatype else [True, False] if letter == "?" else [0.5, -3.0]
        values = dice.choices(ends + [-(256**size) // 2] * datatype.startswith("INT"), k=count)
        data = b"".join(struct.pack(f"<{letter}", each)[-size:] for each in values)
    return (
        {"name": "a", "shape": shape, "datatype": datatype, "parameters": {"binary_data_size": len(data)}},
        data,
        values,
    )


@fuzz(25, dice=DICE)
def test_a_binary_tensor_comes_back_as_the_same_json_one_does(dice):
    tensor, data, values = noted(random_tensor(dice))
    head = json.dumps({"inputs": [tensor]}).encode()
    whole, _ = answer(open_inference.infer, head + data, inference_header_content_length=str(len(head)))
    assert json.loads(whole)["outputs"][0]["data"] == values
    as_json = json.dumps({"inputs": [tensor | {"parameters": None, "data": values}]}).encode()
    assert answer(open_inference.infer, gzip.compress(as_json), content_encoding="gzip")[0] == whole


@fuzz(65, dice=DICE)
def test_a_bent_binary_tensor_is_answered_or_refused(dice):
    tensor, data, _ = random_tensor(dice)
    request = {"inputs": [tensor], "parameters": {"binary_data_output": dice.random() < 0.5}}
    bent = dice.choice(["head", "head", "data", "length", "packing"])
    head = json.dumps(bent_data(dice, request) if bent == "head" else request).encode()
    body = head + (bent_bytes(dice, data) if bent == "data" else data)
    length = bent_text(dice, [str(len(head))]) if bent == "length" else str(len(head))
    body, encoding = (bent_bytes(dice, gzip.compress(body, mtime=0)), "gzip") if bent == "packing" else (body, "")
    with suppress(BadRequest, Refused):
        answer(open_inference.infer, noted(body), inference_header_content_length=length, content_encoding=encoding)


_CELL = st.text(alphabet='xy ,;|\t"\n\u00e9', max_size=5).map("w{}z".format)


@example(rows=[("a", 0, "w;\n;\n;z")], delimiter=",", end="\n", quoting=csv.QUOTE_MINIMAL, encoding="utf-8")
@fuzz(
    20,
    rows=st.lists(st.tuples(_CELL, st.integers(-(10**9), 10**9), _CELL), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, delimiter, end, quoting, encoding):
    columns, text = ["name", "count", "note"], io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting).writerows([columns, *rows])
    names, read = csv_table.read(text.getvalue().encode(encoding), None, None, True)
    assert (names, json.loads(read)) == (columns, list(map(list, rows)))


CSVS = [
    'name,income,member\nJos\u00e9,"1,200.50",true\n"Lee, Kim",,false\n',
    "sep=;\r\nTitle;;\r\n;a;b\r\n0;1.200,5;n/a\r\n1;-2e3;007\r\n",
    "```csv\n1\t2\n3\t4\n```",
    "a",
]


@fuzz(65, dice=DICE)
def test_a_bent_csv_is_answered_or_refused(dice):
    body = bent_text(dice, CSVS).encode(dice.choice(["utf-8", "utf-8", "utf-16"]))
    types = ["text/csv; header=present", "text/csv; charset=iso-8859-1; header=absent", "text/csv; charset=utf-16-le"]
    content_type = dice.choice(["text/csv", bent_text(dice, types)])
    body = bent_bytes(dice, body) if dice.random() < 0.2 else body
    noted((body, content_type))
    with suppress(BadRequest, Refused):
        answer(dice.choice([scoring.invocations, sagemaker.invoke]), body, content_type=content_type)


def test_a_charset_that_python_cannot_even_look_up_is_refused():
    with pytest.raises(BadRequest, match="Use UTF-8"):
        csv_table.read(b"a", "utf-8\0", None, True)


def form_of(fields, file):
    """As httpx writes it."""
    content_type = "multipart/form-data; boundary=between"
    request = httpx.Request(
        "POST", "http://localhost", data=fields, files={"file": file}, headers={"content-type": content_type}
    )
    return request.read(), content_type


_NEARLY_A_BOUNDARY = st.sampled_from([b"\r\n", b"--", b"betwee", b"\r", b"\0"])


@fuzz(10, text=st.text('a-"\r\n\u00e9', max_size=8), file=st.lists(_NEARLY_A_BOUNDARY, max_size=8).map(b"".join))
def test_what_a_client_put_in_a_form_is_read_back(text, file):
    assert multipart.read_form(*form_of({"prompt": text}, file)) == {"prompt": text.encode(), "file": file}


@fuzz(30, dice=DICE)
def test_a_bent_form_is_answered_or_refused(dice):
    fields = {"model": "m", "language": "en", "temperature": "0.2", "response_format": "srt"}
    name = dice.choice(list(fields))
    body, content_type = form_of(fields | {name: bent_text(dice, [fields[name]])}, b"RIFF")
    body = bent_bytes(dice, body) if dice.random() < 0.5 else body
    content_type = bent_text(dice, [content_type]) if dice.random() < 0.2 else content_type
    with suppress(BadRequest, Refused):
        answer(audio.transcription, noted(body), content_type=content_type)
