"""How many replicas an endpoint keeps under a spent budget: those that it had, until they go to sleep."""

from stoker.control.endpoints.fleet import Fleet
from stoker.control.endpoints.rollout import Rollout
from stoker.core.endpoints.lifecycle import Stage


class Ration:
    def __init__(self) -> None:
        self._replicas: int | None = None  # one that crashes stays counted, and so is replaced

    def share_out(self, rollout: Rollout) -> None:
        """Sets each fleet's `bar` and `most_replicas`."""
        main, candidate = rollout.main, rollout.candidate
        for fleet in rollout.fleets():
            fleet.bar = fleet.services.bars.on_replica(fleet.version.spec, fleet.version.record.pins)
            fleet.most_replicas = None if fleet.bar is None else 0 if fleet.bar.budget.stop_work else _running(fleet)
        if main.bar is None or main.bar.budget.stop_work:
            self._replicas = None
            return
        if self._replicas is None or any(slot.is_blocked for slot in main.slots):
            self._replicas = _running(main)
        main.most_replicas = self._replicas
        if candidate and candidate.bar and candidate.predecessor is main and _costs_no_more(candidate, main):
            candidate.most_replicas = self._replicas

    def give_back(self, rollout: Rollout) -> None:
        """Call this once the fleets have been steered. A revision on trial may have been lent the main one's card."""
        main, candidate = rollout.main, rollout.candidate
        is_on_trial = candidate is not None and candidate is not main and bool(candidate.slots)
        if self._replicas and main.most_replicas is not None and not is_on_trial:
            self._replicas = main.most_replicas


def _running(fleet: Fleet) -> int:
    """Not those that still wait for a card, a node or a machine."""
    return sum(slot.stage is Stage.READY or (slot.stage is Stage.LOADING and not slot.holdup) for slot in fleet.slots)


def _costs_no_more(fleet: Fleet, than: Fleet) -> bool:
    new, old = fleet.version.spec, than.version.spec
    return new.pool == old.pool and (new.gpu.count or 1) <= (old.gpu.count or 1) and new.gpu.types == old.gpu.types
