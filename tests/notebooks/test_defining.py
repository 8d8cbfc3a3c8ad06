"""Notebooks that never start, since their hours are closed or nobody visits."""

import importlib.util
import json
import socket

import httpx
import pytest

from stoker.client.notebooks import own_name
from stoker.control.notebooks.launching import require_jupyter, with_jupyter
from stoker.spec.errors import SpecError
from stoker.spec.names import parse_name
from stoker.spec.notebook import read_notebook
from tests.harness import wait_for
from tests.notebooks.conftest import as_person, closed_hours
from tests.notebooks.lab import PAGE, Lab

CLOSED = ("--schedule", closed_hours())


def test_each_holder_has_a_name_of_their_own():
    names = [parse_name(own_name(holder)) for holder in ("ana", "Ana", "a.b", "a-b", "_", "x" * 64, "x" * 63)]
    assert (names[0], len(set(names))) == ("notebook-ana", 7)


def test_jupyterlab_is_added_to_an_environment_and_asked_for_without_one(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    with pytest.raises(SpecError, match=r"extra notebooks, run `.* install .*'jupyterlab>="):
        require_jupyter(read_notebook({}))
    for keys, wanted in [
        ({"requirements": "my deps.txt"}, ("-r 'my deps.txt'", "jupyterlab")),
        ({"requirements": ["numpy"]}, ("numpy", "jupyterlab")),
        ({"python": "3.12"}, ("jupyterlab",)),
        ({"image": "lab"}, None),
    ]:
        require_jupyter(spec := read_notebook(keys))
        assert with_jupyter(spec).requirements == wanted


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--gpu", "2"], "gpu: It asks for 2 cards, and there are only 1"),
        (["--gpu", "auto"], "gpu: Only a model's size"),
        (["--pool", "lab"], "pool: There is no pool `lab`"),
        (["--port", "80"], "ports[0]: '80' is not a whole number from 1,024"),
        (["--port", "6006", "--port", "6006"], "6006 is there twice"),
        (["--sleep-after", "soon"], "sleep_after: "),
        (["--requirements", "none.txt"], "There is no file none.txt"),
        (["My Lab"], "Did you mean `my-lab`?"),
    ],
)
def test_mistakes_store_nothing(shop, arguments, message):
    assert message in shop.run("notebook", *arguments, code=1)
    assert shop.states() == {}


def test_an_apply_starts_nothing_and_its_notebooks_are_the_files(shop):
    shop.write("notebooks: {scratch: {gpu: 1, ports: 6006}, plain: }")
    assert "scratch: revision 1 is sleeping at http://127.0.0.1:" in shop.apply()
    assert len({workload["url"] for workload in shop.json("ls")} | {shop.gateway}) == 3
    assert "Change it there" in shop.run("notebook", "scratch", "--gpu", "0", code=1)
    assert "scratch has port 6006" in shop.run("notebook", "--port", "6006", code=1)

    shop.write(f"notebooks: {{later: {{schedule: {closed_hours()}}}}}\njobs: {{other: {{run: 'true'}}}}")
    assert "later is closed until" in shop.run("notebook", "later")
    assert shop.states() == {"later": "closed", "plain": "sleeping", "scratch": "sleeping"}


def test_the_servers_own_ports_are_refused(shop):
    other = json.loads(shop.run("notebook", "other", *CLOSED, "--json"))["url"]
    for url, holder in [(shop.gateway, "gateway"), (shop.address["url"], "control API"), (other, "address of other")]:
        port = str(httpx.URL(url).port)
        assert f"{holder} has port {port}" in shop.run("notebook", *CLOSED, "--port", port, code=1)


def test_only_its_owner_or_an_admin_gets_its_token(shop):
    ana, ben, reader = as_person(shop, "ana"), as_person(shop, "ben"), as_person(shop, "cy", "read-only")
    anas, bens = (json.loads(shop.run("notebook", *CLOSED, "--json", env=env)) for env in (ana, ben))
    assert (anas["name"], anas["state"], anas["url"].endswith(f"/?token={anas['token']}")) == (
        "notebook-ana",
        "closed",
        True,
    )
    assert anas["url"] in shop.run("notebook", env=ana)
    assert anas["url"] in shop.run("notebook", "notebook-ana")
    assert "belongs to ana" in shop.run("notebook", "notebook-ana", env=ben, code=1)
    assert "belongs to ana" in shop.run("notebook", "notebook-ana", "--gpu", "1", env=ben, code=1)
    assert "read-only" in shop.run("notebook", "notebook-ana", env=reader, code=1)
    shown = [shop.run(*words, "--json") for words in (["ls"], ["show", "notebook-ana"], ["events"])]
    assert "stk_" not in "".join([*shown, shop.terminal])

    page = shop.http.get(anas["url"], headers=PAGE)
    assert (page.status_code, "notebook-ana is closed. It opens at" in page.text) == (503, True)
    assert shop.http.get(bens["url"].replace(bens["token"], anas["token"])).status_code == 401
    shop.client.revoke_token("ana")
    assert shop.http.get(anas["url"]).status_code == 401


def test_it_expires_and_its_address_says_so(shop):
    shop.run("notebook", "brief", *CLOSED)
    lab = Lab(shop, "brief")
    shop.run("notebook", "brief", *CLOSED, "--expires", "2h")
    assert lab.workload.expires_at
    shop.write(json.dumps({"project": "stoker-notebooks", "notebooks": {"brief": {"expires": "1s"}}}))
    shop.client.apply(wait=False)
    lab.until_event("expired, and was removed")
    page = lab.ask("/lab", headers=PAGE)
    assert (shop.states(), page.status_code, "brief has expired" in page.text) == ({}, 404, True)


def test_its_address_outlasts_the_server_and_waits_for_a_port_that_is_taken(stack):
    stack.start()
    urls = {name: json.loads(stack.run("notebook", name, *CLOSED, "--json"))["url"] for name in ("kept", "moved")}
    stack.kill()
    kept, moved = (socket.create_server(("127.0.0.1", httpx.URL(url).port)) for url in urls.values())
    with moved:
        with kept:
            stack.start()
            assert "can't be opened: Address already in use" in stack.client.workload("kept").detail
        stack.until("kept", lambda workload: workload.detail is None)
        assert wait_for(lambda: stack.http.get(urls["kept"])).json()["code"] == "closed"
        new = json.loads(stack.run("notebook", "moved", "--json"))
    assert new["token"] not in urls["moved"]
    assert stack.http.get(new["url"]).json()["code"] == "closed"


def test_a_server_may_give_each_a_host_and_keep_workloads_off_its_machine(stack):
    assert "{port}" in stack.run("server", "--notebook-url", "https://nb.example.com", code=2)
    stack.start("--notebook-url", "https://nb-{port}.example.com")
    opened = httpx.URL(json.loads(stack.run("notebook", "far", *CLOSED, "--json"))["url"])
    port = opened.host.removeprefix("nb-").removesuffix(".example.com")
    answer = stack.http.get(f"http://127.0.0.1:{port}/", params=opened.params)
    assert (answer.json()["code"], answer.headers["set-cookie"].endswith("; Secure")) == ("closed", True)
    assert stack.client.workload("far").url == f"https://nb-{port}.example.com"

    stack.kill()
    stack.start("--local-pool", "off")
    stack.write(m={})
    for command in (["notebook", "near"], ["apply"], ["run", "--", "true"]):
        assert "runs no workloads beside itself" in stack.run(*command, code=1)
