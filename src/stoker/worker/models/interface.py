"""What the replica needs from a model of any kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from .. import bodies
from ..calls import Description, Infer, Tensor
from ..errors import Refused
from ..messages import Kernel


@dataclass
class Tally:
    """The tokens of one text that is being written."""

    limit: int | None
    read: int = 0
    written: int = 0

    @property
    def is_at_limit(self) -> bool:
        return self.limit is not None and self.written >= self.limit


class Model(ABC):
    batch: int | None = None  # the most instances in one call; None: one call for each request, shared with nobody
    piece_size = 1  # this many instances of one request stay in the same call
    top_level_parameters = False  # whether a body's other fields count as parameters
    is_users_code = False
    moves_itself = False  # whether the user wrote a to()
    streams_at_once = 1  # with 1, nothing else runs between a stream's pieces
    counts_tokens = False  # whether lengths() are in tokens
    columns: Collection[str] = ()  # of a model that reads tables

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

    def stream(self, instance: Any, parameters: dict[str, Any]) -> Generator[Any, None, None]:
        """It checks its own input. A model that can't stream gives its prediction as the only piece."""
        self.check(parameters)
        self.lengths([instance], parameters)
        yield bodies.as_predictions(self.predict([instance], parameters), 1)[0]

    def write(self, prompt: Any, settings: dict[str, Any], tally: Tally) -> Generator[str, None, None]:
        """The text that follows a string, or answers a list of messages. The settings have OpenAI's names."""
        with closing(self.stream(prompt, settings)) as pieces:
            for piece in pieces:
                if not isinstance(piece, str):
                    raise Refused(f"This model does not write text: it gave a {type(piece).__name__}, not a string.")
                tally.written += bodies.is_sent(piece)
                yield str(piece)

    def infer(self, call: Infer) -> list[Tensor] | None:
        """None unless the model takes tensors as they are."""
        return None

    def from_record(self, record: dict[str, Any]) -> Any:
        """The instance for a table's row."""
        return record

    def parameter_names(self) -> Collection[str] | None:
        """Those that predict() takes, or None for any."""
        return ()

    def setting_names(self) -> Collection[str] | None:
        """Likewise for write()."""
        return self.parameter_names()

    def require_use(self, use: str) -> None:
        """Raise Refused if it is known not to be for "embeddings", "text generation" or "transcription"."""
        return

    def seconds_of(self, instance: Any) -> float:
        """An audio file's length, or 0 if that is not known."""
        return 0

    def describe(self) -> Description:
        """It runs on every wake, so it must be quick."""
        return Description("python")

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


def by_position(record: dict[str, Any]) -> Any:
    """A table's row, for a model that knows no names. A lone text or list is the instance itself."""
    values = list(record.values())
    return values[0] if len(values) == 1 and isinstance(values[0], (str, list)) else values


def _size(instance: Any) -> int:
    if isinstance(instance, dict):
        return sum(map(_size, instance.values()))
    if isinstance(instance, list):
        return sum(map(_size, instance)) if instance and not isinstance(instance[0], (int, float)) else len(instance)
    return len(instance) if isinstance(instance, str) else 1
