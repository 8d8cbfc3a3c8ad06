"""The routes under /api/v1/."""

import secrets
from collections.abc import Awaitable, Callable

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from stoker.control.status import Status


def create_app(token: str, statuses: Callable[[], list[Status]]) -> FastAPI:
    app = FastAPI(title="Stoker", openapi_url=None)

    # Middleware, so that a route added later can't be left open by mistake.
    @app.middleware("http")
    async def require_token(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode()):
            return await proceed(request)
        body = {"error": "Send the server's token as `Authorization: Bearer TOKEN`.", "code": "unauthorized"}
        return JSONResponse(body, 401, {"WWW-Authenticate": "Bearer"})

    @app.get("/api/v1/workloads")
    async def list_workloads() -> list[Status]:
        return statuses()

    return app
