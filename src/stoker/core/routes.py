"""Which of a server's routes the gateway treats specially."""

from stoker.spec.choices import Platform
from stoker.spec.endpoint import EndpointSpec

# vLLM offers its sleep routes only in its development mode, along with these.
_VLLM_DEVELOPMENT = ("/collective_rpc", "/server_info", "/reset_prefix_cache", "/reset_mm_cache", "/pause", "/resume")


def health_path(spec: EndpointSpec) -> str:
    """A request for it wakes nothing."""
    members = [each for each in spec.containers.values() if each.port and spec.port in (None, each.port)]
    route = spec.health or (members[0].health if members else None)
    return _path(route or ("/ping" if spec.platform is Platform.SAGEMAKER else "/health"))


def hidden_paths(spec: EndpointSpec) -> tuple[str, ...]:
    """Stoker's alone to call, or its count of the cards' memory would be wrong."""
    own = tuple(_path(route) for route in (spec.sleep_route, spec.wake_route) if route)
    return own + _VLLM_DEVELOPMENT if own and spec.engine else own


def _path(route: str) -> str:
    return route.partition("?")[0]
