"""What every request passes first, so that a route added later can't be left open by mistake."""

from typing import Annotated

from fastapi import Depends, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stoker.control.access.sessions import Sessions
from stoker.control.access.tokens import Tokens
from stoker.control.errors import Forbidden
from stoker.store.records import TokenRecord

PREFIX = "/api/v1"
MOST_BODY_BYTES = 32 << 20
_MOST_MARKS = 2_000_000  # commas and brackets. Each may stand for a value, which takes far more memory than its text
_SIGN_IN = ("POST", f"{PREFIX}/session")
_ABOUT_OWN_SESSIONS = {_SIGN_IN, ("DELETE", f"{PREFIX}/session"), ("POST", f"{PREFIX}/session/code")}


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens, sessions: Sessions) -> None:
        self._app = app
        self._tokens = tokens
        self._sessions = sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        bearer = bearer_of(headers)
        who = self._tokens.holder_of(bearer) or self._sessions.holder_of(bearer)
        if who is None and (scope.get("method"), scope["path"]) == _SIGN_IN:
            who = self._sessions.redeem(bearer)
        scope["who"] = who
        await (_refusal(scope, headers, who) or self._app)(
            scope, receive if _is_upload(scope) else _counting(receive), send
        )


def bearer_of(headers: Headers) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def error(status: int, code: str, message: object, **more: object) -> JSONResponse:
    text = str(message).encode(errors="replace").decode()
    return JSONResponse({"error": text, "code": code, **more}, status)


def _refusal(scope: Scope, headers: Headers, who: TokenRecord | None) -> JSONResponse | None:
    if who is None:
        answer = error(401, "unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.")
        answer.headers["WWW-Authenticate"] = "Bearer"
        return answer
    reads = scope.get("method") == "GET"  # a WebSocket has none
    if who.role == "call-only" and not (reads and scope["path"] == f"{PREFIX}/server"):
        return error(403, "forbidden", f"This token may only call {', '.join(who.endpoints)}.")
    if who.role == "read-only" and not reads and (scope.get("method"), scope["path"]) not in _ABOUT_OWN_SESSIONS:
        return error(403, "forbidden", "This token is read-only.")
    is_large = "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MOST_BODY_BYTES
    if is_large and not _is_upload(scope):
        return error(413, "body_too_large", f"Send up to {MOST_BODY_BYTES >> 20} MiB, with a Content-Length.")
    return None


def _is_upload(scope: Scope) -> bool:
    return bool(scope.get("method") == "PUT" and scope["path"].startswith(f"{PREFIX}/snapshots/"))


def _counting(receive: Receive) -> Receive:
    marks = 0

    async def counted() -> Message:
        nonlocal marks
        message = await receive()
        marks += sum(map(message.get("body", b"").count, (b",", b"[", b"{")))
        if marks > _MOST_MARKS:
            raise HTTPException(413, f"The body has more than {_MOST_MARKS:,} commas and brackets. Send less")
        return message

    return counted


async def _who(request: Request) -> TokenRecord:
    who: TokenRecord = request.scope["who"]
    return who


Who = Annotated[TokenRecord, Depends(_who)]


async def _admin(who: Who) -> TokenRecord:
    if who.role != "admin":
        raise Forbidden("Only an admin may do that.")
    return who


Admin = Annotated[TokenRecord, Depends(_admin)]
