"""An endpoint that serves one model."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from stoker.spec.errors import SpecError
from stoker.spec.model import CodeModel, ModelReference
from stoker.spec.units import parse_size


class Task(StrEnum):
    TEXT_CLASSIFICATION = "text-classification"
    EMBEDDINGS = "embeddings"
    TOKEN_CLASSIFICATION = "token-classification"
    RERANKING = "reranking"
    TEXT_GENERATION = "text-generation"
    IMAGE_CLASSIFICATION = "image-classification"
    SPEECH_TO_TEXT = "speech-to-text"


class Dtype(StrEnum):
    FLOAT32 = "float32"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"


class Wake(StrEnum):
    FORK = "fork"
    SPAWN = "spawn"


class KernelChoice(StrEnum):
    AUTO = "auto"
    STOCK = "stock"


@dataclass(frozen=True)
class GpuRequest:
    count: int | None = None  # whole cards
    memory: int | None = None  # a share of one card, in bytes

    @property
    def is_auto(self) -> bool:
        return self.count is None and self.memory is None


def parse_gpu(text: str) -> GpuRequest:
    plain = text.strip().lower()
    if plain == "auto":
        return GpuRequest()
    if re.fullmatch(r"[0-9]{1,4}", plain):
        return GpuRequest(count=int(plain))
    try:
        return GpuRequest(memory=parse_size(plain))
    except SpecError:
        raise SpecError(f"{text!r} is not auto, a number of cards (0 for the CPU), or a share such as 2GiB.") from None


def parse_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", text):
        raise SpecError(f"{text!r} can't be a name. Use up to 63 lower-case letters, digits and inner hyphens.")
    return text


@dataclass(frozen=True)
class EndpointSpec:
    name: str
    model: ModelReference
    folder: Path  # relative paths start here, and the model runs here
    gpu: GpuRequest = field(default_factory=GpuRequest)
    files: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    threads: int | None = None
    wake: Wake = Wake.FORK
    sleep_after: float = 600
    hold_timeout: float = 60
    predict_timeout: float = 60
    start_timeout: float = 600
    task: Task | None = None
    dtype: Dtype | None = None
    kernel: KernelChoice = KernelChoice.AUTO
    trust_remote_code: bool = False

    def __post_init__(self) -> None:
        if self.files is not None and not isinstance(self.model, CodeModel):
            raise SpecError("--files is the folder that your own model's load() is given. Leave it out for this model.")
        for name in self.env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise SpecError(f"{name!r} can't name an environment variable. Write --env NAME=VALUE.")
            if name == "CUDA_VISIBLE_DEVICES":
                raise SpecError("Stoker sets the model's CUDA_VISIBLE_DEVICES. To limit the choice, set it for stoker.")
