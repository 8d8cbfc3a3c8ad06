"""The frames that carry requests and answers between the gateway and a replica, many at a time on one socket.

Every PREDICT is followed by exactly one ANSWER with the same id, even if it was cancelled. A stream's CHUNKs come
before that.
"""

import struct

_HEADER = struct.Struct("<IQHB")  # payload length, request id, HTTP status, kind

PREDICT = 1  # to the replica: the payload is the caller's JSON body, or one of calls.py
CANCEL = 2  # to the replica: the caller has gone
ANSWER = 3  # to the gateway: the payload is the JSON body to send on
ALIVE = 4  # to the gateway: long work is advancing
FATAL = 5  # to the gateway: this replica is about to exit, so send it nothing more
CHUNK = 6  # to the gateway: the payload is the next piece of a stream
PAUSE = 7  # to the replica: the caller of this stream is behind with its reading
RESUME = 8  # to the replica: it has caught up
DESCRIPTION = 9  # to the gateway, before the replica says that it is ready: the payload is a calls.Description
BATCH = 10  # to the gateway: a batching model has been called. In place of an id is the number of instances
TRACEBACK = 11  # to the gateway, which knows what the caller calls this request: the payload is why it is to fail

MAX_DESCRIPTION_BYTES = 4096  # so that writing it never waits for a reader

CALLER_GONE = 499  # the status of a cancelled request's answer

Frame = tuple[int, int, int, bytes]  # kind, request id, status, payload


def pack(kind: int, request_id: int = 0, status: int = 0, payload: bytes = b"") -> bytes:
    return _HEADER.pack(len(payload), request_id, status, kind) + payload


class FrameReader:
    """Turns a byte stream, cut anywhere, back into frames."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._missing = 0

    def feed(self, data: bytes) -> list[Frame]:
        if self._parts:
            self._parts.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return []
            data = b"".join(self._parts)
            self._parts = []
        frames = []
        start, size, header_size, unpack = 0, len(data), _HEADER.size, _HEADER.unpack_from
        while start < size:
            end = payload_start = start + header_size
            if end <= size:
                length, request_id, status, kind = unpack(data, start)
                end += length
            if end > size:
                self._parts, self._missing = [data[start:]], end - size
                break
            frames.append((kind, request_id, status, data[payload_start:end]))
            start = end
        return frames
