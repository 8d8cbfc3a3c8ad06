"""Labels for a whole text, and for the words in it."""

from typing import Annotated, Any, ClassVar, Literal

import msgspec

from ...calls import TensorSpec
from ...errors import Refused
from ...messages import HuggingFaceModel
from .first_token import drop_unread_tokens
from .task import PipelineTask, pads_safely, refuse_far_too_long, text_of, token_limit

TopK = Annotated[int, msgspec.Meta(ge=1)]
Activation = Literal["softmax", "sigmoid", "none"]


class _Classifier(PipelineTask):
    has_kernel_choice = True

    def __init__(self, source: HuggingFaceModel) -> None:
        super().__init__(source)
        self.tokenizer = self.part.tokenizer
        self.limit = self.tokenizer.model_max_length = token_limit(self.tokenizer, self.network)
        if not pads_safely(self.tokenizer, self.network):
            self.batch = 1

    def count_tokens(self, texts: list[str], may_be_longer: bool, fix: str) -> int:
        # Checked here because an index past the model's positions is a fatal error on a card.
        for text in [] if may_be_longer else texts:
            refuse_far_too_long(self.tokenizer, text, self.limit, fix)
        tokens = len(self.tokenizer(*texts, verbose=False)["input_ids"])
        if tokens > self.limit and not may_be_longer:
            raise Refused(f"has {tokens:,} tokens, and the model reads at most {self.limit:,}. {fix}")
        if tokens == 0:
            raise Refused("is empty.")
        return min(tokens, self.limit)


class TextClassification(_Classifier):
    use = "text classification"
    pipeline_name = "text-classification"
    auto_class = "AutoModelForSequenceClassification"
    parameter_types: ClassVar = {"top_k": TopK | None, "function_to_apply": Activation, "truncation": bool}

    def __init__(self, source: HuggingFaceModel) -> None:
        super().__init__(source)
        drop_unread_tokens(self.network)

    def outputs(self) -> list[TensorSpec]:
        return [TensorSpec("label", "BYTES", [-1]), TensorSpec("score", "FP64", [-1])]

    def length(self, instance: Any, parameters: dict[str, Any]) -> int:
        is_object = isinstance(instance, dict) and instance.keys() in ({"text"}, {"text", "text_pair"})
        texts = [instance[key] for key in sorted(instance)] if is_object else [instance]
        return self.count_tokens(
            [text_of(text, 'a string, or {"text": "...", "text_pair": "..."}') for text in texts],
            parameters.get("truncation", False),
            'Shorten it, or send "parameters": {"truncation": true}.',
        )


class TokenClassification(_Classifier):
    use = "token classification"
    pipeline_name = "token-classification"
    auto_class = "AutoModelForTokenClassification"
    parameter_types: ClassVar = {
        "aggregation_strategy": Literal["none", "simple", "first", "average", "max"],
        "ignore_labels": list[str],
        "stride": Annotated[int, msgspec.Meta(ge=0)],
    }

    def check(self, parameters: dict[str, Any]) -> None:
        super().check(parameters)
        if parameters.get("stride", 0) > self.limit // 2:
            raise Refused(f"The parameter stride may be at most {self.limit // 2}.")
        if "stride" in parameters and parameters.get("aggregation_strategy", "none") == "none":
            raise Refused('The parameter stride needs an aggregation_strategy, such as "simple".')

    def length(self, instance: Any, parameters: dict[str, Any]) -> int:
        fix = (
            'Shorten it, or have it read in parts with "parameters": {"stride": 32, "aggregation_strategy": "simple"}.'
        )
        return self.count_tokens([text_of(instance)], "stride" in parameters, fix)
