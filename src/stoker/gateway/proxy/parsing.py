"""Reads a server's answers from its connection's bytes."""

import httptools

from stoker.gateway.proxy.headers import BadMessage
from stoker.gateway.reading import MAX_HEAD_BYTES, Headers

SWITCHING = 101
_BODILESS = (204, 304)


class AnswerReader:
    """Collects what a read held, so that an answer which arrives whole can leave in one write."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        # Hand-written servers end lines with a bare LF. No caller sees that, since every head is written afresh.
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)
        self.expect(is_head=False)

    def expect(self, is_head: bool) -> None:
        self.status = 0  # until the final answer's head is whole
        self.headers: Headers = []
        self.has_body = not is_head
        self.is_whole = False
        self.keeps_alive = False
        self._parts: list[bytes] = []
        self._size_without_body = 0  # of a head or of trailers, which the parser would collect without end

    def take_body(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)

    def feed(self, data: bytes) -> None:
        if self.status == SWITCHING:
            self._parts.append(data)
            return
        parts_before = len(self._parts)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self.status = SWITCHING
            self._parts.append(data[upgrade.args[0] :])
        except httptools.HttpParserError as failure:
            self.keeps_alive = False
            if not self.is_whole:
                raise BadMessage(f"did not answer in valid HTTP/1.1 ({failure.__context__ or failure})") from None
        if not self.is_whole:
            self._size_without_body = 0 if len(self._parts) > parts_before else self._size_without_body + len(data)
            if self._size_without_body > MAX_HEAD_BYTES:
                raise BadMessage(f"sent over {MAX_HEAD_BYTES >> 10} KiB of headers")

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise BadMessage("a second answer")

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # or it is a trailer
            self.headers.append((name, value))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status >= 200:
            self.status = status
            self.has_body = self.has_body and status not in _BODILESS
            self.is_whole = not self.has_body  # the parser doesn't know that it was asked by HEAD
        elif status < 100:
            raise BadMessage(f"the status {status:03}")
        elif status != SWITCHING:
            self.headers = []  # an interim answer, which many clients would take for the final one
        elif not self._parser.should_upgrade():
            raise BadMessage("101 without Upgrade and Connection headers")

    def on_body(self, part: bytes) -> None:
        if self.is_whole or not self.status:
            raise BadMessage("a body where none belongs")
        self._parts.append(part)

    def on_message_complete(self) -> None:
        if self.status:
            self.is_whole = True
            self.keeps_alive = self._parser.should_keep_alive()
