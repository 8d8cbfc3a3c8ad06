"""SageMaker's runtime. Its bodies are those of scoring.py, and its streams are in AWS's binary framing."""

import struct
import zlib

import msgspec

from stoker.protocols import scoring, stream
from stoker.protocols.exchange import Exchange, Posted, Reply
from stoker.protocols.predict import count_instances
from stoker.worker.calls import MARK

_FRAMED = b"content-type: application/vnd.amazon.eventstream\r\nx-amzn-sagemaker-content-type: %b\r\n"
_STRING_HEADER = 7


class _Framed(Reply):
    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self.stream_headers = _FRAMED % (b"text/event-stream" if reply.stream_headers else b"application/json")

    def piece(self, chunk: bytes) -> bytes:
        return payload_part(self._reply.piece(chunk))

    def ending(self, result: bytes) -> bytes:
        reply = self._reply
        return payload_part(reply.ending(result) if reply.stream_headers else reply.whole(result)[0])

    def breaking_off(self, error_body: bytes) -> bytes:
        fields = msgspec.json.decode(error_body)
        body = {"Message": fields.get("Message") or fields.get("error"), "ErrorCode": "StreamBroken"}
        return _message(msgspec.json.encode(body), "exception", "ModelStreamError", "application/json")


def invoke(posted: Posted) -> Exchange:
    return scoring.invocations(posted, expects_csv_header=False)


def invoke_with_stream(posted: Posted) -> Exchange:
    payload, reply = invoke(posted)
    if not payload.startswith(MARK) and count_instances(payload) == 1:
        payload, reply = stream.of_body(payload)
    return Exchange(payload, _Framed(reply))


def payload_part(data: bytes) -> bytes:
    return _message(data, "event", "PayloadPart", "application/octet-stream")


def _message(payload: bytes, sort: str, kind: str, content_type: str) -> bytes:
    fields = {":message-type": sort, f":{sort}-type": kind, ":content-type": content_type}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING_HEADER, len(value)) + value.encode()
        for name, value in fields.items()
    )
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    return _with_checksum(_with_checksum(lengths) + headers + payload)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
