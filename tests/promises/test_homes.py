"""A home that any released version wrote, or a backup of it, is whole and working under today's server."""

import json
import socket
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version

import pytest

from stoker import Client, StokerError
from tests.notebooks.lab import Lab
from tests.promises.homes import ARCHIVES, CARDS, PLACEHOLDER, USER, ask, replace_in

each_version = pytest.mark.parametrize("archive", sorted(ARCHIVES.glob("*.tar.gz")), ids=lambda path: path.name)


def lacking(old, new, path=""):
    """What an old answer has that a new one doesn't. The new one may have further fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old for each in lacking(old[key], new.get(key, "nothing"), f"{path}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [each for at, pair in enumerate(zip(old, new, strict=True)) for each in lacking(*pair, f"{path}[{at}]")]
    return (
        [] if new == (pytest.approx(old, rel=1e-12) if isinstance(old, float) else old) else [f"{path}: {old} -> {new}"]
    )


@pytest.fixture
def facts(archive, stack, monkeypatch):
    """Unpacks it. Its cloud is an address on loopback at which nothing listens."""
    subprocess.run(["tar", "--extract", "--no-same-owner", "--file", archive, "--directory", stack.folder], check=True)
    facts = json.loads((stack.folder / "facts.json").read_text().replace(PLACEHOLDER, str(stack.folder)))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        cloud = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}", "AWS_MAX_ATTEMPTS": "1"}
        for name, value in (USER | cloud | dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "x")).items():
            monkeypatch.setenv(name, value)
        yield facts


def start(stack, facts):
    """At the time when it was made, or its history would have aged."""
    replace_in(stack.home, PLACEHOLDER, str(stack.folder))
    stack.start_at(datetime.fromtimestamp(facts["made_at"], UTC).isoformat(), *CARDS, "--port", "0", "--api-port", "0")
    return stack.client


def test_this_version_has_left_a_home():
    assert (ARCHIVES / f"{version('stoker')}.tar.gz").exists(), "Run `python -m tests.promises.make_home`."


@pytest.mark.slow
@each_version
def test_an_old_home(stack, facts):
    client, tokens = start(stack, facts), facts["tokens"]
    assert lacking(facts["answers"], ask(stack, facts["answers"])) == []
    assert "7GiB" in stack.run("server", "status").replace(" ", "")

    assert client.predict("ranker", [2]) == [[10, "eulav-pu-edam"]]  # by the pipeline's weights, with the secret
    client.rollback("ranker", 1)
    client.wait("ranker")
    assert client.predict("ranker", [2])[0][0] == 4
    assert stack.post("office").json()["code"] == "stopped"

    url = stack.address["url"]
    assert Client(url, tokens["member"]).server().holder == "team"
    for name, status in (("caller", 403), ("revoked", 401)):
        with pytest.raises(StokerError) as refusal:
            Client(url, tokens[name]).secrets()
        assert refusal.value.status == status
    budgets = client.cost(advice=False).budgets
    assert [(each.pool, each.limit, each.spent > 0) for each in budgets] == [(None, 900, True), ("local", 300, True)]

    client.fetch("release", stack.folder / "fetched")
    assert (stack.folder / "fetched/train/factor").read_text() == "5"
    again = client.run(client.wait_for_run(client.submit("release").id).id)
    assert (again.state, [part.state for part in again.parts]) == ("succeeded", ["reused", "succeeded"])
    assert client.wait_for_run(client.submit("count").id).state == "succeeded"

    lab = Lab(stack, "scratch")
    assert (lab.token, lab.ask("/api/contents/notes.txt").json()["content"]) == (tokens["notebook"], "kept")


@pytest.mark.slow
@each_version
def test_an_old_backup(stack, facts):
    stack.home.rename(stack.folder / "lost")
    stack.run("restore", str(stack.folder / "backup.tar"))
    client = start(stack, facts)
    answers = {route: answer for route, answer in facts["answers"].items() if not route.endswith("/logs")}
    assert lacking(answers, ask(stack, answers)) == []
    assert client.predict("ranker", [2]) == [[10, "eulav-pu-edam"]]
