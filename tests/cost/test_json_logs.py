"""`--log-format json`."""

import json
import logging
from datetime import datetime

import pytest
import typer

from stoker.cli.json_log import JsonLog
from tests.harness import wait_for

SECRET = "correct-horse"
MODEL = """
import os

class Model:
    def predict(self, instances):
        raise RuntimeError(os.environ["KEY"])

    def stream(self, instance):
        yield 1
        raise RuntimeError("midway")
"""


def records(text):
    found = [json.loads(line) for line in text.splitlines()]
    assert all(datetime.fromisoformat(each["time"]).tzinfo for each in found)
    return found


def test_what_libraries_print_and_what_ends_the_server_are_records_too(capsys):
    def run():
        with log.taking_everything():
            print("two\nlines", "\x1b[2J")
            logging.getLogger("library").error("with %s", SECRET, exc_info=ValueError(SECRET))
            raise KeyError("bug")

    log = JsonLog()
    log.hide_secrets(lambda text: text.replace(SECRET, "***"))
    with pytest.raises(typer.Exit):
        run()
    out, err = capsys.readouterr()
    assert [(each["level"], each["message"]) for each in records(out + err)] == [
        ("info", "two\nlines \x1b[2J"),
        ("error", "with ***"),
        ("error", "Stoker itself failed: KeyError('bug')"),
    ]
    assert records(err)[0]["traceback"] == "ValueError: ***\n"


def test_an_event_s_level_does_not_depend_on_its_words(capsys):
    JsonLog().event(None, "secret failed set by admin")
    JsonLog().event("web", "it exited with code 1 in its sleep", is_warning=True)
    assert [each["level"] for each in records(capsys.readouterr().err)] == ["info", "warning"]


@pytest.mark.slow
def test_a_server_logs_a_failed_request_under_its_id_and_remembers_the_format(stack):
    stack.start("--log-format", "json")
    stack.run("secret", "set", "KEY", stdin=SECRET)
    (stack.project / "model.py").write_text(MODEL)
    stack.apply(a={"gpu": 0, "secrets": ["KEY"]})
    made = stack.post("a").headers["x-request-id"]
    routes = {"again": "v1/projects/p/locations/l/endpoints/a:predict", "stream": "endpoints/a/stream"}
    for its_id, route in routes.items():
        answer = stack.http.post(f"{stack.gateway}/{route}", json={"instances": [1]}, headers={"X-Request-Id": its_id})
        assert answer.headers["x-request-id"] == its_id
    refused = stack.post("a", unknown=1).headers["x-request-id"]

    assert refused not in stack.run("logs", "a")
    assert f"request {made} failed with 500\nTraceback (most recent call last):" in stack.run("logs", "a")
    stack.run("server", "stop")
    wait_for(lambda: stack.process.poll() is not None)
    printed, stack.process = stack.terminal, None
    failed = {each["request_id"]: each for each in records(printed) if "request_id" in each}
    assert failed.pop(refused)["level"] == "warning"
    assert [(each["workload"], each["level"], each["status"]) for each in failed.values()] == [("a", "error", 500)] * 3
    assert failed[made]["traceback"].endswith("RuntimeError: ***")
    assert failed["again"]["message"] == "request again failed with 500: The model failed: RuntimeError"
    assert failed["stream"]["traceback"].endswith("RuntimeError: midway")
    assert SECRET not in printed
    assert {"revision 1 is serving", "stopping"} <= {each["message"] for each in records(printed)}
    assert "--log-format=json" in stack.run("server", "status", code=1)


def test_serve_prints_its_address_and_the_models_output_as_records(launch):
    served = launch("print('importing')\ndef predict(instances): return instances", "--log-format", "json")
    wait_for(lambda: '"url"' in served.terminal and "importing" in served.terminal)
    found = records(served.terminal.rpartition("\n")[0])
    assert [each["url"] for each in found if "url" in each] == [served.url]
    assert {each["message"] for each in found if each.get("is_output")} == {"importing"}
