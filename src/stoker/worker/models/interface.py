"""What the replica needs from a model of any kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any

from ..errors import Refused
from ..messages import Kernel


class Model(ABC):
    batch: int | None = None  # the most instances in one call; None: one call for each request, shared with nobody
    piece_size = 1  # this many instances of one request stay in the same call
    top_level_parameters = False  # whether a body's other fields count as parameters
    is_users_code = False
    moves_itself = False  # whether the user wrote a to()

    @abstractmethod
    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> Any: ...

    @abstractmethod
    def check(self, parameters: dict[str, Any]) -> None:
        """Raise Refused for parameters that this model does not take. It may tidy the others in place."""

    @abstractmethod
    def to(self, device: str) -> None:
        """Called once, in the replica, with "cpu" or "cuda:0"."""

    def lengths(self, instances: list[Any], parameters: dict[str, Any]) -> list[int]:
        """Each instance's size, for batching. It may raise Refused for one that can't be answered."""
        return [_size(instance) for instance in instances]

    def sample(self) -> Any:
        """A small instance that the model accepts, or None if that can't be known."""
        return None

    def is_on_card(self) -> bool | None:
        """None if there are no weights that can be looked at."""
        return None

    def open_card(self) -> None:
        """Create the CUDA context ahead of to(), so that a wake can time the two apart."""
        return

    def warm_up(self) -> None:
        """Called in the template: do once what every replica's first call would otherwise do."""
        return

    def use_kernel(self, kernel: Kernel | None) -> Kernel:
        """Use this CPU kernel, or with None the one that proves best. Returns the one in use."""
        return "stock"

    def report_progress_to(self, listener: Callable[[], None]) -> None:
        """Have `listener` called as a long call advances, so that it is not taken for a hang."""
        return


def refuse_unknown(parameters: dict[str, Any], known: Collection[str]) -> None:
    for name in parameters:
        if name not in known:
            takes = f"It takes: {', '.join(sorted(known))}." if known else "It takes none."
            raise Refused(f"This model has no parameter {name[:100]!r}. {takes}")


def _size(instance: Any) -> int:
    if isinstance(instance, dict):
        return sum(map(_size, instance.values()))
    if isinstance(instance, list):
        return sum(map(_size, instance)) if instance and not isinstance(instance[0], (int, float)) else len(instance)
    return len(instance) if isinstance(instance, str) else 1
