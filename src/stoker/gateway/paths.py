"""What each address on the gateway means. Only a prediction wakes a model or counts as use."""

from collections.abc import Iterable
from urllib.parse import unquote

import httptools
import msgspec

from stoker.gateway import metrics
from stoker.gateway.answers import Answer, error
from stoker.gateway.route import Route

_NO_SUCH_ROUTE = error(404, "no_such_route", "Nothing answers here. Send predictions to POST /endpoints/NAME/predict.")


class Routes:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._by_name = {route.name: route for route in routes}
        # The usual spelling of each predict address, so that most requests need only one look-up.
        self.by_target = {f"/endpoints/{name}/predict".encode(): route for name, route in self._by_name.items()}

    def resolve(self, method: bytes, target: bytes) -> Route | Answer:
        """The route that is to predict, or else the answer."""
        routes = self._by_name
        try:
            path = (httptools.parse_url(target).path or b"").decode("latin-1")
        except httptools.HttpParserInvalidURLError:
            return _NO_SUCH_ROUTE
        reads = method in (b"GET", b"HEAD")
        match [unquote(part) for part in path.strip("/").split("/")]:
            case ["health"]:
                return Answer(200, b'{"status":"ok"}') if reads else _wrong_method("GET, HEAD")
            case ["metrics"]:
                return metrics.scrape(routes.values()) if reads else _wrong_method("GET, HEAD")
            case ["endpoints", name, *_] if name not in routes:
                return error(404, "no_such_endpoint", f"There is no endpoint {name[:100]!r}. `stoker ls` lists them.")
            case ["endpoints", name, "predict"]:
                return routes[name] if method == b"POST" else _wrong_method("POST")
            case ["endpoints", name, "health"] | ["endpoints", name] if reads:
                state = routes[name].state
                return Answer(503 if state == "failed" else 200, msgspec.json.encode({"name": name, "state": state}))
        return _NO_SUCH_ROUTE


def _wrong_method(allowed: str) -> Answer:
    answer = error(405, "wrong_method", f"This route takes {allowed}.")
    return answer._replace(headers=answer.headers + f"allow: {allowed}\r\n".encode())
