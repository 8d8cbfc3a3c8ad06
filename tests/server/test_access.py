"""Tokens, Host and Origin, and TLS. A --url makes the gateway ask for tokens while it still listens on loopback."""

import io
import re
import socket
import ssl
import stat
import tarfile

import httpx
import pytest
import trustme

from stoker import Client, StokerError
from tests.harness import read_answer

BEHIND_A_PROXY = ["--url", "https://models.example.test"]


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}


def directly(stack):
    stack.gateway = "http://127.0.0.1:" + re.search(r'"port": (\d+)', (stack.home / "settings.json").read_text())[1]
    return stack


def test_every_control_route_refuses_those_who_may_not_use_it(stack):
    client, api = stack.start().client, stack.address["url"]
    stack.run("secret", "set", "a", stdin="value")
    stack.apply(a={})
    assert client.wait_for_run(client.submit(["true"]).id).id == 1
    tokens = {role: client.create_token(role, role) for role in ("member", "read-only")}
    tokens["call-only"] = client.create_token("app", "call-only", endpoints=["a"])
    paths = stack.http.get(f"{api}/api/v1/openapi.json", headers=bearer(stack.address["token"])).json()["paths"]
    routes = [(method.upper(), path.removeprefix("/api/v1")) for path in paths for method in paths[path]]
    assert len(routes) > 20

    def allowed(token, refusal):
        body = {"value": "other", "holder": "x", "role": "admin"}
        return {
            (method, path)
            for method, path in [*routes, ("GET", "/openapi.json")]
            for url in [f"{api}/api/v1{re.sub('{.*}', 'a', path.replace('{run}', '1'))}"]
            if stack.http.request(method, url, headers=bearer(token), json=body).status_code != refusal
        }

    for_admins = {("GET", "/tokens"), ("GET", "/orphans")}
    looking = {route for route in routes if route[0] == "GET"} - for_admins | {("GET", "/openapi.json")}
    making = {("POST", "/apply"), ("PUT", "/snapshots/{key}"), ("POST", "/runs"), ("POST", "/notebooks/{name}/open")}
    making |= {("POST", "/previews")}
    assert allowed(None, 401) == allowed("stk_wrong", 401) == set()
    assert allowed(tokens["call-only"], 403) == {("GET", "/server")}
    assert allowed(tokens["read-only"], 403) == looking - {("GET", "/runs/{run}/output")}
    assert allowed(tokens["member"], 403) == looking | making
    assert not any(tokens["member"].encode() in file.read_bytes() for file in stack.home.glob("stoker.db*"))


def test_a_member_manages_only_their_own_within_their_gpu_limit(stack):
    stack.start("--simulate-gpus", "2x16GiB").run("secret", "set", "ADMINS", stdin="value")
    stack.apply(theirs={})
    token = stack.run("token", "create", "member-1", "--gpu-limit", "0.5")
    token = re.search(r"stk_\S+", token)[0]

    def as_member(*arguments, code=0, **endpoints):
        if endpoints:
            stack.write(**endpoints)
        return stack.run(*arguments, code=code, env={"STOKER_URL": stack.address["url"], "STOKER_TOKEN": token})

    assert "Only they or an admin" in as_member("apply", theirs={"priority": 1}, code=1)
    assert "Use one of your own" in as_member("apply", mine={"secrets": ["ADMINS"]}, code=1)
    assert "their limit is 0.5" in as_member("apply", mine={"gpu": "5GiB", "replicas": {"max": 2}}, code=1)
    as_member("apply", "--prune", mine={"gpu": "8GiB"})
    assert "0.562 cards" in as_member("apply", more={"gpu": "1GiB"}, code=1)
    stack.write("pools:\n  local: {cards: [0]}")
    assert "Only an admin" in as_member("apply", code=1)
    stack.apply(mine={"gpu": "8GiB", "priority": 1})
    assert [workload.owner == "member-1" for workload in stack.client.workloads()] == [True, False]
    as_member("stop", "mine")
    stack.run("token", "revoke", "member-1")
    assert "refused the token" in as_member("ls", code=1)


