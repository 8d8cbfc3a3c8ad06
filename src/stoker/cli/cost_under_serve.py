"""A cost report's advice for `stoker serve`, which has options in place of a stoker.yaml."""

import re
from dataclasses import replace

from stoker.views.cost import Cost, Proposal, Waste

_AS_AN_OPTION = re.compile(r"(sleep_after|gpu): (?:\{memory: )?([\w.]+)\}?")
_WHERE = re.compile(r"Set this under (\S+)\.")
_IN_A_FILE = r"Set this under \1 in a stoker.yaml, and apply that in place of `stoker serve`."


def reworded(cost: Cost) -> Cost:
    return replace(cost, waste=list(map(_waste, cost.waste)), proposals=list(map(_proposal, cost.proposals)))


def _waste(waste: Waste) -> Waste:
    if found := _AS_AN_OPTION.fullmatch(waste.line or ""):
        option = f"--{found[1].replace('_', '-')} {found[2]}"
        return replace(waste, fix=_WHERE.sub("Pass this to `stoker serve`.", waste.fix), line=option)
    return replace(waste, fix=_WHERE.sub(_IN_A_FILE, waste.fix))


def _proposal(proposal: Proposal) -> Proposal:
    return replace(proposal, note=_WHERE.sub(_IN_A_FILE, proposal.note))
