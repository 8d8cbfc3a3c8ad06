"""POST /v1/embeddings."""

from typing import Annotated, Literal

import msgspec

from stoker.protocols import json_body
from stoker.protocols.errors import bad_request
from stoker.protocols.exchange import JSON, Exchange, Posted, Reply
from stoker.worker.calls import Embed, Vectors


class _Request(msgspec.Struct):
    input: msgspec.Raw
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Annotated[int, msgspec.Meta(ge=1, le=1 << 31)] | None = None


class _Embeddings(Reply):
    def __init__(self, model: str) -> None:
        self._model = model

    def whole(self, result: bytes) -> tuple[bytes, bytes]:
        vectors = msgspec.msgpack.decode(result, type=Vectors)
        data = [
            {"object": "embedding", "index": index, "embedding": msgspec.Raw(vector)}
            for index, vector in enumerate(vectors.each)
        ]
        usage = {"prompt_tokens": vectors.tokens, "total_tokens": vectors.tokens}
        return msgspec.json.encode({"object": "list", "data": data, "model": self._model, "usage": usage}), JSON


def embeddings(posted: Posted) -> Exchange:
    request = json_body.read(posted.body, _Request, 'Send {"model": "...", "input": ["...", "..."]}.')
    texts = msgspec.json.encode(strings(request.input, '"input"'))
    call = Embed(texts, request.dimensions, request.encoding_format == "base64")
    return Exchange(call.pack(), _Embeddings(posted.model))


def strings(value: msgspec.Raw, what: str) -> list[msgspec.Raw]:
    """From one, or a list of them."""
    texts = json_body.items(value, what) if json_body.first_byte(value) == b"[" else [value]
    if any(json_body.first_byte(text) != b'"' for text in texts):
        raise bad_request(
            f"{what} must be a string or a list of strings. Token ids would belong to another model's tokenizer; "
            "if LangChain sent them, set check_embedding_ctx_length=False."
        )
    return texts
