"""Sets the ledger and the traffic beside what is applied now, to say what could be saved."""

from typing import TYPE_CHECKING

from stoker.views.cost import Proposal, Waste

if TYPE_CHECKING:
    from stoker.control.control import Control


async def advise(control: "Control", since: float, until: float) -> tuple[list[Waste], list[Proposal]]:
    return [], []
