"""Stoker's own stream: a prediction's body in, and a server-sent event for each piece out."""

from stoker.protocols.errors import bad_request
from stoker.protocols.exchange import EVENTS, Exchange, Posted, Reply, event
from stoker.protocols.predict import check_body, count_instances
from stoker.worker.calls import Stream


class Pieces(Reply):
    stream_headers = EVENTS

    def piece(self, chunk: bytes) -> bytes:
        return event(b'{"chunk":%b}' % chunk)

    def ending(self, result: bytes) -> bytes:
        return event(b'{"done":true}')


def stream(posted: Posted) -> Exchange:
    return of_body(check_body(posted.body))


def of_body(checked_body: bytes) -> Exchange:
    if (count := count_instances(checked_body)) != 1:
        raise bad_request(f"A stream is for one instance, not {count}. Send a request for each.")
    return Exchange(Stream(checked_body).pack(), Pieces())
