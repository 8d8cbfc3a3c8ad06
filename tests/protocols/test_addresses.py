"""Who may call what, what reaches a server, and what wakes one."""

import pytest

from stoker.gateway.hidden import could_reach
from tests.protocols.conftest import MIRROR

VERTEX = "/v1/projects/acme/locations/us-central1/endpoints"
BODY = {"instances": ["a"], "inputs": "a", "input": "a", "prompt": "a", "messages": [{"role": "user", "content": "a"}]}


def calls(name):
    """Each route that wakes an endpoint, and the path at which a server is asked."""
    same = [f"/v1/models/{name}:predict", f"/v2/models/{name}/infer", f"/v2/models/{name}/versions/2/infer"]
    same += [f"/v1/{route}" for route in ("chat/completions", "completions", "embeddings", "responses", "rerank")]
    return {
        **{path: path for path in same},
        **{f"/endpoints/{name}{path}": path for path in ("/predict", "/stream", "/invocations", "/a/%2Fb?c=d%20", "/")},
        f"/serving-endpoints/{name}/invocations": "/invocations",
        "/serving-endpoints/chat/completions": "/v1/chat/completions",
        f"{VERTEX}/{name}:predict": "/predict",
    }


@pytest.fixture
def dozer(site):
    site.asleep(site.need("dozer", run=MIRROR, health="/ping", sleep_after="50ms"))
    return "dozer"


def test_every_route_reaches_a_server_with_its_body_and_without_the_token(site):
    for path, expected in calls(site.need("mirror")).items():
        response = site.http.post(path, json={**BODY, "model": "mirror"})
        seen = response.json()
        assert (seen["path"], seen["body"]) == (expected, response.request.content.decode())
        assert site.token not in seen["headers"]


def test_an_alias_names_a_server_in_a_body_a_form_or_a_path(site):
    site.need("mirror")
    assert site.http.post("/v1/responses", json={"model": "acme/mirror:1"}).json()["path"] == "/v1/responses"
    form = site.http.post("/v1/images/edits", files={"image": b"\xff\r\n--"}, data={"model": "acme/mirror:1"})
    assert form.json()["body"].encode("latin-1") == form.request.read()
    assert site.http.get("/v2/models/acme/mirror:1").json()["path"] == "/v2/models/acme/mirror:1"
    assert site.http.get("/endpoints/mirror").json() == {"name": "mirror", "state": "running"}


def test_nothing_is_woken_for_a_caller_who_may_not_call_it(site, dozer):
    starts = site.starts(dozer)
    other = site.client.create_token("for-another", "call-only", endpoints=["another"])
    for token, status in (("stk_wrong", 401), (other, 403)):
        with site.http_with({"Authorization": f"Bearer {token}"}) as http:
            for name in (dozer, "no-such-name"):  # nor do they learn which names there are
                for path in calls(name):
                    assert http.post(path, json={**BODY, "model": name}).status_code == status, path
                assert http.get(f"/v2/models/{name}").status_code == status
    assert (site.starts(dozer), site.stack.states()[dozer]) == (starts, "sleeping")


def test_probes_and_scrapes_do_not_wake_a_server(site, dozer):
    starts = site.starts(dozer)
    for path in ("", "/health", "/ping?full=1"):
        assert site.http.get(f"/endpoints/dozer{path}").json() == {"name": "dozer", "state": "sleeping"}
    assert site.http.get("/endpoints/dozer/metrics").text.startswith("#")
    assert site.http.get("/v2/models/dozer/ready").json()["ready"] is True
    assert site.http.get("/v1/models/dozer").json()["ready"] is True
    assert site.starts(dozer) == starts
    assert site.http.get("/endpoints/dozer/").json()["path"] == "/"
    assert site.starts(dozer) == starts + 1


def test_probes_reach_a_running_server_and_do_not_keep_it_awake(site, dozer):
    assert site.http.get(f"/endpoints/{site.need('mirror')}/metrics").json()["path"] == "/metrics"
    site.http.get("/endpoints/dozer/")
    while site.http.get("/endpoints/dozer/ping").json().get("state") != "sleeping":
        site.http.get("/endpoints/dozer/metrics")


def test_a_token_may_come_in_a_header_of_its_own_beside_the_servers(site):
    with site.http_with({"X-Stoker-Token": site.token, "Authorization": "Bearer the-servers-own"}) as http:
        headers = http.get(f"/endpoints/{site.need('mirror')}/").json()["headers"]
    assert ("the-servers-own" in headers, site.token in headers) == (True, False)


def test_lists_show_only_what_the_caller_may_call(site):
    site.need("echo"), site.need("mirror")
    with site.http_with({"X-Stoker-Token": site.client.create_token("app", "call-only", endpoints=["echo"])}) as http:
        listed = http.get("/v1/models").json()
        assert listed["models"] == [model["id"] for model in listed["data"]] == ["acme/echo:1", "echo"]
        assert [model["name"] for model in http.post("/v2/repository/index").json()] == listed["models"]
    with site.http_with({}) as stranger:
        assert stranger.get("/v1/models").status_code == 401
        site.need("for-all", model="models.py:Talker", public=True)
        try:
            assert stranger.get("/v1/models").json()["models"] == ["for-all"]
            assert stranger.post("/v1/completions", json={"model": "for-all", "prompt": "a"}).status_code == 200
            assert stranger.post("/v1/completions", json={"model": "echo", "prompt": "a"}).status_code == 401
        finally:
            site.client.remove("for-all")


def test_a_servers_sleep_routes_are_hidden_on_every_way_to_it(site):
    site.need("shy", run=MIRROR, sleep_route="/sleep?level=1", wake_route="/v2/models/shy/generate")
    spelt = ("/endpoints/shy/%53leep/?level=2", "/endpoints/%73hy/endpoints/shy/sleep")
    for path in ("/endpoints/shy/sleep", "/v2/models/shy/generate", *spelt):
        assert site.http.post(path).status_code == 404
    assert site.http.post("/endpoints/shy/sleepy").status_code == 200


@pytest.mark.parametrize(
    "path",
    [
        *("/sleep", "/SLEEP/", "//sleep", "/./sleep", "/a/../sleep", "/a/..;/sleep", "/sleep;x=1", "/%73leep"),
        *("/%2573leep", "/a%2f..%2fsleep", "/\\sleep", "/sleep%3fx", "/sleep%00", "/sleep%20", "//host/sleep"),
        *(
            "/endpoints/m/sleep",
            "/base/endpoints/m/sleep",
            "/endpoints/msleep",
            "/a%3f/%2e%2e/sleep",
            "/%23/%2e./sleep",
        ),
    ],
)
def test_every_spelling_of_a_hidden_path(path):
    assert could_reach(path.encode(), b"/endpoints/m", ("/sleep",))


@pytest.mark.parametrize("path", ["/", "/sleeper", "/v1/sleep", "/sleep/tips", "/a..b", "/100%25"])
def test_paths_that_only_look_like_a_hidden_one(path):
    assert not could_reach(path.encode(), b"/endpoints/m", ("/sleep",))


def test_a_malformed_body_wakes_nothing_on_any_route(site):
    site.asleep(site.need("napper", model="models.py:echo", sleep_after="50ms"))
    starts = site.starts("napper")
    for path in calls("napper"):
        for body in (b"", b"[1", b'{"model": "napper"}', b'{"model": "napper", "x": ' + b"[" * 5000):
            assert 400 <= site.http.post(path, content=body).status_code < 500, (path, body)
    assert site.http.get("/v2/models/napper").json()["platform"] == "python"
    assert site.starts("napper") == starts
