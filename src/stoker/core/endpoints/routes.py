"""Which of a server's routes the gateway treats specially."""

from stoker.core import platforms
from stoker.core.models import vllm
from stoker.spec.endpoint import EndpointSpec


def health_path(spec: EndpointSpec) -> str:
    """A request for it wakes nothing."""
    return _path(platforms.health_route(spec) or "/health")


def hidden_paths(spec: EndpointSpec) -> tuple[str, ...]:
    """Stoker's alone to call, or its count of the cards' memory would be wrong."""
    own = tuple(_path(route) for route in (spec.sleep_route, spec.wake_route) if route)
    return own + vllm.DEVELOPERS_ROUTES if own and spec.engine else own


def _path(route: str) -> str:
    return route.partition("?")[0]
