"""Decides what becomes of a request: whether its sender may ask it, and who answers. Looking is never use."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial

from stoker.gateway import hidden, metrics, reports
from stoker.gateway.access import Access, is_signed_for_aws
from stoker.gateway.addresses import Address, Ask, read_address
from stoker.gateway.answers import Answer, Piecemeal, error
from stoker.gateway.failures import Failure
from stoker.gateway.reading import Request, header
from stoker.gateway.route import Passage, Passthrough, Resolved, Route, Translation
from stoker.gateway.translating import TranslatingCaller, as_posted, headers_of, reworded, unforeseen
from stoker.protocols import openai, sagemaker
from stoker.protocols.errors import BadRequest, Dialect

_NO_SUCH_ROUTE = error(404, "no_such_route", "Nothing answers here. Send predictions to POST /endpoints/NAME/predict.")
_NO_SUCH_OPENAI_ROUTE = error(
    404,
    "no_such_route",
    "Of OpenAI's routes, a Python model has chat/completions, completions, embeddings and audio/transcriptions.",
)
_HIDDEN = error(404, "no_such_route", "This route is not reachable through the gateway.")
_READS = (b"GET", b"HEAD")
_NEVER_PASSED_ON = (Ask.STATE, Ask.MODEL)
_POSTED = (Ask.PREDICT, Ask.TRANSLATE, Ask.REPOSITORY)


class Routes:
    def __init__(self, access: Access, on_failure: Callable[[Failure], None] = lambda _: None) -> None:
        self._access = access
        self._on_failure = on_failure
        self.more_metrics: Callable[[], Iterable[str]] = tuple
        self._by_name: dict[str, Route] = {}
        self.version = 0  # a connection keeps the verdict on its last request until this changes

    def add(self, route: Route) -> None:
        self._by_name[route.name] = route
        route.on_access_changed = self.forget_verdicts
        route.failures.report = self._on_failure
        self.forget_verdicts()

    def remove(self, name: str) -> None:
        del self._by_name[name]
        self.forget_verdicts()

    def forget_verdicts(self) -> None:
        """Call this when someone loses access."""
        self.version += 1
        self.__dict__.pop("_by_name_or_alias", None)

    def refusal(self, request: Request) -> Answer | None:
        """If its head shows that its sender may not ask this."""
        address = _address_of(request)
        refusal = self._refusal(request, address)
        return refusal and reworded(refusal, address.dialect)

    def passage(self, head: Request) -> Passage | Answer | None:
        """For a request whose path names a server. None for any other."""
        address = _address_of(head)
        route = self._named(address)
        if route is None or route.passthrough is None or address.ask in _NEVER_PASSED_ON:
            return None
        found = self._refusal(head, address) or _to_server(head, address, route, route.passthrough)
        return reworded(found, address.dialect) if isinstance(found, Answer) else found

    def resolve(self, request: Request) -> Resolved:
        """A Route is to predict from the body as it is."""
        address = _address_of(request)
        try:
            found = self._refusal(request, address) or self._resolve(request, address)
        except BadRequest as refusal:
            found = error(refusal.status, refusal.code, str(refusal))
        except Exception as fault:
            found = unforeseen(fault)
        return reworded(found, address.dialect) if isinstance(found, Answer) else found

    def reword(self, request: Request, answer: Answer) -> Answer:
        """One of Stoker's own errors, in the shape that this request's client reads."""
        return reworded(answer, _address_of(request).dialect)

    @cached_property
    def _by_name_or_alias(self) -> dict[str, Route]:
        aliased = {alias: route for route in self._by_name.values() for alias in route.aliases}
        return aliased | self._by_name

    def _named(self, address: Address) -> Route | None:
        return (self._by_name_or_alias if address.takes_alias else self._by_name).get(address.name or "")

    def _refusal(self, request: Request, address: Address) -> Answer | None:
        credentials = request.credentials
        if route := self._named(address):
            return self._access.refusal(credentials, route.name, route.is_public)
        if address.name is None and (address.is_named_in_body or address.ask in (Ask.MODELS, Ask.REPOSITORY)):
            refusal = self._access.refusal_of_strangers(credentials, is_any_public=False)
            if refusal and any(route.is_public for route in self._by_name.values()):
                return self._access.refusal_of_strangers(credentials, is_any_public=True)
            return refusal
        return self._access.refusal(credentials, address.name, address.ask in (Ask.HEALTH, Ask.VERSION))

    def _resolve(self, request: Request, address: Address) -> Resolved:
        if address.is_named_in_body:
            if request.method != b"POST":
                return _wrong_method("POST")
            name = openai.model_named_in(request.body, headers_of(request).get("content-type", ""))
            address = address._replace(name=name)
            if refusal := self._refusal(request, address):
                return refusal
        if address.name is None:
            return _NO_SUCH_ROUTE if address.ask is Ask.NOTHING else self._of_the_gateway(request, address)
        if (route := self._named(address)) is None:
            return error(404, "no_such_endpoint", f"There is no endpoint {address.name[:100]!r}. {self._names_hint()}")
        if route.passthrough and address.ask not in _NEVER_PASSED_ON:
            return _to_server(request, address, route, route.passthrough)
        return _to_model(request, address, route)

    def _names_hint(self) -> str:
        return "`stoker ls` lists them."

    def _metrics_of_control(self, request: Request) -> Iterable[str]:
        """Where no token is needed, a workload's page could read them. A browser says that it is one, and must."""
        is_a_page = self._access.may_call is None and header(request.headers, b"sec-fetch-site") is not None
        return [metrics.NOT_FOR_PAGES] if is_a_page else self.more_metrics()

    def _of_the_gateway(self, request: Request, address: Address) -> Answer | Piecemeal:
        if refusal := _check_method(request, address):
            return refusal
        if address.ask is Ask.HEALTH:
            return reports.HEALTHY if address.path.strip(b"/") == b"health" else reports.ALIVE
        if address.ask is Ask.VERSION:
            return reports.version()
        if address.ask is Ask.METRICS:
            return metrics.scrape(list(self._by_name.values()), self._metrics_of_control(request))
        callable_ = {
            name: route
            for name, route in sorted(self._by_name_or_alias.items())
            if not self._access.refusal(request.credentials, route.name, route.is_public)
        }
        return reports.models(callable_) if address.ask is Ask.MODELS else reports.repository(callable_)


