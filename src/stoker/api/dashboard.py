"""The dashboard's files, which are all that the control port gives without a token, and the headers of every answer."""

import asyncio
import hashlib
from functools import cached_property
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_FOLDER = Path(__file__).parents[1] / "web"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Dashboard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    @cached_property
    def _files(self) -> dict[str, Path]:
        """By address. A request's path is only ever a key here, so it can lead nowhere else."""
        found = (path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
        return {"/": _FOLDER / "index.html"} | {f"/web/{path.relative_to(_FOLDER).as_posix()}": path for path in found}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        may_be_a_file = scope.get("method") in ("GET", "HEAD") and not scope["path"].startswith("/api/")
        file = self._files.get(scope["path"]) if may_be_a_file else None
        answer = await _answer(file, Headers(scope=scope)) if file else self._app
        await answer(scope, receive, send_with_headers)


async def _answer(file: Path, asked: Headers) -> Response:
    content = await asyncio.to_thread(file.read_bytes)
    headers = {"etag": f'"{hashlib.sha256(content).hexdigest()[:20]}"', "cache-control": "no-cache"}
    if asked.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPES.get(file.suffix, "text/html"))
