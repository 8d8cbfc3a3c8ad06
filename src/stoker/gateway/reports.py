"""What the gateway says of itself and its endpoints, without waking any."""

from collections.abc import Mapping
from functools import cache

import msgspec

from stoker.gateway.answers import Answer
from stoker.gateway.route import Route

_TAKES_REQUESTS = ("starting", "running", "sleeping")

HEALTHY = Answer(200, b'{"status":"ok"}')
# In the words that KServe's client looks for.
ALIVE = Answer(200, b'{"status":"alive","live":true,"ready":true}')
NO_METRICS = Answer(200, b"# The server is not running.\n", b"content-type: text/plain; version=0.0.4\r\n")


@cache
def version() -> Answer:
    from importlib import metadata

    try:
        number = metadata.version("stoker")
    except metadata.PackageNotFoundError:  # an image holds only a copy of the code
        number = "unknown"
    return _json({"name": "stoker", "version": number, "extensions": ["binary_tensor_data", "model_configuration"]})


def state(route: Route) -> Answer:
    return _json({"name": route.name, "state": route.state}, _is_ready(route))


def model(name: str, route: Route) -> Answer:
    """In KServe's shape and in OpenAI's."""
    return _json({"name": name, "ready": _is_ready(route), **_openai_model(name)}, _is_ready(route))


def models(routes: Mapping[str, Route]) -> Answer:
    return _json({"object": "list", "data": list(map(_openai_model, routes)), "models": list(routes)})


def repository(routes: Mapping[str, Route]) -> Answer:
    states = {name: "READY" if _is_ready(route) else "UNAVAILABLE" for name, route in routes.items()}
    return _json([{"name": name, "state": state} for name, state in states.items()])


def _is_ready(route: Route) -> bool:
    """A sleeping endpoint is. A client that waited for it to wake before calling would wait for ever."""
    return route.state in _TAKES_REQUESTS


def _openai_model(name: str) -> dict[str, object]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "stoker"}


def _json(value: object, is_ready: bool = True) -> Answer:
    return Answer(200 if is_ready else 503, msgspec.json.encode(value))
