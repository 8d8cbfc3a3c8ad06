"""Text generation as OpenAI's routes ask for it: choices, stop strings, a limit of tokens, and the count."""

import io
from collections.abc import Collection, Generator
from contextlib import closing
from typing import Any

import msgspec

from . import bodies
from .calls import Text, Write, Written
from .errors import Refused
from .models.interface import Model, Tally
from .streams import Work

MAX_UNSTREAMED_CHARACTERS = 4_000_000

# Clients send these unasked, and an answer that ignores them is still an answer to the request.
_OPTIONAL = (
    "client_request_id", "frequency_penalty", "max_tokens", "metadata", "parallel_tool_calls", "presence_penalty",
    "prompt_cache_key", "safety_identifier", "seed", "service_tier", "store", "temperature", "top_p", "usage_context",
    "user",
)  # fmt: skip
_DEFAULTS = {"best_of": (1,), "response_format": ({"type": "text"},), "tool_choice": ("auto", "none")}


def fit(settings: dict[str, Any], taken: Collection[str] | None, optional: Collection[str]) -> dict[str, Any]:
    """Leaves out what the model does not take, unless that changes the request. Then the model refuses it."""
    return {
        name: value
        for name, value in settings.items()
        if taken is None or name in taken or (value and name not in optional and value not in _DEFAULTS.get(name, ()))
    }


def write(model: Model, call: Write) -> Work:
    model.require_use("text generation")
    settings = bodies.decode(call.settings) | ({"max_tokens": call.max_tokens} if call.max_tokens else {})
    settings = fit(settings, model.setting_names(), _OPTIONAL)
    written, room = Written([], 0, 0), MAX_UNSTREAMED_CHARACTERS
    for choice in range(len(call.prompts) * call.choices_each):
        which, repeat = divmod(choice, call.choices_each)
        seed = {"seed": settings["seed"] + repeat} if type(settings.get("seed")) is int else {}
        tally, whole = Tally(call.max_tokens), io.StringIO()
        pieces = model.write(bodies.decode(call.prompts[which]), settings | seed, tally)
        with closing(_until_stop(choice, pieces, call.stop, tally)) as texts:
            for text in texts:
                if call.is_streamed:
                    yield _pack(text) if text.text or text.finish_reason else None
                    continue
                room -= whole.write(text.text)
                if room < 0:
                    limit = f"{MAX_UNSTREAMED_CHARACTERS:,} characters"
                    raise Refused(f"The answer is over {limit}. Set max_tokens, or stream it.", 413, "too_large")
                if text.finish_reason:
                    written.choices.append(Text(choice, whole.getvalue(), text.finish_reason))
                yield None
        written.prompt_tokens += 0 if repeat else tally.read
        written.completion_tokens += tally.written
    return _pack(written)


def _until_stop(
    choice: int, pieces: Generator[str, None, None], stops: list[str], tally: Tally
) -> Generator[Text, None, None]:
    """Text that may be the start of a stop string is held back until that is known."""
    held, has_stopped = "", False
    with closing(pieces):
        for piece in pieces:
            held += piece
            if found := [at for at in map(held.find, stops) if at >= 0]:
                held, has_stopped = held[: min(found)], True
            if has_stopped or tally.is_at_limit:
                break
            safe = len(held) - max((_overlap(held, stop) for stop in stops), default=0)
            yield Text(choice, held[:safe])
            held = held[safe:]
    if held:
        yield Text(choice, held)
    yield Text(choice, "", "length" if tally.is_at_limit and not has_stopped else "stop")


def _overlap(text: str, stop: str) -> int:
    return next((size for size in range(min(len(text), len(stop) - 1), 0, -1) if text.endswith(stop[:size])), 0)


def _pack(value: Text | Written) -> bytes:
    return msgspec.msgpack.encode(value)
