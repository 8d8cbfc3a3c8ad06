"""Generated requests against a real server's control API. test_api.py runs this where only loopback exists."""

import copy
import fcntl
import itertools
import json
import os
import random
import socket
import struct
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import schemathesis
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

import tests.conftest  # noqa: F401 - for Hypothesis's settings, and so that no SDK looks for an account
from stoker.snapshots.inputs import gather
from stoker.spec.project import parse_project
from tests.fuzz.bending import spots
from tests.fuzz.effort import DICE, IS_LONG, fuzz
from tests.server.stack import Stack

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
KNOWN = {"name": ["model", "job", "KEY"], "run": ["1", "job"], "pool": ["local"], "holder": ["app"], "key": ["a" * 64]}
FILE = {"project": "shop", "endpoints": {"model": {"model": "model.py:Model"}}, "jobs": {"job": {"run": "true"}}}
PIN = {"kind": "tree", "key": "", "size": 0, "entry": ""}  # filled in once the project's folder is there
PLACE = {"path": "/nowhere", "identity": "a"}
# The document says of some only that they hold objects, so its generator never gets far into them.
BODIES = {
    "apply": {"file": FILE, "snapshots": {"model": {"code": PIN}}, "canary_percent": 10, "code": PIN, "place": PLACE},
    "previews": {
        "project": "shop",
        "endpoint": "model",
        "id": "7",
        "document": {"run": "true"},
        "expires": "1d",
        "snapshots": {"code": PIN},
    },
    "runs": {
        "name": "job",
        "project": "shop",
        "document": {"run": "true", "parameters": {"a": "c"}},
        "overrides": {"gpu": 1},
        "resumes": None,
        "parameters": {"a": "b"},
        "shell": {"PATH": "a"},
        "pools": {"local": {}},
        "place": PLACE,
        "code": PIN,
    },
    **{f"workloads/{{name}}/{verb}": {"duration": "1h"} for verb in ("start", "stop")},
    "workloads/{name}/promote": {"percent": 50},
    "workloads/{name}/rollback": {"revision": 1},
    "secrets/{name}": {"value": "a value"},
    "tokens": {"holder": "new", "role": "member", "endpoints": [], "gpu_limit": 1},
    "orphans/remove": {"home": "a", "orphans": []},
}
NEED_A_POOL = ("apply", "previews", "runs")
ONCE_FAULTS = {
    "POST /api/v1/runs": [{"name": "job", "resumes": 2**63}],
    "POST /api/v1/orphans/remove": [{"home": "\ud800", "orphans": []}],
}
ODD_WORDS = ["\0", "\u00b2", "9" * 19, "9" * 5000, "a" * 300, "job#" + "9" * 30, "%", "never"]
ODD_VALUES = ["", "\ud800", -1, 2**63, 10**400, {"\ud800": "a"}]


def raise_loopback():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this must not run where it can reach a network"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP


def start_with_something_to_show(stack):
    client = stack.start("--simulate-gpus", "1xL4").client
    stack.write(json.dumps(FILE))
    client.apply()
    client.set_secret("KEY", "a value")
    client.create_token("app", "call-only", endpoints=["model"])
    client.wait_for_run(client.submit(["true"]).id)
    client.stop("model")
    pins, _ = gather(parse_project(FILE).endpoints, stack.project, [stack.project / "stoker.yaml"], lambda *_: None)
    PIN.update(key=pins["model"].code.key, size=pins["model"].code.size)


def start_again_to_run_nothing(stack):
    """Whatever it is sent."""
    stack.process.terminate()
    stack.process.wait()
    stack.start("--simulate-gpus", "1xL4", "--local-pool", "off")


def try_operation(operation, headers, statuses):
    modes = st.one_of(operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)

    @fuzz(2, case=modes if operation.body or (IS_LONG and operation.query) else operation.as_strategy(), dice=DICE)
    def answers_as_documented(case, dice):
        if dice.random() < 0.7:
            case.path_parameters = {name: dice.choice(KNOWN[name]) for name in case.path_parameters}
        statuses.append(case.call_and_validate(headers=headers, checks=CHECKS).status_code)

    answers_as_documented()


def odd_requests(operation, documented):
    """Good ones, but for one parameter or field each."""
    route, known = (
        operation.path.removeprefix("/api/v1/"),
        {each.name: KNOWN[each.name][0] for each in operation.path_parameters},
    )
    good = {"path_parameters": known, "query": {}}
    if "requestBody" in documented:
        good["body"] = BODIES[route]
    for each, word in itertools.product(documented.get("parameters", ()), ODD_WORDS):
        where = "path_parameters" if each["in"] == "path" else "query"
        yield good | {where: good[where] | {each["name"]: quote(word, safe="") if each["in"] == "path" else word}}
    for at, value in itertools.product(range(len(list(spots(good.get("body"))))), [*ODD_WORDS, *ODD_VALUES]):
        bent = copy.deepcopy(good)
        holder, key = list(spots(bent["body"]))[at]
        holder[key] = value
        yield bent


def try_odd_values(operation, headers, statuses):
    """Those that Python, SQLite or a file system can't take, which a generator seldom thinks of."""
    requests = list(odd_requests(operation, operation.definition.raw))
    faults, some = [], random.Random(1).sample(requests, len(requests) // 25)
    some += [{"body": body} for body in ONCE_FAULTS.get(operation.label, ())]
    for number, request in enumerate(requests if IS_LONG else some):
        if request.get("body", {}).get("holder") == "new":  # or all but the first would be refused for their name
            request["body"]["holder"] = f"new-{number}"
        case = operation.Case(**request)
        statuses.append((answer := case.call(headers=headers)).status_code)
        try:
            case.validate_response(answer, checks=CHECKS)
        except BaseExceptionGroup as fault:
            faults.append(f"{operation.label} {request!a:.700}: {answer.status_code} {fault.exceptions[0].title}")
    assert not faults, "\n".join(faults)


def main():
    raise_loopback()
    with closing(Stack(Path.cwd())) as stack:
        os.chdir(stack.project)
        start_with_something_to_show(stack)
        headers, statuses, faults = {"Authorization": f"Bearer {stack.address['token']}"}, [], []
        schema = schemathesis.openapi.from_url(f"{stack.address['url']}/api/v1/openapi.json", headers=headers)
        schema.config.generation.codec = None  # or it would first try every character there is in UTF-8
        operations = [each.ok() for each in schema.exclude(path="/api/v1/server/stop").get_all_operations()]
        operations.sort(key=lambda each: each.method.upper() == "DELETE")  # last, so that the others find things

        def attempt(trial, subject):
            try:
                trial(subject, headers, statuses)
            except (Exception, BaseExceptionGroup) as fault:
                faults.append(fault)

        for each in operations if IS_LONG else ():
            if each.method.upper() == "POST" and (route := each.path.removeprefix("/api/v1/")) in NEED_A_POOL:
                answer = each.Case(body=BODIES[route]).call(headers=headers)
                assert answer.status_code == 200, answer.text
                attempt(try_odd_values, each)  # fixed words, which are harmless if they are run
        start_again_to_run_nothing(stack)
        headers["Authorization"] = f"Bearer {stack.address['token']}"
        for each, trial in itertools.product(operations, (try_odd_values, try_operation)):
            attempt(trial, each)
        print(json.dumps({"operations": len(operations), "statuses": statuses}))
        if faults:
            raise BaseExceptionGroup("The API broke its document", faults)
