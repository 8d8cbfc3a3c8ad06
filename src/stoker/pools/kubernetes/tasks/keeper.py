"""What the server asks of the keeper in a task's pod, by running a command there."""

import asyncio

import msgspec

from stoker.core.pods.status import is_over
from stoker.pools.kubernetes.api import Api, ClusterError
from stoker.pools.kubernetes.tasks.drafting import KEEPER, PROGRAM, saying
from stoker.pools.kubernetes.tasks.sighting import Sighting
from stoker.pools.tasks import Process

_ANSWER_SECONDS = 20


async def processes(api: Api, pod: str) -> list[Process]:
    """Raises OSError, which is a ConnectionError if the API is out of reach."""
    try:
        found = msgspec.json.decode(await _run(api, pod, (*PROGRAM, "processes")))
        return [Process(*each) for each in msgspec.convert(found, list[tuple[int, int, tuple[str, ...], float]])]
    except msgspec.DecodeError as error:
        raise OSError(f"Its processes can't be listed: {error}") from None


async def ask_to_stop(seen: Sighting, pod: str) -> None:
    """Deleting it would do, but its log and its exit code would go with it."""
    try:
        await _run(seen.site.api, pod, saying("stop"))
    except OSError:
        if seen.pod and not is_over(seen.pod):
            seen.site.remove("Pod", pod)


async def _run(api: Api, pod: str, arguments: tuple[str, ...]) -> bytes:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            code, output = await api.run(pod, KEEPER, arguments)
    except ClusterError as error:
        raise (ConnectionError if error.is_passing else OSError)(str(error)) from None
    except TimeoutError:
        raise ConnectionError("Its pod does not answer.") from None
    if code:
        raise OSError(f"A command in its pod exited with code {code}.")
    return output
