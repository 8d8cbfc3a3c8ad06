"""Vertex AI's predict. Its body is Stoker's own, and its answer has two more fields."""

import msgspec

from stoker.protocols.exchange import JSON, Exchange, Posted, Reply
from stoker.protocols.predict import check_body


class _Predictions(Reply):
    def __init__(self, model: str) -> None:
        self._model = msgspec.json.encode(model)

    def whole(self, result: bytes) -> tuple[bytes, bytes]:
        return b'%b,"deployedModelId":%b,"modelDisplayName":%b}' % (result[:-1], self._model, self._model), JSON


def predict(posted: Posted) -> Exchange:
    return Exchange(check_body(posted.body), _Predictions(posted.model))
