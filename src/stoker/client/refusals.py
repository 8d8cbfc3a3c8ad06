"""Reads the two refusals that an apply and a run have in common."""

from stoker.client.errors import StokerError
from stoker.spec.errors import Mistake, Mistakes


def snapshots_wanted(error: StokerError) -> list[str]:
    """Empty if the server first has to be told the folder's. Raises any other refusal, as Mistakes if it has some."""
    if error.code == "mistakes":
        raise Mistakes(Mistake(tuple(each["path"]), each["message"]) for each in error._body["mistakes"]) from None
    if error.code != "missing_snapshots":
        raise error
    return list(error._body["snapshots"])
