"""Text generation, by decoders such as GPT-2 and by encoder-decoders such as T5."""

from abc import abstractmethod
from collections.abc import Collection, Generator
from contextlib import closing
from typing import Annotated, Any, ClassVar

import msgspec
import transformers

from ...errors import Refused, summarise
from ...messages import HuggingFaceModel
from ..interface import Tally
from . import streaming
from .task import (
    PipelineTask,
    Task,
    is_16_bit,
    load_network,
    refuse_far_too_long,
    require_vocabulary,
    text_of,
    token_limit,
)

_DEFAULT_NEW_TOKENS = 256  # as in transformers' pipelines
_MOST_UNASKED_TOKENS = 4096  # for a chat that sets no limit
_STREAMS_AT_ONCE = 4  # each keeps its own attention cache, and they share the model's speed
_LEAST_TEMPERATURE = 0.001  # below it probabilities overflow, which is a fatal error on a card
_Stop = Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
_Few = Annotated[int, msgspec.Meta(ge=1, le=16)]
_SAMPLING = {
    "max_new_tokens": Annotated[int, msgspec.Meta(ge=1, le=32_768)],
    "min_new_tokens": Annotated[int, msgspec.Meta(ge=0)],
    "do_sample": bool,
    "temperature": Annotated[float, msgspec.Meta(ge=0, le=100)],
    "repetition_penalty": Annotated[float, msgspec.Meta(ge=0.01, le=100)],
    "top_k": Annotated[int, msgspec.Meta(ge=0)],
    "top_p": Annotated[float, msgspec.Meta(gt=0, le=1)],
    "no_repeat_ngram_size": Annotated[int, msgspec.Meta(ge=0, le=64)],
    "num_beams": _Few,
    "num_return_sequences": _Few,
}
# These look at the prompt's tokens or its length, padding included, so a padded prompt would get another answer.
_NEUTRAL_TO_PADDING = {"repetition_penalty": 1, "no_repeat_ngram_size": 0, "num_beams": 1, "min_length": 0}


class _Settings(msgspec.Struct):
    """Those of OpenAI's that transformers has no parameter for."""

    seed: int | None = None
    frequency_penalty: Annotated[float, msgspec.Meta(ge=-2, le=2)] = 0
    presence_penalty: Annotated[float, msgspec.Meta(ge=-2, le=2)] = 0


class _Writer(Task):
    """Streams by way of predict(), so that the two give the same text."""

    use = "text generation"
    _tokenizer: Any
    _limit: int

    @abstractmethod
    def room_after(self, prompt_tokens: int) -> int: ...

    def to(self, device: str) -> None:
        super().to(device)
        # With a cache of a named kind, the network keeps one for all of its calls.
        self.streams_at_once = 1 if self.network.generation_config.cache_implementation else _STREAMS_AT_ONCE

    def stream(self, instance: Any, parameters: dict[str, Any]) -> Generator[str, None, None]:
        self.check(parameters)
        self.lengths([instance], parameters)
        yield from self._texts(instance, parameters, None)

    def setting_names(self) -> Collection[str]:
        return [*self.parameter_types, *_Settings.__struct_fields__, "max_tokens"]

    def write(self, prompt: Any, settings: dict[str, Any], tally: Tally) -> Generator[str, None, None]:
        if isinstance(prompt, list):
            prompt = self._as_chat(prompt)
        own = {name: settings.pop(name) for name in (*_Settings.__struct_fields__, "max_tokens") if name in settings}
        try:
            extra = msgspec.convert(own, _Settings)
        except msgspec.ValidationError as error:
            raise Refused(f"A setting is wrong: {error}.") from None
        if settings.get("top_p") == 0:
            settings |= {"top_p": 1, "temperature": 0}
        self.check(settings)
        tally.limit = tally.limit or settings.get("max_new_tokens")
        try:
            tally.read = self.length(prompt, {"max_new_tokens": tally.limit or 1})
        except Refused as refusal:
            message = f"The prompt {refusal}".replace("max_new_tokens", "max_tokens")
            raise Refused(message, refusal.status, refusal.code) from None
        tally.limit = min(tally.limit or _MOST_UNASKED_TOKENS, self.room_after(tally.read))
        parameters = ({"do_sample": True} if settings.get("temperature") else {}) | settings
        if extra.frequency_penalty or extra.presence_penalty:
            parameters["logits_processor"] = [streaming.penalties(extra.frequency_penalty, extra.presence_penalty)]
        with closing(self._texts(prompt, parameters | {"max_new_tokens": tally.limit}, extra.seed)) as texts:
            for text in texts:
                tally.written += 1
                yield text

    def _as_chat(self, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if self.network.config.is_encoder_decoder or not self._tokenizer.chat_template:
            raise Refused("This model has no chat template, so it takes no messages. Send a prompt to /v1/completions.")
        if not all(isinstance(message["content"], str) for message in messages):
            raise Refused("This model reads only text, so each message's content must be text.")
        return [{"role": message["role"], "content": message["content"]} for message in messages]

    def _texts(self, instance: Any, parameters: dict[str, Any], seed: int | None) -> Generator[str, None, None]:
        if parameters.get("num_beams", 1) > 1 or parameters.get("num_return_sequences", 1) > 1:
            raise Refused("A stream is one sequence, so num_beams and num_return_sequences must be 1.")

        def generate(criterion: streaming.Criterion) -> None:
            self.predict([instance], parameters | {"num_beams": 1, "stopping_criteria": [criterion]})

        return streaming.texts(generate, self._tokenizer, seed)


class TextGeneration(_Writer, PipelineTask):
    batch = 16
    pipeline_name = "text-generation"
    auto_class = "AutoModelForCausalLM"
    parameter_types: ClassVar = {
        **_SAMPLING,
        "return_full_text": bool,
        "stop_sequence": _Stop | Annotated[list[_Stop], msgspec.Meta(min_length=1, max_length=16)],
    }

    def __init__(self, source: HuggingFaceModel) -> None:
        super().__init__(source)
        self._tokenizer = self.part.tokenizer
        self._limit = token_limit(self._tokenizer, self.network)
        if self._tokenizer.pad_token is None:
            self._tokenizer.pad_token = self._tokenizer.eos_token
        if self._tokenizer.pad_token is None or "attention_mask" not in self._tokenizer.model_input_names:
            self.batch = 1

    def length(self, instance: Any, parameters: dict[str, Any]) -> int:
        if isinstance(instance, list):
            tokens = self._count_chat(instance)
        else:
            prompt = text_of(
                instance, 'a string, or a whole chat, as in "instances": [[{"role": "user", "content": "Hi"}]]'
            )
            refuse_far_too_long(self._tokenizer, prompt, self._limit, "Shorten it.")
            tokens = len(self._tokenizer(prompt, verbose=False)["input_ids"])
        if tokens == 0:
            raise Refused("is empty.")
        new = _new_tokens(self.network, parameters)
        if tokens + new > self._limit:
            raise Refused(
                f"has {tokens:,} tokens, and with {new:,} new ones that is more than the model's {self._limit:,}. "
                "Shorten it, or lower max_new_tokens."
            )
        return tokens

    def room_after(self, prompt_tokens: int) -> int:
        return self._limit - prompt_tokens

    def _count_chat(self, messages: list[Any]) -> int:
        expected = 'a list of {"role": "...", "content": "..."} messages'
        if not self._tokenizer.chat_template:
            raise Refused("is a chat, but this model has no chat template. Send a string.")
        if not messages or not all(isinstance(one, dict) and one.keys() == {"role", "content"} for one in messages):
            raise Refused(f"must be {expected}.")
        text_of("".join(text_of(value, expected) for message in messages for value in message.values()))
        try:
            text = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        except Exception as error:
            raise Refused(f"does not suit the model's chat template: {summarise(error)}") from None
        refuse_far_too_long(self._tokenizer, text, self._limit, "Shorten it.")
        chat = self._tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)
        return len(chat["input_ids"])

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> list[Any]:
        parameters = _greedy_if_cold(parameters) | {"max_new_tokens": _new_tokens(self.network, parameters)}
        settings = self.network.generation_config.to_diff_dict() | parameters
        pads = all(settings.get(name) in (None, neutral) for name, neutral in _NEUTRAL_TO_PADDING.items())
        pads &= settings.get("do_sample", True) or not is_16_bit(self.network)
        if pads and "stop_sequence" not in parameters and len({type(instance) for instance in instances}) == 1:
            return super().predict(instances, parameters | {"pad_token_id": self._tokenizer.pad_token_id})
        return [self.part([instance], **parameters)[0] for instance in instances]


