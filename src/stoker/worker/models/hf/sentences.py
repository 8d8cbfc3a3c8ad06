"""Embeddings and reranking, through sentence-transformers."""

from typing import Annotated, Any, ClassVar

import msgspec
import sentence_transformers
import transformers

from ...calls import Description, TensorSpec
from ...errors import CannotLoad, Refused
from ...messages import HuggingFaceModel
from ...tensors import UNNAMED
from .first_token import drop_unread_tokens
from .task import Task, require_vocabulary, text_of

_PAIR = '["query", "document"], {"query": "...", "document": "..."}, or a string with the parameter "query"'


class _SentenceTask(Task):
    has_kernel_choice = True
    class_name: ClassVar[str]

    def __init__(self, source: HuggingFaceModel) -> None:
        # Without device="cpu" it would ask CUDA, and no child of this process could use it afterwards.
        self.part = getattr(sentence_transformers, self.class_name)(
            source.folder,
            device="cpu",
            trust_remote_code=source.trust_remote_code,
            model_kwargs={"dtype": source.dtype} if source.dtype else None,
        )
        networks = (module for module in self.part.modules() if isinstance(module, transformers.PreTrainedModel))
        self.network = next(networks, None)
        if self.network is None:
            raise CannotLoad("The model has no transformer in it. Serve it from a small class of your own.")
        require_vocabulary(self.part.tokenizer)

    def count_tokens(self, *texts: str) -> int:
        """Longer texts are cut to the model's length, as sentence-transformers cuts them."""
        limit = self.part.max_seq_length
        return len(self.part.tokenizer(*texts, truncation=True, max_length=limit)["input_ids"])


class Embeddings(_SentenceTask):
    use = "embeddings"
    class_name = "SentenceTransformer"
    parameter_types: ClassVar = {
        "normalize_embeddings": bool,
        "prompt": Annotated[str, msgspec.Meta(max_length=10_000)],
        "prompt_name": str,
        "truncate_dim": Annotated[int, msgspec.Meta(ge=1)],
    }

    def outputs(self) -> list[TensorSpec]:
        return [TensorSpec(UNNAMED, "FP32", [-1, self.part.get_embedding_dimension() or -1])]

    def length(self, instance: Any, parameters: dict[str, Any]) -> int:
        return self.count_tokens(text_of(instance))

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> Any:
        return self.part.encode(instances, batch_size=len(instances), show_progress_bar=False, **parameters)


class Reranking(_SentenceTask):
    use = "reranking"
    class_name = "CrossEncoder"
    parameter_types: ClassVar = {"query": str}

    def __init__(self, source: HuggingFaceModel) -> None:
        super().__init__(source)
        if type(self.network).__name__ not in (self.network.config.architectures or []):
            raise CannotLoad("The model has no scoring head, so its answers would be random. Use a cross-encoder.")
        drop_unread_tokens(self.network)

    def describe(self) -> Description:
        inputs = [TensorSpec(name, "BYTES", [-1]) for name in ("query", "document")]
        return Description("huggingface", inputs, [TensorSpec(UNNAMED, "FP32", [-1])])

    def example(self, text: str) -> Any:
        return ["what is it", text]

    def length(self, instance: Any, parameters: dict[str, Any]) -> int:
        return self.count_tokens(*_pair(instance, parameters))

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> Any:
        pairs = [_pair(instance, parameters) for instance in instances]
        return self.part.predict(pairs, batch_size=len(pairs), show_progress_bar=False)


def _pair(instance: Any, parameters: dict[str, Any]) -> tuple[str, str]:
    if isinstance(instance, dict) and instance.keys() == {"query", "document"}:
        instance = [instance["query"], instance["document"]]
    elif isinstance(instance, str) and "query" in parameters:
        instance = [parameters["query"], instance]
    if not isinstance(instance, list) or len(instance) != 2:
        raise Refused(f"must be {_PAIR}.")
    return text_of(instance[0], _PAIR), text_of(instance[1], _PAIR)
