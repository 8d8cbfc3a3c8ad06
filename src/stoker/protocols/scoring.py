"""`/invocations`, as MLflow's scoring server, Databricks and SageMaker's containers take it."""

from dataclasses import replace
from typing import Any

import msgspec

from stoker.protocols import csv_table, json_body
from stoker.protocols.errors import BadRequest, bad_request
from stoker.protocols.exchange import Exchange, Posted, Reply, parse_header
from stoker.protocols.openai.completions import chat, completions
from stoker.protocols.openai.embeddings import embeddings
from stoker.worker.calls import Score

_TABLES = ("dataframe_split", "dataframe_records", "instances", "inputs")
_OPENAIS = {"messages": chat, "prompt": completions, "input": embeddings}
_SHAPE = f"Send JSON with one of {', '.join([*_TABLES, *_OPENAIS])}, or CSV with `Content-Type: text/csv`."
_CSV_TYPES = ("text/csv", "application/csv", "text/tab-separated-values", "application/vnd.ms-excel")

_Body: Any = msgspec.defstruct(
    "_Body",
    [(name, msgspec.Raw, msgspec.Raw()) for name in (*_TABLES, *_OPENAIS, "params", "parameters", "extra_params")],
)


class _Split(msgspec.Struct):
    data: msgspec.Raw
    columns: msgspec.Raw = msgspec.Raw()


class _Served(Reply):
    def __init__(self, reply: Reply, model: str) -> None:
        self._reply = reply
        self._header = b"served-model-name: %b\r\n" % model.encode("unicode_escape")

    def whole(self, result: bytes) -> tuple[bytes, bytes]:
        body, headers = self._reply.whole(result)
        return body, headers + self._header


def invocations(posted: Posted, expects_csv_header: bool = True) -> Exchange:
    payload, reply = _exchange(posted, expects_csv_header)
    return Exchange(payload, reply if reply.stream_headers else _Served(reply, posted.model))


def _exchange(posted: Posted, expects_csv_header: bool) -> Exchange:
    kind, options = parse_header(posted.content_type.lower())
    if kind in _CSV_TYPES:
        header = {"present": True, "absent": False}.get(options.get("header", ""))
        columns, rows = csv_table.read(posted.body, options.get("charset"), header, expects_csv_header)
        return Exchange(Score(rows, columns, b"{}").pack(), Reply())
    if any(sign in kind for sign in ("parquet", "npy", "image/", "audio/", "recordio", "libsvm")):
        raise BadRequest(415, "bad_request", f"{kind[:100]} is not read. {_SHAPE}")

    body = json_body.read(posted.body, _Body, _SHAPE)
    given = [name for name in (*_TABLES, *_OPENAIS) if json_body.first_byte(getattr(body, name))]
    if len(given) != 1:
        raise bad_request(f"The body has {' and '.join(given) or 'no input'}. {_SHAPE}")
    if given[0] in _OPENAIS:
        return _OPENAIS[given[0]](_with_extra_params(posted, body.extra_params))
    parameters = next(filter(json_body.first_byte, (body.params, body.parameters, body.extra_params)), b"{}")
    if json_body.first_byte(msgspec.Raw(parameters)) != b"{":
        raise bad_request('"params" must be an object.')
    return Exchange(_payload(given[0], getattr(body, given[0]), bytes(parameters)), Reply())


def _payload(field: str, value: msgspec.Raw, parameters: bytes) -> bytes:
    if field == "dataframe_split":
        return _split(value, parameters)
    if field == "inputs" and json_body.first_byte(value) == b"{":
        return Score(bytes(value), None, parameters).pack()
    if field == "inputs" and json_body.first_byte(value) != b"[":
        value = msgspec.Raw(b"[%b]" % bytes(value))
    rows = json_body.items(value, f'"{field}"')
    if field != "dataframe_records":
        return b'{"instances":%b,"parameters":%b}' % (bytes(value), parameters)
    if any(json_body.first_byte(row) != b"{" for row in rows):
        raise bad_request('"dataframe_records" must be a list of objects, one for each row.')
    return Score(bytes(value), None, parameters).pack()


def _split(value: msgspec.Raw, parameters: bytes) -> bytes:
    try:
        table = msgspec.json.decode(value, type=_Split)
    except ValueError:
        raise bad_request('"dataframe_split" must be {"columns": [...], "data": [[...], ...]}.') from None
    rows = json_body.items(table.data, '"data"')
    rows = [row if json_body.first_byte(row) == b"[" else msgspec.Raw(b"[%b]" % bytes(row)) for row in rows]
    columns = None
    if json_body.first_byte(table.columns):
        columns = csv_table.names([str(name) for name in json_body.build(table.columns, list[str | int], '"columns"')])
    return Score(msgspec.json.encode(rows), columns, parameters).pack()


def _with_extra_params(posted: Posted, extra: msgspec.Raw) -> Posted:
    """Databricks' client sends the settings that it has no argument for in this field."""
    if not json_body.first_byte(extra):
        return posted
    fields = json_body.fields(posted.body, _SHAPE)
    fields = json_body.build(fields.pop("extra_params"), dict[str, msgspec.Raw], '"extra_params"') | fields
    return replace(posted, body=msgspec.json.encode(fields))
