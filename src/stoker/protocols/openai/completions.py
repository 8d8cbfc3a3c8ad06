"""POST /v1/chat/completions and POST /v1/completions."""

from typing import Annotated, Any

import msgspec

from stoker.protocols import json_body
from stoker.protocols.errors import bad_request
from stoker.protocols.exchange import EVENTS, JSON, Exchange, Posted, Reply, event
from stoker.protocols.openai.embeddings import strings
from stoker.worker.calls import Text, Write, Written

_COMPLETION_TOKENS = 16  # OpenAI's default on that route

_Tokens = Annotated[int, msgspec.Meta(ge=1, le=1 << 31)]
_Stop = Annotated[str, msgspec.Meta(max_length=200)]


class _StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class _Request(msgspec.Struct):
    """The fields that Stoker acts on. The others are settings for the model."""

    model: msgspec.Raw = msgspec.Raw()
    messages: msgspec.Raw = msgspec.Raw()
    prompt: msgspec.Raw = msgspec.Raw()
    n: Annotated[int, msgspec.Meta(ge=1, le=16)] | None = None
    max_tokens: _Tokens | None = None
    max_completion_tokens: _Tokens | None = None
    stop: _Stop | Annotated[list[_Stop], msgspec.Meta(max_length=16)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None


class _Completion(Reply):
    prefix, kind, kind_of_piece = "cmpl", "text_completion", "text_completion"

    def __init__(self, posted: Posted, request: _Request) -> None:
        self.stream_headers = EVENTS if request.stream else None
        self._head = {"id": f"{self.prefix}-{posted.id}", "created": posted.time, "model": posted.model}
        self._ends_with_usage = bool(request.stream_options and request.stream_options.include_usage)
        self._begun: set[int] = set()

    def whole(self, result: bytes) -> tuple[bytes, bytes]:
        written = msgspec.msgpack.decode(result, type=Written)
        choices = [_choice(text, self._content(text)) for text in written.choices]
        return self._encode(self.kind, choices, _usage(written)), JSON

    def piece(self, chunk: bytes) -> bytes:
        text = msgspec.msgpack.decode(chunk, type=Text)
        content = self._content_of_piece(text)
        self._begun.add(text.choice)
        return event(self._encode(self.kind_of_piece, [_choice(text, content)], None))

    def ending(self, result: bytes) -> bytes:
        usage = _usage(msgspec.msgpack.decode(result, type=Written))
        return (event(self._encode(self.kind_of_piece, [], usage)) if self._ends_with_usage else b"") + event(b"[DONE]")

    def _content(self, text: Text) -> dict[str, Any]:
        return {"text": text.text}

    _content_of_piece = _content

    def _encode(self, kind: str, choices: list[dict[str, Any]], usage: dict[str, int] | None) -> bytes:
        return msgspec.json.encode({**self._head, "object": kind, "choices": choices, "usage": usage})


class _ChatCompletion(_Completion):
    prefix, kind, kind_of_piece = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def _content(self, text: Text) -> dict[str, Any]:
        return {"message": {"role": "assistant", "content": text.text}}

    def _content_of_piece(self, text: Text) -> dict[str, Any]:
        role = {} if text.choice in self._begun else {"role": "assistant"}
        return {"delta": {**role, "content": text.text}}


def chat(posted: Posted) -> Exchange:
    request, settings = _read(posted, 'Send {"model": "...", "messages": [{"role": "user", "content": "..."}]}.')
    json_body.items(request.messages, '"messages"')
    messages = json_body.build(request.messages, list[dict[str, Any]], '"messages"')
    prompt = msgspec.json.encode([_plain_message(at, message) for at, message in enumerate(messages)])
    return Exchange(_call(request, [prompt], settings, None), _ChatCompletion(posted, request))


def completions(posted: Posted) -> Exchange:
    request, settings = _read(posted, 'Send {"model": "...", "prompt": "..."}.')
    prompts = [bytes(prompt) for prompt in strings(request.prompt, '"prompt"')]
    return Exchange(_call(request, prompts, settings, _COMPLETION_TOKENS), _Completion(posted, request))


def _read(posted: Posted, hint: str) -> tuple[_Request, bytes]:
    fields = json_body.fields(posted.body, hint)
    settings = {name: value for name, value in fields.items() if name not in _Request.__struct_fields__}
    return json_body.read(posted.body, _Request, hint), msgspec.json.encode(settings)


def _call(request: _Request, prompts: list[bytes], settings: bytes, default_tokens: int | None) -> bytes:
    stop = [request.stop] if isinstance(request.stop, str) else request.stop or []
    tokens = request.max_completion_tokens or request.max_tokens or default_tokens
    return Write(prompts, request.n or 1, list(filter(None, stop)), tokens, settings, bool(request.stream)).pack()


def _plain_message(position: int, message: dict[str, Any]) -> dict[str, Any]:
    """With the older name of the role `developer`, and with content as one string where it is all text."""
    role, content = message.get("role"), message.get("content")
    if not isinstance(role, str):
        raise bad_request(f'Message {position} needs a "role", such as "user".')
    if isinstance(content, list) and all(isinstance(part, dict) and type(part.get("text")) is str for part in content):
        content = "\n".join(part["text"] for part in content)
    return {**message, "role": "system" if role == "developer" else role, "content": content}


def _choice(text: Text, content: dict[str, Any]) -> dict[str, Any]:
    return {"index": text.choice, **content, "logprobs": None, "finish_reason": text.finish_reason}


def _usage(written: Written) -> dict[str, int]:
    read, wrote = written.prompt_tokens, written.completion_tokens
    return {"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote}
