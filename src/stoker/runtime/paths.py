"""The addresses that platforms call, in front of the gateway's own."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from stoker.gateway.access import Access
from stoker.gateway.addresses import Ask, read_address
from stoker.gateway.answers import Answer, error
from stoker.gateway.failures import Failure
from stoker.gateway.paths import Routes
from stoker.gateway.reading import Request
from stoker.gateway.route import Resolved, Route, Translation
from stoker.protocols.errors import BadRequest
from stoker.protocols.predict import check_body
from stoker.protocols.vertex import CARRIER_ROUTE, carried_in
from stoker.runtime.contracts import Start

_CARRIER = CARRIER_ROUTE.encode()
_AT_THE_ROOT = ("predict", "stream", "invocations")  # of the routes under /endpoints/NAME/


class OpenAccess(Access):
    """The platform in front of a container decides who may call."""

    def refusal(self, *_: Any, **__: Any) -> None:
        return None


class ImageRoutes(Routes):
    def __init__(self, access: Access, route: Route, start: Start, on_failure: Callable[[Failure], None]) -> None:
        super().__init__(access, on_failure)
        self.add(route)
        self._model = route
        self._health = set(map(_plain, start.health_routes))
        own = f"/endpoints/{quote(route.name, safe='')}/"
        self._meanings = {name: f"{own}{name}".encode() for name in _AT_THE_ROOT}
        # For rawPredict, Vertex AI may be told of one of the other protocols' routes.
        if start.predict_route and read_address(start.predict_route.encode()).ask is not Ask.TRANSLATE:
            self._meanings.setdefault(_plain(start.predict_route), self._meanings["predict"])

    def passage(self, head: Request) -> None:
        """There is no server behind it to pass anything on to."""

    def resolve(self, request: Request) -> Resolved:
        if request.target == _CARRIER and request.method == b"POST":
            return self._resolve_carried(_unpacked(request))
        path = _plain(request.target.decode("latin-1"))
        # SageMaker pings by POST too, but Vertex AI may name one route for both health and predictions.
        if path in self._health and not (request.method == b"POST" and path in self._meanings):
            name, state = self._model.name, self._model.state
            body = {"name": name, "state": state, "live": True, "ready": state == "running"}
            return Answer(200 if body["ready"] else 503, msgspec.json.encode(body))
        return super().resolve(self._as_the_gateways(request))

    def reword(self, request: Request, answer: Answer) -> Answer:
        return super().reword(self._as_the_gateways(_unpacked(request)), answer)

    def _resolve_carried(self, request: Request) -> Resolved:
        """Never a Route, which a connection would remember for its next request to that target."""
        if not isinstance(found := super().resolve(self._as_the_gateways(request)), Route):
            return found
        try:
            return Translation(found, check_body(request.body), lambda caller: caller)
        except BadRequest as refusal:
            return error(refusal.status, refusal.code, str(refusal))

    def _names_hint(self) -> str:
        return f"This container serves {self._model.name!r}."

    def _as_the_gateways(self, request: Request) -> Request:
        target = self._meanings.get(_plain(request.target.decode("latin-1")), request.target)
        if target.startswith(b"/openai/v1/"):  # where KServe has these
            target = target.removeprefix(b"/openai")
        return msgspec.structs.replace(request, target=target)


def _unpacked(request: Request) -> Request:
    """What Vertex AI's own clients send carries nothing, and is a prediction."""
    if request.target != _CARRIER:
        return request
    if not (found := carried_in(request.body)):
        return msgspec.structs.replace(request, target=b"/predict")
    (method, target, headers), body = found
    lines = [(name.encode(), value.encode()) for name, value in headers.items()]
    return msgspec.structs.replace(request, method=method.encode(), target=target.encode(), headers=lines, body=body)


def _plain(target: str) -> str:
    return unquote(target.partition("?")[0]).strip("/")
