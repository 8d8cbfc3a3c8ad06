"""What the Hugging Face tasks have in common."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from typing import Any, ClassVar

import msgspec
import transformers

from ...calls import Description, TensorSpec
from ...errors import CannotLoad, Refused
from ...messages import HuggingFaceModel, Kernel
from ...tensors import UNNAMED
from .. import torch_parts
from ..interface import Model, refuse_unknown
from . import kernels

MAX_TEXT_CHARACTERS = 1_000_000
_LARGEST_TO_WARM = 500_000_000  # parameters; beyond this, one call on one thread costs more than it saves
_GLANCE_CHARACTERS_A_TOKEN = 32  # several times what most text has
_NO_LIMIT = 1_000_000  # tokenizers write "no limit" as a huge number


class Task(Model):
    batch: int | None = 64
    # The parameters that callers may set. Passing others on would let them choose code, files or URLs.
    parameter_types: ClassVar[dict[str, Any]] = {}
    has_kernel_choice: ClassVar[bool] = False
    use: ClassVar[str]  # in words for callers
    counts_tokens = True

    part: Any  # a pipeline or a torch module
    network: Any  # the transformers model inside it

    @abstractmethod
    def length(self, instance: Any, parameters: dict[str, Any]) -> int:
        """Raises Refused with the end of a sentence that starts with "Instance 3"."""

    def example(self, text: str) -> Any:
        """An instance made from this text."""
        return text

    def sample(self) -> Any:
        return self.example("I loved the film that Maria made in Lisbon.")

    def lengths(self, instances: list[Any], parameters: dict[str, Any]) -> list[int]:
        lengths = []
        for position, instance in enumerate(instances):
            try:
                lengths.append(self.length(instance, parameters))
            except Refused as refusal:
                raise Refused(f"Instance {position} {refusal}", refusal.status, refusal.code) from None
        return lengths

    def check(self, parameters: dict[str, Any]) -> None:
        refuse_unknown(parameters, self.parameter_types)
        for name, value in parameters.items():
            if type(value) is float and value.is_integer():  # Google's clients send every number as a float
                value = int(value)
            try:
                parameters[name] = msgspec.convert(value, self.parameter_types[name])
            except msgspec.ValidationError as error:
                raise Refused(f"The parameter {name} is wrong: {error}.") from None

    def parameter_names(self) -> Collection[str]:
        return self.parameter_types

    def require_use(self, use: str) -> None:
        if use != self.use:
            raise Refused(f"This model is for {self.use}, not {use}.")

    def from_record(self, record: dict[str, Any]) -> Any:
        if len(record) > 1:
            return record
        value = next(iter(record.values()), None)
        return str(value) if type(value) in (int, float) else value  # a CSV can't say that 1984 is a text

    def describe(self) -> Description:
        return Description("huggingface", [TensorSpec("input", "BYTES", [-1])], self.outputs())

    def outputs(self) -> list[TensorSpec]:
        """With no parameters set."""
        return [TensorSpec(UNNAMED, "BYTES", [-1])]

    def open_card(self) -> None:
        torch_parts.open_card()

    def to(self, device: str) -> None:
        if device != "cpu":
            torch_parts.move([self.part], device)

    def is_on_card(self) -> bool | None:
        return torch_parts.any_on_card([self.part])

    def warm_up(self) -> None:
        if self.network.num_parameters() <= _LARGEST_TO_WARM:
            brief = {"max_new_tokens": 1} if self.network.can_generate() else {}
            self.predict([self.sample()], brief)

    def use_kernel(self, kernel: Kernel | None) -> Kernel:
        if not self.has_kernel_choice or self.network.num_parameters() > _LARGEST_TO_WARM:
            return "stock"
        kernel = kernel or kernels.trial(self.network, lambda texts: self.predict(list(map(self.example, texts)), {}))
        kernels.use(self.network, kernel)
        return kernel

    def report_progress_to(self, listener: Callable[[], None]) -> None:
        if self.network.can_generate():
            self.network.register_forward_hook(lambda *_: listener())


class PipelineTask(Task):
    pipeline_name: ClassVar[str]
    auto_class: ClassVar[str]
    processors: ClassVar[dict[str, str]] = {"tokenizer": "AutoTokenizer"}

    def __init__(self, source: HuggingFaceModel) -> None:
        self.network = load_network(source, self.choose_auto_class(source))
        trust = {"trust_remote_code": source.trust_remote_code}
        processors = {
            role: getattr(transformers, loader).from_pretrained(source.folder, **trust)
            for role, loader in self.processors.items()
        }
        if "tokenizer" in processors:
            require_vocabulary(processors["tokenizer"])
        # Without device="cpu" the pipeline would ask CUDA, and no child of this process could use it afterwards.
        self.part = transformers.pipeline(self.pipeline_name, self.network, device="cpu", **trust, **processors)

    def choose_auto_class(self, source: HuggingFaceModel) -> str:
        return self.auto_class

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> list[Any]:
        return list(self.part(instances, batch_size=len(instances), **parameters))


def load_network(source: HuggingFaceModel, auto_class: str) -> Any:
    network, report = getattr(transformers, auto_class).from_pretrained(
        source.folder,
        dtype=source.dtype or "auto",
        trust_remote_code=source.trust_remote_code,
        output_loading_info=True,
    )
    # transformers fills missing weights with random numbers. wav2vec2's mask embedding is used only in training.
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")):
        raise CannotLoad(
            f"The model has no weights for {', '.join(missing[:4])}, so its answers would be random. "
            f"Use a model that was trained for {source.task}."
        )
    return network


def require_vocabulary(tokenizer: Any) -> None:
    """Given no files, transformers makes a tokenizer to which every word is unknown."""
    if len(tokenizer) - len(set(tokenizer.all_special_ids)) < 2:
        raise CannotLoad(
            "The model has no tokenizer files, so every text would get the same answer. "
            "Write them beside it with tokenizer.save_pretrained()."
        )


def is_16_bit(network: Any) -> bool:
    """In 16 bits, rounding differs enough with a batch's shape to change which token is the likeliest."""
    return bool(network.dtype.itemsize < 4)


def text_of(value: Any, expected: str = "a string") -> str:
    if not isinstance(value, str):
        raise Refused(f"must be {expected}.")
    if len(value) > MAX_TEXT_CHARACTERS:
        raise Refused(f"has {len(value):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}.", 413, "too_large")
    return value


def refuse_far_too_long(tokenizer: Any, text: str, limit: int, fix: str) -> None:
    """By its beginning alone, since the tokens of a million characters take seconds and 400 MiB."""
    beginning = text[: _GLANCE_CHARACTERS_A_TOKEN * limit]
    if len(beginning) < len(text) and len(tokenizer(beginning, verbose=False)["input_ids"]) > 2 * limit:
        raise Refused(f"has over {2 * limit:,} tokens, and the model reads at most {limit:,}. {fix}")


def token_limit(tokenizer: Any, network: Any) -> int:
    positions = getattr(network.config.get_text_config(), "max_position_embeddings", None) or _NO_LIMIT
    embeddings = getattr(network.base_model, "embeddings", None)
    if (padding := getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)) is not None:
        positions -= padding + 1  # RoBERTa and its kin count positions from after the padding id
    return int(min(tokenizer.model_max_length, positions if positions > 0 else _NO_LIMIT))


def pads_safely(tokenizer: Any, network: Any) -> bool:
    """Whether padding leaves the answers as they are."""
    return (
        tokenizer.pad_token_id is not None
        and getattr(network.config, "pad_token_id", None) is not None
        and "attention_mask" in tokenizer.model_input_names
    )
