"""Runs one order in a process that dies with the server, which keeps the SDKs out of the server's memory."""

import asyncio
import os
import re
import signal
from contextlib import suppress

import msgspec

from stoker.host.process import Lifeline
from stoker.host.remote.addresses import shown
from stoker.host.remote.errors import Unreachable, redact
from stoker.host.remote.messages import Advanced, Failed, Finished, Order, Progress
from stoker.spec.errors import SpecError
from stoker.spec.pins import Pin

_LONGEST_REPORT = 64 << 20
_DEFAULTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # The SDKs' own patience would keep an apply waiting for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "AWS_MAX_ATTEMPTS": "3",
}
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|CONNECTION_STRING")
_decode = msgspec.json.Decoder(Advanced | Finished | Failed).decode


def environment_with(credentials: dict[str, str]) -> dict[str, str]:
    own = dict(os.environ)
    own.pop("DOWNLOAD_TOKEN", None)  # it would go to every host that any endpoint names
    if "AWS_ACCESS_KEY_ID" in credentials:
        own.pop("AWS_SESSION_TOKEN", None)  # it belongs to another key
    # Settings for the model's interpreter could break Stoker's.
    given = {name: value for name, value in credentials.items() if not name.startswith(("PYTHON", "LD_"))}
    return _DEFAULTS | own | given | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}


async def run(order: Order, credentials: dict[str, str], progress: Progress) -> Pin:
    environment = environment_with(credentials)
    outcome = await _outcome(order, environment, progress)
    if isinstance(outcome, Finished):
        return outcome.pin
    secrets = [value for name, value in environment.items() if name in credentials or _SECRET_NAME.search(name)]
    cause = redact(outcome.cause, secrets)
    kind = Unreachable if outcome.is_unreachable else SpecError
    raise kind(f"{outcome.message} ({cause})" if cause else outcome.message)


async def _outcome(order: Order, environment: dict[str, str], progress: Progress) -> Finished | Failed:
    lifeline, process, outcome = Lifeline(), None, None
    try:
        process = await lifeline.start_module(
            "stoker.host.remote",
            stdin=asyncio.subprocess.PIPE,  # a signed address must not show in the list of processes
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,  # SDKs log signed addresses
            env=environment,
            limit=_LONGEST_REPORT,
        )
        assert process.stdin is not None
        assert process.stdout is not None
        process.stdin.write(msgspec.json.encode(order))
        process.stdin.close()
        async for line in process.stdout:
            report = _decode(line) if line.endswith(b"\n") else None
            if isinstance(report, Advanced):
                progress(report.what, report.done, report.total)
            else:
                outcome = report
        code = await process.wait()
    finally:
        lifeline.cut()
        if process and process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()  # so that nothing writes to its folder while that is removed
    return outcome or Failed(f"The download of {shown(order.address)} ended with code {code}. Try again.", "", False)
