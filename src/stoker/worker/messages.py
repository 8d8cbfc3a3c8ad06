"""What the host tells a worker process to be, and what the process reports. One line of JSON each."""

from typing import Literal, NamedTuple

import msgspec

Kernel = Literal["stock", "onednn"]


class _Message(msgspec.Struct, frozen=True, tag=True):
    def line(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


class HuggingFaceModel(_Message, frozen=True):
    folder: str
    task: str
    dtype: str | None = None
    trust_remote_code: bool = False


class PythonModel(_Message, frozen=True):
    roots: tuple[str, ...]  # the first goes at the front of sys.path, the others at its end
    module: str  # a dotted name, or the path of a .py file
    name: str
    files: str  # what load() is given
    kept_code: str | None  # for code that is not a snapshot: a folder that keeps each file as it was first read


class OnnxModel(_Message, frozen=True):
    file: str


class SklearnModel(_Message, frozen=True):
    file: str


class MlflowModel(_Message, frozen=True):
    folder: str


ModelSource = HuggingFaceModel | PythonModel | OnnxModel | SklearnModel | MlflowModel


class Setting(_Message, frozen=True):
    """What a model finds around it."""

    folder: str
    env: dict[str, str]
    secrets: dict[str, str]  # variables too, whose values are kept out of error messages


class Share(_Message, frozen=True):
    memory: int
    cap: int | None  # for the frameworks' allocators. None while the share is still Stoker's own guess


class BeBase(_Message, frozen=True):
    imports: tuple[str, ...]  # "module" or "module:attribute"


class BeTemplate(_Message, frozen=True):
    source: ModelSource
    setting: Setting
    cards: tuple[str, ...]
    warm_up: bool


class BeReplica(_Message, frozen=True):
    source: ModelSource
    setting: Setting
    cards: tuple[str, ...]
    are_simulated: bool
    share: Share | None
    threads: int
    card_required: bool  # false under `gpu: auto`, where a model with nothing to move may stay on the CPU
    kernel: Kernel | None  # None: find out by trial
    is_first: bool  # a revision's first start does what later ones, with a request waiting, skip


Order = BeBase | BeTemplate | BeReplica


class Descriptors(NamedTuple):
    """The open files that come with an order."""

    control: int
    lifeline: int
    output: int
    requests: int  # only a replica uses it


class Born(_Message, frozen=True):
    pid: int


class Ready(_Message, frozen=True):
    phases: dict[str, float]
    device: str = "cpu"
    kernel: Kernel = "stock"
    note: str | None = None
    batch: int | None = None
    sample: str | None = None  # the JSON of an instance that the model accepts


class Unforkable(_Message, frozen=True):
    """This process, or the one it was forked from, can't be a parent. The work has to start further up."""

    reason: str


class Failed(_Message, frozen=True):
    summary: str
    traceback: str = ""
    is_out_of_gpu_memory: bool = False


class ChildExited(_Message, frozen=True):
    pid: int
    code: int  # negative for a signal


Report = Born | Ready | Unforkable | Failed | ChildExited
