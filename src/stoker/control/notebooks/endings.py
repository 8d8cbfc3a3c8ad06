"""What is said of a session that has ended."""

from dataclasses import dataclass, field

from stoker.control.journal import Journal
from stoker.pools.interface import StartFailed
from stoker.pools.tasks import Ending

_LAST_LINES = 20


@dataclass(frozen=True)
class Failure:
    message: str
    output: list[str] = field(default_factory=list)


async def failure_of(journal: Journal, name: str, problem: str, log_began_at: int) -> Failure:
    output, log_ends_at = await journal.lines(name, None, _LAST_LINES)
    while sum(len(line.encode()) + 1 for line in output) > max(log_ends_at - log_began_at, 0):
        del output[0]  # it is from an earlier start
    return Failure(journal.secrets.mask.apply(problem), [line[:500] for line in output])


def event_for(ending: Ending, is_hosted: bool) -> str:
    """Raises StartFailed if the ending is a failure."""
    if ending.cause == "exited" and ending.code:
        raise StartFailed(f"JupyterLab exited with code {ending.code}. {ending.explanation}".strip())
    if ending.cause == "unstarted":
        raise StartFailed(ending.explanation)
    events = {"lost": f"ended. {ending.explanation}", "displaced": f"ended: it {ending.explanation}"}
    if is_hosted:
        events |= {"stopped": f"went to sleep. {ending.explanation}".strip(), "timed_out": "ended with its hours"}
    return events.get(ending.cause, "was shut down")
