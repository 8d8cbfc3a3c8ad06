"""What each address on the gateway means, whoever asks and whatever is running."""

import re
from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote

import httptools

from stoker.protocols import open_inference, sagemaker, scoring, stream, vertex
from stoker.protocols.errors import Dialect
from stoker.protocols.exchange import Exchange, Posted
from stoker.protocols.openai import audio, completions, embeddings

Translator = Callable[[Posted], Exchange]


class Ask(Enum):
    NOTHING = auto()
    # Of the gateway:
    HEALTH = auto()
    VERSION = auto()
    METRICS = auto()
    MODELS = auto()
    REPOSITORY = auto()
    # Of one endpoint, but answered by the gateway:
    STATE = auto()
    MODEL = auto()
    # Of one endpoint, and passed on if that is a server:
    HEALTH_OF_ONE = auto()
    READY = auto()
    DESCRIBE = auto()
    PREDICT = auto()
    TRANSLATE = auto()
    SERVERS_ONLY = auto()


class Address(NamedTuple):
    ask: Ask
    dialect: Dialect = Dialect.STOKER
    translator: Translator | None = None  # for a Python model
    name: str | None = None
    takes_alias: bool = True
    is_named_in_body: bool = False
    path: bytes = b""  # at which a server is asked, as the caller spelt it
    query: bytes = b""
    prefix: bytes = b""


_UNDER_AN_ENDPOINT = {
    b"/predict": Address(Ask.PREDICT),
    b"/stream": Address(Ask.TRANSLATE, translator=stream.stream),
    b"/health": Address(Ask.HEALTH_OF_ONE),
    b"/invocations": Address(Ask.TRANSLATE, Dialect.MLFLOW, scoring.invocations),
    b"/invocations-response-stream": Address(Ask.TRANSLATE, Dialect.SAGEMAKER, sagemaker.invoke_with_stream),
}
_FIXED = {
    **dict.fromkeys(["", "health", "v2/health/live", "v2/health/ready"], Address(Ask.HEALTH)),
    ".well-known/databricks-config": Address(Ask.HEALTH),  # its client warns if this is not found
    "v2": Address(Ask.VERSION),
    "metrics": Address(Ask.METRICS),
    "v1/models": Address(Ask.MODELS, Dialect.OPENAI),
    "v2/repository/index": Address(Ask.REPOSITORY),
}
_NAMED_IN_BODY: dict[str, Translator | None] = {
    "chat/completions": completions.chat,
    "completions": completions.completions,
    "embeddings": embeddings.embeddings,
    "audio/transcriptions": audio.transcription,
    "audio/translations": audio.translation,
    **dict.fromkeys(["responses", "responses/input_tokens", "responses/compact", "moderations", "audio/speech"]),
    **dict.fromkeys(["images/generations", "images/edits", "images/variations", "videos"]),
    **dict.fromkeys(["rerank", "score", "messages"]),  # vLLM's
}
_V2 = r"v2/models/(.+?)(?:/versions/[^/]+)?"
_VERTEX = r"v1(?:beta1)?/projects/[^/]+/locations/[^/]+/endpoints/(.+)"
_NAMED_IN_PATH = {
    r"v1/models/(.+):predict": Address(Ask.PREDICT),
    r"v1/models/(.+):explain": Address(Ask.SERVERS_ONLY),
    r"v1/models/(.+)": Address(Ask.MODEL, Dialect.OPENAI),
    rf"{_V2}/infer": Address(Ask.TRANSLATE, translator=open_inference.infer),
    rf"{_V2}/ready": Address(Ask.READY),
    rf"{_V2}/config": Address(Ask.DESCRIBE, translator=open_inference.config),
    rf"{_V2}/(?:stats|generate|generate_stream)": Address(Ask.SERVERS_ONLY),
    _V2: Address(Ask.DESCRIBE, translator=open_inference.metadata),
    r"serving-endpoints/(.+)/invocations": _UNDER_AN_ENDPOINT[b"/invocations"]._replace(path=b"/invocations"),
    rf"{_VERTEX}:(?:predict|rawPredict)": Address(Ask.TRANSLATE, Dialect.VERTEX, vertex.predict, path=b"/predict"),
    rf"{_VERTEX}:streamRawPredict": Address(Ask.TRANSLATE, Dialect.VERTEX, stream.stream, path=b"/predict"),
}
_ENDPOINT = re.compile(rb"/+endpoints/([^/]*)(/.*)?")
_LONGEST_PLATFORM_PATH = 1024


def read_address(target: bytes) -> Address:
    return (_read_remembering if len(target) < 256 else _read)(target)


def _read(target: bytes) -> Address:
    try:
        url = httptools.parse_url(target)
    except httptools.HttpParserInvalidURLError:
        return Address(Ask.NOTHING)
    path, query = url.path or b"/", b"?" + url.query if url.query else b""
    if own := _ENDPOINT.fullmatch(path):
        name, rest = unquote(own[1].decode("latin-1")), own[2] or b""
        address = _UNDER_AN_ENDPOINT.get(rest.rstrip(b"/"), Address(Ask.SERVERS_ONLY if rest else Ask.STATE))
        address = Address(Ask.HEALTH_OF_ONE) if rest == b"/" else address
        prefix = f"/endpoints/{quote(name)}".encode()  # as its server knows it, however the caller spelt it
        return address._replace(name=name, takes_alias=False, path=rest, query=query, prefix=prefix)
    address = _of_a_platform(unquote(path.decode("latin-1")).strip("/"))
    return address._replace(path=address.path or path, query=query)


_read_remembering = lru_cache(maxsize=1024)(_read)


def _of_a_platform(path: str) -> Address:
    if path in _FIXED:
        return _FIXED[path]
    base, _, rest = path.partition("/")
    if base in ("v1", "serving-endpoints") and rest in _NAMED_IN_BODY:  # Databricks has OpenAI's routes at the second
        ask = Ask.TRANSLATE if _NAMED_IN_BODY[rest] else Ask.SERVERS_ONLY
        return Address(ask, Dialect.OPENAI, _NAMED_IN_BODY[rest], is_named_in_body=True, path=f"/v1/{rest}".encode())
    if len(path) <= _LONGEST_PLATFORM_PATH:
        for pattern, address in _NAMED_IN_PATH.items():
            if found := re.fullmatch(pattern, path):
                return address._replace(name=found[1])
    return Address(Ask.NOTHING, Dialect.OPENAI if base == "v1" else Dialect.STOKER)
