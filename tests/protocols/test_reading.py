"""The translations themselves: CSV as it is saved, and bodies that are wrong in any way."""

import json
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stoker.protocols import csv_table, open_inference, sagemaker, scoring
from stoker.protocols.errors import BadRequest
from stoker.protocols.exchange import Posted
from stoker.protocols.openai import audio, completions, embeddings, model_named_in

PEOPLE = (["name", "income", "member"], [["José", 1200.5, True], ["Lee, Kim", None, False]])


def read(text, charset=None, has_header=None, expects_header=True):
    columns, rows = csv_table.read(
        text if isinstance(text, bytes) else text.encode(), charset, has_header, expects_header
    )
    return columns, json.loads(rows)


@pytest.mark.parametrize(
    "text",
    [
        'name,income,member\nJosé,1200.5,true\n"Lee, Kim",,false',
        '\ufeffname, income, member\r\nJosé, "1,200.50", TRUE\r\n"Lee, Kim", n/a, FALSE\r\n,,\r\n',
        "name;income;member\rJosé;1.200,5;true\r\rLee, Kim;;false\r",
        "sep=;\nname;income;member;;\nJosé;1\u00a0200,5;true;;\nLee, Kim;;false;;",
        "name\tincome\tmember\nJosé\t1.2005e3\ttrue\nLee, Kim\t\tfalse\n".encode("utf-16"),
        'Members,,\n,,\nname,income,member\nJosé,+1200.5,true\n"Lee, Kim",NaN,false',
        ',name,income,member\n0,José,1200.5,True\n1,"Lee, Kim",,False',
    ],
)
def test_one_table_however_it_was_saved(text):
    assert read(text) == PEOPLE


@pytest.mark.parametrize(
    ("text", "expects_header", "table"),
    [
        ("1.5,2\n3,4", True, (None, [[1.5, 2], [3, 4]])),
        ("0,1\n3,4", True, (None, [[3, 4]])),  # as pandas writes columns with no names
        ("0,1\n3,4", False, (None, [[0, 1], [3, 4]])),
        ("id,2026\n3,4", False, (["id", "2026"], [[3, 4]])),
        ("\uff0d\uff15\uff0e\uff11,\uff12\uff10\n3,4", True, (None, [[-5.1, 20], [3, 4]])),  # wide digits
        ("note\n(1)\n(2)", True, (["note"], [["(1)"], ["(2)"]])),
        ("a,b\n3,4", False, (["a", "b"], [[3, 4]])),
        ("Ana,30\nBo,40", False, (None, [["Ana", 30], ["Bo", 40]])),
        (",1,\n,2,", False, (None, [[None, 1, None], [None, 2, None]])),
        ("zip,country\n01234,NA\n56789,DE", True, (["zip", "country"], [["01234", "NA"], ["56789", "DE"]])),
        ('text\n"two\nlines; here"\nmore', True, (["text"], [["two\nlines; here"], ["more"]])),
    ],
)
def test_headers_and_types(text, expects_header, table):
    assert read(text, expects_header=expects_header) == table


def test_a_named_charset_is_read():
    assert read("name\nJosé".encode("cp1252"), "windows-1252") == (["name"], [["José"]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('a,b\n1,"1,234"', "On line 2, 1,234 could"),
        ("a;b\n1;1.234", "On line 2, 1.234 could"),
        ("Ana,30\nBo,40", "header or data"),
        ("a,b\n1,2\n3,4,5", "Line 3 has 3 cells, and line 1 has 2"),
        ("#DIV/0!,3.5\n4.9,3.0", "On line 1, #DIV/0!"),
        ("about 5,3.5\n4.9,3.0", "header or data"),
        ("Report,,\n1,2,3\n4,5,6", "is a title"),
        ("a\n1.5\n(7.75)", r"On line 3, \(7.75\) is among numbers"),
        ("a\n7.75-\n1.5", "On line 2, 7.75- is among numbers"),
        ("a,b\n1,2\n3,#DIV/0!", "On line 3, #DIV/0!"),
        ('a,b\n1,"2', "Check its quotes"),
        ("a,a\n1,2", "same name"),
        ("a,b\n", "no rows"),
        (b"name\nJos\xe9", "Line 2 is not valid UTF-8"),
        (b"PK\x03\x04", "workbook"),
        pytest.param("1\n" * 1025, "1,024", id="rows"),
        pytest.param("," * 300_000, "250,000 commas", id="cells"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(text, words):
    with pytest.raises(BadRequest, match=words):
        read(text)


KEYS = (
    "inputs input instances name shape datatype data parameters params outputs messages role content text prompt stop"
)
KEYS += " dataframe_split dataframe_records columns extra_params model binary_data_size id"
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, -1, 1.5, 10**30, "", "a", "FP32", "BYTES", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
)
JSON = st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=2).map(json.dumps)
PARTS = ['"', ",", ";", "\t", "\n", "\r\n", "1", "0", ".", "a", "-", " ", "e", "\0", "sep=", "--b", "\r\n\r\n", "--"]
TRANSLATORS = [
    *(open_inference.infer, scoring.invocations, sagemaker.invoke_with_stream, completions.chat),
    *(completions.completions, embeddings.embeddings, audio.transcription),
    lambda posted: model_named_in(posted.body, posted.headers["content-type"]),
]


@settings(max_examples=300)
@given(JSON | st.lists(st.sampled_from(PARTS), max_size=30).map("".join))
@example("a\n" + "b" * 200_000)
@example('{"inputs": {"a": 1e999}, "messages": [{"role": "a", "content": 1e999}], "parameters": {"a": 1e999}}')
def test_any_body_is_translated_or_refused(text):
    for content_type in ("application/json", "text/csv", "multipart/form-data; boundary=b"):
        for translate in TRANSLATORS:
            with suppress(BadRequest):
                translate(Posted("m", text.encode(), {"content-type": content_type}, "id", 0))


@pytest.mark.parametrize("odd", ["{0}*=; {0}*0=a", "{0}*=%00''a", "{0}*=utf-8%00", "{0}=utf-7", '{0}="', "{0}"])
def test_so_is_any_header(odd):
    form = f"--b\r\nContent-Disposition: form-data; {odd.format('name')}\r\n\r\na\r\n--b--"
    for content_type, text in [
        (f"text/csv; {odd.format('charset')}", "a\n+2AA-"),
        (f"multipart/form-data; {odd.format('boundary')}", form),
        ("multipart/form-data; boundary=b", form),
    ]:
        for translate in TRANSLATORS:
            with suppress(BadRequest):
                translate(Posted("m", text.encode(), {"content-type": content_type}, "id", 0))


@pytest.mark.parametrize(("content_type", "boundary"), [("BOUNDARY=aB ; x=y", "aB"), ('boundary="*;= *"', "*;= *")])
def test_a_forms_parameters_may_be_quoted_and_in_any_order(content_type, boundary):
    head = 'Content-Disposition: form-data; filename="a\\"; name=b"; name=model'
    body = f"--{boundary}\r\n{head}\r\n\r\nm\r\n--{boundary}--".encode()
    assert model_named_in(body, f"Multipart/Form-Data;{content_type}") == "m"
