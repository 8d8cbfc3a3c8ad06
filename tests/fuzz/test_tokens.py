"""Every route against every kind of token. A route that is added without a row here fails.

The tests share a server and run in this order: the last row of the last table stops it.
"""

import asyncio
import json
import re
from typing import NamedTuple
from unittest.mock import Mock

import aiohttp
import pytest

from stoker import Client
from stoker.api.app import create_app
from stoker.gateway import addresses
from tests.harness import wait_for
from tests.notebooks.conftest import closed_hours
from tests.server.stack import shared_stack

pytestmark = pytest.mark.slow

STRANGERS = {"none", "wrong", "revoked", "session of the revoked", "ended session", "notebook's"}
ADMIN = {"admin"}
OWNER = ADMIN | {"owner", "owner's session"}
MEMBERS = OWNER | {"member", "member's session"}
READERS = MEMBERS | {"read-only", "admin's read-only session"}
HOLDERS = READERS | {"call-only", "call-only for another"}
EVERYONE = HOLDERS | STRANGERS
SESSIONS = {kind for kind in EVERYONE if "session" in kind}


class Row(NamedTuple):
    """Who gets past the guard, and what they are then told. Others get 401 or 403."""

    allowed: set
    status: int = 200
    body: object = None
    at: str | None = None  # what stands for the path's parameter
    query: str = ""


JOB = {"run": "true"}
OWNED = {"project": "shop", "jobs": {"job": JOB}}
PREVIEW = {"project": "shop", "endpoint": "m", "id": "7", "document": {"run": "true"}, "expires": "1d"}
CONTROL = {
    "GET /openapi.json": Row(READERS),
    "GET /server": Row(HOLDERS),
    "GET /gpus": Row(READERS),
    "GET /disk": Row(READERS),
    "POST /disk/prune": Row(ADMIN),
    "GET /cost": Row(READERS),
    "GET /events": Row(READERS),
    "GET /machines": Row(READERS),
    "POST /machines/{pool}/stop": Row(ADMIN, 404, at="none"),
    "POST /machines/{pool}/reset": Row(ADMIN, 404, at="none"),
    "GET /orphans": Row(ADMIN),
    "POST /orphans/remove": Row(ADMIN, body={"home": "none", "orphans": []}),
    "POST /notify/test": Row(ADMIN, 409),
    "GET /tokens": Row(ADMIN),
    "POST /tokens": Row(ADMIN, 201, {"holder": "new", "role": "admin"}),
    "DELETE /tokens/{holder}": Row(ADMIN, 204, at="new"),
    "GET /secrets": Row(READERS),
    "PUT /secrets/{name}": Row(OWNER, body={"value": "another"}, at="KEY"),
    "DELETE /secrets/{name}": Row(OWNER, 409, at="KEY"),  # it is in use
    "PUT /snapshots/{key}": Row(MEMBERS, 400, at="no-hash", query="?size=0"),
    "POST /apply": Row(OWNER, body={"file": OWNED | {"jobs": {"job": {"run": "false"}}}, "dry_run": True}),
    "POST /previews": Row(MEMBERS, body=PREVIEW),  # a copy is its maker's, whoever owns the original
    "GET /workloads": Row(READERS),
    "GET /workloads/{name}": Row(READERS),
    "GET /workloads/{name}/revisions": Row(READERS),
    "GET /workloads/{name}/logs": Row(READERS),
    "GET /workloads/{name}/traffic": Row(READERS),
    "POST /workloads/{name}/start": Row(OWNER),
    "POST /workloads/{name}/promote": Row(OWNER, 409),
    "POST /workloads/{name}/rollback": Row(OWNER, 409),
    "WEBSOCKET /workloads/{name}/exec": Row(OWNER, 409),  # a Python model can't be entered
    "GET /dashboard/overview": Row(READERS),
    "GET /dashboard/endpoints": Row(READERS),
    "GET /dashboard/endpoints/{name}": Row(READERS),
    "POST /dashboard/endpoints/{name}/call": Row(MEMBERS, body={"body": '{"instances": [1]}'}),
    "POST /workloads/{name}/restart": Row(OWNER),
    "POST /workloads/{name}/stop": Row(OWNER),
    "DELETE /workloads/{name}": Row(OWNER, 204, at="job"),
    "POST /notebooks/{name}/open": Row(OWNER, at="lab"),
    "POST /runs": Row(MEMBERS, 400, {"name": "once", "document": {}}),
    "GET /runs": Row(READERS),
    "GET /runs/{run}": Row(READERS),
    "GET /runs/{run}/logs": Row(READERS),
    "GET /runs/{run}/output": Row(MEMBERS),
    "DELETE /runs/{run}": Row(OWNER, 409),  # it has not ended
    "POST /runs/{run}/cancel": Row(OWNER),
    "POST /session/code": Row(READERS - SESSIONS),
    "POST /session": Row(READERS - SESSIONS),
    "DELETE /session": Row(READERS, 204),
    "POST /server/stop": Row(ADMIN, 204),
}