def test_off_loopback_the_gateway_needs_a_token_before_it_wakes_anything(stack):
    directly(stack.start(*BEHIND_A_PROXY)).apply(a={"sleep_after": "10ms"}, b={}, shown={"public": True})
    assert stack.until_state("a", "sleeping").url == "https://models.example.test/endpoints/a"
    caller, reader = (
        stack.client.create_token("app", "call-only", endpoints=["b"]),
        stack.client.create_token("r", "read-only"),
    )

    def statuses(name):
        return [stack.post(name, headers=bearer(token)).status_code for token in (None, "stk_x", reader, caller)]

    assert (statuses("a"), statuses("nothing")) == ([401, 401, 403, 403], [401, 401, 403, 403])
    assert stack.client.workload("a").starts == 1
    assert (statuses("b"), statuses("shown")) == ([401, 401, 403, 200], [200] * 4)
    scrapes = [stack.http.get(f"{stack.gateway}/metrics", headers=bearer(token)) for token in (None, caller, reader)]
    assert [scrape.status_code for scrape in scrapes] == [401, 403, 200]

    with socket.create_connection(("127.0.0.1", httpx.URL(stack.gateway).port)) as stranger:
        stranger.sendall(b"POST /endpoints/b/predict HTTP/1.1\r\nContent-Length: 9999\r\n\r\n{")
        assert read_answer(stranger)[0] == 401

    # The same connection is used throughout, and must not keep an old verdict.
    assert stack.post("b", headers=bearer(caller)).status_code == 200
    stack.client.revoke_token("app")
    assert stack.post("b", headers=bearer(caller)).status_code == 401
    assert stack.post("shown").status_code == 200
    stack.apply(shown={})
    assert stack.post("shown").status_code == 401


def test_on_loopback_other_sites_pages_are_refused(stack):
    stack.start().apply(a={})
    expected = {
        ("Host", "localhost:8750"): 200,
        ("hOsT", "example.test"): 403,
        ("Host", "[::1]:1"): 200,
        ("Host", "127.0.0.1.example.test"): 403,
        ("Origin", "http://localhost:3000"): 200,
        ("ORIGIN", "https://example.test"): 403,
        ("Origin", "null"): 403,
        ("Origin", "http://localhost@example.test"): 403,
    }
    assert {header: stack.post("a", headers=[header]).status_code for header in expected} == expected


@pytest.mark.slow
def test_tls_on_both_ports_and_a_login_from_another_home(stack, monkeypatch):
    authority, pem, ca = trustme.CA(), stack.folder / "server.pem", stack.folder / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    ca.write_bytes("# Főtanúsítvány, as in a system's bundle\n".encode() + authority.cert_pem.bytes())
    assert "can't be used for TLS" in stack.run("server", "--tls-cert", str(ca), "--tls-key", str(ca), code=1)
    stack.start("--tls-cert", str(pem), "--tls-key", str(pem)).write_model(answer="'x' * instance")
    api, token = stack.address["url"], stack.client.create_token("laptop", "member")
    assert (api[:6], stack.gateway[:6]) == ("https:", "https:")

    monkeypatch.setenv("STOKER_HOME", str(stack.folder / "laptop"))
    assert "is not trusted" in stack.run("login", api, stdin=token, code=1)
    assert "refused the token" in stack.run("login", api, "--ca", str(ca), stdin="stk_x", code=1)
    assert "not the gateway's" in stack.run("login", stack.gateway, "--ca", str(ca), stdin=token, code=1)
    assert "as laptop (member)" in stack.run("login", api, "--ca", str(ca), stdin=token)
    assert stat.S_IMODE((stack.folder / "laptop" / "login.json").stat().st_mode) == 0o600
    stack.apply(a={"sleep_after": "50ms"})
    assert Client().predict("a", [2]) == ["xx"]
    with httpx.Client(verify=ssl.create_default_context(cafile=ca), trust_env=False, timeout=60) as stack.http:
        assert [len(stack.predict("a", size)) for size in (1, 8_000_000, 1)] == [1, 8_000_000, 1]
        assert stack.post("a", headers={"Connection": "close"}).status_code == 200
        stack.until_state("a", "sleeping")
    stack.run("logout")
    assert "No Stoker server is running" in stack.run("ls", code=1)


def test_names_and_uploads_cannot_reach_outside_their_folder(stack):
    api, headers = f"{stack.start().address['url']}/api/v1", bearer(stack.address["token"])
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo("../../../outside"), io.BytesIO())
    upload = stack.http.put(f"{api}/snapshots/{'0' * 64}?size=0", content=archive.getvalue(), headers=headers)
    assert (upload.status_code, list(stack.folder.rglob("outside"))) == (400, [])
    for name, pin in [("../x", {}), ("a", {"key": "../../shop"}), ("a", {"entry": "../../stoker.db"})]:
        application = {
            "file": {"project": "p", "endpoints": {name: {"model": "a.onnx"}}},
            "snapshots": {name: {"model": {"kind": "tree", "key": "0" * 64, "size": 0, **pin}}},
        }
        assert stack.http.post(f"{api}/apply", json=application, headers=headers).status_code == 400
    assert stack.http.get(f"{api}/workloads/%2e%2e/logs", headers=headers).status_code == 404
    with pytest.raises(StokerError):
        stack.client.set_secret("../x", "value")