class TextToText(_Writer):
    """transformers has no pipeline for these, so this calls generate() and answers in the same shape as one."""

    batch = 16
    parameter_types: ClassVar = _SAMPLING

    def __init__(self, source: HuggingFaceModel) -> None:
        self.part = self.network = load_network(source, "AutoModelForSeq2SeqLM")
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(
            source.folder, trust_remote_code=source.trust_remote_code
        )
        require_vocabulary(self._tokenizer)
        self._limit = token_limit(self._tokenizer, self.network)

    def check(self, parameters: dict[str, Any]) -> None:
        super().check(parameters)
        if parameters.get("max_new_tokens", 0) >= self._limit:
            raise Refused(f"The parameter max_new_tokens must be below {self._limit:,} for this model.")

    def room_after(self, prompt_tokens: int) -> int:
        return self._limit - 1

    def length(self, instance: Any, parameters: dict[str, Any]) -> int:
        refuse_far_too_long(self._tokenizer, text_of(instance), self._limit, "Shorten it.")
        tokens = len(self._tokenizer(instance, verbose=False)["input_ids"])
        if tokens > self._limit:
            raise Refused(f"has {tokens:,} tokens, and the model reads at most {self._limit:,}. Shorten it.")
        return tokens

    def predict(self, instances: list[Any], parameters: dict[str, Any]) -> list[Any]:
        parameters = _greedy_if_cold(parameters)
        samples = parameters.get("do_sample", self.network.generation_config.do_sample)
        if len(instances) > 1 and is_16_bit(self.network) and not samples:
            return [self.predict([instance], parameters)[0] for instance in instances]
        inputs = self._tokenizer(instances, padding=True, return_tensors="pt", return_token_type_ids=False)
        parameters = parameters | {"max_new_tokens": min(_new_tokens(self.network, parameters), self._limit - 1)}
        sequences = self.network.generate(**inputs.to(self.network.device), **parameters)
        texts = [{"generated_text": text} for text in self._tokenizer.batch_decode(sequences, skip_special_tokens=True)]
        each = len(texts) // len(instances)
        return [texts[start : start + each] for start in range(0, len(texts), each)]


def _greedy_if_cold(parameters: dict[str, Any]) -> dict[str, Any]:
    if parameters.get("temperature", 1) >= _LEAST_TEMPERATURE:
        return parameters
    return {name: value for name, value in parameters.items() if name != "temperature"} | {"do_sample": False}


def _new_tokens(network: Any, parameters: dict[str, Any]) -> int:
    return int(parameters.get("max_new_tokens") or network.generation_config.max_new_tokens or _DEFAULT_NEW_TOKENS)
