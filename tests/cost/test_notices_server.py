"""A server with webhooks, from `apply` to the messages, and across a restart."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.cost.receiver import Receiver
from tests.harness import wait_for

ALL, FAILURES = "/all/k3y-k3y", "/failures/k3y-k3y"


@pytest.mark.slow
def test_what_goes_wrong_reaches_the_webhooks_once_even_if_they_and_the_server_were_down(stack):
    def heard(path, *words):
        return wait_for(lambda: all(each in (text := "".join(receiver.taken(path))) for each in words) and text)

    with closing(Receiver()) as receiver:
        stack.start("--simulate-gpus", "1xL4")
        assert "no webhook" in stack.run("notify", "test", code=1)
        file = {
            "notify": {"webhooks": ["CHAT", {"url": receiver.url + FAILURES, "only": "failure"}], "idle": 0.001},
            "pools": {"local": {"price": 100}},
            "endpoints": {"ranker": {"model": "model.py:Model", "gpu": 1, "replicas": {"min": 1}}},
            "jobs": {"train": {"run": "exit 3", "retries": 1}},
            "pipelines": {"release": {"steps": {"lint": {"run": "exit 4"}, "test": {"run": "exit 4"}}}},
        }
        stack.write(json.dumps(file))
        shown = stack.apply(code=1)
        assert "`stoker secret set CHAT`" in shown
        stack.run("secret", "set", "CHAT", stdin="not a URL")
        shown += stack.apply()
        assert "webhook 2 gets notices of: failure" in shown
        assert "used by the server's `notify`" in stack.run("secret", "rm", "CHAT", code=1)
        assert "CHAT does not hold a URL" in stack.run("notify", "test", code=1)
        stack.run("secret", "set", "CHAT", stdin=receiver.url + ALL)
        assert [each["status"] for each in stack.json("notify", "test")] == [200, 200]
        member = {"STOKER_URL": stack.address["url"], "STOKER_TOKEN": stack.client.create_token("ci", "member")}
        assert "admin" in stack.run("notify", "test", code=1, env=member)

        receiver.answers[FAILURES] = (503, {}, b"")
        stack.write_model(loading=f"raise OSError('<!channel> ' + {receiver.url + FAILURES!r})")
        shown += stack.apply(code=1)
        stack.run("run", "train", code=3)
        stack.run("run", "release", code=4)
        failures = ["ranker failed to roll out, so revision 1 keeps serving", "train#1 of", "release#2 of"]
        heard(ALL, *failures, "OSError: &lt;!channel&gt; ***", "ranker has been held unused", "`replicas: {min: 0}`")
        wait_for(lambda: "webhook 2 failed, and will be tried again. It answered 503" in stack.terminal)
        with closing(sqlite3.connect(stack.home / "stoker.db")) as database:
            stored = "SELECT document FROM memos WHERE name = 'notices'"
            owed = [
                "The pipeline release#2",
                "The job train#1",
                "failed to roll out",
            ]  # to one webhook, and no longer two
            wait_for(lambda: all(database.execute(stored).fetchone()[0].count(each) == 1 for each in owed))
        shown += stack.terminal

        stack.kill()
        del receiver.answers[FAILURES]
        stack.start("--simulate-gpus", "1xL4")
        assert "unused" not in heard(FAILURES, *failures)
        for path in (ALL, FAILURES):
            text = "".join(receiver.taken(path))
            assert (text.count("has failed"), text.count("failed to roll out")) == (2, 1)
            shown += text
        assert "k3y" not in shown + stack.run("events") + stack.run("logs", "ranker") + stack.run("secret", "ls")