# The gateway takes tokens only. A session is for the control port, since workloads' pages live here.
CALLERS = MEMBERS - SESSIONS | {"call-only"}
PREDICTION, NAMING = {"instances": [1]}, {"model": "m"}
VERTEX = "/v1/projects/p/locations/l/endpoints/m"
GATEWAY = {
    **{f"GET {path}": Row(EVERYONE) for path in ("/", "/health", "/v2", "/v2/health/live", "/v2/health/ready")},
    "GET /.well-known/databricks-config": Row(EVERYONE),
    "GET /metrics": Row(READERS - SESSIONS),
    "GET /nothing": Row(READERS - SESSIONS, 404),
    "GET /v1/models": Row(HOLDERS - SESSIONS),
    "POST /v2/repository/index": Row(HOLDERS - SESSIONS),
    "GET /endpoints/m": Row(CALLERS),
    "GET /endpoints/m/health": Row(CALLERS),
    "GET /endpoints/m/anything": Row(CALLERS, 404),
    "GET /endpoints/unknown": Row(MEMBERS - SESSIONS, 404),
    "POST /endpoints/m/predict": Row(CALLERS, body=PREDICTION),
    "POST /endpoints/m/stream": Row(CALLERS, 400),
    "POST /endpoints/m/invocations": Row(CALLERS, body=PREDICTION),
    "POST /endpoints/m/invocations-response-stream": Row(CALLERS, 400),
    "POST /serving-endpoints/m/invocations": Row(CALLERS, body=PREDICTION),
    "POST /serving-endpoints/embeddings": Row(CALLERS, 400, NAMING),
    "GET /v1/models/m": Row(CALLERS),
    "POST /v1/models/m:predict": Row(CALLERS, body=PREDICTION),
    "POST /v1/models/m:explain": Row(CALLERS, 404),
    **{f"GET /v2/models/m{rest}": Row(CALLERS) for rest in ("", "/versions/1", "/ready", "/config")},
    "GET /v2/models/m/stats": Row(CALLERS, 404),
    "POST /v2/models/m/infer": Row(CALLERS, 400),
    f"POST {VERTEX}:predict": Row(CALLERS, body=PREDICTION),
    f"POST {VERTEX}:streamRawPredict": Row(CALLERS, 400),
    **{
        f"POST /v1/{route}": Row(CALLERS, status, NAMING)
        for status, routes in {
            400: "chat/completions completions embeddings audio/transcriptions audio/translations",
            404: "responses responses/input_tokens responses/compact moderations audio/speech images/generations "
            "images/edits images/variations videos rerank score messages",
        }.items()
        for route in routes.split()
    },
}


