"""How long the ranks that have their pods hold them while others have none."""

from collections.abc import Sequence

from stoker.core.holdup import Holdup

PATIENCE, PATIENCE_FOR_A_NODE = 15.0, 600.0


def patience_with(missing: Sequence[Holdup]) -> float:
    """A node that is being made helps only if there is one for each."""
    return PATIENCE_FOR_A_NODE if all(holdup.may_get_a_node for holdup in missing) else PATIENCE