def _address_of(request: Request) -> Address:
    address = read_address(request.target)
    if address.dialect is Dialect.MLFLOW and is_signed_for_aws(request.credentials):  # the two share /invocations
        return address._replace(dialect=Dialect.SAGEMAKER, translator=sagemaker.invoke)
    return address


def _to_server(request: Request, address: Address, route: Route, server: Passthrough) -> Passage | Answer:
    if server.hidden and hidden.could_reach(address.path, address.prefix, server.hidden):
        return _HIDDEN
    if address.translator is sagemaker.invoke_with_stream and is_signed_for_aws(request.credentials):
        return Passage(route, b"/invocations", address.prefix, frame=sagemaker.payload_part)
    if request.method in _READS and (instead := _answer_to_probe(address, route, server)):
        is_up = route.state == "running"
        return Passage(route, address.path + address.query, address.prefix, is_use=False) if is_up else instead
    return Passage(route, address.path + address.query, address.prefix)


def _answer_to_probe(address: Address, route: Route, server: Passthrough) -> Answer | None:
    """What a health probe or a scrape gets while the server is not running. None for other requests."""
    if address.ask is Ask.READY:
        return reports.model(address.name or "", route)
    path = address.path.rstrip(b"/").decode("latin-1")
    if path == "/metrics":
        return reports.NO_METRICS
    is_probe = path in ("/health", server.health.partition("?")[0].rstrip("/"))
    return reports.state(route) if is_probe and path and address.prefix else None  # a front page is always use


def _to_model(request: Request, address: Address, route: Route) -> Route | Answer | Translation:
    if address.ask is Ask.SERVERS_ONLY:
        return _NO_SUCH_OPENAI_ROUTE if address.dialect is Dialect.OPENAI else _NO_SUCH_ROUTE
    if refusal := _check_method(request, address):
        return refusal
    if address.ask is Ask.PREDICT:
        return route
    name = address.name or ""
    if address.translator is None:
        return reports.model(name, route) if address.ask in (Ask.MODEL, Ask.READY) else reports.state(route)
    try:
        payload, reply = address.translator(as_posted(request, name))
    except BadRequest as refused:
        route.count(refused.status)
        route.failures.add(request.traced(), error(refused.status, refused.code, str(refused)))
        raise
    if address.ask is Ask.DESCRIBE and route.description:
        return Answer(200, *reply.whole(route.description))
    return Translation(route, payload, partial(TranslatingCaller, reply, address.dialect))


def _check_method(request: Request, address: Address) -> Answer | None:
    if address.ask in _POSTED:
        return None if request.method == b"POST" else _wrong_method("POST")
    return None if request.method in _READS else _wrong_method("GET, HEAD")


def _wrong_method(allowed: str) -> Answer:
    answer = error(405, "wrong_method", f"This route takes {allowed}.")
    return answer._replace(headers=answer.headers + f"allow: {allowed}\r\n".encode())