class People:
    """A bearer of each kind. `owner` has applied everything."""

    def __init__(self, stack):
        self.stack, self.api, create = stack, f"{stack.address['url']}/api/v1", stack.client.create_token
        self.bearers = {role: create(f"the-{role}", role) for role in ("admin", "member", "read-only")}
        self.bearers |= {kind: create(kind, "member") for kind in ("owner", "revoked")}
        self.bearers["call-only"] = create("app", "call-only", endpoints=["m"])
        self.bearers["call-only for another"] = create("other-app", "call-only", endpoints=["other"])
        self.bearers |= {"none": "", "wrong": f"stk_{'a' * 43}"}
        self.bearers |= {
            "session of the revoked": self.session_of("revoked"),
            "ended session": self.session_of("admin"),
        }
        self.send("ended session", "DELETE", f"{self.api}/session")
        stack.client.revoke_token("revoked")
        self.sign_in()

    def sign_in(self):
        self.bearers |= {f"{kind}'s session": self.session_of(kind) for kind in ("owner", "member")}
        self.bearers["admin's read-only session"] = self.session_of("admin", read_only=True)

    def session_of(self, kind, read_only=False):
        code = self.send(kind, "POST", f"{self.api}/session/code?read_only={read_only}").json()["code"]
        return self.stack.http.post(f"{self.api}/session", headers={"Authorization": f"Bearer {code}"}).json()["token"]

    def send(self, kind, method, url, body=None, form="Authorization: Bearer {}"):
        name, _, value = form.format(self.bearers[kind]).partition(": ")
        return self.stack.http.request(method, url, json=body, headers={name: value} if self.bearers[kind] else {})


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """With a --url, the gateway asks for tokens though it listens on loopback."""
    with shared_stack(tmp_path_factory.mktemp("tokens"), "--url", "https://models.example.test") as stack:
        people = People(stack)
        owner = Client(stack.address["url"], people.bearers["owner"])
        owner.set_secret("KEY", "a value")
        file = {"endpoints": {"m": {"model": "model.py:Model", "gpu": 0, "secrets": ["KEY"]}}}
        stack.write(json.dumps(OWNED | file | {"notebooks": {"lab": {"schedule": closed_hours()}}}))
        owner.apply()
        assert owner.submit(["sleep", "600"]).id == 1
        notebook = owner.open_notebook("lab")
        people.bearers["notebook's"] = notebook.token
        people.notebook = f"http://127.0.0.1:{re.search(r':([0-9]+)/', notebook.url)[1]}"
        people.gateway = f"http://127.0.0.1:{json.loads((stack.home / 'settings.json').read_text())['port']}"
        yield people


def expected(row, strangers):
    return {kind: row.status if kind in row.allowed else 401 if kind in strangers else 403 for kind in EVERYONE}


def routes_in(router, prefix=""):
    for route in router.routes:
        if included := getattr(route, "original_router", None):
            yield from routes_in(included, prefix + route.include_context.prefix)
        else:
            methods = getattr(route, "methods", None) or {"WEBSOCKET"}
            yield from (f"{method} {prefix}{route.path}" for method in methods - {"HEAD"})


def test_every_control_route_has_a_row():
    assert {each.replace(" /api/v1/", " /") for each in routes_in(create_app(Mock()))} == set(CONTROL)


def test_every_gateway_route_has_a_row():
    paths = {route.partition(" /")[2] for route in GATEWAY}
    assert paths >= {*addresses._FIXED, *(f"v1/{each}" for each in addresses._NAMED_IN_BODY)}
    assert paths >= {f"endpoints/m{each.decode()}" for each in addresses._UNDER_AN_ENDPOINT}
    patterns = addresses._NAMED_IN_PATH
    assert {next((each for each in patterns if re.fullmatch(each, path)), None) for path in paths} >= set(patterns)
    assert {addresses.read_address(f"/{path}".encode()).ask for path in paths} == set(addresses.Ask)


