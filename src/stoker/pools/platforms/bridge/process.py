"""The bridge's own process."""

import asyncio
import math
import os
import pickle
import pkgutil
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import aiohttp
from aiohttp import web
from yarl import URL

from stoker.pools.clouds.errors import CloudError, Fault
from stoker.pools.platforms.bridge.crossing import Call, Crossing, Plan
from stoker.protocols.errors import BadRequest
from stoker.worker import lifeline

# The platform trusts what comes with our credentials, so nothing else of the caller's goes with them.
_FORWARDED = ("content-type", "content-encoding", "accept", "x-request-id", "traceparent", "tracestate")
_RETURNED = ("content-type", "content-encoding", "content-disposition", "cache-control", "retry-after", "x-request-id")
_USUAL_PROBES = re.compile(r"|/health|/v2/models/.+/ready")
_CONNECT_SECONDS = 30
_KEEP_SECONDS = 30  # well within any platform's own limit, since a request on a closing connection is not sent again
_MOST_ERROR_BYTES = 1 << 20


class Bridge:
    def __init__(self, plan: Plan, session: aiohttp.ClientSession) -> None:
        self._crossing: Crossing = pkgutil.resolve_name(plan.maker)(*plan.arguments)
        self._health_routes = {route.partition("?")[0].rstrip("/") for route in plan.health_routes}
        self._takes_gets = plan.takes_gets
        self._session = session
        self._signer = ThreadPoolExecutor(1)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        platform = self._crossing.platform
        if request.method != "POST" and (own := self._answer_here(request)) is not None:
            return own
        try:
            call = self._crossing.aim(await self._read(request))
            credentials = await asyncio.get_running_loop().run_in_executor(self._signer, self._crossing.credentials)
        except BadRequest as refusal:
            return _error(refusal.status, refusal.code, str(refusal))
        except CloudError as problem:
            print(problem, flush=True)  # for the endpoint's owner, since it may name accounts and files
            status = 503 if problem.fault is Fault.UNSURE else 502
            return _error(status, "platform_credentials", f"Stoker could not sign in to {platform}. Its log says why.")
        try:
            async with self._session.post(
                URL(call.address, encoded=True),
                data=call.body,
                headers={**call.headers, **credentials},
                allow_redirects=False,
            ) as answer:
                return await (self._relay(request, answer) if answer.status < 300 else self._fail(answer))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as problem:
            print(f"{platform} can't be reached: {problem}", flush=True)
            return _error(503, "platform_unreachable", f"{platform} can't be reached. The request was not sent.", "1")
        except (aiohttp.ClientError, OSError):
            message = f"The connection to {platform} broke before it answered. The request may have been carried out."
            return _error(502, "platform_failed", message)

    def _answer_here(self, request: web.BaseRequest) -> web.Response | None:
        path = request.path.rstrip("/")
        if request.method in ("GET", "HEAD") and (path in self._health_routes or _USUAL_PROBES.fullmatch(path)):
            return web.json_response({"state": "running", "live": True, "ready": True})
        if request.method == "GET" and path == "/metrics":
            return web.Response(text="")
        if request.method == "GET" and self._takes_gets:
            return None
        answer = _error(405, "wrong_method", f"{self._crossing.platform} passes only POST requests on to a model.")
        answer.headers["allow"] = "POST"
        return answer

    async def _read(self, request: web.BaseRequest) -> Call:
        path = request.raw_path.partition("?")[0]
        if not path.startswith("/") or {".", ".."} & set(re.split(r"[/\\;]", unquote(unquote(path)))):
            raise BadRequest(400, "bad_request", "A path can't have `.` or `..` in it here.")
        body, limit = bytearray(), self._crossing.most_bytes
        async for piece in request.content.iter_any():
            body += piece
            if len(body) > limit:
                cause = f"{self._crossing.platform} takes at most {math.floor(limit / 1e5) / 10:g} MB in a request"
                raise BadRequest(413, "too_large", f"{cause}. Send fewer instances, or the address of the data.")
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        return Call(request.raw_path, headers, bytes(body), request.method)

    async def _relay(self, request: web.BaseRequest, answer: aiohttp.ClientResponse) -> web.StreamResponse:
        reply = web.StreamResponse(status=answer.status, headers=_returned(answer))
        reply.content_length = answer.content_length
        try:
            await reply.prepare(request)
            async for piece in answer.content.iter_any():
                await reply.write(piece)
        except (aiohttp.ClientError, OSError):
            if request.transport:
                request.transport.abort()  # so the caller can tell that it is not whole
        return reply

    async def _fail(self, answer: aiohttp.ClientResponse) -> web.Response:
        platform, body = self._crossing.platform, b""
        if answer.status < 400:
            return _error(502, "platform_failed", f"{platform} answered with a redirect, which Stoker does not follow.")
        while len(body) < _MOST_ERROR_BYTES and (piece := await answer.content.readany()):
            body += piece
        if meaning := self._crossing.explain(answer.status, answer.headers, body):
            print(f"{platform} answered {answer.status}: {' '.join(body.decode(errors='replace').split())[:500]}")
            sys.stdout.flush()
            return _error(*meaning, answer.headers.get("retry-after", "1") if meaning[0] in (429, 503) else None)
        return web.Response(status=answer.status, body=body, headers=_returned(answer))


def _returned(answer: aiohttp.ClientResponse) -> dict[str, str]:
    return {name: answer.headers[name] for name in _RETURNED if name in answer.headers}


def _error(status: int, code: str, message: str, retry_after: str | None = None) -> web.Response:
    headers = {"retry-after": retry_after} if retry_after else None
    return web.json_response({"error": message, "code": code}, status=status, headers=headers)


async def _serve(plan: Plan, listener: socket.socket) -> None:
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_SECONDS),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept-encoding", "accept"),
        auto_decompress=False,
        trust_env=any(name.lower() == "https_proxy" for name in os.environ),  # else it costs a thread each time
    ) as session:
        handle = Bridge(plan, session).handle
        server = web.Server(handle, handler_cancellation=True, auto_decompress=False, access_log=None)
        await (await asyncio.get_running_loop().create_server(server, sock=listener, backlog=1024)).serve_forever()


def main() -> None:
    lifeline.hold(int(sys.argv[1]))
    asyncio.run(_serve(pickle.load(sys.stdin.buffer), socket.socket(fileno=int(sys.argv[2]))))


if __name__ == "__main__":
    main()
