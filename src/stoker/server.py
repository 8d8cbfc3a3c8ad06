"""Puts the parts together: the gateway, the control API and one endpoint, in one event loop."""

import asyncio
import errno
import gc
import resource
import secrets
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvicorn
import uvloop
from fastapi import FastAPI

from stoker.api.app import create_app
from stoker.control.endpoint import Endpoint
from stoker.gateway import listener
from stoker.home import Home, ServerAddress
from stoker.pools.interface import Observer, ReplicaFacts, StartFailed
from stoker.pools.local.pool import LocalPool
from stoker.spec.endpoint import EndpointSpec

_HOST = "127.0.0.1"
_DRAIN_SECONDS = 10
_OPEN_FILES = 65_536

OnReady = Callable[[str, ReplicaFacts], None]


class CannotListen(Exception):
    pass


class _ApiServer(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        super().__init__(
            uvicorn.Config(
                app, log_config=None, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=1
            )
        )

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are handled below, so that requests are drained first


def serve(spec: EndpointSpec, port: int, observer: Observer, on_ready: OnReady) -> bool:
    """Serve until a signal comes. Returns False if the model could not be started."""
    allow_many_connections()
    home = Home()
    with home.claim(), _listen(port) as gateway_socket, _listen(0) as api_socket:
        return uvloop.run(_run(spec, home, gateway_socket, api_socket, observer, on_ready))


async def _run(
    spec: EndpointSpec,
    home: Home,
    gateway_socket: socket.socket,
    api_socket: socket.socket,
    observer: Observer,
    on_ready: OnReady,
) -> bool:
    url = f"{_url(gateway_socket)}/endpoints/{spec.name}"
    token = secrets.token_urlsafe(32)
    pool = LocalPool(home.serve_cache)
    endpoint = Endpoint(spec, pool, url, observer)
    api = _ApiServer(create_app(token, lambda: [endpoint.status()]))
    serving_api = asyncio.create_task(api.serve([api_socket]))
    serving_gateway = asyncio.create_task(listener.listen(gateway_socket, [endpoint.route]))
    home.publish(ServerAddress(_url(api_socket), token))

    async def control() -> None:
        facts = await endpoint.launch()
        gc.freeze()  # full collections would otherwise walk every imported module while requests wait
        on_ready(url, facts)
        await endpoint.run()

    controlling = asyncio.create_task(control())
    signals = asyncio.Queue[None]()

    def on_signal() -> None:
        controlling.cancel()
        signals.put_nowait(None)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores it
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
    try:
        await controlling
    except StartFailed:
        return False
    except asyncio.CancelledError:
        endpoint.stop_holding()
        waiting = endpoint.route.open_requests
        observer.event("stopping" + " once the open requests are answered (Ctrl-C again to stop now)" * bool(waiting))
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_SECONDS):
                while endpoint.route.open_requests and signals.qsize() < 2:  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
    finally:
        endpoint.close()
        api.should_exit = True
        await asyncio.gather(pool.close(), serving_api)
        serving_gateway.cancel()
    return True


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((_HOST, port), backlog=listener.BACKLOG)
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"can't be opened ({error.strerror})"
        raise CannotListen(f"Port {port} {cause}. Choose another with --port.") from None


def _url(bound: socket.socket) -> str:
    return f"http://{_HOST}:{bound.getsockname()[1]}"


def allow_many_connections() -> None:
    """The usual limit of 1,024 open files would be reached before the queue is full."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
