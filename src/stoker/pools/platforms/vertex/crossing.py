"""An endpoint's requests as Vertex AI takes them."""

import json
import re
from collections.abc import Mapping

from stoker.pools.clouds.gcp.account import Account
from stoker.pools.clouds.gcp.addresses import address_of
from stoker.pools.platforms.bridge.crossing import Call
from stoker.pools.platforms.vertex.calls import Site
from stoker.protocols import vertex
from stoker.protocols.errors import BadRequest

_TRACED = ("x-request-id", "traceparent", "tracestate")
_ASKS_FOR_A_STREAM = re.compile(rb'"stream"\s*:\s*true|name="stream"\s+true')
_MEANINGS = {
    401: (502, "platform_credentials", "Vertex AI refused the server's credentials."),
    403: (502, "platform_credentials", "The server's account may not call this model on Vertex AI."),
    404: (503, "server_unreachable", "The model is no longer deployed on Vertex AI."),
    429: (429, "platform_busy", "The model, or the project's quota of requests on Vertex AI, is at its limit."),
    503: (503, "server_unreachable", "Vertex AI can't reach the model's container just now."),
    504: (504, "platform_timeout", "The model did not answer within Vertex AI's limit of 60 s."),
}


class ToVertex:
    """Implements Crossing."""

    platform = "Vertex AI"
    most_bytes = 1_500_000

    def __init__(self, site: Site, endpoint: str, workload: str, route: str) -> None:
        """`route` is the one that Vertex AI calls in the container."""
        origin = address_of("aiplatform") or f"https://{site.region}-aiplatform.googleapis.com"
        self._address = f"{origin.rstrip('/')}/v1/{site.path}/endpoints/{endpoint}"
        self._workload, self._route = workload, route
        self._account = Account()

    def aim(self, call: Call) -> Call:
        path, headers, body = call.address.partition("?")[0].rstrip("/"), dict(call.headers), call.body
        is_a_stream = path.endswith("stream") or _ASKS_FOR_A_STREAM.search(body)
        if self._route == vertex.CARRIER_ROUTE:
            prefix = "" if path.startswith(("/v1/", "/v2/")) else f"/endpoints/{self._workload}"
            body = vertex.carry(vertex.Carried(call.method, prefix + call.address, headers), body)
            traced = {name: value for name, value in headers.items() if name in _TRACED}
            headers = {"content-type": "application/octet-stream", **traced}
        elif path not in ("/predict", self._route.rstrip("/")) and not path.endswith(":predict"):
            only = f"Vertex AI passes on one route of a container, which here is POST {self._route}"
            raise BadRequest(404, "no_such_route", f"{only}. AIP_PREDICT_ROUTE in its `env` names another.")
        return Call(f"{self._address}:{'streamRawPredict' if is_a_stream else 'rawPredict'}", headers, body)

    def credentials(self) -> Mapping[str, str]:
        return self._account.headers()

    def explain(self, status: int, headers: Mapping[str, str], body: bytes) -> tuple[int, str, str] | None:
        if "x-vertex-ai-deployed-model-id" in headers or (said := _said_by_google(body)) is None:
            return None
        if status == 401:
            self._account.forget()
        if status == 400 and "misconfigured" in said:  # it has no deployed model
            return _MEANINGS[404]
        if status in (400, 413) and re.search(r"exceeds|too large|larger than", said):
            return 413, "too_large", "The request or its answer is over Vertex AI's limit of 1.5 MB. Send less at once."
        return _MEANINGS.get(status) or (None if status < 500 else (502, "platform_failed", "Vertex AI failed."))


def _said_by_google(body: bytes) -> str | None:
    try:
        answer = json.loads(body)
        error = (answer[0] if isinstance(answer, list) else answer)["error"]  # a stream's is in a list
        return str(error["message"]) if error["status"] else None
    except (ValueError, LookupError, TypeError):
        return None
