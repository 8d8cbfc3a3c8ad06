"""What a task has cost, for when its pod has ended or gone before the ledger saw it."""

from typing import TYPE_CHECKING

from stoker.core.cost.bills import Bill
from stoker.core.pods.billing import bill_of_an_ended_task

if TYPE_CHECKING:
    from stoker.pools.kubernetes.tasks.crew import Crew
    from stoker.pools.kubernetes.tasks.task import PodTask


class TaskBill:
    """Implements Billed."""

    def __init__(self, task: "PodTask", crew: "Crew") -> None:
        self.pool = crew.intent.pool
        self._task, self._is_simulated = task, bool(crew.pool.simulate_gpus)

    @property
    def has_ended(self) -> bool:
        return self._task.notes.ending is not None

    @property
    def is_in_doubt(self) -> bool:
        return bool(self._task.seats()) and not (self.has_ended or self._task.is_on_its_node)

    def bill(self, card_price: float | None) -> Bill | None:
        notes = self._task.notes
        if not (notes.seat and notes.began_at and notes.ending):
            return None
        if notes.ending.cause == "lost" and self._task.seen_pod is None:  # nothing tells when
            return None
        price = notes.list_price if card_price is None else card_price
        return bill_of_an_ended_task(notes.seat, price, (notes.began_at, notes.ending.at), self._is_simulated)
