"""What each address on the gateway means. Only a prediction wakes a model or counts as use."""

from urllib.parse import unquote

import httptools
import msgspec

from stoker.gateway import metrics
from stoker.gateway.access import Access
from stoker.gateway.answers import Answer, error
from stoker.gateway.reading import Request
from stoker.gateway.route import Route

_NO_SUCH_ROUTE = error(404, "no_such_route", "Nothing answers here. Send predictions to POST /endpoints/NAME/predict.")
_TAKES_REQUESTS = ("starting", "running", "sleeping")


class Routes:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._by_name: dict[str, Route] = {}
        self.version = 0  # a connection keeps the verdict on its last request until this changes

    def add(self, route: Route) -> None:
        self._by_name[route.name] = route
        route.on_access_changed = self.forget_verdicts

    def remove(self, name: str) -> None:
        del self._by_name[name]
        self.forget_verdicts()

    def forget_verdicts(self) -> None:
        """Call this when someone loses access."""
        self.version += 1

    def refusal(self, request: Request) -> Answer | None:
        """If its sender may not ask this."""
        parts, name = _read_target(request.target)
        route = self._by_name.get(name or "")
        return self._access.refusal(request.credentials, name, route.is_public if route else parts == ["health"])

    def resolve(self, request: Request) -> Route | Answer:
        """The route that is to predict, or else the answer."""
        if refusal := self.refusal(request):
            return refusal
        parts, name = _read_target(request.target)
        route = self._by_name.get(name or "")
        reads = request.method in (b"GET", b"HEAD")
        match parts:
            case ["health"]:
                return Answer(200, b'{"status":"ok"}') if reads else _wrong_method("GET, HEAD")
            case ["metrics"]:
                return metrics.scrape(self._by_name.values()) if reads else _wrong_method("GET, HEAD")
            case ["endpoints", unknown, *_] if route is None:
                message = f"There is no endpoint {unknown[:100]!r}. `stoker ls` lists them."
                return error(404, "no_such_endpoint", message)
            case ["endpoints", _, "predict"] if route:
                return route if request.method == b"POST" else _wrong_method("POST")
            case ["endpoints", _, "health"] | ["endpoints", _] if route and reads:
                body = msgspec.json.encode({"name": name, "state": route.state})
                return Answer(200 if route.state in _TAKES_REQUESTS else 503, body)
        return _NO_SUCH_ROUTE


def _read_target(target: bytes) -> tuple[list[str], str | None]:
    """The path's parts, and the endpoint that they name."""
    try:
        path = (httptools.parse_url(target).path or b"").decode("latin-1")
    except httptools.HttpParserInvalidURLError:
        return [], None
    parts = [unquote(part) for part in path.strip("/").split("/")]
    return parts, parts[1] if parts[0] == "endpoints" and len(parts) > 1 else None


def _wrong_method(allowed: str) -> Answer:
    answer = error(405, "wrong_method", f"This route takes {allowed}.")
    return answer._replace(headers=answer.headers + f"allow: {allowed}\r\n".encode())
