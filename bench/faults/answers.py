"""One request, and the verdict on what came of it."""

import http.client
import json
from contextlib import closing, suppress
from typing import Any

from bench.faults.rig import PATIENCE, Rig
from bench.results import Failure

ANSWERED, CUT_OFF = "answered", "cut off with the server"
# Those of docs/http.md that a fault may cause. Any other blames the caller or the model, and neither is at fault.
_CLEAR = {
    502: ("model_crashed", "bad_answer", "server_unreachable"),
    503: ("hold_timeout", "start_failed", "server_unreachable", "stopping"),
}


def ask(rig: Rig, name: str, route: str, tokens: list[str]) -> tuple[str, list[Any]]:
    """As `judge`."""
    life = rig.life
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", rig.port, timeout=PATIENCE)) as connection:
            connection.request("POST", f"/endpoints/{name}/{route}", json.dumps({"instances": tokens}))
            response = connection.getresponse()
            body = response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        if isinstance(error, TimeoutError) or rig.was_up_since(life):
            raise Failure(f"{name} gave no answer to {tokens}: {error!r}") from None
        return CUT_OFF, []
    return judge(name, route, tokens, response.status, body)


def judge(name: str, route: str, tokens: list[str], status: int, body: str) -> tuple[str, list[Any]]:
    """ANSWERED or a clear error's code, and the predictions. Raises Failure for all else."""

    def are_own(predictions: list[Any], expected: list[str]) -> bool:
        return [(each["name"], each["token"]) for each in predictions] == [(name, token) for token in expected]

    def is_clear(error: Any, codes: tuple[str, ...]) -> bool:
        return error["code"] in codes and bool(error["error"]) and "Traceback" not in error["error"]

    with suppress(ValueError, LookupError, TypeError):
        if status != 200:
            if is_clear(error := json.loads(body), _CLEAR[status]):
                return error["code"], []
        elif route == "predict":
            if are_own(predictions := json.loads(body)["predictions"], tokens):
                return ANSWERED, predictions
        else:
            *events, last = (json.loads(line.removeprefix("data:")) for line in body.splitlines() if line)
            chunks = [event["chunk"] for event in events]
            if last == {"done": True} and are_own(chunks, 3 * tokens):
                return ANSWERED, chunks
            if are_own(chunks, len(chunks) * tokens) and is_clear(last, _CLEAR[502] + _CLEAR[503]):
                return last["code"], []
    raise Failure(f"{name} answered {tokens} with {status} {body[:400]}")