@pytest.mark.parametrize(
    ("form", "routes"),
    [
        ("Authorization: Bearer {}", list(GATEWAY)),
        ("X-Stoker-Token: {}", ["POST /endpoints/m/predict", "GET /metrics"]),
        ("Authorization: AWS4-HMAC-SHA256 Credential={}/20260101/r/sagemaker", ["POST /endpoints/m/invocations"]),
    ],
    ids=["bearer", "header", "aws"],
)
def test_the_gateway(people, form, routes):
    """On one connection, which must not let one caller's verdict stand for the next's."""
    for route in routes:
        (method, path), row = route.split(), GATEWAY[route]
        found = {kind: people.send(kind, method, people.gateway + path, row.body, form) for kind in sorted(EVERYONE)}
        assert {kind: each.status_code for kind, each in found.items()} == expected(row, STRANGERS | SESSIONS), route


def test_lists_of_models_name_only_those_that_may_be_called(people):
    for method, path in (("GET", "/v1/models"), ("POST", "/v2/repository/index")):
        assert {kind for kind in EVERYONE if '"m"' in people.send(kind, method, people.gateway + path).text} == CALLERS


def test_a_notebook_takes_only_its_own_token(people):
    """It has one lock for all of its paths. Its hours are closed, so whoever gets in is told that."""
    for path in ("/", "/lab", "/api/kernels", "/terminals/websocket/1", "/proxy/6006/", "/health", "/metrics"):
        found = {kind: people.send(kind, "GET", people.notebook + path).status_code for kind in EVERYONE}
        assert found == expected(Row({"notebook's"}, 503), EVERYONE), path
    http, url = people.stack.http, people.notebook
    found = {
        kind: http.get(f"{url}/lab?token={each}", headers={"Cookie": "a=b"}) for kind, each in people.bearers.items()
    }
    http.cookies.clear()
    assert {kind for kind, each in found.items() if each.status_code != 401} == {"notebook's"}


def test_only_the_dashboards_files_are_open_on_the_control_port(people):
    origin = people.stack.address["url"]
    script = re.search(r'src="\.?/?(web/[^"]+)"', people.send("none", "GET", origin).text)[1]
    for path, row in {"/": Row(EVERYONE), f"/{script}": Row(EVERYONE), "/web/none.js": Row(READERS, 404)}.items():
        assert {kind: people.send(kind, "GET", origin + path).status_code for kind in EVERYONE} == expected(
            row, STRANGERS
        )


async def status_of_exec(url, bearer):
    """What is refused inside the socket is told in words, which are given here as the status they stand for."""
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {bearer}".strip()}) as session:
        try:
            async with session.ws_connect(url) as socket:
                await socket.send_json({"command": ["true"]})
                return 403 if "belongs to" in (await socket.receive_json())["error"] else 409
        except aiohttp.WSServerHandshakeError as refusal:
            return refusal.status


def status_of(people, kind, route):
    (method, path), row = route.split(), CONTROL[route]
    url = people.api + re.sub("{.*}", row.at or "m", path.replace("{run}", "1")) + row.query
    if method == "WEBSOCKET":
        return asyncio.run(status_of_exec(url, people.bearers[kind]))
    answer = people.send(kind, method, url, row.body)
    if answer.is_success and route == "DELETE /workloads/{name}":
        people.send("owner", "POST", f"{people.api}/apply", {"file": OWNED}).raise_for_status()
    if answer.is_success and route == "POST /previews":
        people.send(kind, "DELETE", f"{people.api}/workloads/m--7").raise_for_status()
    if answer.is_success and route == "DELETE /session":
        people.sign_in()
    # A file's mistakes come together, so what is someone else's is one of those.
    return 403 if answer.status_code == 400 and "belongs to" in answer.text else answer.status_code


def test_the_control_api(people):
    wrong = {}
    for route, row in CONTROL.items():
        wanted = expected(row, STRANGERS)
        found = {kind: status_of(people, kind, route) for kind in sorted(EVERYONE, key=row.allowed.__contains__)}
        wrong |= {(route, kind): status for kind, status in found.items() if status != wanted[kind]}
    assert wrong == {}
    wait_for(lambda: people.stack.process.poll() is not None)
