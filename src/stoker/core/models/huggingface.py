"""What a Hugging Face model is for, and which of its files are needed, going by its own metadata."""

import re
from dataclasses import dataclass
from typing import Any

from stoker.spec.choices import Task
from stoker.spec.errors import SpecError

_TASKS_BY_HEAD = {
    "ForSequenceClassification": Task.TEXT_CLASSIFICATION,
    "ForTokenClassification": Task.TOKEN_CLASSIFICATION,
    "ForCausalLM": Task.TEXT_GENERATION,
    "LMHeadModel": Task.TEXT_GENERATION,
    "ForImageClassification": Task.IMAGE_CLASSIFICATION,
    "ForImageClassificationWithTeacher": Task.IMAGE_CLASSIFICATION,
    "ForCTC": Task.SPEECH_TO_TEXT,
    "WhisperForConditionalGeneration": Task.SPEECH_TO_TEXT,
}
_TASKS_BY_TAG = {
    "text-ranking": Task.RERANKING,
    "sentence-similarity": Task.EMBEDDINGS,
    "feature-extraction": Task.EMBEDDINGS,
    "automatic-speech-recognition": Task.SPEECH_TO_TEXT,
}

METADATA_FILES = ["config.json", "config_sentence_transformers.json", "modules.json", "README.md"]
WEIGHTS = ["model.safetensors", "model.safetensors.index.json"]
OLD_WEIGHTS = ["pytorch_model.bin", "pytorch_model.bin.index.json"]
_UNUSED_FILES = [
    *(
        f"*.{suffix}"
        for suffix in ["onnx", "onnx_data", "h5", "ot", "msgpack", "tflite", "gguf", "ckpt", "pth", "nemo"]
    ),
    *(f"{folder}/*" for folder in ["onnx", "openvino", "coreml", "original", "runs", "checkpoint-*"]),
    *(f"*.{variant}*" for variant in ["fp16", "fp32", "bf16"]),
    ".*",
    "consolidated*",
    "optimizer.pt",
]


@dataclass(frozen=True)
class Metadata:
    config: dict[str, Any]
    sentence_config: dict[str, Any] | None = None  # None unless sentence-transformers saved it
    card: str = ""

    @property
    def architecture(self) -> str:
        names = self.config.get("architectures")
        return str(names[0]) if isinstance(names, list) and names else ""


def unused_files(has_safetensors: bool, trust_remote_code: bool) -> list[str]:
    """Patterns for other frameworks' copies of the weights, training leftovers, and code that won't be run."""
    return [*_UNUSED_FILES, *(["pytorch_model*"] * has_safetensors), *(["*.py"] * (not trust_remote_code))]


def read_task(metadata: Metadata) -> Task:
    config, architecture = metadata.config, metadata.architecture
    if "pretrained_cfg" in config:
        raise SpecError("The model is for timm, not transformers. Serve it from a small class of your own.")
    if metadata.sentence_config is not None:
        kind = metadata.sentence_config.get("model_type", "SentenceTransformer")
        if kind in ("SentenceTransformer", "CrossEncoder"):
            return Task.RERANKING if kind == "CrossEncoder" else Task.EMBEDDINGS
        raise _unknown_task(f"a {kind}")
    if task := _TASKS_BY_TAG.get(_pipeline_tag(metadata.card)):
        return task
    if architecture.endswith("ForSequenceClassification") and _is_cross_encoder(config):
        return Task.RERANKING
    for head, task in _TASKS_BY_HEAD.items():
        if architecture.endswith(head):
            return task
    if "vocab_size" in config and not {"vision_config", "conv_dim", "num_mel_bins"} & config.keys():
        if architecture.endswith("ForConditionalGeneration") and config.get("is_encoder_decoder"):
            return Task.TEXT_GENERATION
        if architecture.endswith("Model"):
            return Task.EMBEDDINGS
    raise _unknown_task(f"a {architecture}" if architecture else "of no stated architecture")


def _pipeline_tag(card: str) -> str:
    front_matter = re.match(r"\s*---\s*\n(.*?)\n---", card, re.DOTALL)
    tag = re.search(r"^pipeline_tag:\s*[\"']?([\w-]+)", front_matter[1], re.MULTILINE) if front_matter else None
    return tag[1] if tag else ""


def _is_cross_encoder(config: dict[str, Any]) -> bool:
    if "sbert_ce_default_activation_function" in config or "sentence_transformers" in config:
        return True
    return config.get("id2label") == {"0": "LABEL_0"} and config.get("problem_type") is None


def _unknown_task(what: str) -> SpecError:
    return SpecError(
        f"The model is {what}, which does not tell its task. Set `task` to one of {', '.join(Task)}, "
        "or serve it from a small class of your own."
    )
