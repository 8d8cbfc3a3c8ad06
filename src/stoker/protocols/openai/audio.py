"""POST /v1/audio/transcriptions and POST /v1/audio/translations."""

import html
from typing import Any

import msgspec

from stoker.protocols import multipart
from stoker.protocols.errors import bad_request
from stoker.protocols.exchange import JSON, Exchange, Posted, Reply
from stoker.worker.calls import Segment, Transcribe, Transcript

_TIMED_FORMATS = ("verbose_json", "srt", "vtt")
_FORMATS = ("json", "text", *_TIMED_FORMATS)
_PLAIN = b"content-type: text/plain; charset=utf-8\r\n"


class _Transcription(Reply):
    def __init__(self, form: str, settings: dict[str, Any]) -> None:
        self._form, self._settings = form, settings

    def whole(self, result: bytes) -> tuple[bytes, bytes]:
        transcript = msgspec.msgpack.decode(result, type=Transcript)
        numbered = list(enumerate(transcript.segments))
        if self._form == "text":
            return f"{transcript.text}\n".encode(), _PLAIN
        if self._form == "srt":
            return "".join(f"{at + 1}\n{_cue(one, ',', one.text)}" for at, one in numbered).encode(), _PLAIN
        if self._form == "vtt":
            cues = (_cue(one, ".", html.escape(one.text, quote=False)) for one in transcript.segments)
            return "".join(["WEBVTT\n\n", *cues]).encode(), _PLAIN
        fields: dict[str, Any] = {"text": transcript.text}
        if self._form == "verbose_json":
            fields |= {
                "task": self._settings.get("task", "transcribe"),
                "language": "english" if "task" in self._settings else self._settings.get("language", ""),
                "duration": transcript.seconds,
                "segments": [{"id": at, **msgspec.structs.asdict(segment)} for at, segment in numbered],
            }
        return msgspec.json.encode(fields), JSON


def transcription(posted: Posted) -> Exchange:
    return _exchange(posted, {})


def translation(posted: Posted) -> Exchange:
    return _exchange(posted, {"task": "translate"})


def _exchange(posted: Posted, settings: dict[str, Any]) -> Exchange:
    fields = multipart.read_form(posted.body, posted.content_type)
    if not fields.get("file"):
        raise bad_request('The form has no "file", or that is empty.')
    form = multipart.text(fields, "response_format") or "json"
    if form not in _FORMATS:
        raise bad_request(f"response_format must be one of {', '.join(_FORMATS)}.")
    if multipart.text(fields, "stream").lower() == "true":
        raise bad_request("Transcriptions are not streamed. Leave out stream.")
    if multipart.text(fields, "timestamp_granularities[]") == "word":
        raise bad_request("Only segments are timed here. For words, send return_timestamps to /endpoints/NAME/predict.")
    settings = settings | {name: value for name in ("language", "prompt") if (value := multipart.text(fields, name))}
    call = Transcribe(bytes(fields["file"]), settings, form in _TIMED_FORMATS)
    return Exchange(call.pack(), _Transcription(form, settings))


def _cue(segment: Segment, decimal_mark: str, text: str) -> str:
    def clock(seconds: float) -> str:
        whole, thousandths = divmod(round(seconds * 1000), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{thousandths:03}"

    return f"{clock(segment.start)} --> {clock(segment.end)}\n{' '.join(text.split())}\n\n"
